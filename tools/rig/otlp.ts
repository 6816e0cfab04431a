/** An OTLP backend for tests. It decodes with protobufjs and the official schema, and shares no code with the gateway. */
import type { IncomingHttpHeaders } from "node:http";
import { createRequire } from "node:module";
import { buffer } from "node:stream/consumers";
import zlib from "node:zlib";
import { serve, type Scope } from "./basics.js";

type Attributes = { key: string; value: { stringValue?: string } }[];

interface DataPoint {
  attributes?: Attributes;
  asDouble?: number | string;
  flags?: number;
  timeUnixNano?: string;
  startTimeUnixNano?: string;
}

const POINT_TYPES = ["gauge", "sum", "histogram", "exponentialHistogram", "summary"] as const;

type OtlpMetric = { name: string } & {
  [Type in (typeof POINT_TYPES)[number]]?: { dataPoints: DataPoint[]; aggregationTemporality?: number };
};

/** The fields of a decoded request that the tools read. */
export interface DecodedRequest {
  resourceMetrics?: {
    resource: { attributes?: Attributes };
    scopeMetrics: { scope?: unknown; metrics?: OtlpMetric[] }[];
  }[];
  resourceLogs?: { scopeLogs: { logRecords: unknown[] }[] }[];
}

const { collector } = createRequire(import.meta.url)("otlp-codec/build/src/generated/root.js").opentelemetry.proto;
export const CODECS = {
  metrics: collector.metrics.v1.ExportMetricsServiceRequest,
  logs: collector.logs.v1.ExportLogsServiceRequest,
};

export function unpack(body: Buffer, encoding: string | undefined): Buffer {
  return encoding === "gzip" ? zlib.gunzipSync(body) : encoding === "zstd" ? zlib.zstdDecompressSync(body) : body;
}

/** A request as a plain object in the shape of OTLP/JSON. */
export function decodeRequest(bytes: Buffer, signal: keyof typeof CODECS = "metrics", json = false): DecodedRequest {
  const codec = CODECS[signal];
  return json ? JSON.parse(String(bytes)) : codec.toObject(codec.decode(bytes), { longs: String, bytes: String });
}

export function attributesOf(list: Attributes = []) {
  return Object.fromEntries(list.map(({ key, value }) => [key, value.stringValue]));
}

export function milliseconds(nanoseconds: string | undefined) {
  return nanoseconds === undefined ? undefined : Number(BigInt(nanoseconds) / 1000n) / 1000;
}

/** One flat object for each data point of a request. */
export function pointsOf(request: DecodedRequest) {
  return (request.resourceMetrics ?? []).flatMap(({ resource, scopeMetrics }) =>
    scopeMetrics.flatMap(({ scope, metrics = [] }) =>
      metrics.flatMap((metric) => {
        const type = POINT_TYPES.find((key) => metric[key])!;
        return metric[type]!.dataPoints.map((point) => ({
          name: metric.name,
          labels: attributesOf(point.attributes),
          value: point.asDouble === undefined ? undefined : Number(point.asDouble),
          ended: Boolean((point.flags ?? 0) & 1),
          timeMs: milliseconds(point.timeUnixNano),
          startMs: milliseconds(point.startTimeUnixNano),
          type,
          delta: metric[type]!.aggregationTemporality === 1,
          resource: attributesOf(resource.attributes),
          scope,
          metric,
          point,
        }));
      }),
    ),
  );
}

/** Starts a backend that accepts every request, and records each in `requests` in order of arrival. */
export async function startReceiver(t: Scope) {
  const requests: {
    signal: string;
    headers: IncomingHttpHeaders;
    body: Buffer;
    bytes: Buffer;
    decoded: DecodedRequest;
  }[] = [];
  const url = await serve(t, async (request, response) => {
    const { headers } = request;
    const signal = request.url!.endsWith("/logs") ? "logs" : "metrics";
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const bytes = unpack(body, headers["content-encoding"]);
    requests.push({
      signal,
      headers,
      body,
      bytes,
      decoded: decodeRequest(bytes, signal, headers["content-type"]!.includes("json")),
    });
    response.end();
  });
  return { url, requests };
}
