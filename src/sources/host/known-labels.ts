import type { Labels } from "../../model/metric.js";
import type { Collection, LabelSet } from "../../store/collection.js";

const known = new WeakMap<Collection["table"], { generation: number; ids: Map<string, LabelSet> }>();

/**
 * The cached label set for `key`. A host's label sets are the same in every round, so each is built and encoded only
 * once.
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
