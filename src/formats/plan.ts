/**
 * Describes what a request will hold, independently of the protocol. A plan refers to shared memory, so sending it to a
 * worker copies no series.
 */
import type { Labels, Metric } from "../model/metric.js";
import type { Points } from "./points.js";

/** Series of one metric: the positions from `from` to `to` in its section's `points`. */
export interface Span {
  readonly metric: Metric;
  readonly from: number;
  readonly to: number;
  /** Each point consists of several series, as a histogram or a summary does. */
  readonly composite: boolean;
  /** The points have their own timestamps. */
  readonly stamped: boolean;
  /** When the metric's counters were zero, or 0 if that is unknown. */
  readonly startMs: number;
  /** For deltas: which series count from zero because the gateway saw their broker restart or take over. */
  readonly fromZero: "none" | "new" | "all";
}

/** The spans that come from one table. */
export interface Section<Note = unknown> {
  readonly spans: Span[];
  readonly points: Points;
  /** The series have ended, and get the protocol's end marker in place of a value. */
  readonly ended: boolean;
  /** The labels that all points share. One table keeps the same object while they stay the same. */
  readonly commonLabels: Labels;
  /** The time of the table's previous commit, where deltas start. */
  readonly previousMs: number;
  /** The result of the codec's `annotate` for the table. */
  readonly note: Note;
}

/** Points of one resource at one time. */
export interface Excerpt<Note = unknown> {
  /** The resource's attributes, `service.name` and `service.instance.id` among them. */
  readonly attributes: Labels;
  /** The resource's previous attributes, if they have just changed. */
  readonly formerAttributes?: Labels;
  /** All of the resource's series have ended. */
  readonly gone: boolean;
  readonly timeMs: number;
  /** `naming` is `native` or `both`, so the backend must store the names and labels that a direct scrape would give. */
  readonly native: boolean;
  /** The scraped target has a `target_info` series of its own, so remote write must not add another. */
  readonly hasTargetInfo?: boolean;
  /** The labels that all of the resource's series share. */
  readonly commonLabels?: Labels;
  readonly sections: Section<Note>[];
}

/** What goes into one request. */
export interface Plan<Note = unknown> {
  readonly excerpts: Excerpt<Note>[];
  series: number;
}

export interface EncodeTask<Options = unknown, Note = unknown> {
  readonly plans: readonly Plan<Note>[];
  readonly options: Options;
}
