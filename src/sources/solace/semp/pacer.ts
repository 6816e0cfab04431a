/** Who goes first when several want to ask. The first three are urgent. */
export const PRIORITY = { role: 0, totals: 1, depths: 2, health: 3, details: 4 } as const;
export type Priority = (typeof PRIORITY)[keyof typeof PRIORITY];

/**
 * Gives out turns, evenly spaced, the most urgent first. A request waits for the one before it, except that an urgent
 * one does not wait for one that is not, since a broker can take minutes over a page of clients.
 */
export class Pacer {
  readonly #waiting: { priority: Priority; start: () => void }[] = [];
  readonly #running = { urgent: false, other: false };
  #choosing = false;
  #lastStartMs = -Infinity;

  constructor(private readonly gapMs: number) {}

  async inTurn<T>(priority: Priority, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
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
      // Once the gateway stops, nothing more is sent, so those who wait need no spacing.
      if (signal.aborted) this.#lastStartMs = -Infinity;
      this.#schedule();
    }
  }

  /** Chooses on a timer even when no gap is left, so that whoever just had a turn can ask for the next one first. */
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
