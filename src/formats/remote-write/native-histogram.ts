/** An exponential histogram of OTLP as a native histogram of Prometheus. */
import { FIXED64, tag, type ProtobufWriter } from "../../bytes/protobuf.js";
import { payloadOf } from "../otlp/read/attributes.js";
import { fieldIn } from "../otlp/read/metrics.js";
import { POINT, unzigzag, varintsIn, type PointCursor } from "../otlp/read/point.js";
import { STALE_MARKER } from "./fields.js";
import { writeLong, writeLongField } from "./varints.js";

const EXPONENTIAL = { scale: 6, zeroCount: 7, positive: 8, negative: 9, zeroThreshold: 14 };
const NATIVE = { count: 1, sum: 3, schema: 4, zeroThreshold: 5, zeroCount: 6, negative: 8, positive: 11, timeMs: 15 };
const SCALES = { least: -4, most: 8 };

const zigzag = (value: number): number => (value < 0 ? -2 * value - 1 : 2 * value);

/** Returns false, having written nothing of use, for a point that Prometheus would refuse its whole request over. */
export function writeNativeHistogram(writer: ProtobufWriter, point: PointCursor): boolean {
  const scale = point.signed(EXPONENTIAL.scale);
  if (scale < SCALES.least) return false;
  const schema = Math.min(scale, SCALES.most);
  const zeroCount = point.ended ? 0 : point.fixed64(EXPONENTIAL.zeroCount);
  const count = point.ended ? 0 : point.fixed64(POINT.count);
  writeLongField(writer, NATIVE.count, count);
  if (point.ended) {
    writer.varint(tag(NATIVE.sum, FIXED64));
    writer.raw(STALE_MARKER);
  } else writer.double(NATIVE.sum, point.double(POINT.sum));
  writeLongField(writer, NATIVE.schema, zigzag(schema));
  writer.double(NATIVE.zeroThreshold, point.double(EXPONENTIAL.zeroThreshold));
  writeLongField(writer, NATIVE.zeroCount, zeroCount);
  let counted = zeroCount;
  for (const side of point.ended ? [] : (["negative", "positive"] as const)) {
    const buckets = fieldIn(point.bytes, EXPONENTIAL[side]);
    if (buckets) counted += writeBuckets(writer, NATIVE[side], payloadOf(buckets), scale - schema);
  }
  writeLongField(writer, NATIVE.timeMs, point.milliseconds(POINT.time));
  return counted === count && Number.isSafeInteger(count * 2);
}

/** One span, and in the next field each count as its difference from the one before. Returns the sum of the counts. */
function writeBuckets(writer: ProtobufWriter, field: number, buckets: Buffer, halvings: number): number {
  const offset = unzigzag(fieldIn(buckets, 1)?.value ?? 0);
  const merged = (index: number): number => Math.floor((offset + index) / 2 ** Math.min(halvings, 32));
  const counts: number[] = [];
  varintsIn(buckets, 2).forEach((count, index) => {
    const at = merged(index) - merged(0);
    counts[at] = (counts[at] ?? 0) + count;
  });
  if (counts.length === 0) return 0;
  if (Math.abs(offset) + counts.length >= 2 ** 31) return NaN;

  const span = writer.begin(field);
  // Prometheus numbers a bucket by its upper bound, and OTLP by its lower.
  writeLongField(writer, 1, zigzag(merged(0) + 1));
  writer.uint32(2, counts.length);
  writer.end(span);
  const deltas = writer.begin(field + 1);
  counts.forEach((count, index) => writeLong(writer, zigzag(count - (counts[index - 1] ?? 0))));
  writer.end(deltas);
  return counts.reduce((sum, count) => sum + count, 0);
}
