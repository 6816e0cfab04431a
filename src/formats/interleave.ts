/**
 * A compressor finds a queue's name again only within the last 32 or 64 KiB. So the long spans of a section, which are
 * most likely metrics of the same queues, are written in passes: a few queues of each metric, then the next few.
 * With 120,000 series that takes two fifths off both the time and the output of gzip.
 */
import type { PointReader } from "./points.js";
import type { Section, Span } from "./plan.js";

/** What one metric takes of a pass. */
const STRETCH_BYTES = 12_000;
/** A point beside its own labels: the common ones, its times and its value. */
const USUAL_POINT_BYTES = 80;

/** Where a share of a range ends. Ranges of nearly the same series stay in step when each is cut at the same shares. */
export function positionAt({ from, to }: Pick<Span, "from" | "to">, share: number): number {
  return from + Math.round((to - from) * share);
}

/** Every series of the section is in exactly one pass, and no pass has a span twice. */
export function interleavedBlocksOf({ spans }: Section, reader: PointReader): (readonly Span[])[] {
  let longest = 0;
  let pointBytes = 0;
  for (const { from, to, composite } of spans) {
    if (composite || to - from <= longest) continue;
    longest = to - from;
    pointBytes = USUAL_POINT_BYTES + reader.attributesSize(reader.labelSet((from + to) >> 1));
  }
  const count = Math.min(longest >> 1, Math.round((longest * pointBytes) / STRETCH_BYTES));
  if (count < 2) return [spans];
  const isLong = ({ from, to, composite }: Span): boolean => !composite && (to - from) * 2 >= longest;
  const long = spans.filter(isLong);
  if (long.length < 2) return [spans];
  const passes = Array.from({ length: count }, (_, pass) =>
    long.map((span) => ({ ...span, from: positionAt(span, pass / count), to: positionAt(span, (pass + 1) / count) })),
  );
  passes[0]!.unshift(...spans.filter((span) => !isLong(span)));
  return passes;
}
