/** What decides the bytes of a body, given its protobuf. */
export interface Packing {
  readonly protocol: "http/protobuf" | "http/json";
  readonly compression: "gzip" | "zstd" | "none";
}

/** How an exporter wants its requests. */
export interface Encoding extends Packing {
  readonly temporality: "cumulative" | "delta";
}
