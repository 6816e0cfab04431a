import * as z from "zod";
import type { Clock } from "../runtime/clock.js";

/** The tolerance for an uptime. Brokers round it, and refresh it only every few seconds. */
const SLACK_MS = 10_000;

export const uptimeReading = z.object({
  startMs: z.number(),
  uptimeMs: z.number(),
  seenMs: z.number(),
  /** The boot id and uptime of the gateway's own host at the time when the broker's uptime was read. */
  boot: z.object({ id: z.string(), uptimeMs: z.number() }).optional(),
});
export type UptimeReading = z.output<typeof uptimeReading>;

/** Turns a broker's uptime into a start time that holds steady until the broker restarts. */
export class ProcessStart {
  /**
   * The broker's uptime and start time to save on disk. An old uptime reveals a restart as well as a recent one does,
   * so this value is replaced only when the uptime has doubled, and most collections write nothing.
   */
  toSave: UptimeReading | undefined;
  /** True if only the wall clock suggests that the broker has restarted. That clock may be wrong. */
  isInDoubt = false;
  #last: UptimeReading | undefined;
  #seenMonotonic: number | undefined;

  /**
   * @param saved The broker's uptime as an earlier run of the gateway saved it. It reveals a broker restart that
   * happened while the gateway was down.
   */
  constructor(
    private readonly clock: Clock,
    saved?: UptimeReading,
  ) {
    this.toSave = this.#last = saved;
  }

  /** Makes the next uptime count as that of a new process, whatever its value. */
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

/**
 * A broker has restarted if its uptime has fallen, or if the uptime fits within the time since the last reading and has
 * not grown by that time.
 */
function hasRestarted(last: UptimeReading, uptimeMs: number, elapsedMs: number): boolean {
  return (
    uptimeMs < last.uptimeMs || (uptimeMs < elapsedMs + SLACK_MS && uptimeMs < last.uptimeMs + elapsedMs - SLACK_MS)
  );
}
