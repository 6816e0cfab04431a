/**
 * Splits long loops over arrays into chunks. A generator yields between chunks, so that its caller can let the event
 * loop run.
 */

/**
 * A generator that does the slow part of a change without side effects. It returns a quick function that applies the
 * change.
 */
export type Preparation = Generator<void, () => void>;

/**
 * The number of iterations that one call of a hot loop's function handles. Long loops are split into calls of this size
 * because V8 optimizes a function that is called many times much sooner than a function that is called once per
 * collection.
 */
export const CHUNK_LENGTH = 2048;

const ENTRIES_PER_YIELD = 1 << 13;

/** Calls `work` for consecutive chunks of the range from 0 to `count`, without yielding. */
export function forEachChunk(count: number, work: (from: number, to: number) => void): void {
  for (let from = 0; from < count; from += CHUNK_LENGTH) work(from, Math.min(count, from + CHUNK_LENGTH));
}

/** Calls `work` for consecutive chunks of the range from 0 to `count`, and yields between them. */
export function* yieldEachChunk(
  count: number,
  work: (from: number, to: number) => void,
  size = ENTRIES_PER_YIELD,
): Generator<void, void> {
  for (let from = 0; from < count; from += size) {
    if (from > 0) yield;
    work(from, Math.min(count, from + size));
  }
}
