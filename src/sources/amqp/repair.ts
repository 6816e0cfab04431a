import * as z from "zod";
import type { SavedState } from "../../runtime/saved-state.js";
import type { Collection } from "../../store/collection.js";
import type { Metric } from "../../model/metric.js";

const DOCUMENT = "counters";
/** What the broker last said, and the sum of all its falls. */
const reading = z.tuple([z.number(), z.number()]);
const saved = z.object({
  serviceMs: z.number().optional(),
  /** By metric, then by labels. */
  totals: z.record(z.string(), z.record(z.string(), reading)),
});

/** Keeps totals from falling while the broker serves on: a fall adds zero, and later rises count from there. */
export class CounterRepair {
  #known: z.output<typeof saved>;

  constructor(private readonly state: SavedState) {
    this.#known = state.load(DOCUMENT, saved) ?? { totals: {} };
  }

  /** @param serviceMs When the node began to serve. Another time means a restart or a promotion: a true reset. */
  apply(out: Collection, metrics: Iterable<Metric>, serviceMs: number | undefined): void {
    if (serviceMs !== this.#known.serviceMs) this.#known = { serviceMs, totals: {} };
    const { totals } = this.#known;
    for (const metric of metrics) {
      const before = totals[metric.name];
      let now: typeof before;
      out.rewrite(metric, (value, labels) => {
        if (!Number.isFinite(value)) return value;
        const key = JSON.stringify(labels);
        const [last, fallen] = before?.[key] ?? [0, 0];
        const offset = fallen + Math.max(0, last - value);
        (now ??= {})[key] = [value, offset];
        return value + offset;
      });
      if (now) totals[metric.name] = now;
    }
    this.state.save(DOCUMENT, this.#known);
  }
}
