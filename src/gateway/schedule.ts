/** Holds the collection timers, and decides which targets are polled together. */
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import { Round, type RoundOptions } from "./round.js";
import type { Runner } from "./runner.js";

/**
 * The most targets that are polled together on one timer. That is enough to share the fixed cost of a polling cycle,
 * and few enough that their responses take little memory.
 */
const BATCH_SIZE = 32;
/**
 * The delay between the start times of two batches of targets. It is longer than a batch's first collection takes,
 * since batches that overlap hold their responses in memory at the same time.
 */
const SPREAD_MS = 400;
const TIMEOUT_MS = 3000;
const GATHER_MS = 1000;

/** A batch of targets that have the same interval and are polled together on one timer. */
interface Batch {
  readonly intervalMs: number;
  readonly runners: Set<Runner>;
  timer?: NodeJS.Timeout;
}

export class Schedule {
  #batches: Batch[] = [];

  constructor(
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly evaluated: RoundOptions["evaluated"],
  ) {}

  /**
   * Starts polling these targets at their intervals. Resolves when the first collection from each has finished or timed
   * out.
   */
  async add(runners: readonly Runner[]): Promise<void> {
    const added = new Map<Batch, Runner[]>();
    // Iterate backwards, so that the host, which comes after its broker at the end of the list, is in the same batch.
    for (const runner of runners.toReversed()) {
      const batch = this.#batchFor(runner.intervalMs);
      batch.runners.add(runner);
      added.set(batch, [runner, ...(added.get(batch) ?? [])]);
    }
    const starts = [...added].reverse().map(async ([batch, joined], index, { length }) => {
      for (const runner of joined) if (batch.runners.delete(runner)) batch.runners.add(runner);
      const delayMs = index * Math.min(SPREAD_MS, batch.intervalMs / length);
      if (delayMs > 0) await new Promise((resolve) => setTimeout(resolve, delayMs));
      if (batch.runners.size === 0) return;
      batch.timer ??= setInterval(() => void this.#run([...batch.runners], batch), batch.intervalMs);
      await this.#run(joined, batch);
    });
    await Promise.all(starts);
  }

  remove(runners: readonly Runner[]): void {
    for (const batch of this.#batches) {
      for (const runner of runners) batch.runners.delete(runner);
      if (batch.runners.size === 0) clearInterval(batch.timer);
    }
    this.#batches = this.#batches.filter(({ runners }) => runners.size > 0);
  }

  /** Makes every request of these targets once, now, whether or not it is due. */
  once(runners: readonly Runner[], timeoutMs: number): Promise<void> {
    const { clock, log, evaluated } = this;
    return new Round(runners, { clock, log, evaluated, collectsAll: true, timeoutMs, gatherMs: GATHER_MS }).run();
  }

  #batchFor(intervalMs: number): Batch {
    let batch = this.#batches.find((each) => each.intervalMs === intervalMs && each.runners.size < BATCH_SIZE);
    if (!batch) this.#batches.push((batch = { intervalMs, runners: new Set() }));
    return batch;
  }

  #run(runners: readonly Runner[], { intervalMs }: Batch): Promise<void> {
    const { clock, log, evaluated } = this;
    const timeoutMs = Math.min(TIMEOUT_MS, intervalMs * 0.75);
    const gatherMs = Math.min(GATHER_MS, intervalMs / 5);
    return new Round(runners, { clock, log, evaluated, collectsAll: false, timeoutMs, gatherMs }).run();
  }
}
