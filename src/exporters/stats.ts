import type { Problem } from "../model/errors.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";

export type Cause = Omit<Problem, "code">;

/** Every reason for which an exporter loses data, with the message that is logged if the caller gives none. */
const DROP_REASONS = {
  backlog_full: {
    message: "the backlog reached backlog.max_size, and its oldest data was dropped",
    hint: "bring the backend back, or raise backlog.max_size",
  },
  memory_full: {
    message: "the backlog in memory is full, and its oldest data was dropped",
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
  no_logs_endpoint: { message: "the backend takes no logs" },
} as const satisfies Record<string, Cause>;

export type DropReason = keyof typeof DROP_REASONS;

/** A fault that continues is logged once in this time, with the number of points lost since its last log line. */
const LOG_INTERVAL_MS = 60_000;

interface SuppressedLog {
  problem?: Problem;
  points: number;
  readonly timer: NodeJS.Timeout;
}

/** An exporter's counters. One call both counts a loss and logs it, so that neither can be forgotten. */
export class ExporterStats {
  sent = 0;
  retried = 0;
  rejected = 0;
  lastSuccessMs: number | undefined;
  lastLossMs: number | undefined;
  readonly dropped = Object.fromEntries(Object.keys(DROP_REASONS).map((reason) => [reason, 0]));
  /** The faults that were logged recently, by drop reason or error code. */
  readonly #suppressed = new Map<string, SuppressedLog>();

  constructor(
    public log: Logger,
    private readonly clock: Clock,
  ) {}

  drop(reason: DropReason, points: number, { message, hint }: Cause = DROP_REASONS[reason]): void {
    this.dropped[reason]! += points;
    this.lastLossMs = this.clock.now();
    this.#report(reason, { code: "POINTS_DROPPED", message, hint }, points);
  }

  reject(points: number, message: string): void {
    this.rejected += points;
    this.lastLossMs = this.clock.now();
    this.#report("POINTS_REJECTED", { code: "POINTS_REJECTED", message }, points);
  }

  /** Logs a warning, unless one with the same code was logged recently. Returns whether it did. */
  warn(problem: Problem): boolean {
    const quiet = this.#suppressed.has(problem.code);
    if (!quiet) this.#report(problem.code, problem, 0);
    return !quiet;
  }

  /** Logs the faults whose log lines have been suppressed. */
  flush(): void {
    for (const key of this.#suppressed.keys()) this.#release(key);
  }

  #report(key: string, problem: Problem, points: number): void {
    const held = this.#suppressed.get(key);
    if (held) {
      held.problem = problem;
      held.points += points;
      return;
    }
    this.#write(key, problem, points);
    this.#suppressed.set(key, {
      points: 0,
      timer: setTimeout(() => this.#release(key, true), LOG_INTERVAL_MS).unref(),
    });
  }

  #release(key: string, stayQuiet = false): void {
    const { problem, points, timer } = this.#suppressed.get(key)!;
    clearTimeout(timer);
    this.#suppressed.delete(key);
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
