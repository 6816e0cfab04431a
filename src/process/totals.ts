/**
 * Counters that the gateway computes itself, such as a sum over queues that come and go. A backend reads any fall of a
 * counter as a reset, and counts all of the next value as an increase. So such a counter must never fall, not even
 * across a restart of the gateway, except to zero or when the process that it describes has restarted.
 */
import * as z from "zod";
import type { SavedState } from "../runtime/state/saved-state.js";

/** `forgetUnused` deletes a total that nobody has asked for in this time. */
const UNUSED_MS = 3_600_000;

/** One total as it is saved. */
export interface SavedTotal {
  readonly key: string;
  readonly value: number;
  readonly reading?: number;
  readonly startMs?: number;
}

const savedDocument = z.object({
  version: z.literal(2),
  lost: z.boolean(),
  totals: z.array(
    z.object({ key: z.string(), value: z.number(), reading: z.number().optional(), startMs: z.number().optional() }),
  ),
});

/**
 * The content of a saved file of totals. `lost` means that earlier totals went missing, so new totals start from zero.
 */
export interface SavedDocument {
  readonly totals: readonly SavedTotal[];
  readonly lost?: boolean;
}

/** What a counter has gained since it was `before`. A counter that has fallen was reset, and has counted from zero. */
export function increaseOf(value: number, before: number): number {
  return value >= before ? value - before : value;
}

/** A number that only grows. */
export class Total {
  /** When `forgetUnused` first found the total unused. Looking the total up clears this time. */
  unusedSinceMs: number | undefined;
  #value: number;

  /**
   * @param reading The latest raw value that the total is derived from, such as a sum over queues, if there is one.
   * @param startMs The start time of the process whose events the total counts.
   */
  constructor(
    value: number,
    public reading: number | undefined,
    public startMs: number | undefined,
  ) {
    this.#value = value;
  }

  get value(): number {
    return this.#value;
  }

  /** Returns the new value. An increase that is negative or not finite adds nothing. */
  add(increase: number): number {
    if (increase > 0 && increase < Infinity) this.#value += increase;
    return this.#value;
  }

  /** Raises the total to `value` if that is larger, and returns the total. */
  raiseTo(value: number): number {
    if (value > this.#value && value < Infinity) this.#value = value;
    return this.#value;
  }

  /**
   * Updates the total from a raw value that may fall without a restart, as a sum over queues does when a queue is
   * deleted. A rise is added, a fall adds nothing, and later rises count from the lower value. Returns the new total.
   */
  follow(reading: number): number {
    if (!Number.isFinite(reading)) return this.#value;
    // Adding a fixed offset, and not each rise, avoids rounding errors: a total whose raw value has never fallen stays
    // exactly equal to that value.
    const offset = this.#value - (this.reading ?? reading);
    this.reading = reading;
    return this.raiseTo(reading + offset);
  }
}

/**
 * The totals in one document of the saved state, by key. Typical use, in each collection:
 *
 *     const total = totals.find(key, startMs) ?? totals.create(key, startMs, reading, reading);
 *     out.add(metric, total.follow(reading));
 *     totals.save();
 *
 * Call `save` before the values are exported, so that a kill cannot leave the saved totals behind the exported ones.
 */
export class SavedTotals {
  readonly #totals = new Map<string, Total>();
  /**
   * Whether totals that an earlier run exported may be missing from the saved state. The flag is cleared when the
   * process that the totals describe is seen to restart.
   */
  #lost: boolean;

  /** @param firstVersion Parses the format in which the totals were saved before that format had a version number. */
  constructor(
    private readonly state: SavedState,
    private readonly document: string,
    firstVersion?: z.ZodType<SavedDocument>,
  ) {
    const saved = state.load<SavedDocument>(document, firstVersion ? savedDocument.or(firstVersion) : savedDocument);
    this.#lost = state.lost || saved?.lost === true;
    // Saved totals that may be older than the exported values are ignored, because they would make the counters fall.
    if (state.lost) return;
    for (const { key, value, reading, startMs } of saved?.totals ?? []) {
      this.#totals.set(key, new Total(value, reading, startMs));
    }
  }

  get size(): number {
    return this.#totals.size;
  }

  has(key: string): boolean {
    return this.#totals.has(key);
  }

  entries(): Iterable<[string, Total]> {
    return this.#totals;
  }

  /** The total of `key`, unless there is none or it counts the events of a process with another start time. */
  find(key: string, startMs: number | undefined): Total | undefined {
    const total = this.#totals.get(key);
    if (!total || total.startMs !== startMs) return undefined;
    total.unusedSinceMs = undefined;
    return total;
  }

  /**
   * Starts the total of `key` at `value`, in place of any earlier total. If the saved totals were lost it starts at
   * zero instead: a higher value may have been exported, and a fall to zero is the only fall that makes no spike.
   */
  create(key: string, startMs: number | undefined, value: number, reading?: number): Total {
    const earlier = this.#totals.get(key);
    if (earlier && earlier.startMs !== startMs) this.#lost = false;
    const total = new Total(this.#lost ? 0 : value, reading, startMs);
    this.#totals.set(key, total);
    return total;
  }

  delete(key: string): void {
    this.#totals.delete(key);
  }

  /** Deletes the totals that `find` has not returned for an hour. Call it regularly if keys come and go. */
  forgetUnused(nowMs: number): void {
    for (const [key, total] of this.#totals) {
      if (nowMs - (total.unusedSinceMs ??= nowMs) > UNUSED_MS) this.#totals.delete(key);
    }
  }

  /** Saves the totals, which costs no I/O if nothing has changed. */
  save(): void {
    const totals = Array.from(this.#totals, ([key, { value, reading, startMs }]) => ({ key, value, reading, startMs }));
    this.state.save(this.document, { version: 2, lost: this.#lost, totals });
  }
}
