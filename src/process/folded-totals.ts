import * as z from "zod";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { SeriesTable } from "../store/series-table.js";

const DOCUMENT = "folded-counters";
const saved = z.object({ serviceStartMs: z.number().optional(), totals: z.array(z.tuple([z.string(), z.number()])) });

/** Carries folded counters across a restart of the gateway, since the queues that built them up may be gone. */
export class FoldedTotals {
  readonly #restored: Map<string, number>;
  readonly #restoredStartMs: number | undefined;
  readonly #byTable = new Map<SeriesTable, [string, number][]>();

  constructor(private readonly state: SavedState) {
    const { serviceStartMs, totals } = state.load(DOCUMENT, saved) ?? {};
    this.#restored = new Map(totals);
    this.#restoredStartMs = serviceStartMs;
  }

  /** Lets the staged `counters` that are new go on from their saved totals, and saves all of them. */
  carry(table: SeriesTable, counters: Iterable<number>, serviceStartMs: number | undefined): void {
    const { labelSets, staging } = table;
    const totals = Array.from(counters, (id): [string, number] => {
      const key = JSON.stringify([staging.metricOf(id).name, labelSets.labels(staging.labelSetOf(id))]);
      // If the totals were lost, only a fall to zero makes no spike in a backend.
      if (!staging.hasBaseline(id) && this.state.lost) staging.restage(id, 0);
      else if (!staging.hasBaseline(id) && serviceStartMs === this.#restoredStartMs)
        staging.restage(id, this.#restored.get(key) ?? staging.staged(id));
      this.#restored.delete(key);
      return [key, staging.staged(id)];
    });
    if (totals.length === 0) return;
    this.#byTable.set(table, totals);
    this.state.save(DOCUMENT, { serviceStartMs, totals: [...this.#byTable.values()].flat() });
  }
}
