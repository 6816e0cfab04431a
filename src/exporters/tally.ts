import type { Problem } from "../model/errors.js";
import type { Logger } from "../runtime/log.js";

export type Cause = Omit<Problem, "code">;

/** Every way to lose data, and what the log says where the caller has nothing more exact. */
const DROP_REASONS = {
  backlog_full: {
    message: "the backlog reached backlog.max_size, and its oldest data gave way",
    hint: "bring the backend back, or raise backlog.max_size",
  },
  memory_full: {
    message: "the backlog in memory is full, and its oldest data gave way",
    hint: "bring the backend back, and see the earlier BACKLOG_IN_MEMORY line for why the disk is not used",
  },
  stopped: { message: "the exporter stopped while this data was only in memory" },
  damaged: { message: "a backlog file is damaged" },
  refused: { message: "the backend refused the content" },
  too_large: { message: "the backend finds a single point too large" },
  too_old: {
    message: "the data waited longer than the exporter's max_age",
    hint: "bring the backend back, or raise max_age",
  },
  encoding_failed: { message: "the points could not be encoded" },
  unsupported: { message: "the exporter's protocol cannot carry these points" },
  no_logs_endpoint: { message: "the backend takes no logs" },
} as const satisfies Record<string, Cause>;

export type DropReason = keyof typeof DROP_REASONS;

/** A fault that goes on is logged once in this time, with the points that it has cost since its last line. */
const QUIET_MS = 60_000;

interface Held {
  problem?: Problem;
  points: number;
  readonly timer: NodeJS.Timeout;
}

/** An exporter's counters. One call both counts a loss and logs it, so that neither can be forgotten. */
export class Tally {
  sent = 0;
  retried = 0;
  rejected = 0;
  lastSuccessMs: number | undefined;
  readonly dropped = Object.fromEntries(Object.keys(DROP_REASONS).map((reason) => [reason, 0]));
  /** By reason or code. */
  readonly #held = new Map<string, Held>();

  constructor(public log: Logger) {}

  drop(reason: DropReason, points: number, { message, hint }: Cause = DROP_REASONS[reason]): void {
    this.dropped[reason]! += points;
    this.#report(reason, { code: "POINTS_DROPPED", message, hint }, points);
  }

  reject(points: number, message: string): void {
    this.rejected += points;
    this.#report("POINTS_REJECTED", { code: "POINTS_REJECTED", message }, points);
  }

  /** Returns whether it was logged, which it is not if one with its code has just been. */
  warn(problem: Problem): boolean {
    const quiet = this.#held.has(problem.code);
    if (!quiet) this.#report(problem.code, problem, 0);
    return !quiet;
  }

  /** Logs what has been held back. */
  flush(): void {
    for (const key of this.#held.keys()) this.#release(key);
  }

  #report(key: string, problem: Problem, points: number): void {
    const held = this.#held.get(key);
    if (held) {
      held.problem = problem;
      held.points += points;
      return;
    }
    this.#write(key, problem, points);
    this.#held.set(key, { points: 0, timer: setTimeout(() => this.#release(key, true), QUIET_MS).unref() });
  }

  #release(key: string, stayQuiet = false): void {
    const { problem, points, timer } = this.#held.get(key)!;
    clearTimeout(timer);
    this.#held.delete(key);
    if (problem && stayQuiet) this.#report(key, problem, points);
    else if (problem) this.#write(key, problem, points);
  }

  #write(key: string, { code, message, hint }: Problem, points: number): void {
    // A backend without logs is a common and harmless setup.
    const level = key === "no_logs_endpoint" ? "warn" : "error";
    if (key in DROP_REASONS) this.log[level]({ code, reason: key, points, hint }, `data was lost: ${message}`);
    else this.log.warn({ code, points: points || undefined, hint }, message);
  }
}
