import { MAX_IN_FLIGHT } from "./protocol.js";

const BACKOFF_MS = { first: 250, max: 15_000 };

/**
 * Limits how many requests are sent to a backend at once. A failure pauses all sending. After the pause one request is
 * allowed, and each success allows one more in parallel, so that a recovering backend or a slow link is not overloaded.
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

  /**
   * Starts a pause. Requests that fail during a pause were under way together, so they do not double the wait again.
   */
  failed(retryAfterMs = 0): void {
    this.#limit = 1;
    const backoffMs = this.#pause ? 0 : Math.min(BACKOFF_MS.max, BACKOFF_MS.first * 2 ** this.#failures++);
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

  /** Ends the pause if it has lasted `minMs`, unless the backend asked for the pause with Retry-After. */
  endPause(minMs = 0): void {
    if (this.#pause && !this.#pause.asked && performance.now() - this.#pause.sinceMs >= minMs) this.reset(false);
  }

  reset(forgetFailures = true): void {
    clearTimeout(this.#pause?.timer);
    this.#pause = undefined;
    if (forgetFailures) [this.#failures, this.#limit] = [0, MAX_IN_FLIGHT];
  }
}
