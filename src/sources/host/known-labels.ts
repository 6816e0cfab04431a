import type { Labels } from "../../model/metric.js";
import type { Collection, LabelSet } from "../../store/collection.js";

const known = new WeakMap<Collection["table"], { generation: number; ids: Map<string, LabelSet> }>();

/**
 * Returns the cached label set for `key`. The host's metrics have the same labels at every collection, so each label
 * set is built and encoded only once.
 */
export function knownLabels(out: Collection, key: string, build: () => Labels): LabelSet {
  const { table } = out;
  let entry = known.get(table);
  if (entry?.generation !== table.generation)
    known.set(table, (entry = { generation: table.generation, ids: new Map() }));
  let id = entry.ids.get(key);
  if (id === undefined) entry.ids.set(key, (id = out.labelSet(build())));
  return id;
}
