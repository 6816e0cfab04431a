import * as z from "zod";
import type { Clock } from "../runtime/clock.js";

/** Brokers round their uptime, and refresh it only every few seconds. */
const SLACK_MS = 10_000;

export const uptimeReading = z.object({
  startMs: z.number(),
  uptimeMs: z.number(),
  seenMs: z.number(),
  /** That of the gateway's host. */
  boot: z.object({ id: z.string(), uptimeMs: z.number() }).optional(),
});
export type UptimeReading = z.output<typeof uptimeReading>;

/** Turns a broker's uptime into a start time that holds steady until the broker restarts. */
export class ProcessStart {
  /**
   * An earlier sighting of a process shows its restart as well as the latest does, once the process is older than the
   * slack. So this one stands until the uptime has doubled, and most rounds write nothing.
   */
  toSave: UptimeReading | undefined;
  /** Only the wall clock says that the latest uptime is of a new process, and that clock may be far ahead. */
  isInDoubt = false;
  #last: UptimeReading | undefined;
  #seenMonotonic: number | undefined;

  /** @param saved From an earlier run, so that a restart is noticed even if the gateway was down for it. */
  constructor(
    private readonly clock: Clock,
    saved?: UptimeReading,
  ) {
    this.toSave = this.#last = saved;
  }

  /** The next uptime is that of a new process, whatever it is. */
  forget(): void {
    this.toSave = this.#last = undefined;
    this.isInDoubt = false;
  }

  observe(uptimeSeconds: number): number {
    const { clock, toSave } = this;
    const last = this.#last;
    const now = clock.now();
    const uptimeMs = uptimeSeconds * 1000;
    let startMs = Math.round(now - uptimeMs);
    const isFirst = this.#seenMonotonic === undefined;
    if (last) {
      const { likelyMs, minMs } = this.#elapsedSince(last);
      const restarted = hasRestarted(last, uptimeMs, likelyMs);
      this.isInDoubt = restarted && !hasRestarted(last, uptimeMs, minMs);
      if (!restarted) startMs = last.startMs;
      else if (startMs === last.startMs) startMs++;
    }
    this.#seenMonotonic = clock.monotonic();
    this.#last = { startMs, uptimeMs, seenMs: now };
    if (isFirst || toSave?.startMs !== startMs || uptimeMs > 2 * toSave.uptimeMs) {
      this.toSave = { ...this.#last, boot: clock.boot() };
    }
    return startMs;
  }

  #elapsedSince({ seenMs, boot: then }: UptimeReading): { likelyMs: number; minMs: number } {
    const { clock } = this;
    const exactly = (ms: number) => ({ likelyMs: ms, minMs: ms });
    if (this.#seenMonotonic !== undefined) return exactly(clock.monotonic() - this.#seenMonotonic);
    const boot = clock.boot();
    if (boot.id !== "" && boot.id === then?.id) return exactly(boot.uptimeMs - then.uptimeMs);
    const likelyMs = clock.now() - seenMs;
    return { likelyMs, minMs: then ? Math.min(likelyMs, boot.uptimeMs) : 0 };
  }
}

/** A process that restarted is younger than it was, or is younger than our last look and has not aged with it. */
function hasRestarted(last: UptimeReading, uptimeMs: number, elapsedMs: number): boolean {
  return (
    uptimeMs < last.uptimeMs || (uptimeMs < elapsedMs + SLACK_MS && uptimeMs < last.uptimeMs + elapsedMs - SLACK_MS)
  );
}
