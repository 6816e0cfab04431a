import type { Exemplar, Metric, Part } from "../model/metric.js";

/**
 * Writes the not yet committed ("staged") values of a table by series id, for code that caches ids between collections.
 * An id is valid until the table is compacted and calls its `onRenumbering` listeners. V8 inlines these methods, so a
 * hot loop may call them for every series.
 */
export interface Staging {
  /** The number of series. Ids run from zero to one less than this. */
  readonly count: number;
  readonly partCount: number;

  /** Makes room for about this many series in all. */
  reserve(count: number): void;
  /** The id of a series, which is added if it is new. */
  seriesOf(metric: Metric, part: Part, labelSet: number): number;
  /** Another series of the same metric, by default with the same labels; `NOT_FOUND` if the table lacks it. */
  sibling(id: number, part: Part, labelSet?: number): number;
  /** Whether two series have the same metric and labels, as a bucket and the count of one histogram do. */
  isSamePoint(id: number, other: number): boolean;
  /**
   * Visits each series of a gauge or counter that has a value in the collection in progress. Costs a pass over the
   * table.
   */
  eachStaged(metric: Metric, visit: (id: number) => void): void;
  /**
   * The id of the series' metric and component (the value, or one bucket, sum or count). Two series have the same id
   * exactly if they differ only in their label sets.
   */
  partIdOf(id: number): number;
  metricOf(id: number): Metric;
  partOf(id: number): Part;
  labelSetOf(id: number): number;

  /**
   * Gives a series a value in the collection in progress. If the series already has a value, `sum` adds to it, and
   * otherwise the first value is kept. Returns false if a different value was kept.
   */
  stage(id: number, value: number, sum: boolean): boolean;
  /** Gives a series a value in the collection in progress, replacing any value that it was given before. */
  restage(id: number, value: number): void;
  /** Gives a series its own timestamp. If it is given two, the first is kept. */
  stageTime(id: number, timeMs: number): void;
  stageExemplar(id: number, exemplar: Exemplar): void;
  /**
   * Keeps a series of the collection in progress from being exported. Its value is still stored, so that the next
   * collection can compute a delta from it.
   */
  withhold(id: number): void;

  isStaged(id: number): boolean;
  staged(id: number): number;
  /** Whether the last committed collection had the series. */
  hasBaseline(id: number): boolean;
  /** The value that the series had in the last committed collection. */
  baseline(id: number): number;
}
