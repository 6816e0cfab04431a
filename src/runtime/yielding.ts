import { setImmediate } from "node:timers/promises";

const MAX_BLOCKING_MS = 3;

/** Runs a generator to its end, and lets the event loop run whenever the generator has taken a few milliseconds. */
export async function runYielding<Result>(work: Generator<void, Result>): Promise<Result> {
  for (let yieldedMs = performance.now(); ;) {
    const step = work.next();
    if (step.done) return step.value;
    if (performance.now() - yieldedMs < MAX_BLOCKING_MS) continue;
    await setImmediate();
    yieldedMs = performance.now();
  }
}
