/** The order in which waiting requests are sent, lowest first. The first three priorities are urgent. */
export const PRIORITY = { role: 0, totals: 1, depths: 2, health: 3, details: 4 } as const;
export type Priority = (typeof PRIORITY)[keyof typeof PRIORITY];

/**
 * Limits the rate of requests: it spaces them evenly, and sends the highest priority first. One urgent and one other
 * request may run at the same time, so that a slow page of clients, which can take minutes, does not delay the queue
 * depths.
 */
export class RateLimiter {
  readonly #waiting: { priority: Priority; start: () => void }[] = [];
  readonly #running = { urgent: false, other: false };
  #choosing = false;
  #lastStartMs = -Infinity;

  constructor(private readonly gapMs: number) {}

  async run<T>(priority: Priority, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    await new Promise<void>((start) => {
      this.#waiting.push({ priority, start });
      this.#schedule();
    });
    try {
      signal.throwIfAborted();
      return await work();
    } finally {
      this.#running[laneOf(priority)] = false;
      // When the gateway stops, the waiting requests are only aborted, so they need no spacing.
      if (signal.aborted) this.#lastStartMs = -Infinity;
      this.#schedule();
    }
  }

  /**
   * Picks the next request on a timer even when no delay is due, so that the caller whose request just ended can queue
   * its next page first.
   */
  #schedule(): void {
    if (this.#choosing || this.#running.urgent || this.#waiting.length === 0) return;
    this.#choosing = true;
    setTimeout(() => this.#startNext(), Math.max(0, Math.ceil(this.#lastStartMs + this.gapMs - performance.now())));
  }

  #startNext(): void {
    this.#choosing = false;
    const { priority, start } = this.#waiting.sort((a, b) => a.priority - b.priority)[0]!;
    if (this.#running[laneOf(priority)]) return;
    this.#waiting.shift();
    this.#running[laneOf(priority)] = true;
    this.#lastStartMs = performance.now();
    start();
  }
}

function laneOf(priority: Priority): "urgent" | "other" {
  return priority <= PRIORITY.depths ? "urgent" : "other";
}
