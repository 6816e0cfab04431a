import type { Signal } from "../formats/payload.js";
import type { Exporter } from "./exporter.js";
import type { Codec } from "./protocol.js";
import type { Selector } from "./selection.js";

/** Exporters that get the same bytes, so that the data is encoded once for all of them. */
export interface EncodingGroup {
  readonly codec: Codec;
  readonly selector: Selector;
  readonly exporters: Exporter[];
}

/** The exporters that are configured to send a signal, and whose protocol can carry it. */
export function exportersOf(all: readonly Exporter[], signal: Signal): Exporter[] {
  return all.filter(({ config, connection }) => connection[signal] && config.signals.includes(signal));
}

export function encodingGroupsOf(exporters: readonly Exporter[]): EncodingGroup[] {
  const groups = new Map<string, EncodingGroup>();
  for (const exporter of exporters) {
    const { codec } = exporter.connection;
    const { selector } = exporter;
    const key = exporters.length > 1 ? JSON.stringify([codec.format, codec.options, selector.key]) : "";
    if (!groups.has(key)) groups.set(key, { codec, selector, exporters: [] });
    groups.get(key)!.exporters.push(exporter);
  }
  return [...groups.values()];
}
