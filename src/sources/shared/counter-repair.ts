import * as z from "zod";
import type { Metric } from "../../model/metric.js";
import type { SavedState } from "../../runtime/state/saved-state.js";
import type { Collection } from "../../store/collection.js";

const DOCUMENT = "counters";
/** What the broker last said, and what is added to that. */
const reading = z.tuple([z.number(), z.number()]);
const saved = z.object({
  serviceMs: z.number().optional(),
  /** The earlier totals were lost, so these count from zero. */
  anew: z.boolean().optional(),
  /** By metric, then by labels or by witness. */
  totals: z.record(z.string(), z.record(z.string(), reading)),
});
type Reading = z.output<typeof reading>;

/** Keeps totals from falling while the broker serves on: a fall adds zero, and later rises count from there. */
export class CounterRepair {
  #known: z.output<typeof saved> | undefined;
  #isFirst = true;
  #doubtsRestart = false;
  /** The readings from before a restart that is in doubt. */
  #doubted = new WeakSet<Reading>();

  constructor(private readonly state: SavedState) {
    this.#known = state.load(DOCUMENT, saved);
  }

  /** The clock may be wrong, so each total is taken to have been reset only if it has fallen by half. */
  doubtRestart(): void {
    this.#doubtsRestart = true;
  }

  /** @param serviceMs When the node began to serve. Another time means a restart or a promotion: a true reset. */
  apply(out: Collection, metrics: Iterable<Metric>, serviceMs: number | undefined): void {
    const { totals, anew } = this.#since(serviceMs);
    for (const metric of metrics) {
      const before = totals[metric.name];
      let now: typeof before;
      out.rewrite(metric, (value, labels) => {
        if (!Number.isFinite(value)) return value;
        const key = JSON.stringify(labels);
        return sum(((now ??= {})[key] = this.#next(before?.[key] ?? [0, anew && !before ? -value : 0], value)));
      });
      if (now) totals[metric.name] = now;
    }
    this.save();
  }

  save(): void {
    this.state.save(DOCUMENT, this.#known);
  }

  /**
   * Repairs one total that several of the broker's figures tell, each of which may miss some of it. Gives each
   * witness's count; the highest is the total. One that comes or goes does not move it. Call `save` afterwards.
   */
  counts(metric: Metric, witnesses: ReadonlyMap<string, number>, serviceMs: number | undefined): Map<string, number> {
    const { totals, anew } = this.#since(serviceMs);
    const before = new Map(Object.entries(totals[metric.name] ?? {}));
    const highest = before.size > 0 ? Math.max(...[...before.values()].map(sum)) : anew ? 0 : undefined;
    const hasLeft = [...before.keys()].some((key) => !witnesses.has(key));
    const now = [...witnesses].map(([key, value]): [string, Reading] => {
      const last = before.get(key);
      if (!last) return [key, [value, highest === undefined ? 0 : highest - value]];
      return [key, this.#next(hasLeft && !this.#doubted.has(last) ? [last[0], highest! - last[0]] : last, value)];
    });
    totals[metric.name] = Object.fromEntries(now);
    return new Map(now.map(([key, one]) => [key, sum(one)]));
  }

  #since(serviceMs: number | undefined): z.output<typeof saved> {
    // What was exported before may be above the broker's own figure. A backend takes a fall for a reset and all that
    // follows it for an increase, so the only fall that makes no spike is one to zero.
    const anew = (this.#isFirst && this.state.lost) || undefined;
    if (this.#isFirst && this.#doubtsRestart && this.#known && serviceMs !== this.#known.serviceMs) {
      this.#known.serviceMs = serviceMs;
      this.#doubted = new WeakSet(Object.values(this.#known.totals).flatMap((readings) => Object.values(readings)));
    }
    this.#isFirst = false;
    if (anew || !this.#known || serviceMs !== this.#known.serviceMs) this.#known = { serviceMs, anew, totals: {} };
    return this.#known;
  }

  #next(before: Reading, value: number): Reading {
    const [last, added] = before;
    return [value, this.#doubted.has(before) && value < last / 2 ? 0 : added + Math.max(0, last - value)];
  }
}

function sum([value, added]: Reading): number {
  return value + added;
}
