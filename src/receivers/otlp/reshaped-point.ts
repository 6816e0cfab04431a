/** Reads and rewrites the numbers of a received point that relabel rules have touched. */
import { ProtobufReader, ProtobufWriter } from "../../bytes/protobuf.js";
import { payloadOf } from "../../formats/otlp/read/attributes.js";
import { doubleIn } from "../../formats/otlp/read/metrics.js";
import { POINT, type PointCursor } from "../../formats/otlp/read/point.js";
import type { Kept } from "./fates.js";
import type { Adding, Contribution } from "./merging.js";

/** What a sum of several points has in place of one point's own. */
export interface Sum {
  readonly numbers: readonly number[];
  readonly startMs: number;
}

const writer = new ProtobufWriter();

/** A bucket that is dropped joins the next, as it does in the cumulative buckets of Prometheus. */
function histogramOf(point: PointCursor, { dropped }: Kept): { numbers: number[]; bounds: number[]; hasSum: boolean } {
  const all = point.list(POINT.explicitBounds, "double");
  const counts = point.list(POINT.bucketCounts, "fixed64");
  const count = point.fixed64(POINT.count);
  const numbers = [count, point.double(POINT.sum), counts[0] ?? count];
  all.forEach((bound, index) => {
    if (!dropped?.has(bound)) numbers.push(0);
    numbers[numbers.length - 1]! += counts[index + 1] ?? 0;
  });
  const bounds = all.filter((bound) => !dropped?.has(bound));
  return { numbers, bounds, hasSum: point.has(POINT.sum) && !dropped?.has("sum") };
}

export function contributionOf(point: PointCursor, kept: Kept, adding: Adding | undefined): Contribution {
  const histogram = point.metric.type.name === "histogram" ? histogramOf(point, kept) : undefined;
  return {
    member: kept.member,
    numbers: histogram?.numbers ?? (adding ? [point.value] : []),
    form: histogram ? `${adding} ${histogram.hasSum} ${histogram.bounds.join()}` : String(adding),
    startMs: point.milliseconds(POINT.start),
    timeMs: point.milliseconds(POINT.time),
    ended: point.ended,
  };
}

/** The point as it leaves. The result is valid until the next call. */
export function reshaped(point: PointCursor, kept: Kept, sum?: Sum): ProtobufWriter {
  const { data, type } = point.metric;
  const { attributes, dropped } = kept;
  const histogram = type.name === "histogram" && (sum ?? dropped) && histogramOf(point, kept);
  const replaced = attributes ? [type.attributes as number] : [];
  if (histogram) replaced.push(POINT.count, POINT.sum, POINT.bucketCounts, POINT.explicitBounds);
  if (sum) replaced.push(POINT.start, ...(histogram ? [POINT.min, POINT.max] : [POINT.asDouble, POINT.asInt]));

  writer.length = 0;
  if (attributes) writer.raw(attributes);
  for (let fields = new ProtobufReader(data, point.from, point.to), at = point.from; fields.next(); at = fields.to) {
    const isQuantile = type.name === "summary" && fields.field === POINT.quantileValues;
    if (isQuantile ? dropped?.has(doubleIn(payloadOf(fields), 1)) : replaced.includes(fields.field)) continue;
    writer.raw(data.subarray(at, fields.to));
  }
  if (sum && sum.startMs > 0) writer.fixed64(POINT.start, BigInt(sum.startMs) * 1_000_000n);
  if (histogram) writeHistogram(sum?.numbers ?? histogram.numbers, histogram.bounds, histogram.hasSum);
  else if (sum) writer.double(POINT.asDouble, sum.numbers[0]!);
  return writer;
}

function writeHistogram([count, sum, ...counts]: readonly number[], bounds: readonly number[], hasSum: boolean): void {
  const whole = (number: number): bigint => BigInt(Math.max(0, Math.round(number)));
  writer.fixed64(POINT.count, whole(count!));
  if (hasSum) writer.double(POINT.sum, sum!);
  writer.bytes(POINT.bucketCounts, new Uint8Array(BigUint64Array.from(counts, whole).buffer));
  writer.bytes(POINT.explicitBounds, new Uint8Array(Float64Array.from(bounds).buffer));
}
