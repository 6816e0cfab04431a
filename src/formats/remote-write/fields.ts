/** The field numbers of remote write's messages. Version 2.0 refers to a table of symbols where 1.0 has strings. */
export type Version = "1.0" | "2.0";

export interface Options {
  readonly version: Version;
  /** Whether resources get a `target_info`. */
  readonly describes: boolean;
}

export const FIELDS = {
  "1.0": { series: 1, exemplars: 3, histograms: 4 },
  "2.0": { series: 5, exemplars: 4, histograms: 3 },
} as const;

/** Of a series, and of an exemplar. */
export const LABELS = 1;
export const SAMPLES = 2;
export const SAMPLE = { value: 1, timeMs: 2, startMs: 3 };
export const EXEMPLAR = { value: 2, timeMs: 3 };
export const SYMBOLS = 4;
/** In a request of 1.0, and in a series of 2.0. */
export const METADATA = {
  "1.0": { field: 3, type: 1, family: 2, help: 4, unit: 5 },
  "2.0": { field: 5, type: 1, help: 3, unit: 4 },
} as const;

/** The types that `/metrics` shows, by their numbers. */
export const TYPES = ["untyped", "counter", "gauge", "histogram", "gaugehistogram", "summary"];

/** The NaN that ends a series. Only its bytes are safe, since JavaScript may change the bits of a NaN. */
export const STALE_MARKER = Uint8Array.of(2, 0, 0, 0, 0, 0, 0xf0, 0x7f);
