import * as z from "zod";
import type { Metric } from "../../model/metric.js";
import { SavedTotals, type Total } from "../../process/totals.js";
import type { Collection } from "../../store/collection.js";
import type { SourceContext } from "../source.js";

/**
 * Reads version 1 of the saved counters, which holds, by metric name and then by series, the broker's last value and
 * the offset that the gateway added to it.
 */
const firstVersion = z
  .object({
    serviceMs: z.number().optional(),
    anew: z.boolean().optional(),
    totals: z.record(z.string(), z.record(z.string(), z.tuple([z.number(), z.number()]))),
  })
  .transform(({ serviceMs, anew, totals }) => ({
    lost: anew,
    totals: Object.entries(totals).flatMap(([name, ofMetric]) =>
      Object.entries(ofMetric).map(([series, [reading, added]]) => ({
        key: keyOf(name, series),
        value: reading + added,
        reading,
        startMs: serviceMs,
      })),
    ),
  }));

function keyOf(metricName: string, series: string): string {
  return `${metricName} ${series}`;
}

/**
 * Keeps a broker's counters from falling when a queue or another object that they sum over is deleted. In every method,
 * `serviceMs` is when the node started or became the leader. When that time changes, the counters really do start
 * again.
 */
export class CounterRepair {
  readonly #totals: SavedTotals;
  #isFirstUse = true;
  #doubtsRestart = false;
  /** The saved counters from before a suspected broker restart, which may not have happened. */
  readonly #doubted = new Set<Total>();

  constructor(private readonly context: Pick<SourceContext, "state" | "clock">) {
    this.#totals = new SavedTotals(context.state, "counters", firstVersion);
  }

  /**
   * Records that only the wall clock, which may be wrong, suggests that the broker has restarted. A counter then counts
   * as reset only if the broker's value has fallen below half of its previous value.
   */
  doubtRestart(): void {
    this.#doubtsRestart = true;
  }

  /**
   * Replaces the values that `out` has for these counters with values that never fall, and saves those values to disk.
   */
  apply(out: Collection, metrics: Iterable<Metric>, serviceMs: number | undefined): void {
    for (const metric of metrics) {
      out.rewrite(metric, (value, labels) =>
        Number.isFinite(value) ? this.follow(metric, JSON.stringify(labels), value, serviceMs) : value,
      );
    }
    this.save();
  }

  has(metric: Metric, series: string, serviceMs: number | undefined): boolean {
    return this.#find(keyOf(metric.name, series), serviceMs) !== undefined;
  }

  /**
   * Takes the broker's latest value of one counter series, and returns the value to export, which never falls. A series
   * that is new starts at `start`. Call `save` afterwards.
   */
  follow(metric: Metric, series: string, reading: number, serviceMs: number | undefined, start = reading): number {
    const key = keyOf(metric.name, series);
    const total = this.#find(key, serviceMs);
    const wasReset = total && this.#doubted.delete(total) && reading < total.reading! / 2;
    return total && !wasReset ? total.follow(reading) : this.#totals.create(key, serviceMs, start, reading).value;
  }

  /**
   * Tracks a counter that the broker reports in several places, each of which may undercount, such as a sum over queues
   * and a sum over vhosts. Returns a value that never falls for each place, and the caller exports the highest. That
   * highest value does not jump when a place appears or disappears. `readings` must have an entry for every possible
   * place, with `undefined` where the value is missing now. Call `save` afterwards.
   */
  followEach(
    metric: Metric,
    readings: ReadonlyMap<string, number | undefined>,
    serviceMs: number | undefined,
  ): Map<string, number> {
    const totalOf = (series: string): Total | undefined => this.#find(keyOf(metric.name, series), serviceMs);
    const known = [...readings.keys()].filter(totalOf);
    const highest = known.length > 0 ? Math.max(...known.map((series) => totalOf(series)!.value)) : undefined;
    const gone = known.filter((series) => readings.get(series) === undefined);
    for (const series of gone) this.#totals.delete(keyOf(metric.name, series));

    const totals = new Map<string, number>();
    for (const [series, reading] of readings) {
      if (reading === undefined) continue;
      const before = totalOf(series);
      if (before && gone.length > 0) before.raiseTo(highest!);
      const value = this.follow(metric, series, reading, serviceMs, before ? reading : (highest ?? reading));
      totals.set(series, before ? value : totalOf(series)!.raiseTo(highest ?? value));
    }
    return totals;
  }

  save(): void {
    this.#totals.forgetUnused(this.context.clock.monotonic());
    this.#totals.save();
  }

  #find(key: string, serviceMs: number | undefined): Total | undefined {
    for (const [, total] of this.#isFirstUse && this.#doubtsRestart ? this.#totals.entries() : []) {
      if (total.startMs !== serviceMs) this.#doubted.add(total);
      total.startMs = serviceMs;
    }
    this.#isFirstUse = false;
    return this.#totals.find(key, serviceMs);
  }
}
