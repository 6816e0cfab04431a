/** The one sequence of a round, for `run`, `once` and `doctor`: read, judge, and hand over to the exporters. */
import { toProblem } from "../model/errors.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import type { Runner, Turn } from "./runner.js";

export interface RoundOptions {
  readonly clock: Clock;
  readonly log: Logger;
  /** Ask every endpoint, due or not. */
  readonly everything: boolean;
  /** When the checks go on without the endpoints that have not answered. */
  readonly timeoutMs: number;
  /** How long what is done waits for slower sources, to leave in one request with theirs. */
  readonly gatherMs: number;
  /** Told of the runners whose checks have just been judged. */
  readonly judged: (runners: readonly Runner[]) => void;
}

/** The other endpoints wait this share of the patience for the one that sets the role. */
const LEAD_SHARE = 2 / 3;

/** One round of the resources that fall due together. An endpoint that it gives up waiting for commits later. */
export class Round implements Turn {
  readonly roundAt: number;
  readonly everything: boolean;
  readonly #timers: NodeJS.Timeout[] = [];
  readonly #unflushed = new Set<Runner>();
  readonly #unannounced: Runner[] = [];
  #flushTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly runners: readonly Runner[],
    private readonly options: RoundOptions,
  ) {
    this.roundAt = options.clock.monotonic();
    this.everything = options.everything;
  }

  /** Never rejects. */
  async play(): Promise<void> {
    const { runners } = this;
    await this.#readAndJudge(runners.filter((runner) => !runner.reportsOnOthers));
    await this.#readAndJudge(runners.filter((runner) => runner.reportsOnOthers));
    for (const runner of runners) this.#unflushed.add(runner);
    await this.#flush();
  }

  committed(runner: Runner): void {
    this.#unflushed.add(runner);
    this.#flushTimer ??= setTimeout(() => void this.#flush(), this.options.gatherMs).unref();
  }

  async #readAndJudge(runners: readonly Runner[]): Promise<void> {
    if (runners.length === 0) return;
    const { timeoutMs, gatherMs } = this.options;
    const [leadPatience, patience] = [this.#after(timeoutMs * LEAD_SHARE), this.#after(timeoutMs)];
    const reads = runners.map(async (runner) => {
      await Promise.race([runner.readLead(this, leadPatience), leadPatience]);
      await Promise.race([runner.readOthers(this), patience]);
    });
    // Those that answer promptly are judged in one pass, and a slow one holds up none of them for long.
    const pass = Promise.race([Promise.allSettled(reads), this.#after(gatherMs / 2)]);
    const judgements = runners.map(async (runner, index) => {
      try {
        await reads[index];
        await pass;
        await runner.derive(this);
        this.#unannounced.push(runner);
      } catch (error) {
        this.#report(error, runner);
      }
    });
    await Promise.all(judgements);
    for (const timer of this.#timers.splice(0)) clearTimeout(timer);
  }

  async #flush(): Promise<void> {
    clearTimeout(this.#flushTimer);
    this.#flushTimer = undefined;
    const flushes = [...this.#unflushed].map((runner) => runner.flush().catch((error) => this.#report(error, runner)));
    this.#unflushed.clear();
    try {
      if (this.#unannounced.length > 0) this.options.judged(this.#unannounced.splice(0));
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
    this.options.log.error({ code: "ROUND_FAILED", source: runner?.resource.key }, message);
  }
}
