/** What a request is to hold, in terms that every protocol shares. A message to a worker carries it without a copy. */
import type { Labels, Metric } from "../model/metric.js";
import type { Points } from "./points.js";

/** Series of one metric: the positions from `from` to `to` in its section's `points`. */
export interface Span {
  readonly metric: Metric;
  readonly from: number;
  readonly to: number;
  /** Its points have several parts. */
  readonly composite: boolean;
  /** Its points bring their own timestamps. */
  readonly stamped: boolean;
  /** When its counters were zero, or 0 if that is unknown. */
  readonly startMs: number;
  /** For deltas: which series count from zero because the gateway saw their broker restart or take over. */
  readonly fromZero: "none" | "new" | "all";
}

/** Spans of one table. */
export interface Section<Note = unknown> {
  readonly spans: Span[];
  readonly points: Points;
  /** The series have ended, and get the protocol's end marker in place of a value. */
  readonly ended: boolean;
  /** The labels that all points share. One table keeps the same object while they stay the same. */
  readonly commonLabels: Labels;
  /** The time of the table's previous commit, where deltas start. */
  readonly previousMs: number;
  /** What the protocol's `annotate` gave for the table. */
  readonly note: Note;
}

/** Points of one resource at one time. */
export interface Excerpt<Note = unknown> {
  /** The resource's attributes, `service.name` and `service.instance.id` among them. */
  readonly attributes: Labels;
  /** Those that the resource had before, if they have just changed. */
  readonly formerAttributes?: Labels;
  /** None of the resource's series is left. */
  readonly gone: boolean;
  readonly timeMs: number;
  /** Dashboards that were made for a scrape of the source must work on what the backend stores. */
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
