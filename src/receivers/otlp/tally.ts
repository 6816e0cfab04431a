import type { Problem } from "../../model/errors.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import type { ReceiverReport } from "../receiver.js";

/** A fault is shown for this long after it last happened, and logged once in that time. */
const LASTS_MS = 300_000;

/** A receiver's counters, and what has lately gone wrong. */
export class Tally {
  readonly points = { accepted: 0, invalid: 0, filtered: 0, collided: 0 };
  readonly #refusals = new Map<string, number>();
  readonly #problems = new Map<string, { problem: Problem; seenAt: number; loggedAt: number }>();

  constructor(
    private readonly log: Logger,
    private readonly clock: Clock,
  ) {}

  refuse(problem: Problem): void {
    this.#refusals.set(problem.code, (this.#refusals.get(problem.code) ?? 0) + 1);
    // Senders try every signal, and only metrics are taken.
    if (problem.code !== "NO_SUCH_PATH")
      this.warn({ ...problem, message: `a request was refused: ${problem.message}` });
  }

  warn(problem: Problem): void {
    const { code, message, hint } = problem;
    const seenAt = this.clock.monotonic();
    const loggedAt = this.#problems.get(code)?.loggedAt ?? -Infinity;
    const isDue = seenAt - loggedAt >= LASTS_MS;
    if (isDue) this.log.warn({ code, hint }, message);
    this.#problems.set(code, { problem, seenAt, loggedAt: isDue ? seenAt : loggedAt });
  }

  report(): ReceiverReport {
    const recent = [...this.#problems.values()].filter(({ seenAt }) => this.clock.monotonic() - seenAt < LASTS_MS);
    return { points: this.points, refusals: this.#refusals, problems: recent.map(({ problem }) => problem) };
  }
}
