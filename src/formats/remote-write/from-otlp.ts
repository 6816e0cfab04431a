/** Turns received OTLP into remote write, following OpenTelemetry's specification for Prometheus compatibility. */
import { hash } from "node:crypto";
import { ProtobufWriter } from "../../bytes/protobuf.js";
import type { Exemplar, Labels, Metric, Part } from "../../model/metric.js";
import { BOUND_LABELS, formatNumber } from "../../model/series-names.js";
import { readExponential } from "../otlp/exponential.js";
import { DISTRIBUTION, EXEMPLAR, HISTOGRAM_POINT, QUANTILE, SUMMARY_POINT } from "../otlp/fields.js";
import { attributeTexts } from "../otlp/read/attributes.js";
import { doubleIn, fieldIn, messageIn, payloadsIn } from "../otlp/read/message.js";
import { describe, metricsOf, resourceOf, scopeOf, type ReceivedMetric } from "../otlp/read/metrics.js";
import { PointCursor } from "../otlp/read/point.js";
import type { Payload } from "../payload.js";
import { FIELDS, type Options } from "./fields.js";
import { Frames, writeClassicHistogram, writeTargetInfo, type ClassicNumbers } from "./frames.js";
import { SeriesLabels } from "./labels.js";
import { classicOf, writeNativeHistogram } from "./native-histogram.js";
import { requestWriter, type RequestWriter } from "./request.js";

const MAX_REMEMBERED_RESOURCES = 10_000;
/**
 * The size limit for a request of native histograms. If the backend refuses them, the request is converted to classic
 * buckets, which are fifty times the data, and this limit keeps that conversion quick.
 */
const MAX_NATIVE_REQUEST_BYTES = 200_000;
const NO_EXEMPLARS: readonly Exemplar[] = [];
const scratch = new ProtobufWriter();

/**
 * Converts received OTLP requests to remote write for one exporter, in the order in which they will be sent. Deltas
 * must already have been made cumulative.
 */
export class OtlpConverter {
  /** For each resource, the time of its latest `target_info`. Prometheus would refuse an earlier one. */
  readonly #targetInfoMs = new Map<string, number>();

  constructor(private readonly options: Options) {}

  *convert(protobuf: Buffer): Generator<Payload> {
    const conversion = new Conversion(this.options);
    const natives = [];
    let last: ReceivedMetric | undefined;
    for (const metric of metricsOf(protobuf)) {
      if (last && last.resourceHead !== metric.resourceHead) yield* this.#addTargetInfo(conversion, last);
      last = metric;
      if (conversion.isNative(metric)) {
        natives.push(metric);
        conversion.noteTimes(metric);
      } else yield* conversion.add(metric);
    }
    if (last) yield* this.#addTargetInfo(conversion, last);
    // Native histograms go in requests of their own, since a backend that has them turned off fails the whole request.
    yield* conversion.cut();
    for (const metric of natives) yield* conversion.add(metric);
    yield* conversion.cut();
  }

  *#addTargetInfo(conversion: Conversion, metric: ReceivedMetric): Generator<Payload> {
    const timeMs = conversion.latestMs;
    conversion.latestMs = 0;
    const key = hash("sha256", metric.resourceHead, "base64");
    if (!this.options.targetInfo || timeMs <= (this.#targetInfoMs.get(key) ?? 0)) return;
    if (this.#targetInfoMs.size >= MAX_REMEMBERED_RESOURCES) this.#targetInfoMs.clear();
    this.#targetInfoMs.set(key, timeMs);
    const { service: job, instance, rest: attributes } = resourceOf(metric);
    if (!(job || instance) || Object.keys(attributes).length === 0) return;
    if (conversion.request.full) yield* conversion.cut();
    writeTargetInfo(conversion.request, { identity: { job, instance }, attributes, timeMs, ended: false });
  }
}

class Conversion {
  readonly request: RequestWriter;
  /** The latest time among the points that have a value. */
  latestMs = 0;
  #shared: { scopeHead: Buffer; labels: Labels } | undefined;
  /**
   * The label encoders for the current scope and request: one for series with an `le` label, one for series with a
   * `quantile` label, and one for the rest.
   */
  readonly #labels = new Map<string | undefined, SeriesLabels>();

  constructor(private readonly options: Options) {
    this.request = requestWriter(options.version);
  }

  isNative({ type }: ReceivedMetric): boolean {
    return type.name === "exponential" && !this.options.classicHistograms;
  }

  /** Writes the points of a metric, and yields each request that becomes full. */
  *add(received: ReceivedMetric): Generator<Payload> {
    const metric = describe(received);
    for (const point = new PointCursor(received); !this.#fill(point, metric);) yield* this.cut();
  }

  /**
   * Includes a metric's points in `latestMs`, the time for the resource's `target_info`, although those points are
   * written later.
   */
  noteTimes(received: ReceivedMetric): void {
    for (const point = new PointCursor(received); point.next();) {
      if (!point.ended) this.latestMs = Math.max(this.latestMs, point.timeMs);
    }
  }

  /** Yields the current request and starts another. Other code may use this thread's writer during the yield. */
  *cut(): Generator<Payload> {
    if (this.request.points > 0) yield this.request.finish();
    this.request.clear();
    this.#labels.clear();
  }

  /** Writes points until the request is full. Returns whether it has written the metric's last point. */
  #fill(point: PointCursor, metric: Metric): boolean {
    const { request } = this;
    const received = point.metric;
    const frames = new Frames(request, metric, received.type.name === "exponential" ? formatNumber : undefined);
    const isNative = this.isNative(received);
    while (!request.full && !(isNative && request.bytes > MAX_NATIVE_REQUEST_BYTES)) {
      if (!point.next()) return true;
      const { view, attributesFrom, attributesTo } = point;
      const labels = this.#labelsOf(received, metric).add(view, attributesFrom, attributesTo, received.type.attributes);
      const timeMs = point.timeMs;
      if (!point.ended) this.latestMs = Math.max(this.latestMs, timeMs);
      request.setTime(timeMs, metric.kind === "gauge" ? 0 : point.startMs);
      this.#write(point, labels, frames);
    }
    return false;
  }

  #labelsOf(received: ReceivedMetric, { kind }: Metric): SeriesLabels {
    if (this.#shared?.scopeHead !== received.scopeHead) {
      const { service: job, instance } = resourceOf(received);
      this.#shared = { scopeHead: received.scopeHead, labels: { ...scopeOf(received), job, instance } };
      this.#labels.clear();
    }
    const bound = BOUND_LABELS[kind];
    let labels = this.#labels.get(bound);
    if (!labels) this.#labels.set(bound, (labels = new SeriesLabels(this.request, this.#shared.labels, bound)));
    return labels;
  }

  #write(point: PointCursor, labels: number, frames: Frames): void {
    const { request } = this;
    const { name } = point.metric.type;
    const { ended } = point;
    const exemplars = exemplarsOf(point);
    if (name === "gauge" || name === "sum") {
      request.sample(labels, frames.of("value"), point.value, ended, exemplars.at(-1));
    } else if (name === "summary") this.#writeSummary(point, labels, frames);
    else if (this.isNative(point.metric)) this.#writeNative(point, labels, frames, exemplars);
    else {
      const histogram = name === "histogram" ? explicitBucketsOf(point) : classicOf(readExponential(point));
      const sum = ended || point.has(DISTRIBUTION.sum) ? histogram.sum : undefined;
      writeClassicHistogram(request, labels, frames, { ...histogram, sum, ended, exemplars });
    }
  }

  #writeSummary(point: PointCursor, labels: number, frames: Frames): void {
    const parts = new Map<Part, number>();
    for (const pair of payloadsIn(point.bytes, SUMMARY_POINT.quantileValues)) {
      parts.set(doubleIn(pair, QUANTILE.quantile), doubleIn(pair, QUANTILE.value));
    }
    parts.set("sum", point.double(DISTRIBUTION.sum)).set("count", point.fixed64(DISTRIBUTION.count));
    for (const [part, value] of parts) this.request.sample(labels, frames.of(part), value, point.ended);
  }

  #writeNative(point: PointCursor, labels: number, frames: Frames, exemplars: readonly Exemplar[]): void {
    const { request } = this;
    const timeMs = point.timeMs;
    scratch.length = 0;
    const start = scratch.begin(FIELDS[request.version].histograms);
    writeNativeHistogram(scratch, { histogram: readExponential(point), timeMs, ended: point.ended });
    scratch.end(start);
    for (const exemplar of exemplars) scratch.raw(request.exemplarField(exemplar, timeMs));
    request.series(labels, frames.of("value"), scratch.written());
  }
}

function explicitBucketsOf(point: PointCursor): ClassicNumbers {
  const counts = point.list(HISTOGRAM_POINT.bucketCounts, "fixed64");
  const count = point.fixed64(DISTRIBUTION.count);
  const buckets = new Map<number, number>();
  let upTo = 0;
  point
    .list(HISTOGRAM_POINT.explicitBounds, "double")
    .forEach((bound, at) => buckets.set(bound, (upTo += counts[at] ?? 0)));
  return { buckets: buckets.set(Infinity, count), count, sum: point.double(DISTRIBUTION.sum) };
}

function exemplarsOf(point: PointCursor): readonly Exemplar[] {
  const field = point.metric.type.exemplars;
  if (!point.has(field) || point.ended) return NO_EXEMPLARS;
  return Array.from(payloadsIn(point.bytes, field), (exemplar) => {
    const nanoseconds = fieldIn(exemplar, EXEMPLAR.timeUnixNano)?.payload().readBigUInt64LE();
    const integer = fieldIn(exemplar, EXEMPLAR.asInt)?.payload().readBigInt64LE();
    return {
      labels: {
        ...attributeTexts(exemplar, EXEMPLAR.filteredAttributes),
        trace_id: messageIn(exemplar, EXEMPLAR.traceId).toString("hex"),
        span_id: messageIn(exemplar, EXEMPLAR.spanId).toString("hex"),
      },
      value: Number(integer ?? doubleIn(exemplar, EXEMPLAR.asDouble)),
      timeMs: nanoseconds ? Number(nanoseconds / 1_000_000n) : undefined,
    };
  });
}
