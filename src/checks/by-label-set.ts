/** Figures for each of a table's label sets, of which there may be one for each of 200,000 queues. */
import type { Metric } from "../model/metric.js";
import type { Column } from "../store/column.js";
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

  /** Negative if there is none, unless `add` makes it. */
  of(labelSet: number, add = false): number {
    const { from, to } = this;
    const generations = from.generation + to.generation;
    if (generations !== this.#generations || labelSet >= this.#ids.length) {
      const known = generations === this.#generations ? this.#ids : [];
      this.#ids = new Int32Array(from.labelSets.count + known.length);
      this.#ids.set(known);
      this.#generations = generations;
    }
    return (this.#ids[labelSet] ||= to.labelSets.idFrom(from.labelSets, labelSet, add) + 1) - 1;
  }
}

const noTwins = (): Twins[] => [];

export function twinsOf(view: View, from: SeriesTable, to: SeriesTable): Twins {
  const all = view.remember(Twins, noTwins);
  return all.find((twins) => twins.from === from && twins.to === to) ?? all[all.push(new Twins(from, to)) - 1]!;
}

const copies = { labelSets: new Scratch(Int32Array), values: new Scratch(Float64Array) };

/** A column's series in two plain arrays, which the caller may change. Valid until the next call. */
export function copyOf(column: Column): { labelSets: Int32Array; values: Float64Array } {
  const copy = { labelSets: copies.labelSets.take(column.length), values: copies.values.take(column.length) };
  column.copyTo(copy.labelSets, copy.values);
  return copy;
}

const sums = new Scratch(Float64Array);

/**
 * For each label set of a table, the sum of these metrics' series with its labels, or NaN. Valid until the next call.
 * @param overruling Where this one has a series, it alone counts.
 */
export function spread(view: View, table: SeriesTable, metrics: readonly Metric[], overruling?: Metric): Float64Array {
  const { labelSets } = table;
  const values = sums.take(labelSets.count).fill(NaN, 0, labelSets.count);
  for (const metric of overruling ? [...metrics, overruling] : metrics) {
    for (const { column } of view.places(metric)) {
      const { labelSets: ids, values: own } = copyOf(column);
      if (column.table !== table) {
        const twins = twinsOf(view, column.table, table);
        for (let index = 0; index < column.length; index++) ids[index] = twins.of(ids[index]!);
      }
      addUp(values, ids, own, column.length, metric === overruling);
    }
  }
  return values;
}

function addUp(totals: Float64Array, ids: Int32Array, values: Float64Array, count: number, replaces: boolean): void {
  for (let index = 0; index < count; index++) {
    const id = ids[index]!;
    if (id >= 0) totals[id] = (replaces ? 0 : totals[id]! || 0) + values[index]!;
  }
}
