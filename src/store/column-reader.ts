import type { Labels, Metric } from "../model/metric.js";
import type { Columns } from "./columns.js";
import type { LabelSets } from "./label-sets.js";
import type { Run } from "./listing.js";

/** The members of `SeriesTable` that `ColumnReader` uses. They are declared here to avoid an import cycle. */
interface Parent {
  readonly failing: boolean;
  readonly last: { timeMs: number } | undefined;
  readonly beforeLast: { timeMs: number } | undefined;
  readonly labelSets: LabelSets;
  value(metric: Metric, labels: Labels): number | undefined;
  finder(metric: Metric, which: "values" | "previous"): (labelSet: number) => number | undefined;
}

/**
 * Reads the current series of one gauge or counter in one table, by index. A reader is valid until the next `await`. V8
 * inlines its methods, so a loop that calls them is as fast as a loop over the underlying arrays.
 */
export class ColumnReader<Table extends Parent> {
  readonly metric: Metric;
  readonly length: number;
  private readonly from: number;
  private readonly order: Int32Array;
  private readonly labelSetOf: Int32Array;
  private readonly values: Float64Array;
  private readonly previousValues: Float64Array;

  constructor(
    readonly table: Table,
    run: Run,
    order: Int32Array,
    { series, values, previous }: Columns,
  ) {
    this.metric = run.entry.metric;
    this.length = run.to - run.from;
    this.from = run.from;
    this.order = order;
    this.labelSetOf = series.data.second;
    this.values = values;
    this.previousValues = previous;
  }

  /** The latest collection failed, so these values are from an earlier one. */
  get failing(): boolean {
    return this.table.failing;
  }

  /** When the values were committed. */
  get timeMs(): number {
    return this.table.last!.timeMs;
  }

  get previousTimeMs(): number | undefined {
    return this.table.beforeLast?.timeMs;
  }

  value(index: number): number {
    return this.values[this.order[this.from + index]!]!;
  }

  /** The value one collection earlier; NaN for a new series. */
  previous(index: number): number {
    return this.previousValues[this.order[this.from + index]!]!;
  }

  /**
   * The id of the series' label set. It is valid until the table is next compacted, which increments
   * `table.generation`.
   */
  labelSet(index: number): number {
    return this.labelSetOf[this.order[this.from + index]!]!;
  }

  /**
   * Copies the label set ids and values of all the series into arrays, for loops that are too large for V8 to inline
   * `labelSet` and `value` in.
   */
  copyTo(labelSets: Int32Array, values: Float64Array): void {
    const { order, labelSetOf, values: own, from, length } = this;
    for (let index = 0; index < length; index++) {
      const id = order[from + index]!;
      labelSets[index] = labelSetOf[id]!;
      values[index] = own[id]!;
    }
  }

  /** Decodes the labels, which costs about a microsecond. */
  labels(index: number): Labels {
    return this.table.labelSets.labels(this.labelSet(index));
  }

  /** Like `labels`, but caches the decoded object. Use it for the few series whose labels are read in every round. */
  cachedLabels(index: number): Labels {
    return this.table.labelSets.cachedLabels(this.labelSet(index));
  }

  /**
   * The labels as they are stored, which is OTLP attributes. Their text is plain UTF-8, so a search need not decode
   * them.
   */
  labelBytes(index: number): Buffer {
    return this.table.labelSets.bytes(this.labelSet(index));
  }

  /** The value of the series with exactly these labels, found without a scan. */
  find(labels: Labels): number | undefined {
    return this.table.value(this.metric, labels);
  }

  /**
   * Returns a function that takes the index of one of this metric's series, and gives the value of the series of
   * another `metric` with the same labels in the same table.
   */
  sibling(metric: Metric, which: "values" | "previous" = "values"): (index: number) => number | undefined {
    const find = this.table.finder(metric, which);
    return (index) => find(this.labelSet(index));
  }
}
