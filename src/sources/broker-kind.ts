import type * as z from "zod";
import type { BrokerConfig } from "./broker-config.js";
import type { Source, SourceContext } from "./source.js";

/**
 * Describes one supported type of broker, such as RabbitMQ. The rest of the gateway knows a type of broker only through
 * this interface.
 */
export interface BrokerKind<Config extends BrokerConfig = BrokerConfig> {
  /** The value of `type` in the configuration, which is also exported as the OTLP resource attribute `service.name`. */
  readonly type: string;
  /** The broker's name as its makers spell it. */
  readonly title: string;
  /** The schema of this broker's entry under `brokers` in the configuration file. */
  readonly schema: z.ZodType<Config> & z.core.$ZodTypeDiscriminable;
  /**
   * How a gateway without a configuration file detects this type of broker: the usual url of its metrics, and a pattern
   * that the scraped text must match.
   */
  readonly recognize?: { readonly url: string; readonly sign: RegExp; readonly hint?: string };
  /**
   * Creates the collectors for one broker. The first request of the first collector must determine the node's role,
   * such as leader or follower. Import their code inside this function, so that a type of broker that is not configured
   * costs no memory.
   */
  sources(config: Config, context: SourceContext): Promise<Source[]>;
}
