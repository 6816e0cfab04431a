/** The series that rules have made identical, added up. */
import * as z from "zod";
import type { SavedState } from "../runtime/state/saved-state.js";
import { increaseOf } from "./totals.js";

const DOCUMENT = "summed-counters";
/** How long a saved total waits for its series to come back. */
const UNCLAIMED_MS = 3_600_000;

const savedTotal = z.object({
  total: z.number(),
  /** By how much it exceeded the plain sum of its members. */
  surplus: z.number(),
  startMs: z.number().optional(),
});
type Total = z.output<typeof savedTotal>;

/** Several series under one identity. A counter adds up their increases, so it never falls when they come and go. */
export class Sum {
  /** Of the collection at hand. */
  members = 0;
  #plain = 0;
  #increase = 0;
  #allAddUp = true;
  /** It goes on from an earlier run, so the increases since then are unknown. Without a total, that was lost. */
  #restored: boolean;

  /** @param key For a counter: its name in the saved state. */
  constructor(
    readonly key: string | undefined,
    public state: Total | undefined,
    restored: boolean,
  ) {
    this.#restored = restored;
  }

  add(value: number, before: number, addsUp: boolean): void {
    this.members++;
    this.#plain += value;
    this.#increase += increaseOf(value, before);
    this.#allAddUp &&= addsUp;
  }

  /**
   * Closes a collection. Returns its value, or `undefined` if it had several members that do not add up.
   * @param startMs When the members were zero. If that changes, they have all started over, and so does the sum.
   */
  take(startMs: number | undefined): number | undefined {
    const [plain, increase, collides] = [this.#plain, this.#increase, this.members > 1 && !this.#allAddUp];
    this.members = this.#plain = this.#increase = 0;
    this.#allAddUp = true;
    if (collides) return undefined;
    if (this.key === undefined || !Number.isFinite(plain)) return plain;

    const { state } = this;
    // Only a fall to zero makes no spike in a backend.
    let total = this.#restored && !state ? 0 : plain;
    if (state && state.startMs === startMs) {
      total = this.#restored ? Math.max(state.total, plain + state.surplus) : state.total + increase;
    }
    this.#restored = false;
    this.state = { total, surplus: total - plain, startMs };
    return total;
  }
}

/** Carries the summed counters of a resource across a restart, since the series that built them up may be gone. */
export class SavedSums {
  readonly #unclaimed: Map<string, Total>;
  #firstSavedMs: number | undefined;

  constructor(private readonly state: SavedState) {
    this.#unclaimed = new Map(state.load(DOCUMENT, z.array(z.tuple([z.string(), savedTotal]))));
    if (state.lost) this.#unclaimed.clear();
  }

  get isWaiting(): boolean {
    return this.#unclaimed.size > 0;
  }

  get areLost(): boolean {
    return this.state.lost;
  }

  claim(key: string): Sum | undefined {
    const saved = this.#unclaimed.get(key);
    return this.#unclaimed.delete(key) ? new Sum(key, saved, true) : undefined;
  }

  save(sums: readonly Sum[], nowMs: number): void {
    if (nowMs - (this.#firstSavedMs ??= nowMs) > UNCLAIMED_MS) this.#unclaimed.clear();
    const totals = sums.flatMap(({ key, state }) => (key !== undefined && state ? [[key, state]] : []));
    this.state.save(DOCUMENT, [...totals, ...this.#unclaimed]);
  }
}
