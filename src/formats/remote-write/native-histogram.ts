/** Converts OTLP's exponential histograms to Prometheus's native histograms, or to classic buckets. */
import { FIXED64, tag, unzigzag, zigzag, type ProtobufWriter } from "../../bytes/protobuf.js";
import { atScale, SIDES, type Buckets, type ExponentialHistogram } from "../otlp/exponential.js";
import { doubleIn, fieldIn, messageIn, varintsIn } from "../otlp/read/message.js";
import { NATIVE_HISTOGRAM as FIELD, SPAN, STALE_MARKER } from "./fields.js";
import type { ClassicNumbers } from "./frames.js";

/** The scales that Prometheus takes. It calls a scale a schema. */
const SCHEMAS = { min: -4, max: 8 };
/**
 * Classic buckets always reach up to 2^36, which is a minute in nanoseconds. If each series stopped at its own largest
 * value, `sum by (le)` would lack that series in the higher buckets, and quantiles would be wrong.
 */
const CLASSIC_MAX_EXPONENT = 36;

export interface NativePoint {
  readonly histogram: ExponentialHistogram;
  readonly timeMs: number;
  /** The point is a stale marker. */
  readonly ended: boolean;
}

/** Writes the fields of a Histogram message. */
export function writeNativeHistogram(writer: ProtobufWriter, { histogram: given, timeMs, ended }: NativePoint): void {
  writer.uint64(FIELD.timeMs, timeMs);
  if (ended) {
    writer.uint64(FIELD.count, 0);
    writer.varint(tag(FIELD.sum, FIXED64));
    return writer.raw(STALE_MARKER);
  }
  const histogram = atScale(given, Math.min(Math.max(given.scale, SCHEMAS.min), SCHEMAS.max));
  writer.uint64(FIELD.count, histogram.count);
  // Any NaN from a client is replaced with the ordinary NaN, so that it cannot be mistaken for the stale marker.
  writer.double(FIELD.sum, Number.isNaN(histogram.sum) ? NaN : histogram.sum);
  writer.uint64(FIELD.schema, zigzag(histogram.scale));
  writer.double(FIELD.zeroThreshold, histogram.zeroThreshold);
  writer.uint64(FIELD.zeroCount, histogram.zeroCount);
  for (const side of SIDES) {
    const { offset, counts } = histogram[side];
    if (counts.length === 0) continue;
    const span = writer.begin(FIELD[side].spans);
    // Prometheus numbers a bucket by its upper bound, and OTLP by its lower bound.
    writer.uint64(SPAN.offset, zigzag(offset + 1));
    writer.uint32(SPAN.length, counts.length);
    writer.end(span);
    const deltas = writer.begin(FIELD[side].deltas);
    counts.forEach((count, index) => writer.longVarint(zigzag(count - (counts[index - 1] ?? 0))));
    writer.end(deltas);
  }
}

/** Reads what `writeNativeHistogram` wrote. */
export function readNativeHistogram(message: Buffer): NativePoint {
  const numberIn = (within: Buffer, field: number): number => fieldIn(within, field)?.value ?? 0;
  const bucketsOf = ({ spans, deltas }: { spans: number; deltas: number }): Buckets => {
    let count = 0;
    const counts = varintsIn(message, deltas).map((delta) => (count += unzigzag(delta)));
    return { offset: unzigzag(numberIn(messageIn(message, spans), SPAN.offset)) - 1, counts };
  };
  const histogram = {
    count: numberIn(message, FIELD.count),
    sum: doubleIn(message, FIELD.sum),
    scale: unzigzag(numberIn(message, FIELD.schema)),
    zeroCount: numberIn(message, FIELD.zeroCount),
    zeroThreshold: doubleIn(message, FIELD.zeroThreshold),
    negative: bucketsOf(FIELD.negative),
    positive: bucketsOf(FIELD.positive),
  };
  return {
    histogram,
    timeMs: numberIn(message, FIELD.timeMs),
    ended: messageIn(message, FIELD.sum).equals(STALE_MARKER),
  };
}

/**
 * The histogram as cumulative buckets by upper bound, for a backend without native histograms. The bounds are powers of
 * two, which stay exact when the sender changes its scale. They start just below the smallest value.
 */
export function classicOf(given: ExponentialHistogram): ClassicNumbers {
  const { scale, zeroCount, zeroThreshold, negative, positive, count } = atScale(given, Math.min(given.scale, 0));
  const boundOf = (index: number): number => 2 ** (index * 2 ** -scale);
  const buckets = new Map<number, number>();
  let upTo = 0;
  for (let at = negative.counts.length; at >= 0 && negative.counts.length > 0; at--) {
    upTo += negative.counts[at] ?? 0;
    buckets.set(-boundOf(negative.offset + at), upTo);
  }
  buckets.set(zeroThreshold, (upTo += zeroCount));
  const first = positive.counts.length > 0 ? positive.offset : 1;
  for (let at = -1; at < positive.counts.length || boundOf(first + at) < 2 ** CLASSIC_MAX_EXPONENT; at++) {
    upTo += positive.counts[at] ?? 0;
    if (boundOf(first + at + 1) > zeroThreshold) buckets.set(boundOf(first + at + 1), upTo);
  }
  buckets.delete(-Infinity);
  return { buckets: buckets.set(Infinity, count), count, sum: given.sum };
}
