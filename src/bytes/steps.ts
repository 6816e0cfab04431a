/** Long work on arrays is a generator that yields every few milliseconds, so that its caller can let the event loop turn. */

/** Work that changes nothing until its result is called, which is quick. */
export type Preparation = Generator<void, () => void>;

/** A long loop runs in calls of this many turns, since V8 is slow to optimize a function that is called once a round. */
export const STRETCH = 2048;

const STEP_ENTRIES = 1 << 13;

/** Runs `work` over 0 to `count` without a pause, a stretch at a time. */
export function inStretches(count: number, work: (from: number, to: number) => void): void {
  for (let from = 0; from < count; from += STRETCH) work(from, Math.min(count, from + STRETCH));
}

/** Runs `work` over 0 to `count` in steps. */
export function* stepsOver(
  count: number,
  work: (from: number, to: number) => void,
  size = STEP_ENTRIES,
): Generator<void, void> {
  for (let from = 0; from < count; from += size) {
    if (from > 0) yield;
    work(from, Math.min(count, from + size));
  }
}
