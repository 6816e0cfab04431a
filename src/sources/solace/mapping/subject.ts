import { grown, sharedArray } from "../../../bytes/shared-array.js";
import type { Collection, LabelSet } from "../../../store/collection.js";
import type { Labels, Metric } from "../../../model/metric.js";

/**
 * Caches the ids of combined label sets, such as a queue's labels plus `direction="ingress"`, for each table of series.
 * For each set of extra labels, an array maps the id of the queue's (or other object's) label set to the id of the
 * combination, plus one. The cache is dropped when the table is compacted.
 */
const combined = new WeakMap<Collection["table"], { generation: number; ids: Map<Labels, Int32Array> }>();

/** Reports the values of one broker object, such as a queue, and encodes its labels only once for all of them. */
export class Subject {
  readonly labelSet: LabelSet;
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
    this.labelSet = out.labelSet(labels);
  }

  /** @param more Further labels. This must be a constant object, since it is cached by identity. */
  add(metric: Metric, value: number, more?: Labels): void {
    if (!more) return this.out.add(metric, value, this.labelSet);
    const own = this.labelSet;
    let ids = this.#ids.get(more);
    if (!ids || own >= ids.length) this.#ids.set(more, (ids = grown(ids ?? sharedArray(Int32Array, 0), own + 1)));
    this.out.add(metric, value, (ids[own] ||= this.out.labelSet({ ...this.labels, ...more }) + 1) - 1);
  }
}
