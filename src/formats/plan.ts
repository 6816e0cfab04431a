/**
 * Describes which series an export request will hold, independently of the protocol. The description refers to the
 * series in shared memory, so sending it to a worker thread copies no series.
 */
import type { Labels, Metric } from "../model/metric.js";
import type { Points } from "./points.js";

/** A range of one metric's series: the positions from `from` to `to` in the enclosing `Section`'s `points`. */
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
  /**
   * For deltas: which counters are known to have started from zero since the previous collection, because the gateway
   * saw their broker restart or become the leader. `new` means only the series that had no previous value.
   */
  readonly fromZero: "none" | "new" | "all";
}

/** The part of an export request that comes from one endpoint's table of series. */
export interface Section<Note = unknown> {
  readonly spans: Span[];
  readonly points: Points;
  /** The series have disappeared, and get the protocol's stale marker in place of a value. */
  readonly ended: boolean;
  /** The labels that all points share. The object is reused until the labels change, so it can be a cache key. */
  readonly commonLabels: Labels;
  /** The time of the endpoint's previous collection, which is the start time of deltas. */
  readonly previousMs: number;
  /** Extra data for the encoder, from the codec's `annotate` method. */
  readonly note: Note;
}

/** The part of an export request that holds the points of one resource at one time. */
export interface Excerpt<Note = unknown> {
  /** The resource's attributes, `service.name` and `service.instance.id` among them. */
  readonly attributes: Labels;
  /** The resource's previous attributes, if they have just changed. */
  readonly formerAttributes?: Labels;
  /** All of the resource's series have gone stale. */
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
