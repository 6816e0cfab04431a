import type * as z from "zod";
import type { BrokerConfig } from "./broker-config.js";
import type { Source, SourceContext } from "./source.js";

/** One row of the table of brokers. The rest of the gateway knows a type of broker only through this row. */
export interface BrokerKind<Config extends BrokerConfig = BrokerConfig> {
  /** The `type` in the configuration, and the `service.name` of its resources. */
  readonly type: string;
  /** The broker's name as its makers spell it. */
  readonly title: string;
  /** The keys of an entry under `brokers`. */
  readonly schema: z.ZodType<Config> & z.core.$ZodTypeDiscriminable;
  /**
   * How a gateway without a configuration file finds such a broker: the usual url of its metrics, and a pattern that
   * they match.
   */
  readonly recognize?: { readonly url: string; readonly sign: RegExp; readonly hint?: string };
  /**
   * Creates the broker's sources. The first endpoint of the first source sets the role. The sources' code should be
   * imported inside this function, so that a type of broker that is not configured costs no memory.
   */
  sources(config: Config, context: SourceContext): Promise<Source[]>;
}
