import { setTimeout as sleep } from "node:timers/promises";
import type { SourceContext } from "../source.js";

/**
 * The wait between the two samples from which the first rates are computed. It is long enough for each CPU to count 25
 * ticks.
 */
const GAP_MS = 250;

/**
 * A rate needs two samples, but the commands `once` and `doctor` may collect only once. Returns a function to await
 * before each collection. In those commands, its first call takes an extra sample by calling each function in
 * `readings`, and then waits briefly.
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
