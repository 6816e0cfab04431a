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

/** The saved totals of a resource's summed counters. The series that built a total up may be gone after a restart. */
export function summedTotals(state: SavedState): SavedTotals {
  return new SavedTotals(state, "summed-counters", firstVersion);
}

const oneNumber = [0];

/** A `Sum` whose members all report in the same collection. A counter's value is kept in the saved totals. */
export class CollectedSum {
  readonly sum: Sum;
  /** How many members the current collection has. */
  members = 0;
  #allAddUp = true;
  /** The members' increases are known only from the second collection on. */
  #knowsIncreases = false;

  /** @param key For a counter, its key in the saved totals. */
  constructor(readonly key: string | undefined) {
    this.sum = new Sum(key !== undefined);
  }

  /** Continues a counter that was exported as `value` in the previous collection, when it had only one member. */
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
   * Ends the collection at `timeMs`. Returns the sum, or `undefined` if it had several members that do not add up.
   * @param startMs When the members were zero. If that changes, they have all started over, and so does the sum.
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
