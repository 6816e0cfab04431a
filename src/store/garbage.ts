import { setImmediate } from "node:timers/promises";

const TURN_MS = 3;
/** What has vanished is freed once it is this share of what is in use, and more than the slack. */
const GARBAGE_SHARE = 0.5;
export const SLACK = { entries: 256, bytes: 1 << 20 } as const;

export function hasOutgrown(size: number, inUse: number, slack: number = SLACK.entries): boolean {
  return size > inUse * (1 + GARBAGE_SHARE) + slack;
}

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
