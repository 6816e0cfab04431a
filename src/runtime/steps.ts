import { setImmediate } from "node:timers/promises";

const TURN_MS = 3;

/** Runs work in steps, and lets the event loop turn whenever it has run for a few milliseconds. */
export async function inSteps<Result>(work: Generator<void, Result>): Promise<Result> {
  for (let turnedMs = performance.now(); ;) {
    const step = work.next();
    if (step.done) return step.value;
    if (performance.now() - turnedMs < TURN_MS) continue;
    await setImmediate();
    turnedMs = performance.now();
  }
}
