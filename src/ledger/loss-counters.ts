/** The exported counters of what each queue has lost or refused. They are saved, so a restart does not reset them. */
import * as z from "zod";
import { ledgerMetrics } from "../catalog/ledger.js";
import type { Labels } from "../model/metric.js";
import { SavedTotals } from "../process/totals.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { Collection } from "../store/collection.js";
import { REASONS, type Cause } from "./node-losses.js";

/** Each saved counter's key is the JSON of this tuple: the metric, the queue's labels and the `reason` label. */
const seriesKey = z.tuple([
  z.enum(["expired", "discarded", "deadLettered", "refused"]),
  z.record(z.string(), z.string()),
  z.string().nullable(),
]);

export class LossCounters {
  readonly #totals: SavedTotals;
  readonly #series = new Map<string, { metric: z.output<typeof seriesKey>[0]; queue: Labels; labels: Labels }>();
  #isSaved = true;

  constructor(state: SavedState) {
    this.#totals = new SavedTotals(state, "queue-losses");
    for (const [key] of this.#totals.entries()) this.#addSeries(key);
  }

  add(queue: Labels, cause: Cause | "refused", count: number, isDeadLettered: boolean): void {
    const series =
      cause === "refused" || (cause === "expired" && !isDeadLettered)
        ? [cause, queue, null]
        : [isDeadLettered ? "deadLettered" : "discarded", queue, REASONS[cause]];
    const key = JSON.stringify(series);
    if (!this.#series.has(key)) this.#addSeries(key);
    (this.#totals.find(key, undefined) ?? this.#totals.create(key, undefined, 0)).add(count);
    this.#isSaved = false;
  }

  /** The counters of a queue that has been gone for an hour are forgotten. */
  report(out: Collection, isPresent: (queue: Labels) => boolean, nowMs: number): void {
    if (this.#series.size === 0) return;
    for (const [key, { metric, queue, labels }] of this.#series) {
      if (!this.#totals.has(key)) this.#series.delete(key);
      else if (isPresent(queue)) out.add(ledgerMetrics[metric], this.#totals.find(key, undefined)!.value, labels);
    }
    this.#totals.forgetUnused(nowMs);
    if (!this.#isSaved) this.#totals.save();
    this.#isSaved = true;
  }

  #addSeries(key: string): void {
    const [metric, queue, reason] = seriesKey.parse(JSON.parse(key));
    this.#series.set(key, { metric, queue, labels: reason ? { ...queue, reason } : queue });
  }
}
