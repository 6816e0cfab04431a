/** The settings that turn a protobuf request into the body that is sent. */
export interface Packing {
  readonly protocol: "http/protobuf" | "http/json";
  readonly compression: "gzip" | "zstd" | "none";
}

/** All the settings of an exporter that affect its OTLP bodies. */
export interface Encoding extends Packing {
  readonly temporality: "cumulative" | "delta";
}
