/** The field numbers of remote write's messages. Version 2.0 refers to a table of symbols where 1.0 has strings. */
export type Version = "1.0" | "2.0";

export interface Options {
  readonly version: Version;
  /** Whether resources get a `target_info`. */
  readonly targetInfo: boolean;
  /** The backend has refused native histograms, so exponential histograms are written as classic buckets. */
  readonly classicHistograms?: boolean;
}

export const FIELDS = {
  "1.0": { series: 1, exemplars: 3, histograms: 4 },
  "2.0": { series: 5, exemplars: 4, histograms: 3 },
} as const;

/** The field that holds the labels, both in a series and in an exemplar. */
export const LABELS = 1;
export const LABEL = { name: 1, value: 2 };
export const SAMPLES = 2;
export const SAMPLE = { value: 1, timeMs: 2, startMs: 3 };
export const EXEMPLAR = { value: 2, timeMs: 3 };
export const NATIVE_HISTOGRAM = {
  count: 1,
  sum: 3,
  schema: 4,
  zeroThreshold: 5,
  zeroCount: 6,
  negative: { spans: 8, deltas: 9 },
  positive: { spans: 11, deltas: 12 },
  timeMs: 15,
};
export const SPAN = { offset: 1, length: 2 };
export const SYMBOLS = 4;
/** Metadata is a field of the request in 1.0, and a field of each series in 2.0. */
export const METADATA = {
  "1.0": { field: 3, type: 1, family: 2, help: 4, unit: 5 },
  "2.0": { field: 5, type: 1, help: 3, unit: 4 },
} as const;

/** The metric types, each at the index that is its number in the metadata. */
export const TYPES = ["untyped", "counter", "gauge", "histogram", "gaugehistogram", "summary"];

/**
 * The NaN that Prometheus uses to mark a series as stale. It is kept as bytes, since JavaScript may change the bits of
 * a NaN.
 */
export const STALE_MARKER = Uint8Array.of(2, 0, 0, 0, 0, 0, 0xf0, 0x7f);
