import type { Logger } from "../runtime/log.js";
import type { Config } from "../config/schema.js";
import { findLocalBroker, USUAL_URL } from "../gateway/local-broker.js";

export interface CommandOptions {
  /** The configuration file: the one named on the command line, or else the installed service's. */
  config?: string;
}

/**
 * Used when there is no configuration file. If a broker answers on the default metrics port of this host, adds that
 * broker to `config`.
 */
export async function withLocalBroker(config: Config, log?: Logger): Promise<Config> {
  const found = await findLocalBroker(USUAL_URL, config);
  if ("type" in found) return { ...config, brokers: [found] };
  const { message, hint } = found.problem;
  log?.info({ hint }, `only the host is watched for now, since ${message.replace(/^No/, "no")}`);
  return config;
}
