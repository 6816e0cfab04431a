import * as z from "zod";
import type { Clock } from "../runtime/clock.js";

/** Brokers round their uptime, and refresh it only every few seconds. */
const SLACK_MS = 10_000;

export const lastSighting = z.object({ startMs: z.number(), uptimeMs: z.number(), seenMs: z.number() });
export type LastSighting = z.output<typeof lastSighting>;

/** Turns a broker's uptime into a start time that holds steady until the broker restarts. */
export class ProcessStart {
  /**
   * An earlier sighting of a process shows its restart as well as the latest does, once the process is older than the
   * slack. So this one stands until the uptime has doubled, and most rounds write nothing.
   */
  toSave: LastSighting | undefined;
  #last: LastSighting | undefined;
  #seenMonotonic: number | undefined;

  /** @param saved From an earlier run, so that a restart is noticed even if the gateway was down for it. */
  constructor(
    private readonly clock: Clock,
    saved?: LastSighting,
  ) {
    this.toSave = this.#last = saved;
  }

  /** The next uptime is that of a new process, whatever it is. */
  forget(): void {
    this.toSave = this.#last = undefined;
  }

  observe(uptimeSeconds: number): number {
    const { clock, toSave } = this;
    const last = this.#last;
    const now = clock.now();
    const uptimeMs = uptimeSeconds * 1000;
    let startMs = Math.round(now - uptimeMs);
    if (last) {
      const elapsedMs = this.#seenMonotonic === undefined ? now - last.seenMs : clock.monotonic() - this.#seenMonotonic;
      // A process that restarted is younger than it was, or is younger than our last look and has not aged with it.
      const restarted =
        uptimeMs < last.uptimeMs ||
        (uptimeMs < elapsedMs + SLACK_MS && uptimeMs < last.uptimeMs + elapsedMs - SLACK_MS);
      if (!restarted) startMs = last.startMs;
      else if (startMs === last.startMs) startMs++;
    }
    this.#seenMonotonic = clock.monotonic();
    this.#last = { startMs, uptimeMs, seenMs: now };
    if (toSave?.startMs !== startMs || uptimeMs > 2 * toSave.uptimeMs) this.toSave = this.#last;
    return startMs;
  }
}
