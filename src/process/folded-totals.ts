import * as z from "zod";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { SeriesTable } from "../store/series-table.js";
import { SavedTotals } from "./totals.js";

const firstVersion = z
  .object({ serviceStartMs: z.number().optional(), totals: z.array(z.tuple([z.string(), z.number()])) })
  .transform(({ serviceStartMs, totals }) => ({
    totals: totals.map(([key, value]) => ({ key, value, startMs: serviceStartMs })),
  }));

/**
 * Saves the per-vhost counters that sum up the queues beyond `queues.max`, so that they continue after a restart of the
 * gateway. The queues that contributed to them may be gone by then.
 */
export class FoldedTotals {
  readonly #totals: SavedTotals;

  constructor(state: SavedState) {
    this.#totals = new SavedTotals(state, "folded-counters", firstVersion);
  }

  /**
   * Makes each of the per-vhost `counters` in the current collection continue from its saved total, and saves the new
   * values.
   */
  carry(table: SeriesTable, counters: ReadonlySet<number>, serviceStartMs: number | undefined): void {
    if (counters.size === 0) return;
    const { labelSets, staging } = table;
    for (const id of counters) {
      const key = JSON.stringify([staging.metricOf(id).name, labelSets.labels(staging.labelSetOf(id))]);
      const total = this.#totals.find(key, serviceStartMs);
      if (total && staging.hasBaseline(id)) total.raiseTo(staging.staged(id));
      staging.restage(id, (total ?? this.#totals.create(key, serviceStartMs, staging.staged(id))).value);
    }
    if (table.last) this.#totals.forgetUnused(table.last.timeMs);
    this.#totals.save();
  }
}
