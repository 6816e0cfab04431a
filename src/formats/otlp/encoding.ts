/** How an exporter wants its requests. Exporters that agree on all three share the work of encoding. */
export interface Encoding {
  readonly protocol: "http/protobuf" | "http/json";
  readonly compression: "gzip" | "zstd" | "none";
  readonly temporality: "cumulative" | "delta";
}

export type Signal = "metrics" | "logs";

/** A request body as it is sent. */
export interface OtlpRequest {
  readonly body: Uint8Array;
  /** Data points, or log records. */
  readonly points: number;
}

/** Together these fit every known backend. */
export const REQUEST_LIMITS = { points: 15_000, unpackedBytes: 4_000_000, sentBytes: 500_000 } as const;
