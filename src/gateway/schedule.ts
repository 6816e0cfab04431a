/** The one clock: which resources fall due together, and when. */
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import { Round, type RoundOptions } from "./round.js";
import type { Runner } from "./runner.js";

/** Enough to share what every round pays, and few enough that their replies and points add little to the memory. */
const COHORT_SIZE = 32;
/** Between the starts of two cohorts: more than the first round of one takes, since rounds that overlap add up in memory. */
const SPREAD_MS = 400;
const TIMEOUT_MS = 3000;
const GATHER_MS = 1000;

/** Resources of one interval that share their rounds. */
interface Cohort {
  readonly intervalMs: number;
  readonly runners: Set<Runner>;
  timer?: NodeJS.Timeout;
}

export class Schedule {
  #cohorts: Cohort[] = [];

  constructor(
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly judged: RoundOptions["judged"],
  ) {}

  /** Starts the rounds of these. Resolves when the first of each has been committed, or been given up waiting for. */
  async add(runners: readonly Runner[]): Promise<void> {
    const newcomers = new Map<Cohort, Runner[]>();
    // From the end, where the host follows its broker, so that no cohort's edge comes between them.
    for (const runner of runners.toReversed()) {
      const cohort = this.#cohortFor(runner.intervalMs);
      cohort.runners.add(runner);
      newcomers.set(cohort, [runner, ...(newcomers.get(cohort) ?? [])]);
    }
    const starts = [...newcomers].reverse().map(async ([cohort, joined], index, { length }) => {
      for (const runner of joined) if (cohort.runners.delete(runner)) cohort.runners.add(runner);
      const delayMs = index * Math.min(SPREAD_MS, cohort.intervalMs / length);
      if (delayMs > 0) await new Promise((resolve) => setTimeout(resolve, delayMs));
      if (cohort.runners.size === 0) return;
      cohort.timer ??= setInterval(() => void this.#play([...cohort.runners], cohort), cohort.intervalMs);
      await this.#play(joined, cohort);
    });
    await Promise.all(starts);
  }

  remove(runners: readonly Runner[]): void {
    for (const cohort of this.#cohorts) {
      for (const runner of runners) cohort.runners.delete(runner);
      if (cohort.runners.size === 0) clearInterval(cohort.timer);
    }
    this.#cohorts = this.#cohorts.filter(({ runners }) => runners.size > 0);
  }

  /** One round of every endpoint, now. */
  once(runners: readonly Runner[], timeoutMs: number): Promise<void> {
    const { clock, log, judged } = this;
    return new Round(runners, { clock, log, judged, everything: true, timeoutMs, gatherMs: GATHER_MS }).play();
  }

  #cohortFor(intervalMs: number): Cohort {
    let cohort = this.#cohorts.find((each) => each.intervalMs === intervalMs && each.runners.size < COHORT_SIZE);
    if (!cohort) this.#cohorts.push((cohort = { intervalMs, runners: new Set() }));
    return cohort;
  }

  #play(runners: readonly Runner[], { intervalMs }: Cohort): Promise<void> {
    const { clock, log, judged } = this;
    const timeoutMs = Math.min(TIMEOUT_MS, intervalMs * 0.75);
    const gatherMs = Math.min(GATHER_MS, intervalMs / 5);
    return new Round(runners, { clock, log, judged, everything: false, timeoutMs, gatherMs }).play();
  }
}
