import * as z from "zod";
import type { Metric } from "../../model/metric.js";
import { SavedTotals, type Total } from "../../process/totals.js";
import type { Collection } from "../../store/collection.js";
import type { SourceContext } from "../source.js";

/** By metric name and then by series: the broker's last figure, and the amount that was added to it. */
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
 * Keeps a broker's totals from falling when something that they sum over is deleted. Throughout, `serviceMs` is when
 * the node began to serve. A new value means a restart or a promotion, at which the totals really start again.
 */
export class CounterRepair {
  readonly #totals: SavedTotals;
  #isFirstUse = true;
  #doubtsRestart = false;
  /** The totals from before a restart that may not have happened. */
  readonly #doubted = new Set<Total>();

  constructor(private readonly context: Pick<SourceContext, "state" | "clock">) {
    this.#totals = new SavedTotals(context.state, "counters", firstVersion);
  }

  /** Says that only the wall clock suggests a restart. A total then starts again only if its figure has halved. */
  doubtRestart(): void {
    this.#doubtsRestart = true;
  }

  /** Replaces the values that `out` has for these metrics with their repaired totals, and saves the totals. */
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
   * Takes the next figure for one series, and returns its total. Call `save` afterwards.
   * @param start The value at which a new total starts.
   */
  follow(metric: Metric, series: string, reading: number, serviceMs: number | undefined, start = reading): number {
    const key = keyOf(metric.name, series);
    const total = this.#find(key, serviceMs);
    const wasReset = total && this.#doubted.delete(total) && reading < total.reading! / 2;
    return total && !wasReset ? total.follow(reading) : this.#totals.create(key, serviceMs, start, reading).value;
  }

  /**
   * Follows a total for which the broker has several figures, each of which may miss some of it. Returns the total
   * according to each figure, and the highest of them is the one to export. A figure that appears or disappears does
   * not move that highest total. Call `save` afterwards.
   * @param readings Has an entry for every figure that can exist, with `undefined` for those that are missing now.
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
