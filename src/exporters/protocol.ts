import type * as z from "zod";
import type { ExporterConfig } from "./config.js";

/** One row of the table of protocols: all that the rest of the gateway knows of a way out. */
export interface Protocol<Config extends ExporterConfig = ExporterConfig> {
  /** The `type` in the configuration. */
  readonly type: string;
  /** The keys of an entry under `exporters`. */
  readonly schema: z.ZodType<Config> & z.core.$ZodTypeDiscriminable;
}
