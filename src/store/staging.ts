import type { Exemplar, Metric, Part } from "../model/metric.js";

/**
 * The open collection of a table, by series id, for code that remembers ids from round to round. Ids hold until the
 * table tells of a renumbering. V8 inlines these methods, so a hot loop may call them for every series.
 */
export interface Staging {
  /** Ids run from zero to here. */
  readonly count: number;
  readonly channelCount: number;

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
  /** A small number that two series share exactly if they are the same part of the same metric. */
  channelOf(id: number): number;
  metricOf(id: number): Metric;
  partOf(id: number): Part;
  labelSetOf(id: number): number;

  /** The first value wins, unless `sum` adds to it. Returns false if this one lost to a different value. */
  stage(id: number, value: number, sum: boolean): boolean;
  /** Stages a value in place of any other. */
  restage(id: number, value: number): void;
  /** Gives a series its own timestamp. The first wins. */
  stageTime(id: number, timeMs: number): void;
  stageExemplar(id: number, exemplar: Exemplar): void;
  /** Keeps a staged series from becoming live. It still gets a baseline. */
  withhold(id: number): void;

  isStaged(id: number): boolean;
  staged(id: number): number;
  /** Whether the last committed collection had the series. */
  hasBaseline(id: number): boolean;
  /** The value that it had there. */
  baseline(id: number): number;
}
