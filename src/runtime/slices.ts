import { setImmediate } from "node:timers/promises";

/** Calls `work` for consecutive chunks of the range from 0 to `count`, and lets the event loop run between them. */
export async function forEachChunkAsync(
  count: number,
  size: number,
  work: (from: number, to: number) => void,
): Promise<void> {
  for (let from = 0; from < count; from += size) {
    if (from > 0) await setImmediate();
    work(from, Math.min(count, from + size));
  }
}
