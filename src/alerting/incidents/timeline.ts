import type { Chart } from "./incident.js";

export const HISTORY_MS = 30 * 60_000;
/** The number of samples that are kept: half an hour at the default interval, and a few to spare. */
export const SLOTS = 128;
/**
 * If collections are so frequent that half an hour does not fit in `SLOTS`, older samples are thinned out until they
 * are up to this far apart.
 */
const WIDEST_STEP_MS = 30_000;

/**
 * The timestamps of the last half hour's chart samples. The caller keeps the values in arrays of length `SLOTS`, at the
 * index that `add` returns.
 */
export class Timeline {
  /** Each sample's time and its index in the arrays of values, oldest first. */
  readonly #samples: { timeMs: number; slot: number }[] = [];
  readonly #free = Array.from({ length: SLOTS }, (_, slot) => slot);

  get latestMs(): number | undefined {
    return this.#samples.at(-1)?.timeMs;
  }

  /**
   * Adds a sample time, and returns the array index at which to store its values. Indexes are reused, so the caller
   * must overwrite that index in every array.
   */
  add(timeMs: number): number {
    const samples = this.#samples;
    // If the clock was set back, the samples that now lie in the future are dropped.
    while (samples.length > 0 && this.latestMs! >= timeMs) this.#free.push(samples.pop()!.slot);
    const slot = this.#free.pop() ?? samples.splice(this.#sampleToDrop(timeMs), 1)[0]!.slot;
    samples.push({ timeMs, slot });
    return slot;
  }

  /** Builds a chart from arrays of values. A line that has no value at all is left out. */
  read(lines: Iterable<readonly [string, Float32Array]>): Chart {
    const valuesOf = (values: Float32Array): (number | null)[] =>
      this.#samples.map(({ slot }) => {
        const value = values[slot]!;
        return !Number.isFinite(value) ? null : Number.isInteger(value) ? value : Number(value.toPrecision(4));
      });
    const read = [...lines].map(([name, values]) => [name, valuesOf(values)] as const);
    return {
      timesMs: this.#samples.map(({ timeMs }) => timeMs),
      lines: Object.fromEntries(read.filter(([, values]) => values.some((value) => value !== null))),
    };
  }

  #sampleToDrop(nowMs: number): number {
    const samples = this.#samples;
    if (samples[1]!.timeMs <= nowMs - HISTORY_MS) return 0;
    for (let at = 1; at < samples.length - 1; at++) {
      if (samples[at + 1]!.timeMs - samples[at - 1]!.timeMs <= WIDEST_STEP_MS) return at;
    }
    return 0;
  }
}

export function blankLine(): Float32Array {
  return new Float32Array(SLOTS).fill(NaN);
}
