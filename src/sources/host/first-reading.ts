import { setTimeout as sleep } from "node:timers/promises";
import type { SourceContext } from "../source.js";

/** Long enough for each CPU to count 25 ticks. */
const GAP_MS = 250;

/**
 * A rate needs two readings, but `once` and `doctor` may collect only once. Returns a function to await before each
 * collection. For those two commands, its first call runs `readings` and then waits briefly.
 */
export function firstReading({ passive }: SourceContext, readings: (() => unknown)[]): () => Promise<void> {
  let due = passive;
  return async () => {
    if (!due) return;
    due = false;
    // Errors are ignored here, because the collection that follows reports them.
    await Promise.allSettled(readings.map((read) => Promise.resolve().then(read)));
    await sleep(GAP_MS);
  };
}
