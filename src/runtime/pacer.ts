/** A run that takes less than this causes no wait. */
const MIN_COSTLY_MS = 10;
const WAIT_PER_MS = 9;
const MAX_WAIT_MS = 3000;

/** Spaces out the runs of a task that has become costly, so that the task takes about a tenth of the time. */
export class Pacer {
  #readyAt = 0;

  constructor(private readonly now = (): number => performance.now()) {}

  /** How long the next run should wait. */
  get waitMs(): number {
    return Math.max(0, this.#readyAt - this.now());
  }

  run(task: () => void): void {
    const startedAt = this.now();
    task();
    const endedAt = this.now();
    const costMs = endedAt - startedAt;
    this.#readyAt = costMs < MIN_COSTLY_MS ? 0 : endedAt + Math.min(MAX_WAIT_MS, costMs * WAIT_PER_MS);
  }
}
