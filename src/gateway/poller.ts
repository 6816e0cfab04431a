import type { Clock } from "../runtime/clock.js";
import type { Problem } from "../model/errors.js";
import type { Logger } from "../runtime/log.js";
import type { Collection } from "../store/collection.js";
import type { SeriesTable } from "../store/series-table.js";
import type { Loss } from "../store/shaper.js";

export interface EndpointStatus {
  name: string;
  intervalMs: number;
  /** It works from what the others committed, and asks nothing itself. */
  derived: boolean;
  /** `undefined` until its first collection has finished. */
  ok: boolean | undefined;
  error: Problem | undefined;
  /** Kept after recovery. */
  lastFailure: { error: Problem; timeMs: number } | undefined;
  /** From the latest collection that succeeded. */
  warnings: Problem[];
  lastSuccessMs: number | undefined;
  durationMs: number | undefined;
  series: number;
  /** Since the gateway started. */
  successes: number;
  failures: number;
  skippedLines: number;
  /** Points that relabel rules have cost it, if it has rules. */
  droppedPoints?: number;
}

/** After this many intervals without a value, an endpoint's series end. */
export const STALE_INTERVALS = 3;
/** An endpoint rests at least as long as it took to answer, so a slow broker is never asked back to back. */
const SLOW_SPACING = 2;

/** When one endpoint is due, and how it has fared. Each change for the worse or the better is logged once. */
export class Poller {
  /** The collection in progress. */
  running: Promise<void> | undefined;
  failuresInARow = 0;
  readonly #status: EndpointStatus;
  #dueAt = -Infinity;
  #roundAt = 0;
  #startedAt = 0;
  #succeededAt = -Infinity;

  constructor(
    readonly name: string,
    public intervalMs: number,
    derived: boolean,
    readonly table: SeriesTable,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {
    this.#status = {
      name,
      intervalMs,
      derived,
      ok: undefined,
      error: undefined,
      lastFailure: undefined,
      warnings: [],
      lastSuccessMs: undefined,
      durationMs: undefined,
      series: 0,
      successes: 0,
      failures: 0,
      skippedLines: 0,
    };
  }

  status(loss?: Loss): EndpointStatus {
    const series = this.table.live.runs.reduce(
      (sum, run) => sum + (run.entry.metric.hidden ? 0 : run.to - run.from),
      0,
    );
    return {
      ...this.#status,
      intervalMs: this.intervalMs,
      series,
      ...(loss && { droppedPoints: loss.droppedPoints, warnings: [...this.#status.warnings, ...loss.warnings] }),
    };
  }

  /** @param slackMs Timers fire a little early or late, which must not cost a round. */
  isDue(slackMs: number): boolean {
    return !this.running && this.clock.monotonic() + slackMs >= this.#dueAt;
  }

  isStale(slackMs: number): boolean {
    const silentMs = this.clock.monotonic() + slackMs - this.#succeededAt;
    return this.table.live.length > 0 && silentMs >= STALE_INTERVALS * this.intervalMs;
  }

  /** Makes the endpoint due in the next round. */
  hurry(): void {
    this.#dueAt = -Infinity;
  }

  /** @param roundAt When the round began. Intervals count from there, however long this one waited for its turn. */
  started(roundAt = this.clock.monotonic()): void {
    this.#roundAt = roundAt;
    this.#startedAt = this.clock.monotonic();
  }

  answered(): void {
    const durationMs = (this.#status.durationMs = this.clock.monotonic() - this.#startedAt);
    this.#dueAt = Math.max(this.#roundAt + this.intervalMs, this.#startedAt + durationMs * SLOW_SPACING);
  }

  succeeded({ skipped, warnings }: Collection): void {
    const status = this.#status;
    if (status.ok === false) this.log.info({ endpoint: this.name }, "collection works again");
    for (const { code, message, hint } of warnings) {
      if (!status.warnings.some((known) => known.code === code))
        this.log.warn({ endpoint: this.name, code, hint }, message);
    }
    Object.assign(status, { ok: true, error: undefined, warnings, lastSuccessMs: this.clock.now() });
    status.successes++;
    status.skippedLines += skipped;
    this.failuresInARow = 0;
    this.#succeededAt = this.#roundAt;
  }

  failed(error: Problem): void {
    const status = this.#status;
    if (status.error?.code !== error.code)
      this.log.error({ endpoint: this.name, code: error.code, hint: error.hint }, error.message);
    Object.assign(status, { ok: false, error, lastFailure: { error, timeMs: this.clock.now() } });
    status.failures++;
    this.failuresInARow++;
  }
}
