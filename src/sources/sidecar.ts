import type { BrokerConfig } from "./broker-config.js";
import { dataDiskSource } from "./host/data-disk.js";
import type { LoadDialect } from "./logs/source.js";
import type { Source, SourceContext } from "./source.js";

export interface SidecarOptions {
  /**
   * The default data directories of the broker's packages and container images. The directory that is more often a
   * mount point comes first.
   */
  readonly dataDirectories: readonly string[];
  readonly logDialect: LoadDialect;
}

/** The sources that need no request to the broker: the disk under its data directory, and its log. */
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
