import zlib from "node:zlib";
import * as z from "zod";
import { peerKeys } from "../schema/peer.js";
import { size, text, url } from "../schema/values.js";

export const DEFAULT_ENDPOINT = "http://127.0.0.1:4318";

export const exporter = z.strictObject({
  type: z.literal("otlp").describe("OTLP over HTTP."),
  name: text
    .min(1)
    .optional()
    .describe("Names the exporter in metrics and logs, and its backlog on disk. Default: `otlp`, `otlp-2` and so on."),
  endpoint: url.default(DEFAULT_ENDPOINT).describe("`/v1/metrics` is appended unless it is there."),
  metrics_url: url.optional().describe("Where metrics go, used as written. Default: from `endpoint`."),
  logs_url: url.optional().describe("Where log records go, used as written. Default: `/v1/logs` beside the metrics."),
  protocol: z.enum(["http/protobuf", "http/json"]).default("http/protobuf").describe("How requests are encoded."),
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
  ...peerKeys,
});

export const backlog = z.strictObject({
  max_size: size.prefault("1GiB").describe("The cap across all exporters. Past it the oldest data goes."),
});

export type ExporterConfig = z.output<typeof exporter>;
