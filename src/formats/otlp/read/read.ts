import { bufferOf } from "../../../bytes/words.js";
import { GatewayError, toProblem, type Problem } from "../../../model/errors.js";
import { REQUESTS } from "../json-schema.js";
import { RequestBuilder, type Received } from "./builder.js";
import { fromJson } from "./json.js";
import { fieldIn, metricsOf, temporalityOf, TEMPORALITY, type ReceivedMetric } from "./metrics.js";
import { POINT, PointCursor } from "./point.js";
import { validate } from "./validate.js";

/** A body as it arrived, once decompressed. */
export interface ReadTask {
  readonly body: Uint8Array;
  readonly json: boolean;
  readonly maxPoints: number;
  /** Of one point, and of what it shares with others: its resource, scope and metric. */
  readonly maxPointBytes: number;
}

export interface Reading {
  readonly requests: Received[];
  /** Points that break OTLP's rules or a limit, and what is wrong with the first of them. */
  readonly refused: number;
  readonly reason: string;
}

/** Checks a request, and cuts its sound points into requests. Runs on any thread, so a refusal is a result. */
export function readMetrics(task: ReadTask): Reading | Problem {
  try {
    const protobuf = task.json ? fromJson(bufferOf(task.body), REQUESTS.metrics) : bufferOf(task.body);
    validate(protobuf, REQUESTS.metrics);
    return sift(protobuf, task);
  } catch (error) {
    return toProblem(error);
  }
}

function sift(protobuf: Buffer, { maxPoints, maxPointBytes }: ReadTask): Reading {
  const builder = new RequestBuilder();
  let points = 0;
  let refused = 0;
  let reason = "";
  for (const metric of metricsOf(protobuf)) {
    const ofMetric = faultOfMetric(metric, maxPointBytes);
    for (const point = new PointCursor(metric); point.next();) {
      if (++points > maxPoints) throw tooManyPoints();
      const fault = ofMetric ?? faultOfPoint(point, maxPointBytes);
      if (fault === undefined) builder.add(metric, point.view, point.from, point.to);
      else if (refused++ === 0) reason = `${fault}, in the metric "${fieldIn(metric.metricHead, 1)?.string() ?? ""}"`;
    }
  }
  return { requests: builder.finish(), refused, reason };
}

function faultOfMetric(metric: ReceivedMetric, maxBytes: number): string | undefined {
  const { resourceHead, scopeHead, metricHead, dataHead } = metric;
  if (resourceHead.length + scopeHead.length + metricHead.length + dataHead.length > maxBytes) {
    return "the resource, scope and description are larger than limits.max_line_size";
  }
  const name = fieldIn(metricHead, 1);
  if (!name || name.from === name.to) return "the name is missing";
  const temporality = temporalityOf(metric);
  const isKnown = temporality === TEMPORALITY.delta || temporality === TEMPORALITY.cumulative;
  return isKnown ? undefined : "the temporality is neither delta nor cumulative";
}

function faultOfPoint(point: PointCursor, maxBytes: number): string | undefined {
  if (point.to - point.from > maxBytes) return "a point is larger than limits.max_line_size";
  if (point.fixed64(POINT.time) === 0) return "a point has no time";
  if (point.ended) return undefined;
  const { name } = point.metric.type;
  // Backends would store such a point as a zero.
  if ((name === "gauge" || name === "sum") && point.has(POINT.asDouble) === point.has(POINT.asInt)) {
    return "a point does not have one value";
  }
  if (name !== "histogram") return undefined;
  const bounds = point.list(POINT.explicitBounds, "double");
  const counts = point.list(POINT.bucketCounts, "fixed64").length;
  if (counts !== bounds.length + 1 && counts + bounds.length > 0) return "a point lacks one more bucket than bounds";
  const rise = bounds.every((bound, index) => (index === 0 ? !Number.isNaN(bound) : bound > bounds[index - 1]!));
  return rise ? undefined : "a point's bounds do not rise";
}

function tooManyPoints(): GatewayError {
  return new GatewayError("TOO_MANY_SERIES", {
    message: "the request is too large: it has more points than limits.max_series allows",
    hint: "send smaller requests, or raise limits.max_series",
  });
}
