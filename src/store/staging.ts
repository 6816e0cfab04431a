import type { Exemplar, Metric, Part } from "../model/metric.js";

/**
 * Writes to a table's uncommitted collection by series id, for code that caches ids between rounds. An id is valid
 * until the table announces a renumbering. V8 inlines these methods, so a hot loop may call them for every series.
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
  /** Whether two series are parts of one point. */
  isSamePoint(id: number, other: number): boolean;
  /** Visits the staged series of a gauge or counter. Costs a pass over the table. */
  eachStaged(metric: Metric, visit: (id: number) => void): void;
  /**
   * The id of the series' metric part. Two series have the same one exactly if they are the same part of the same
   * metric.
   */
  partIdOf(id: number): number;
  metricOf(id: number): Metric;
  partOf(id: number): Part;
  labelSetOf(id: number): number;

  /**
   * Stages a value. If the series already has one, `sum` adds to it, and otherwise the first value is kept. Returns
   * false if a different value was kept.
   */
  stage(id: number, value: number, sum: boolean): boolean;
  /** Stages a value, replacing any that was staged before. */
  restage(id: number, value: number): void;
  /** Gives a series its own timestamp. If it is given two, the first is kept. */
  stageTime(id: number, timeMs: number): void;
  stageExemplar(id: number, exemplar: Exemplar): void;
  /** Keeps a staged series from being exported. Its value is still stored as the baseline for the next collection. */
  withhold(id: number): void;

  isStaged(id: number): boolean;
  staged(id: number): number;
  /** Whether the last committed collection had the series. */
  hasBaseline(id: number): boolean;
  /** The value that the series had in the last committed collection. */
  baseline(id: number): number;
}
