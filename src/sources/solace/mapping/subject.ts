import { grown, sharedArray } from "../../../bytes/shared-array.js";
import type { Collection, LabelSet } from "../../../store/collection.js";
import type { Labels, Metric } from "../../../model/metric.js";

/** By a field's labels, then by an object's label set: that of both, plus one. Ids last until the table is compacted. */
const combined = new WeakMap<Collection["table"], { generation: number; ids: Map<Labels, Int32Array> }>();

/** One object of the broker, such as a queue, whose labels are encoded once however many fields add to them. */
export class Subject {
  readonly #own: LabelSet;
  readonly #ids: Map<Labels, Int32Array>;

  constructor(
    private readonly out: Collection,
    private readonly labels: Labels,
  ) {
    const { table } = out;
    if (combined.get(table)?.generation !== table.generation) {
      combined.set(table, { generation: table.generation, ids: new Map() });
    }
    this.#ids = combined.get(table)!.ids;
    this.#own = out.labelSet(labels);
  }

  /** @param more A constant of the mapping: it is remembered by identity. */
  add(metric: Metric, value: number, more?: Labels): void {
    if (!more) return this.out.add(metric, value, this.#own);
    const own = this.#own;
    let ids = this.#ids.get(more);
    if (!ids || own >= ids.length) this.#ids.set(more, (ids = grown(ids ?? sharedArray(Int32Array, 0), own + 1)));
    this.out.add(metric, value, (ids[own] ||= this.out.labelSet({ ...this.labels, ...more }) + 1) - 1);
  }
}
