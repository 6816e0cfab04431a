/** Figures for each of a table's label sets, of which there may be one for each of 200,000 queues. */
import type { Labels, Metric } from "../model/metric.js";
import type { SeriesTable } from "../store/series-table.js";
import type { View } from "./view.js";

/** Working memory that all resources share. What `take` gives is valid until its next call. */
export class Scratch<T extends Int32Array | Float64Array> {
  #array: T;

  constructor(private readonly type: new (length: number) => T) {
    this.#array = new type(0);
  }

  take(length: number): T {
    if (this.#array.length < length) this.#array = new this.type(Math.ceil(length * 1.25));
    return this.#array;
  }
}

/** Which label set of one table has the labels of one of another. Each is looked up once. */
export class Twins {
  /** Each id plus one, so that zero is unknown. */
  #ids = new Int32Array(0);
  #generations = -1;

  constructor(
    readonly from: SeriesTable,
    readonly to: SeriesTable,
  ) {}

  /** @param find Gives the twin's id, or a negative number. */
  of(labelSet: number, find: (labels: Labels) => number): number {
    const { from, to } = this;
    const generations = from.generation + to.generation;
    if (generations !== this.#generations || labelSet >= this.#ids.length) {
      const known = generations === this.#generations ? this.#ids : [];
      this.#ids = new Int32Array(from.labelSets.count + known.length);
      this.#ids.set(known);
      this.#generations = generations;
    }
    return (this.#ids[labelSet] ||= Math.max(0, find(from.labelSets.labels(labelSet)) + 1)) - 1;
  }
}

const noTwins = (): Twins[] => [];

export function twinsOf(view: View, from: SeriesTable, to: SeriesTable): Twins {
  const all = view.remember(Twins, noTwins);
  return all.find((twins) => twins.from === from && twins.to === to) ?? all[all.push(new Twins(from, to)) - 1]!;
}

const sums = new Scratch(Float64Array);

/**
 * For each label set of a table, the sum of these metrics' series with its labels, or NaN. Valid until the next call.
 * @param overruling Where this one has a series, it alone counts.
 */
export function spread(view: View, table: SeriesTable, metrics: readonly Metric[], overruling?: Metric): Float64Array {
  const { labelSets } = table;
  const values = sums.take(labelSets.count).fill(NaN, 0, labelSets.count);
  const lookup = (labels: Labels): number => labelSets.lookup(labels);
  for (const metric of overruling ? [...metrics, overruling] : metrics) {
    for (const { column } of view.places(metric)) {
      const twins = column.table === table ? undefined : twinsOf(view, column.table, table);
      for (let index = 0; index < column.length; index++) {
        const labelSet = twins ? twins.of(column.labelSet(index), lookup) : column.labelSet(index);
        if (labelSet < 0) continue;
        values[labelSet] = (metric === overruling ? 0 : values[labelSet] || 0) + column.value(index);
      }
    }
  }
  return values;
}
