import { GONE, type Renumbering } from "../bytes/shared-array.js";
import type { Metric, Part } from "../model/metric.js";

/**
 * One metric of a table, with an id for each of its components: the value of a gauge or counter, or each bucket, the
 * sum and the count of a histogram.
 */
export interface MetricEntry {
  metric: Metric;
  readonly parts: Map<Part, number>;
}

export interface MetricPart {
  readonly entry: MetricEntry;
  readonly part: Part;
}

/**
 * Gives an id to each part of each metric, such as a gauge's value or one bucket of a histogram. A series is then a
 * pair of this id and a label set id.
 */
export class MetricParts {
  all: MetricPart[] = [];
  readonly #entries = new Map<string, MetricEntry>();
  #recent = 0;

  idOf(metric: Metric, part: Part): number {
    const recent = this.all[this.#recent];
    if (recent?.entry.metric === metric && recent.part === part) return this.#recent;
    const next = this.all[this.#recent + 1];
    if (next?.entry.metric === metric && next.part === part) return ++this.#recent;
    const entry = this.#resolve(metric);
    let id = entry.parts.get(part);
    if (id === undefined) entry.parts.set(part, (id = this.all.push({ entry, part }) - 1));
    return (this.#recent = id);
  }

  /** The id that stands for the value of a gauge or counter, or `undefined` if the table does not have that metric. */
  find(metric: Metric): number | undefined {
    return this.entryOf(metric)?.parts.get("value");
  }

  entryOf(metric: Metric): MetricEntry | undefined {
    return this.#entries.get(keyOf(metric));
  }

  compact({ ids }: Renumbering): void {
    this.all.forEach(({ entry, part }, id) => {
      if (ids[id] === GONE) entry.parts.delete(part);
      else entry.parts.set(part, ids[id]!);
    });
    this.all = this.all.filter((_, id) => ids[id] !== GONE);
    for (const [key, entry] of this.#entries) if (entry.parts.size === 0) this.#entries.delete(key);
  }

  #resolve(metric: Metric): MetricEntry {
    const key = keyOf(metric);
    let entry = this.#entries.get(key);
    if (entry) entry.metric = metric;
    else this.#entries.set(key, (entry = { metric, parts: new Map<Part, number>() }));
    return entry;
  }
}

const keys = new WeakMap<Metric, string>();

function keyOf(metric: Metric): string {
  const { kind, name, scope, identity } = metric;
  let key = keys.get(metric);
  if (key === undefined)
    keys.set(metric, (key = `${kind} ${name}${(scope ?? identity) ? JSON.stringify([scope, identity]) : ""}`));
  return key;
}
