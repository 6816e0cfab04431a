/**
 * A round polls a set of targets once: it collects their metrics, evaluates the health checks, and exports the points.
 * The commands `run`, `once` and `doctor` all use it.
 */
import { toProblem } from "../model/errors.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import type { Runner, RoundContext } from "./runner.js";

export interface RoundOptions {
  readonly clock: Clock;
  readonly log: Logger;
  /** Make every request of each target, even a request whose own interval has not yet passed. */
  readonly collectsAll: boolean;
  /** After this long, the health checks are evaluated without the requests that have not been answered. */
  readonly timeoutMs: number;
  /** How long finished collections wait for slower ones, so that all are exported in one request. */
  readonly gatherMs: number;
  /** Called with the `Runner` of each target whose health checks have just been evaluated. */
  readonly evaluated: (runners: readonly Runner[]) => void;
}

/**
 * A target's first request, which tells a broker's role, is made before its other requests. They wait for its answer
 * for at most this fraction of `timeoutMs`.
 */
const PRIMARY_TIMEOUT_SHARE = 2 / 3;

/**
 * Polls once the targets that are due at the same time. A response that arrives after the timeout is still stored and
 * exported.
 */
export class Round implements RoundContext {
  readonly roundAt: number;
  readonly collectsAll: boolean;
  readonly #timers: NodeJS.Timeout[] = [];
  readonly #unflushed = new Set<Runner>();
  readonly #evaluated: Runner[] = [];
  #flushTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly runners: readonly Runner[],
    private readonly options: RoundOptions,
  ) {
    this.roundAt = options.clock.monotonic();
    this.collectsAll = options.collectsAll;
  }

  /**
   * Collects from the targets, evaluates their health checks and exports the points. Logs errors instead of rejecting.
   */
  async run(): Promise<void> {
    const { runners } = this;
    await this.#collectAndEvaluate(runners.filter((runner) => !runner.reportsOnOthers));
    await this.#collectAndEvaluate(runners.filter((runner) => runner.reportsOnOthers));
    for (const runner of runners) this.#unflushed.add(runner);
    await this.#flush();
  }

  committed(runner: Runner): void {
    this.#unflushed.add(runner);
    this.#flushTimer ??= setTimeout(() => void this.#flush(), this.options.gatherMs).unref();
  }

  async #collectAndEvaluate(runners: readonly Runner[]): Promise<void> {
    if (runners.length === 0) return;
    const { timeoutMs, gatherMs } = this.options;
    const [primaryTimeout, timeout] = [this.#after(timeoutMs * PRIMARY_TIMEOUT_SHARE), this.#after(timeoutMs)];
    const reads = runners.map(async (runner) => {
      await Promise.race([runner.collectPrimary(this, primaryTimeout), primaryTimeout]);
      await Promise.race([runner.collectOthers(this), timeout]);
    });
    // Targets that answer promptly are evaluated together. A slow target delays them by half of `gatherMs` at most.
    const gathered = Promise.race([Promise.allSettled(reads), this.#after(gatherMs / 2)]);
    const evaluations = runners.map(async (runner, index) => {
      try {
        await reads[index];
        await gathered;
        await runner.derive(this);
        this.#evaluated.push(runner);
      } catch (error) {
        this.#report(error, runner);
      }
    });
    await Promise.all(evaluations);
    for (const timer of this.#timers.splice(0)) clearTimeout(timer);
  }

  async #flush(): Promise<void> {
    clearTimeout(this.#flushTimer);
    this.#flushTimer = undefined;
    const flushes = [...this.#unflushed].map((runner) => runner.flush().catch((error) => this.#report(error, runner)));
    this.#unflushed.clear();
    try {
      if (this.#evaluated.length > 0) this.options.evaluated(this.#evaluated.splice(0));
    } catch (error) {
      this.#report(error);
    }
    await Promise.all(flushes);
  }

  #after(ms: number): Promise<void> {
    return new Promise((resolve) => ms !== Infinity && this.#timers.push(setTimeout(resolve, ms)));
  }

  #report(error: unknown, runner?: Runner): void {
    const message = `part of a round failed, and the next round will try again: ${toProblem(error).message}`;
    this.options.log.error(
      { code: "ROUND_FAILED", hint: toProblem(error).hint, source: runner?.resource.key },
      message,
    );
  }
}
