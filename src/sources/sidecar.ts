import type { BrokerConfig } from "./broker-config.js";
import { dataDiskSource } from "./host/data-disk.js";
import type { LoadDialect } from "./logs/source.js";
import type { Source, SourceContext } from "./source.js";

export interface SidecarOptions {
  /** Where packages and images keep the broker's messages, the likelier mount point first. */
  readonly dataDirectories: readonly string[];
  readonly logDialect: LoadDialect;
}

/** What the gateway reads beside any broker, without asking it: the disk under its data, and its log. */
export async function sidecarSources(
  config: BrokerConfig,
  context: SourceContext,
  options: SidecarOptions,
): Promise<Source[]> {
  const disk = dataDiskSource(config, context, options.dataDirectories);
  if (!config.logs) return [disk];
  const { logsSource } = await import("./logs/source.js");
  return [disk, await logsSource(config, context, options.logDialect)];
}
