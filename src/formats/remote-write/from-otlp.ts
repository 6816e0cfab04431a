/** Turns received OTLP into remote write, as OpenTelemetry's rules for Prometheus have it. */
import { hash } from "node:crypto";
import { ProtobufWriter } from "../../bytes/protobuf.js";
import type { Exemplar, Labels, Metric, Part } from "../../model/metric.js";
import { BOUND_LABELS } from "../../model/series-names.js";
import { attributeTexts, payloadOf } from "../otlp/read/attributes.js";
import { describe, doubleIn, fieldIn, metricsOf, payloadsIn, resourceOf, scopeOf } from "../otlp/read/metrics.js";
import { temporalityOf, TEMPORALITY, type ReceivedMetric } from "../otlp/read/metrics.js";
import { POINT, PointCursor } from "../otlp/read/point.js";
import type { Payload } from "../payload.js";
import { FIELDS, type Options } from "./fields.js";
import { Frames, writeTargetInfo } from "./frames.js";
import { SeriesLabels } from "./labels.js";
import { writeNativeHistogram } from "./native-histogram.js";
import { requestWriter, type RequestWriter } from "./request.js";

const EXEMPLAR = { time: 2, asDouble: 3, spanId: 4, traceId: 5, asInt: 6, attributes: 7 };
const MAX_TARGETS = 10_000;
const NO_EXEMPLARS: readonly Exemplar[] = [];
const scratch = new ProtobufWriter();

export interface Converted {
  readonly payloads: Payload[];
  /** Delta points, and exponential histograms that are too coarse or do not add up. */
  readonly unsupported: number;
}

/** Converts the requests for one exporter, in the order in which they will be sent. */
export class OtlpConverter {
  /** By resource: the time of its latest `target_info`. An earlier one would cost a whole request. */
  readonly #described = new Map<string, number>();

  constructor(private readonly options: Options) {}

  convert(protobuf: Buffer): Converted {
    const conversion = new Conversion(requestWriter(this.options.version));
    const natives = [];
    let last: ReceivedMetric | undefined;
    for (const metric of metricsOf(protobuf)) {
      if (last && last.resourceHead !== metric.resourceHead) this.#describe(conversion, last);
      last = metric;
      if (metric.type.name === "exponential") natives.push(metric);
      else conversion.add(metric);
    }
    if (last) this.#describe(conversion, last);
    // A backend that has native histograms turned off fails the whole request that holds one.
    conversion.cut();
    for (const metric of natives) conversion.add(metric);
    conversion.cut();
    return conversion;
  }

  #describe(conversion: Conversion, metric: ReceivedMetric): void {
    const timeMs = conversion.latestMs;
    conversion.latestMs = 0;
    const key = hash("sha256", metric.resourceHead, "base64");
    if (!this.options.describes || timeMs <= (this.#described.get(key) ?? 0)) return;
    if (this.#described.size >= MAX_TARGETS) this.#described.clear();
    this.#described.set(key, timeMs);
    const { service: job, instance, rest: attributes } = resourceOf(metric);
    if (!(job || instance) || Object.keys(attributes).length === 0) return;
    writeTargetInfo(conversion.request, { identity: { job, instance }, attributes, timeMs, ended: false });
  }
}

class Conversion implements Converted {
  readonly payloads: Payload[] = [];
  unsupported = 0;
  /** Of the points with a value. */
  latestMs = 0;
  #shared: { scopeHead: Buffer; labels: Labels } | undefined;
  /** Those of the scope at hand in the request at hand, by the label of their bounds. */
  readonly #labels = new Map<string | undefined, SeriesLabels>();

  constructor(readonly request: RequestWriter) {}

  add(received: ReceivedMetric): void {
    const { request } = this;
    const carried = temporalityOf(received) === TEMPORALITY.cumulative;
    const metric = describe(received);
    let frames: Frames | undefined;
    for (const point = new PointCursor(received); point.next();) {
      if (!carried) {
        this.unsupported++;
        continue;
      }
      if (request.full) {
        this.cut();
        frames = undefined;
      }
      frames ??= new Frames(request, metric);
      const labels = this.#labelsOf(received, metric).add(
        point.view,
        point.attributesFrom,
        point.attributesTo,
        received.type.attributes,
      );
      const timeMs = point.milliseconds(POINT.time);
      if (!point.ended) this.latestMs = Math.max(this.latestMs, timeMs);
      request.setTime(timeMs, metric.kind === "gauge" ? 0 : point.milliseconds(POINT.start));
      this.#write(point, labels, frames);
    }
  }

  cut(): void {
    if (this.request.points > 0) this.payloads.push(this.request.finish());
    this.request.clear();
    this.#labels.clear();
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
      return request.sample(labels, frames.of("value"), point.value, ended, exemplars.at(-1));
    }
    if (name === "exponential") return this.#writeNative(point, labels, frames, exemplars);

    const write = (part: Part, value: number, exemplar?: Exemplar): void =>
      request.sample(labels, frames.of(part), value, ended, exemplar);
    const count = point.fixed64(POINT.count);
    if (name === "summary") {
      const quantiles = new Map<number, number>();
      for (const pair of payloadsIn(point.bytes, POINT.quantileValues))
        quantiles.set(doubleIn(pair, 1), doubleIn(pair, 2));
      for (const [quantile, value] of quantiles) write(quantile, value);
    } else {
      const counts = point.list(POINT.bucketCounts, "fixed64");
      const bounds = [...point.list(POINT.explicitBounds, "double").filter((bound) => bound !== Infinity), Infinity];
      let upTo = 0;
      bounds.forEach((bound, index) => {
        upTo = bound === Infinity ? count : upTo + (counts[index] ?? 0);
        const above = bounds[index - 1] ?? -Infinity;
        write(
          bound,
          upTo,
          exemplars.findLast(({ value }) => value > above && value <= bound),
        );
      });
    }
    if (name === "summary" || ended || point.has(POINT.sum)) write("sum", point.double(POINT.sum));
    write("count", count);
  }

  #writeNative(point: PointCursor, labels: number, frames: Frames, exemplars: readonly Exemplar[]): void {
    const { request } = this;
    scratch.length = 0;
    const start = scratch.begin(FIELDS[request.version].histograms);
    if (!writeNativeHistogram(scratch, point)) return void this.unsupported++;
    scratch.end(start);
    for (const exemplar of exemplars) scratch.raw(request.exemplarField(exemplar, point.milliseconds(POINT.time)));
    request.series(labels, frames.of("value"), scratch.written());
  }
}

function exemplarsOf(point: PointCursor): readonly Exemplar[] {
  const field = point.metric.type.exemplars;
  if (!point.has(field) || point.ended) return NO_EXEMPLARS;
  return Array.from(payloadsIn(point.bytes, field), (exemplar) => {
    const payload = (number: number): Buffer | undefined => {
      const found = fieldIn(exemplar, number);
      return found && payloadOf(found);
    };
    const nanoseconds = payload(EXEMPLAR.time)?.readBigUInt64LE();
    return {
      labels: {
        ...attributeTexts(exemplar, EXEMPLAR.attributes),
        trace_id: payload(EXEMPLAR.traceId)?.toString("hex") ?? "",
        span_id: payload(EXEMPLAR.spanId)?.toString("hex") ?? "",
      },
      value: Number(payload(EXEMPLAR.asInt)?.readBigInt64LE() ?? doubleIn(exemplar, EXEMPLAR.asDouble)),
      timeMs: nanoseconds ? Number(nanoseconds / 1_000_000n) : undefined,
    };
  });
}
