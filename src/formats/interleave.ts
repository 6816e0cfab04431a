/**
 * A compressor finds a repeated queue name only within the last 32 or 64 KiB. Metrics that have many series most likely
 * describe the same queues, so their series are written in interleaved blocks: a few queues of every metric, and then
 * the next few queues. With 120,000 series, that reduces both the time and the output of gzip by two fifths.
 */
import type { PointReader } from "./points.js";
import type { Section, Span } from "./plan.js";

/** How many bytes each metric takes in one block. */
const BLOCK_SHARE_BYTES = 12_000;
/** The usual size of a point without its own labels: the common labels, its times and its value. */
const USUAL_POINT_BYTES = 80;

/**
 * The position at which a given share of a range ends. Cutting several ranges at the same shares keeps the series of
 * the same queues together.
 */
export function positionAt({ from, to }: Pick<Span, "from" | "to">, share: number): number {
  return from + Math.round((to - from) * share);
}

/**
 * Divides one endpoint's series into interleaved blocks. Every series is in exactly one block, and a block has at most
 * one slice of each metric's range of series.
 */
export function interleavedBlocksOf({ spans }: Section, reader: PointReader): (readonly Span[])[] {
  let longest = 0;
  let pointBytes = 0;
  for (const { from, to, composite } of spans) {
    if (composite || to - from <= longest) continue;
    longest = to - from;
    pointBytes = USUAL_POINT_BYTES + reader.attributesSize(reader.labelSet((from + to) >> 1));
  }
  const count = Math.min(longest >> 1, Math.round((longest * pointBytes) / BLOCK_SHARE_BYTES));
  if (count < 2) return [spans];
  const isLong = ({ from, to, composite }: Span): boolean => !composite && (to - from) * 2 >= longest;
  const long = spans.filter(isLong);
  if (long.length < 2) return [spans];
  const blocks = Array.from({ length: count }, (_, block) =>
    long.map((span) => ({ ...span, from: positionAt(span, block / count), to: positionAt(span, (block + 1) / count) })),
  );
  blocks[0]!.unshift(...spans.filter((span) => !isLong(span)));
  return blocks;
}
