import zlib from "node:zlib";
import * as z from "zod";
import { url } from "../../schema/values.js";
import { exporterKeys } from "../config.js";

export const schema = z.strictObject({
  type: z.literal("otlp").describe("OTLP over HTTP or gRPC."),
  endpoint: url
    .optional()
    .describe(
      "Over HTTP, `/v1/metrics` is appended unless it is there. Default: `http://127.0.0.1:4318`, and port 4317 for gRPC.",
    ),
  metrics_url: url.optional().describe("Where metrics go, used as written. Default: from `endpoint`."),
  logs_url: url.optional().describe("Where log records go, used as written. Default: `/v1/logs` beside the metrics."),
  protocol: z
    .enum(["http/protobuf", "http/json", "grpc"])
    .default("http/protobuf")
    .describe("How requests are encoded."),
  compression: z
    .enum(["gzip", "zstd", "none"])
    .refine(
      (name) => name !== "zstd" || "zstdCompressSync" in zlib,
      `zstd needs Node.js 22.15 or later, and this is ${process.version}: upgrade it, or use gzip`,
    )
    .default("gzip")
    .describe("How requests are compressed. `zstd` needs Node.js 22.15 or later."),
  temporality: z
    .enum(["cumulative", "delta"])
    .default("cumulative")
    .describe("Whether counters and histograms carry their totals, or the change since the previous collection."),
  ...exporterKeys,
});

export type OtlpConfig = z.output<typeof schema>;
