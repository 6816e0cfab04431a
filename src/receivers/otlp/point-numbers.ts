/** Reads the numbers of a received point, and writes the point anew with other labels, numbers or times. */
import { FieldCursor, nanoseconds, ProtobufWriter } from "../../bytes/protobuf.js";
import { copyBytes } from "../../bytes/words.js";
import { writeExponential, type ExponentialHistogram } from "../../formats/otlp/exponential.js";
import { EXPONENTIAL_POINT, HISTOGRAM_POINT, NUMBER_POINT, POINT, QUANTILE } from "../../formats/otlp/fields.js";
import { SUMMARY_POINT } from "../../formats/otlp/fields.js";
import type { RequestBuilder } from "../../formats/otlp/read/builder.js";
import { doubleIn } from "../../formats/otlp/read/message.js";
import type { ReceivedMetric } from "../../formats/otlp/read/metrics.js";
import type { PointCursor } from "../../formats/otlp/read/point.js";
import type { Part } from "../../model/metric.js";

/** The numbers of a point that can be added to those of another. */
export interface PointNumbers {
  /** A value, or a histogram's count, sum and buckets. */
  readonly numbers: number[];
  /**
   * A text that is equal for points whose numbers can be added. For a histogram it holds the bucket bounds, and whether
   * the point has a sum.
   */
  readonly form: string;
}

export interface PointChanges {
  /** The encoded attributes. */
  readonly attributes?: Uint8Array;
  /** The buckets, quantiles or sum that relabel rules drop. */
  readonly dropped?: ReadonlySet<Part>;
  /**
   * The point's new numbers: a value, a histogram's count, sum and buckets in that order, or an exponential histogram.
   */
  readonly numbers?: readonly number[] | ExponentialHistogram;
  /** Replaces the start time when `numbers` is given. Zero leaves the point without a start time. */
  readonly startMs?: number;
  readonly timeMs?: number;
  readonly withoutExemplars?: boolean;
}

const bitsOf = (...fields: number[]): number => fields.reduce((bits, field) => bits | (1 << field), 0);
const [histogram, exponential] = [HISTOGRAM_POINT, EXPONENTIAL_POINT];
const BUCKET_FIELDS = bitsOf(histogram.count, histogram.sum, histogram.bucketCounts, histogram.explicitBounds);
const VALUE_FIELDS = bitsOf(NUMBER_POINT.asDouble, NUMBER_POINT.asInt);
/**
 * For each type of point, a bit mask of the fields that become invalid when the point's numbers are replaced. The start
 * time becomes invalid too.
 */
const NUMBER_FIELDS = {
  gauge: VALUE_FIELDS,
  sum: VALUE_FIELDS,
  summary: 0,
  histogram: BUCKET_FIELDS | bitsOf(histogram.min, histogram.max),
  exponential:
    bitsOf(exponential.count, exponential.sum, exponential.scale, exponential.zeroCount, exponential.zeroThreshold) |
    bitsOf(exponential.positive, exponential.negative, exponential.min, exponential.max),
};
const writer = new ProtobufWriter();
const fields = new FieldCursor(writer.view);

/** Reads the numbers of a gauge, a sum or a histogram with explicit bounds. */
export function numbersOf(point: PointCursor, dropped?: ReadonlySet<Part>): PointNumbers {
  if (point.metric.type.name !== "histogram") return { numbers: [point.value], form: "" };
  const { numbers, bounds, hasSum } = histogramOf(point, dropped);
  return { numbers, form: `${hasSum} ${bounds.join()}` };
}

/** Adds `point` to a request as a point of `metric`, with changes. */
export function addChanged(
  builder: RequestBuilder,
  metric: ReceivedMetric,
  point: PointCursor,
  changes: PointChanges,
): void {
  const { attributes, dropped, numbers, startMs = 0, timeMs = point.timeMs } = changes;
  const { type } = metric;
  const buckets = type.name === "histogram" && (numbers ?? dropped) && histogramOf(point, dropped);
  const isMoved = timeMs !== point.timeMs;
  const replaced =
    (attributes ? bitsOf(type.attributes) : 0) |
    (buckets ? BUCKET_FIELDS : 0) |
    (numbers ? NUMBER_FIELDS[type.name] | bitsOf(POINT.startTimeUnixNano) : 0) |
    (isMoved ? bitsOf(POINT.timeUnixNano) : 0) |
    (changes.withoutExemplars ? bitsOf(type.exemplars) : 0);

  writer.length = 0;
  if (attributes) writer.raw(attributes);
  copyFields(point, replaced, dropped);
  if (numbers && startMs > 0) writer.fixed64(POINT.startTimeUnixNano, nanoseconds(Math.min(startMs, timeMs)));
  if (isMoved) writer.fixed64(POINT.timeUnixNano, nanoseconds(timeMs));
  if (numbers && "scale" in numbers) writeExponential(writer, numbers);
  else if (buckets) writeHistogram(numbers ?? buckets.numbers, buckets.bounds, buckets.hasSum);
  else if (numbers) writer.double(NUMBER_POINT.asDouble, numbers[0]!);
  builder.add(metric, writer.view, 0, writer.length);
}

/** A faster `addChanged`, for when only the attributes change and they are contiguous in the point's bytes. */
export function addWithAttributes(
  builder: RequestBuilder,
  metric: ReceivedMetric,
  point: PointCursor,
  source: DataView,
  from: number,
  to: number,
): void {
  const before = point.attributesFrom - point.from;
  const after = point.to - point.attributesTo;
  const at = builder.allocate(metric, before + to - from + after);
  const { view } = builder;
  copyBytes(point.view, point.from, view, at, before);
  copyBytes(source, from, view, at + before, to - from);
  copyBytes(point.view, point.attributesTo, view, at + before + to - from, after);
}

/** Copies the point's fields to `writer`, except those with a bit in `replaced` and the dropped quantiles. */
function copyFields(point: PointCursor, replaced: number, dropped: ReadonlySet<Part> | undefined): void {
  const { data, type } = point.metric;
  writer.reserve(point.to - point.from);
  fields.view = point.view;
  for (let from = point.from, to; from < point.to; from = to) {
    to = fields.read(from);
    const field = fields.key >>> 3;
    if (field < 32 && replaced & (1 << field)) continue;
    const isQuantile = type.name === "summary" && field === SUMMARY_POINT.quantileValues;
    if (isQuantile && dropped?.has(doubleIn(data.subarray(fields.from, to), QUANTILE.quantile))) continue;
    copyBytes(point.view, from, writer.view, writer.length, to - from);
    writer.length += to - from;
  }
}

/** The count of a dropped bucket goes to the next bucket, as it does with the cumulative buckets of Prometheus. */
function histogramOf(
  point: PointCursor,
  dropped?: ReadonlySet<Part>,
): { numbers: number[]; bounds: number[]; hasSum: boolean } {
  const all = point.list(histogram.explicitBounds, "double");
  const counts = point.list(histogram.bucketCounts, "fixed64");
  const count = point.fixed64(histogram.count);
  const numbers = [count, point.double(histogram.sum), counts[0] ?? count];
  all.forEach((bound, index) => {
    if (!dropped?.has(bound)) numbers.push(0);
    numbers[numbers.length - 1]! += counts[index + 1] ?? 0;
  });
  const bounds = all.filter((bound) => !dropped?.has(bound));
  return { numbers, bounds, hasSum: point.has(histogram.sum) && !dropped?.has("sum") };
}

function writeHistogram([count, sum, ...counts]: readonly number[], bounds: readonly number[], hasSum: boolean): void {
  const whole = (number: number): bigint => BigInt(Math.max(0, Math.round(number)));
  writer.fixed64(histogram.count, whole(count!));
  if (hasSum) writer.double(histogram.sum, sum!);
  writer.bytes(histogram.bucketCounts, new Uint8Array(BigUint64Array.from(counts, whole).buffer));
  writer.bytes(histogram.explicitBounds, new Uint8Array(Float64Array.from(bounds).buffer));
}
