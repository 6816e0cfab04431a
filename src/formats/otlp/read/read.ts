import { borrowedCopy } from "../../../bytes/buffer-pool.js";
import { bufferOf } from "../../../bytes/words.js";
import { GatewayError, toProblem, type Problem } from "../../../model/errors.js";
import { decompress, tooLarge, type Compression } from "../../decompress.js";
import { REQUEST_LIMITS } from "../../payload.js";
import { faultOfExponential, readExponential } from "../exponential.js";
import { HISTOGRAM_POINT, METRIC, NUMBER_POINT, POINT, TEMPORALITY } from "../fields.js";
import { REQUESTS } from "../schema.js";
import { RequestBuilder, resourceKeyOf, type Received } from "./builder.js";
import { fromJson } from "./json.js";
import { stringIn } from "./message.js";
import { metricsOf, temporalityOf, type ReceivedMetric } from "./metrics.js";
import { PointCursor } from "./point.js";
import { hasSeriesOutOfOrder, inTimeOrder } from "./time-order.js";
import { validate } from "./validate.js";

/**
 * Remote write repeats all the labels of a point for each of its buckets or quantiles. A received point is rejected if
 * it would then take more than this, which allows 2,000 buckets with 500 bytes of labels.
 */
const MAX_EXPANDED_POINT_BYTES = 2 ** 20;
/** About how many classic buckets an exponential histogram has besides one for each power of two that it covers. */
const EXTRA_CLASSIC_BUCKETS = 40;

/** A request's body as it arrived, with the limits that apply to it. */
export interface ReadTask {
  readonly body: Uint8Array;
  readonly compression: Compression | undefined;
  readonly json: boolean;
  /** The limit for the decompressed body. */
  readonly maxBytes: number;
  readonly maxPoints: number;
  /** The limit for one point, and also for its resource, scope and metric description together. */
  readonly maxPointBytes: number;
  /** Whether the points will be turned into Prometheus series. */
  readonly forPrometheus: boolean;
}

export interface Reading {
  /**
   * The valid points, as one or more export requests. The points of each series are in order of time across all the
   * requests.
   */
  readonly pieces: Received[];
  /** How many points break OTLP's rules or a limit, and what is wrong with the first of them. */
  readonly refused: number;
  readonly reason: string;
}

/**
 * Validates a received request, and repacks its valid points into requests of a size that backends accept. This may run
 * on a worker thread, so an error is returned and not thrown.
 */
export async function readMetrics(task: ReadTask): Promise<Reading | Problem> {
  try {
    const body = await decompress(bufferOf(task.body), task.compression, task.maxBytes);
    const protobuf = task.json ? fromJson(body, REQUESTS.metrics) : body;
    validate(protobuf, REQUESTS.metrics);
    const whole = unchanged(protobuf, task);
    if (!whole) return keepValid(protobuf, task);
    const gzipped = !task.json && isPlainGzip(task, body.length) ? task.body : undefined;
    return { pieces: [{ ...whole, protobuf: borrowedCopy(protobuf), gzipped }], refused: 0, reason: "" };
  } catch (error) {
    return toProblem(error);
  }
}

/**
 * Whether a body is a single gzip member, of a size that backends accept. Only a single member has the whole
 * decompressed length in its trailer.
 */
function isPlainGzip({ body, compression }: ReadTask, plainBytes: number): boolean {
  if (compression !== "gzip" || body.length > REQUEST_LIMITS.sentBytes) return false;
  return bufferOf(body).readUInt32LE(body.length - 4) === plainBytes;
}

/** Returns the request as it is, unless it must be split, sorted, or cleared of some part. */
function unchanged(protobuf: Buffer, task: ReadTask): Received | undefined {
  if (protobuf.length > REQUEST_LIMITS.unpackedBytes) return undefined;
  const maxPoints = Math.min(task.maxPoints, REQUEST_LIMITS.points);
  const resources = new Map<Buffer, string>();
  let points = 0;
  let latestMs = 0;
  let mayBeUnordered = false;
  for (const metric of metricsOf(protobuf)) {
    const pointsBefore = points;
    for (const point = new PointCursor(metric); point.next();) {
      if (++points > maxPoints || faultOfPoint(point, task)) return undefined;
      const { timeMs } = point;
      if (timeMs < latestMs) mayBeUnordered = true;
      else latestMs = timeMs;
    }
    if (points === pointsBefore || faultOfMetric(metric, task.maxPointBytes)) return undefined;
    if (!resources.has(metric.resourceHead)) resources.set(metric.resourceHead, resourceKeyOf(metric));
  }
  const whole = { protobuf, points, resources: [...new Set(resources.values())] };
  return points === 0 || (mayBeUnordered && hasSeriesOutOfOrder([whole])) ? undefined : whole;
}

function keepValid(protobuf: Buffer, task: ReadTask): Reading {
  const builder = new RequestBuilder();
  let [points, refused, reason] = [0, 0, ""];
  let latestMs = 0;
  let mayBeUnordered = false;
  for (const metric of metricsOf(protobuf)) {
    const ofMetric = faultOfMetric(metric, task.maxPointBytes);
    for (const point = new PointCursor(metric); point.next();) {
      if (++points > task.maxPoints) throw tooManyPoints();
      const fault = ofMetric ?? faultOfPoint(point, task);
      if (fault !== undefined) {
        if (refused++ === 0) reason = `${fault}, in the metric "${stringIn(metric.metricHead, METRIC.name)}"`;
        continue;
      }
      builder.add(metric, point.view, point.from, point.to);
      const { timeMs } = point;
      if (timeMs < latestMs) mayBeUnordered = true;
      else latestMs = timeMs;
    }
  }
  const asSent = builder.finish();
  const pieces = mayBeUnordered ? inTimeOrder(asSent, 2 * task.maxBytes) : asSent;
  if (!pieces) throw tooLarge(task.maxBytes);
  return { pieces, refused, reason };
}

function faultOfMetric(metric: ReceivedMetric, maxBytes: number): string | undefined {
  const { resourceHead, scopeHead, metricHead, dataHead } = metric;
  if (resourceHead.length + scopeHead.length + metricHead.length + dataHead.length > maxBytes) {
    return "the resource, scope and description are larger than limits.max_line_size";
  }
  if (stringIn(metricHead, METRIC.name) === "") return "the name is missing";
  const temporality = temporalityOf(metric);
  const isKnown = temporality === TEMPORALITY.delta || temporality === TEMPORALITY.cumulative;
  return isKnown ? undefined : "the temporality is neither delta nor cumulative";
}

function faultOfPoint(point: PointCursor, { maxPointBytes, forPrometheus }: ReadTask): string | undefined {
  if (point.to - point.from > maxPointBytes) return "a point is larger than limits.max_line_size";
  if (point.fixed64(POINT.timeUnixNano) === 0) return "a point has no time";
  const { name } = point.metric.type;
  if (name === "gauge" || name === "sum") {
    // Backends would store a point without a value as a zero.
    const hasOneValue = point.has(NUMBER_POINT.asDouble) !== point.has(NUMBER_POINT.asInt);
    return hasOneValue || point.ended ? undefined : "a point does not have exactly one value";
  }
  if (forPrometheus && expandedBytes(point) > MAX_EXPANDED_POINT_BYTES) {
    return "a point has so many buckets and such long labels that its Prometheus series would take more than 1 MiB";
  }
  if (name === "exponential") return faultOfExponential(readExponential(point));
  return name === "histogram" && !point.ended ? faultOfBuckets(point) : undefined;
}

function faultOfBuckets(point: PointCursor): string | undefined {
  const bounds = point.list(HISTOGRAM_POINT.explicitBounds, "double");
  const counts = point.list(HISTOGRAM_POINT.bucketCounts, "fixed64").length;
  if (counts !== bounds.length + 1 && counts + bounds.length > 0)
    return "a point does not have one more bucket than bounds";
  const rise = bounds.every((bound, index) => (index === 0 ? !Number.isNaN(bound) : bound > bounds[index - 1]!));
  return rise ? undefined : "a point's bounds do not rise";
}

/** An estimate of the size of a histogram or summary as series. A bucket or a quantile takes 16 to 20 bytes in OTLP. */
function expandedBytes(point: PointCursor): number {
  const { resourceHead, scopeHead, metricHead, type } = point.metric;
  const attributeBytes = point.attributesTo - point.attributesFrom;
  // Only `job` and `instance` of the resource, and the name of the metric, are on each series.
  const labelBytes = attributeBytes + scopeHead.length + Math.min(resourceHead.length + metricHead.length, 200);
  if (type.name !== "exponential") {
    return (labelBytes * (point.to - point.from - (point.scattered ? 0 : attributeBytes))) / 16;
  }
  const { scale, negative, positive } = readExponential(point);
  const powersOfTwo =
    (negative.counts.length + positive.counts.length - Math.min(0, positive.offset)) / 2 ** Math.max(0, scale);
  return labelBytes * (powersOfTwo + EXTRA_CLASSIC_BUCKETS);
}

function tooManyPoints(): GatewayError {
  return new GatewayError("TOO_MANY_SERIES", {
    message: "the request is too large: it has more points than limits.max_series allows",
    hint: "send smaller requests, or raise limits.max_series",
  });
}
