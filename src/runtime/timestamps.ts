import type { Clock } from "./clock.js";

/** Prometheus refuses points that are further ahead, so it holds none from such a leap that later ones must follow. */
const LEAP_MS = 600_000;
/** A time that is further ahead of the clock than this was plainly wrong, wherever it came from. */
const MAX_LEAD_MS = 3_600_000;

/**
 * The times of one resource's points. They rise strictly even if the clock steps back, because Prometheus refuses a
 * whole request over one late point. Only a time that turns out to have been far ahead is left behind.
 */
export class Timestamps {
  lastMs = 0;
  #lastMonotonicMs = 0;
  /** The last time before the clock leapt ahead. */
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
