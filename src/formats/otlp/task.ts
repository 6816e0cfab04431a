import type { ByteSetData } from "../../bytes/byte-set.js";
import type { Exemplar, Metric, Part } from "../../model/metric.js";
import type { Encoding } from "./encoding.js";

/** Series of one metric: `Section.order` from `from` to `to`. */
export interface Span {
  readonly metric: Metric;
  readonly from: number;
  readonly to: number;
  readonly composite: boolean;
  readonly stamped: boolean;
  /** When its counters were zero, or 0 if that is unknown. */
  readonly startMs: number;
  /** For deltas: which series count from zero because the gateway saw their broker restart or take over. */
  readonly fromZero: "none" | "new" | "all";
}

/** Spans of one table, with the columns that they point into. Everything large is in shared memory. */
export interface Section {
  readonly spans: Span[];
  /** The series have ended, and get NoRecordedValue. */
  readonly ended: boolean;
  /** The labels that all points share, as attributes. */
  readonly common: Uint8Array;
  /** The time of the table's previous commit, where deltas start. */
  readonly previousMs: number;
  readonly order: Int32Array;
  readonly labelSets: Pick<ByteSetData, "arena" | "offsets">;
  readonly labelSetOf: Int32Array;
  readonly values: Float64Array;
  readonly previous: Float64Array;
  /** Present if the table has composite or stamped spans, or exemplars. */
  readonly details: Details | undefined;
}

export interface Details {
  readonly channelOf: Int32Array;
  readonly parts: readonly Part[];
  readonly times: Float64Array;
  readonly previousTimes: Float64Array;
  readonly exemplars: ReadonlyMap<number, Exemplar>;
}

/** What goes into one request. */
export interface EncodeTask {
  readonly encoding: Encoding;
  /** The fields of the OTLP Resource. */
  readonly resource: Uint8Array;
  readonly timeMs: number;
  readonly sections: Section[];
}

export function seriesIn(tasks: readonly EncodeTask[]): number {
  const spans = tasks.flatMap(({ sections }) => sections.flatMap((section) => section.spans));
  return spans.reduce((sum, span) => sum + span.to - span.from, 0);
}
