import { MAX_IN_FLIGHT } from "./protocol.js";

const BACKOFF_MS = { first: 250, most: 15_000 };

/**
 * How many requests a backend may be sent now. A failure stops all sending for a while. Then one request goes first,
 * and each success lets one more go beside it, so neither a recovering backend nor a thin link is swamped.
 */
export class Backoff {
  #limit = MAX_IN_FLIGHT;
  #failures = 0;
  #pause: { timer: NodeJS.Timeout; sinceMs: number; untilMs: number; asked: boolean } | undefined;

  constructor(private readonly onResume: () => void) {}

  get limit(): number {
    return this.#pause ? 0 : this.#limit;
  }

  get failing(): boolean {
    return this.#failures > 0;
  }

  succeeded(): void {
    this.#failures = 0;
    this.#limit = Math.min(MAX_IN_FLIGHT, this.#limit + 1);
  }

  /** Requests that were under way together fail together, and count as one failure. */
  failed(retryAfterMs = 0): void {
    this.#limit = 1;
    const backoffMs = this.#pause ? 0 : Math.min(BACKOFF_MS.most, BACKOFF_MS.first * 2 ** this.#failures++);
    const waitMs = Math.max(retryAfterMs, backoffMs * (0.5 + Math.random() / 2));
    const untilMs = performance.now() + waitMs;
    if (this.#pause && this.#pause.untilMs >= untilMs) return;
    this.reset(false);
    const timer = setTimeout(() => {
      this.#pause = undefined;
      this.onResume();
    }, waitMs);
    this.#pause = { timer, sinceMs: untilMs - waitMs, untilMs, asked: retryAfterMs > 0 };
  }

  /** Ends a pause that has lasted `leastMs`, unless the backend asked for it. */
  endPause(minMs = 0): void {
    if (this.#pause && !this.#pause.asked && performance.now() - this.#pause.sinceMs >= minMs) this.reset(false);
  }

  reset(forgetFailures = true): void {
    clearTimeout(this.#pause?.timer);
    this.#pause = undefined;
    if (forgetFailures) [this.#failures, this.#limit] = [0, MAX_IN_FLIGHT];
  }
}
