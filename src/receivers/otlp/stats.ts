import type { Problem } from "../../model/errors.js";
import type { Clock } from "../../runtime/clock.js";
import type { Logger } from "../../runtime/log.js";
import type { ReceiverReport } from "../receiver.js";
import type { Rejections } from "./rejections.js";

/** A problem is shown for this long after it last happened, and is logged at most once in this time. */
const SHOWN_MS = 300_000;

/** A receiver's counters and its recent problems. */
export class ReceiverStats {
  readonly points = { accepted: 0, invalid: 0, filtered: 0, collided: 0, over_limit: 0 };
  readonly #refusals = new Map<string, number>();
  readonly #problems = new Map<string, { problem: Problem; seenAt: number; loggedAt: number }>();

  constructor(
    private readonly log: Logger,
    private readonly clock: Clock,
  ) {}

  /** Counts the points of a request that was stored, and returns the partial success for its sender. */
  accept(points: number, rejections: Rejections): { rejected: number; reason: string } {
    const [rejected, problems] = [rejections.points, rejections.problems()];
    this.points.accepted += Math.max(0, points - rejected - rejections.filtered);
    this.points.filtered += rejections.filtered;
    for (const [reason, count] of rejections.byReason) this.points[reason] += count.points;
    for (const problem of problems)
      this.warn({ ...problem, message: `received points were rejected: ${problem.message}` });
    return { rejected, reason: problems.map(({ message }) => message).join("; ") };
  }

  refuse(problem: Problem): void {
    this.#refusals.set(problem.code, (this.#refusals.get(problem.code) ?? 0) + 1);
    // SDKs also send traces and logs by default. Refusing those is expected, so it is counted but not logged.
    if (problem.code !== "NO_SUCH_PATH")
      this.warn({ ...problem, message: `a request was refused: ${problem.message}` });
  }

  warn(problem: Problem): void {
    const { code, message, hint } = problem;
    const seenAt = this.clock.monotonic();
    const loggedAt = this.#problems.get(code)?.loggedAt ?? -Infinity;
    const isDue = seenAt - loggedAt >= SHOWN_MS;
    if (isDue) this.log.warn({ code, hint }, message);
    this.#problems.set(code, { problem, seenAt, loggedAt: isDue ? seenAt : loggedAt });
  }

  report(): ReceiverReport {
    const recent = [...this.#problems.values()].filter(({ seenAt }) => this.clock.monotonic() - seenAt < SHOWN_MS);
    return { points: this.points, refusals: this.#refusals, problems: recent.map(({ problem }) => problem) };
  }
}
