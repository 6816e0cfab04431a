import { GONE, type Renumbering } from "../bytes/shared-array.js";
import type { Metric, Part } from "../model/metric.js";

/**
 * One metric of a table, with an id for each of its components: the value of a gauge or counter, or each bucket, the
 * sum and the count of a histogram.
 */
export class MetricEntry {
  #valueId: number | undefined;
  /** Most metrics have only a value, and an empty map for each would take 13 KiB a broker. */
  #otherIds: Map<Part, number> | undefined;

  constructor(public metric: Metric) {}

  get partCount(): number {
    return (this.#valueId === undefined ? 0 : 1) + (this.#otherIds?.size ?? 0);
  }

  idOf(part: Part): number | undefined {
    return part === "value" ? this.#valueId : this.#otherIds?.get(part);
  }

  ids(): number[] {
    return [...(this.#valueId === undefined ? [] : [this.#valueId]), ...(this.#otherIds?.values() ?? [])];
  }

  /** Gives a part its id, or removes the part if `id` is undefined. */
  setId(part: Part, id: number | undefined): void {
    if (part === "value") this.#valueId = id;
    else if (id === undefined) this.#otherIds?.delete(part);
    else (this.#otherIds ??= new Map()).set(part, id);
  }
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
    let id = entry.idOf(part);
    if (id === undefined) entry.setId(part, (id = this.all.push({ entry, part }) - 1));
    return (this.#recent = id);
  }

  /** The id that stands for the value of a gauge or counter, or `undefined` if the table does not have that metric. */
  find(metric: Metric): number | undefined {
    return this.entryOf(metric)?.idOf("value");
  }

  entryOf(metric: Metric): MetricEntry | undefined {
    return this.#entries.get(keyOf(metric));
  }

  compact({ ids }: Renumbering): void {
    this.all.forEach(({ entry, part }, id) => entry.setId(part, ids[id] === GONE ? undefined : ids[id]));
    this.all = this.all.filter((_, id) => ids[id] !== GONE);
    for (const [key, entry] of this.#entries) if (entry.partCount === 0) this.#entries.delete(key);
  }

  #resolve(metric: Metric): MetricEntry {
    const key = keyOf(metric);
    let entry = this.#entries.get(key);
    if (entry) entry.metric = metric;
    else this.#entries.set(key, (entry = new MetricEntry(metric)));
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
