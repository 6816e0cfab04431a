/** Adds up the collected series that relabel rules have made identical. */
import * as z from "zod";
import type { SavedState } from "../runtime/state/saved-state.js";
import { Sum } from "./sum.js";
import { SavedTotals } from "./totals.js";

const firstVersion = z
  .array(z.tuple([z.string(), z.object({ total: z.number(), surplus: z.number(), startMs: z.number().optional() })]))
  .transform((saved) => ({
    totals: saved.map(([key, { total, surplus, startMs }]) => ({
      key,
      value: total,
      reading: total - surplus,
      startMs,
    })),
  }));

/**
 * Loads the saved totals of the counters that relabel rules have merged. Totals are saved because the series that
 * contributed to them may be gone after a restart.
 */
export function summedTotals(state: SavedState): SavedTotals {
  return new SavedTotals(state, "summed-counters", firstVersion);
}

const oneNumber = [0];

/**
 * The sum of several collected series that relabel rules have made identical, and that all come from one endpoint. A
 * counter's running total is saved across restarts.
 */
export class CollectedSum {
  readonly sum: Sum;
  /** How many series have been added to the sum in the current collection. */
  members = 0;
  #allAddUp = true;
  /** Whether there is an earlier collection, from which the increase of each summed counter can be calculated. */
  #knowsIncreases = false;

  /** @param key For a counter, the key under which its running total is saved. */
  constructor(readonly key: string | undefined) {
    this.sum = new Sum(key !== undefined);
  }

  /**
   * Starts the total at `value`, which was exported in the previous collection, before a second series was merged into
   * this counter.
   */
  continueFrom(value: number, startMs: number | undefined, totals: SavedTotals): void {
    totals.create(this.key!, startMs, value, value).raiseTo(value);
    this.#knowsIncreases = true;
  }

  add(member: number, timeMs: number, value: number, addsUp: boolean): void {
    oneNumber[0] = value;
    if (!this.sum.record(member, timeMs, oneNumber)) return;
    this.members++;
    this.#allAddUp &&= addsUp;
  }

  /**
   * Ends the collection at `timeMs`, and returns the sum. Returns `undefined` if several series were merged whose
   * values must not be added, such as ratios.
   * @param startMs When the summed counters were zero. If that time changes, they have all been reset, and so is the
   * sum.
   */
  take(timeMs: number, startMs: number | undefined, totals: SavedTotals): number | undefined {
    const { key, sum } = this;
    const [plain, increase, collides] = [sum.latest(timeMs)[0]!, sum.totals[0]!, this.members > 1 && !this.#allAddUp];
    this.members = sum.totals[0] = 0;
    this.#allAddUp = true;
    if (collides) return undefined;
    if (key === undefined) return plain;

    const total = totals.find(key, startMs);
    const knowsIncreases = this.#knowsIncreases;
    this.#knowsIncreases = true;
    if (!total) return totals.create(key, startMs, plain, plain).value;
    if (!knowsIncreases) return total.follow(plain);
    total.reading = plain;
    return total.add(increase);
  }
}
