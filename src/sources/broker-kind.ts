import type * as z from "zod";
import type { BrokerConfig } from "./broker-config.js";
import type { Source, SourceContext } from "./source.js";

/** One row of the table of brokers: all that the rest of the gateway knows of a kind of broker. */
export interface BrokerKind<Config extends BrokerConfig = BrokerConfig> {
  /** The `type` in the configuration, and the `service.name` of its resources. */
  readonly type: string;
  /** As its makers spell it. */
  readonly title: string;
  /** The keys of an entry under `brokers`. */
  readonly schema: z.ZodType<Config> & z.core.$ZodTypeDiscriminable;
  /** How a gateway without a file finds it: where its metrics usually are, and what gives them away. */
  readonly recognize?: { readonly url: string; readonly sign: RegExp; readonly hint?: string };
  /**
   * The first endpoint of the first source sets the role. Import their code here, on demand, so that a broker that
   * is not configured costs no memory.
   */
  sources(config: Config, context: SourceContext): Promise<Source[]>;
}
