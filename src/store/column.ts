import type { Run } from "./listing.js";
import type { Labels, Metric } from "../model/metric.js";
import type { SeriesTable } from "./series-table.js";

/** The current series of one gauge or counter in one table, by position. Valid until the next `await`. */
export class Column {
  constructor(
    readonly table: SeriesTable,
    private readonly run: Run,
  ) {}

  get length(): number {
    return this.run.to - this.run.from;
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
    return this.table.values[this.#id(index)]!;
  }

  /** The value one collection earlier; NaN for a new series. */
  previous(index: number): number {
    return this.table.previous[this.#id(index)]!;
  }

  /** The id of the labels, which holds as long as the table's `generation` does. */
  labelSet(index: number): number {
    return this.table.series.data.second[this.#id(index)]!;
  }

  /** Decodes the labels, which costs about a microsecond. */
  labels(index: number): Labels {
    return this.table.labelSets.labels(this.labelSet(index));
  }

  /** The labels as stored: their UTF-8 text with a few bytes between, so a search can skip decoding. */
  labelBytes(index: number): Buffer {
    return this.table.labelSets.bytes(this.labelSet(index));
  }

  /** Looks up, by position in this column, the series of another metric with the same labels in the same table. */
  sibling(metric: Metric, which: "values" | "previous" = "values"): (index: number) => number | undefined {
    const { table } = this;
    const channel = table.channels.find(metric);
    if (channel === undefined) return () => undefined;
    return (index) => table.liveValue(channel, this.labelSet(index), which);
  }

  #id(index: number): number {
    return this.table.live.order[this.run.from + index]!;
  }
}
