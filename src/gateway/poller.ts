import type { Clock } from "../runtime/clock.js";
import type { Problem } from "../model/errors.js";
import { formatDuration } from "../model/format.js";
import type { Logger } from "../runtime/log.js";
import { STALE_INTERVALS } from "../sources/source.js";
import type { Collection } from "../store/collection.js";
import type { SeriesTable } from "../store/series-table.js";
import type { Loss } from "../store/shaper.js";

export { STALE_INTERVALS };

export interface EndpointStatus {
  name: string;
  intervalMs: number;
  /**
   * Whether the values are computed from the target's other series, as the health checks are, instead of being fetched
   * with a request.
   */
  derived: boolean;
  /** Whether the latest collection succeeded. `undefined` until the first one has finished. */
  ok: boolean | undefined;
  error: Problem | undefined;
  /** The most recent failure, which is kept after the endpoint recovers. */
  lastFailure: { error: Problem; timeMs: number } | undefined;
  /** The warnings of the latest successful collection. */
  warnings: Problem[];
  lastSuccessMs: number | undefined;
  durationMs: number | undefined;
  series: number;
  /**
   * The number of successful collections. Like `failures` and `skippedLines`, it is a total since the gateway started.
   */
  successes: number;
  failures: number;
  skippedLines: number;
  /** Points dropped because relabel rules made two series identical. Absent if no rule applies. */
  droppedPoints?: number;
}

/** Collections start at least twice their duration apart, so that a slow broker is never asked back to back. */
const MIN_SPACING_FACTOR = 2;
/** A collection is reported as slow when it has taken `STALE_INTERVALS` intervals, and at least this long. */
const MIN_SLOW_MS = 60_000;
/** A slow collection counts as failed after this long, which is when PromQL stops returning its last values too. */
const MIN_OVERDUE_MS = 5 * 60_000;

/**
 * Tracks when one of a target's periodic requests, such as a broker's `/metrics`, is next due, and whether it
 * succeeded. Logs each new failure and each recovery once.
 */
export class Poller {
  /** The collection in progress. */
  running: Promise<void> | undefined;
  failuresInARow = 0;
  readonly #status: EndpointStatus;
  #dueAt = -Infinity;
  #roundAt = 0;
  #startedAt = 0;
  #isAsking = false;
  #succeededAt = -Infinity;
  /** Set from when a collection turns out to be slow until one is fast again. */
  #slowWarning: Problem | undefined;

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

  /** How long the latest collection took. */
  get durationMs(): number | undefined {
    return this.#status.durationMs;
  }

  status(loss?: Loss): EndpointStatus {
    const series = this.table.live.runs.reduce(
      (sum, run) => sum + (run.entry.metric.hidden ? 0 : run.to - run.from),
      0,
    );
    let { warnings } = this.#status;
    if (this.#slowWarning) warnings = [...warnings, this.#slowWarning];
    return {
      ...this.#status,
      intervalMs: this.intervalMs,
      series,
      warnings,
      ...(loss && { droppedPoints: loss.droppedPoints, warnings: [...warnings, ...loss.warnings] }),
    };
  }

  /**
   * @param slackMs How long before its due time a collection may already start, since timers fire a little early or
   * late.
   */
  isDue(slackMs: number): boolean {
    return !this.running && this.clock.monotonic() + slackMs >= this.#dueAt;
  }

  isStale(slackMs: number): boolean {
    const silentMs = this.clock.monotonic() + slackMs - this.#succeededAt;
    return this.table.live.length > 0 && silentMs >= STALE_INTERVALS * this.intervalMs;
  }

  /** Makes this request run the next time its target is polled, without waiting for the request's own interval. */
  makeDue(): void {
    this.#dueAt = -Infinity;
  }

  /**
   * @param roundAt When polling of the target began. The next interval counts from that time, even if this particular
   * request started later.
   */
  started(roundAt = this.clock.monotonic()): void {
    this.#roundAt = roundAt;
    this.#startedAt = this.clock.monotonic();
    this.#isAsking = true;
  }

  /**
   * Warns if the collection in progress is slow, and counts it as failed if it goes on for minutes. A listing of many
   * pages has a timeout only for each page, so the checks would otherwise judge its old values for as long as it takes.
   */
  watchDuration(): void {
    const elapsedMs = this.clock.monotonic() - this.#startedAt;
    if (!this.#isAsking || elapsedMs < this.#slowMs) return;
    this.#slowWarning ??= this.#warnOfSlowness();
    if (elapsedMs < MIN_OVERDUE_MS || this.table.failing) return;
    const message = `a collection has not finished after ${formatDuration(Math.max(MIN_OVERDUE_MS, this.#slowMs))}`;
    this.failed({ ...this.#slowWarning, message });
    this.table.failing = true;
  }

  #warnOfSlowness(): Problem {
    const { code, message, hint } = {
      code: "COLLECTION_SLOW",
      message: `a collection takes more than ${formatDuration(this.#slowMs)}, so its values are not renewed every ${formatDuration(this.intervalMs)}`,
      hint: "check the load at the other end, ask for less, or raise the interval",
    };
    this.log.warn({ endpoint: this.name, code, hint }, message);
    return { code, message, hint };
  }

  get #slowMs(): number {
    return Math.max(MIN_SLOW_MS, STALE_INTERVALS * this.intervalMs);
  }

  answered(): void {
    const durationMs = (this.#status.durationMs = this.clock.monotonic() - this.#startedAt);
    this.#dueAt = Math.max(this.#roundAt + this.intervalMs, this.#startedAt + durationMs * MIN_SPACING_FACTOR);
    this.#isAsking = false;
    if (durationMs < this.#slowMs) this.#slowWarning = undefined;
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
