/** OTLP's exponential histogram as plain numbers: reading and writing a point, changing its scale, and adding two. */
import { unzigzag, zigzag, type ProtobufWriter } from "../../bytes/protobuf.js";
import { BUCKETS, EXPONENTIAL_POINT } from "./fields.js";
import { fieldIn, messageIn, varintsIn } from "./read/message.js";
import type { PointCursor } from "./read/point.js";

/** `counts[i]` counts the values whose magnitude is above base^(offset + i), up to base^(offset + i + 1). */
export interface Buckets {
  readonly offset: number;
  readonly counts: readonly number[];
}

/** An exponential histogram. The base of its buckets is 2^(2^-scale). */
export interface ExponentialHistogram {
  readonly count: number;
  readonly sum: number;
  readonly scale: number;
  readonly zeroCount: number;
  readonly zeroThreshold: number;
  readonly negative: Buckets;
  readonly positive: Buckets;
}

export const SIDES = ["negative", "positive"] as const;
/** A double lies between 2^-1074 and 2^1024, and the coarsest scale has buckets that are 2^1024 wide. */
const MAX_EXPONENT = 2048;
const SCALES = { min: -10, max: 20 };
/** The default bucket limit of OpenTelemetry's SDKs. It applies separately to the positive and the negative buckets. */
const USUAL_MAX_BUCKETS = 160;

export function readExponential(point: PointCursor): ExponentialHistogram {
  const bucketsOf = (field: number): Buckets => {
    const message = messageIn(point.bytes, field);
    const offset = unzigzag(fieldIn(message, BUCKETS.offset)?.value ?? 0);
    return { offset, counts: varintsIn(message, BUCKETS.bucketCounts) };
  };
  return {
    count: point.fixed64(EXPONENTIAL_POINT.count),
    sum: point.double(EXPONENTIAL_POINT.sum),
    scale: unzigzag(point.varint(EXPONENTIAL_POINT.scale) >>> 0),
    zeroCount: point.fixed64(EXPONENTIAL_POINT.zeroCount),
    zeroThreshold: point.double(EXPONENTIAL_POINT.zeroThreshold),
    negative: bucketsOf(EXPONENTIAL_POINT.negative),
    positive: bucketsOf(EXPONENTIAL_POINT.positive),
  };
}

/** Writes the fields of a point that hold the histogram's numbers. */
export function writeExponential(writer: ProtobufWriter, histogram: ExponentialHistogram): void {
  writer.fixed64(EXPONENTIAL_POINT.count, BigInt(histogram.count));
  writer.double(EXPONENTIAL_POINT.sum, histogram.sum);
  writer.uint64(EXPONENTIAL_POINT.scale, zigzag(histogram.scale));
  writer.fixed64(EXPONENTIAL_POINT.zeroCount, BigInt(histogram.zeroCount));
  writer.double(EXPONENTIAL_POINT.zeroThreshold, histogram.zeroThreshold);
  for (const side of SIDES) {
    const buckets = writer.begin(EXPONENTIAL_POINT[side]);
    writer.uint64(BUCKETS.offset, zigzag(histogram[side].offset));
    const counts = writer.begin(BUCKETS.bucketCounts);
    for (const count of histogram[side].counts) writer.longVarint(count);
    writer.end(counts);
    writer.end(buckets);
  }
}

/** Says what is invalid in a histogram, if anything. Prometheus refuses a whole request over one invalid histogram. */
export function faultOfExponential(histogram: ExponentialHistogram): string | undefined {
  const { count, scale, zeroCount, zeroThreshold } = histogram;
  if (scale < SCALES.min || scale > SCALES.max) return "a point's scale is not between -10 and 20";
  if (!(zeroThreshold >= 0 && zeroThreshold < Infinity)) return "a point's zero threshold is negative or not finite";
  let counted = zeroCount;
  for (const { offset, counts } of SIDES.map((side) => histogram[side])) {
    const exponent = Math.max(-offset, offset + counts.length) * 2 ** -scale;
    if (counts.length > 0 && exponent > MAX_EXPONENT) return "a point has buckets beyond the range of a double";
    for (const inBucket of counts) counted += inBucket;
  }
  return counted === count && Number.isSafeInteger(count * 2)
    ? undefined
    : "a point's buckets do not add up to its count";
}

/**
 * Converts a histogram to another scale. At a lower scale, neighbouring buckets merge. At a higher scale, each count
 * goes to the new bucket that has the same upper bound as its old bucket.
 */
export function atScale(histogram: ExponentialHistogram, scale: number): ExponentialHistogram {
  if (scale === histogram.scale) return histogram;
  const indexOf = (index: number): number => Math.ceil((index + 1) * 2 ** (scale - histogram.scale)) - 1;
  const rescaled = ({ offset, counts }: Buckets): Buckets => {
    if (counts.length === 0) return { offset: 0, counts };
    const first = indexOf(offset);
    const merged = new Array<number>(indexOf(offset + counts.length - 1) - first + 1).fill(0);
    counts.forEach((count, at) => (merged[indexOf(offset + at) - first]! += count));
    return { offset: first, counts: merged };
  };
  return { ...histogram, scale, negative: rescaled(histogram.negative), positive: rescaled(histogram.positive) };
}

/**
 * Adds two histograms that have the same zero threshold. The result's scale is lowered until the number of its buckets
 * is within the limit.
 */
export function addExponential(a: ExponentialHistogram, b: ExponentialHistogram): ExponentialHistogram {
  const maxBuckets = Math.max(
    USUAL_MAX_BUCKETS,
    ...SIDES.flatMap((side) => [a[side].counts.length, b[side].counts.length]),
  );
  // A histogram without buckets may state any scale, so its scale is ignored. Otherwise it could lower the precision of
  // the sum.
  const scales = [a, b].filter(({ count, zeroCount }) => count > zeroCount).map(({ scale }) => scale);
  for (let scale = scales.length > 0 ? Math.min(...scales) : b.scale; ; scale--) {
    const [x, y] = [a, b].map((it) => atScale(it.count > it.zeroCount ? it : withoutBuckets(it), scale));
    if (SIDES.some((side) => rangeOf(x![side], y![side]).length > maxBuckets)) continue;
    const [negative, positive] = SIDES.map((side) => addBuckets(x![side], y![side])) as [Buckets, Buckets];
    const [count, sum, zeroCount] = [a.count + b.count, a.sum + b.sum, a.zeroCount + b.zeroCount];
    return { count, sum, scale, zeroCount, zeroThreshold: b.zeroThreshold, negative, positive };
  }
}

export function withoutBuckets(histogram: ExponentialHistogram): ExponentialHistogram {
  return { ...histogram, negative: { offset: 0, counts: [] }, positive: { offset: 0, counts: [] } };
}

/** The smallest range of bucket indexes that covers all the given buckets. */
function rangeOf(...both: Buckets[]): { offset: number; length: number } {
  const filled = both.filter(({ counts }) => counts.length > 0);
  if (filled.length === 0) return { offset: 0, length: 0 };
  const offset = Math.min(...filled.map((it) => it.offset));
  return { offset, length: Math.max(...filled.map((it) => it.offset + it.counts.length)) - offset };
}

function addBuckets(a: Buckets, b: Buckets): Buckets {
  const { offset, length } = rangeOf(a, b);
  const countIn = (buckets: Buckets, at: number): number => buckets.counts[offset + at - buckets.offset] ?? 0;
  return { offset, counts: Array.from({ length }, (_, at) => countIn(a, at) + countIn(b, at)) };
}
