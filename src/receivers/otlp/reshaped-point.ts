/** Reads and rewrites the numbers of a received point that relabel rules have touched. */
import { ProtobufWriter } from "../../bytes/protobuf.js";
import { copyBytes } from "../../bytes/words.js";
import { FieldCursor } from "../../formats/otlp/read/field-cursor.js";
import { doubleIn } from "../../formats/otlp/read/metrics.js";
import { POINT, type PointCursor } from "../../formats/otlp/read/point.js";
import type { Kept } from "./fates.js";
import type { Adding, Contribution } from "./merging.js";

/** What a sum of several points has in place of one point's own. */
export interface Sum {
  readonly numbers: readonly number[];
  readonly startMs: number;
}

const bitsOf = (...numbers: number[]): number => numbers.reduce((bits, number) => bits | (1 << number), 0);
/** The fields that are written anew, or that a sum does not have. */
const REPLACED = {
  histogram: bitsOf(POINT.count, POINT.sum, POINT.bucketCounts, POINT.explicitBounds),
  histogramSum: bitsOf(POINT.start, POINT.min, POINT.max),
  numberSum: bitsOf(POINT.start, POINT.asDouble, POINT.asInt),
};
const writer = new ProtobufWriter();
const fields = new FieldCursor(writer.view);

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
  const ofSum = histogram ? REPLACED.histogramSum : REPLACED.numberSum;
  const replaced =
    (attributes === undefined ? 0 : 1 << type.attributes) | (histogram ? REPLACED.histogram : 0) | (sum ? ofSum : 0);

  writer.length = 0;
  writer.reserve((attributes?.length ?? 0) + point.to - point.from);
  if (attributes) writer.length = writer.buffer.write(attributes, "latin1");
  fields.view = point.view;
  for (let from = point.from, to; from < point.to; from = to) {
    to = fields.read(from);
    const field = fields.key >>> 3;
    const isQuantile = type.name === "summary" && field === POINT.quantileValues;
    if (isQuantile ? dropped?.has(doubleIn(data.subarray(fields.from, to), 1)) : field < 32 && replaced & (1 << field))
      continue;
    copyBytes(point.view, from, writer.view, writer.length, to - from);
    writer.length += to - from;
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
