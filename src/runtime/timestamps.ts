import type { Clock } from "./clock.js";

/**
 * Prometheus refuses points that are further ahead of its clock than this. After a larger jump of our clock it has
 * stored none of them, so timestamps may safely return to the true time.
 */
const LEAP_MS = 600_000;
/**
 * If the last timestamp is further ahead of the clock than this, it is taken to be wrong, and timestamps return to the
 * clock.
 */
const MAX_LEAD_MS = 3_600_000;

/**
 * Gives the timestamps of one resource's points. They rise strictly even if the clock is set back, because Prometheus
 * refuses a whole request over one late point. They go back only when the earlier timestamps prove to have been far in
 * the future.
 */
export class Timestamps {
  lastMs = 0;
  #lastMonotonicMs = 0;
  /** The last timestamp before the clock jumped ahead by more than `LEAP_MS`. */
  #beforeLeapMs = Infinity;

  constructor(private readonly clock: Clock) {}

  next(): number {
    const [nowMs, monotonicMs] = [this.clock.now(), this.clock.monotonic()];
    const leadMs = this.lastMs - nowMs;
    if (leadMs > MAX_LEAD_MS || (leadMs > LEAP_MS && nowMs > this.#beforeLeapMs)) {
      this.lastMs = 0;
      this.#beforeLeapMs = Infinity;
    } else if (this.lastMs > 0 && -leadMs - (monotonicMs - this.#lastMonotonicMs) > LEAP_MS) {
      this.#beforeLeapMs = this.lastMs;
    }
    this.#lastMonotonicMs = monotonicMs;
    return (this.lastMs = Math.max(nowMs, this.lastMs + 1));
  }
}
