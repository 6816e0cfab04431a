import { NOT_FOUND } from "../bytes/hash-slots.js";
import { grown, sharedArray, trimmed } from "../bytes/shared-array.js";
import type { FoldedTotals } from "./folded-totals.js";
import { increaseOf } from "./totals.js";
import type { Labels, Metric, StartTimes } from "../model/metric.js";
import type { SeriesTable } from "../store/series-table.js";
import type { Staging } from "../store/staging.js";

/**
 * The label that marks the combined series for all of a vhost's queues beyond `queues.max`. That series has no `queue`
 * label.
 */
export const FOLDED_LABEL = "folded";

/**
 * A queue that is exported individually is displaced only by a queue that is this much deeper, so that queues of
 * similar depth do not swap at every collection.
 */
const HYSTERESIS = { factor: 1.25, messages: 10 };
const NOT_A_QUEUE = -1;

/**
 * What happens to a series of a queue beyond `queues.max`: it is added to its vhost's combined series, the combined
 * series takes the maximum, the series is dropped, or it is exported unchanged.
 */
export type Folding = "sum" | "max" | "drop" | "keep";

export interface BudgetOptions {
  max: number;
  /** The gauge that ranks the queues. */
  depth: Metric;
  /** Whether the configuration names this queue, in which case it is exported individually at any depth. */
  isNamed: (queue: string) => boolean;
  /**
   * The queues that have a firing alert. They stay individually exported, because a queue's recovery cannot be seen in
   * its vhost's combined series.
   */
  alerting?: () => readonly Labels[];
  folding: (metric: Metric) => Folding;
  totals: FoldedTotals;
}

interface Queue {
  readonly named: boolean;
  kept: boolean;
}

/** What `QueueBudget` caches about the label sets and series of one endpoint. */
class TableCache {
  /** By label set id: the queue that the labels name, or `NOT_A_QUEUE`. */
  queues: (Queue | typeof NOT_A_QUEUE)[] = [];
  /** By label set id: the label set of the vhost's combined series, which has `folded="true"` in place of `queue`. */
  foldedLabels: (number | undefined)[] = [];
  /**
   * By series id: one plus the id of the vhost's combined series that it is aggregated into, or zero if not yet known.
   */
  foldedIds: Int32Array = sharedArray(Int32Array, 0);
}

/**
 * Enforces `queues.max` for one broker. The queues that the configuration names and the deepest queues are exported
 * individually, and the rest are combined into one series for each vhost. A combined gauge is the sum or the maximum of
 * its queues. A combined counter adds up their increases, so it never falls when queues come and go.
 */
export class QueueBudget {
  readonly #caches = new Map<SeriesTable, TableCache>();
  readonly #queues = new Map<string, Queue>();

  constructor(private readonly options: BudgetOptions) {}

  /**
   * Applies `queues.max` to an endpoint's series. Call it when a collection is complete, just before it is committed.
   */
  apply(table: SeriesTable, starts: StartTimes): void {
    const cache = this.#cacheOf(table);
    for (let id = cache.queues.length; id < table.labelSets.count; id++) {
      cache.queues.push(this.#queueOf(table.labelSets.labels(id)));
    }
    this.#choose(table, cache);
    const counters = this.#fold(table, cache, starts.service !== table.last?.starts.service);
    this.options.totals.carry(table, counters, starts.service);
  }

  #cacheOf(table: SeriesTable): TableCache {
    if (this.#caches.has(table)) return this.#caches.get(table)!;
    const cache = new TableCache();
    this.#caches.set(table, cache);
    table.onRenumbering((series) => {
      cache.foldedIds = trimmed(cache.foldedIds, series.count).fill(0);
      cache.queues = [];
      cache.foldedLabels = [];
      const inUse = new Set([...this.#caches.values()].flatMap((other) => other.queues));
      for (const [key, queue] of this.#queues) if (!queue.kept && !inUse.has(queue)) this.#queues.delete(key);
    });
    return cache;
  }

  #queueOf({ vhost, queue_vhost, queue: name }: Labels): Queue | typeof NOT_A_QUEUE {
    if (name === undefined) return NOT_A_QUEUE;
    const key = JSON.stringify([vhost ?? queue_vhost, name]);
    let queue = this.#queues.get(key);
    if (!queue) this.#queues.set(key, (queue = { named: this.options.isNamed(name), kept: false }));
    return queue;
  }

  #choose({ staging }: SeriesTable, cache: TableCache): void {
    const present: Queue[] = [];
    const depths: number[] = [];
    staging.eachStaged(this.options.depth, (id) => {
      const queue = cache.queues[staging.labelSetOf(id)]!;
      if (queue === NOT_A_QUEUE) return;
      depths.push(staging.staged(id));
      present.push(queue);
    });
    if (present.length === 0) return;
    const alerting = new Set(this.options.alerting?.().map((subject) => this.#queueOf(subject)));
    const scores = Float64Array.from(present, (queue, index) => {
      if (queue.named) return Infinity;
      if (alerting.size > 0 && alerting.has(queue)) return Number.MAX_VALUE;
      return queue.kept ? depths[index]! * HYSTERESIS.factor + HYSTERESIS.messages : depths[index]!;
    });
    const { max } = this.options;
    const lowest = present.length > max ? (scores.toSorted()[present.length - max] ?? Infinity) : -Infinity;
    let ties = max - scores.reduce((sum, score) => sum + (score > lowest ? 1 : 0), 0);
    for (const queue of this.#queues.values()) queue.kept = false;
    present.forEach((queue, index) => {
      queue.kept = scores[index]! > lowest || (scores[index] === lowest && ties-- > 0);
    });
  }

  /**
   * Aggregates the series of the queues beyond `queues.max` by vhost, and returns the ids of the combined counters.
   * `reset` says that the broker's counters have restarted from zero, so the combined counters restart too.
   */
  #fold(table: SeriesTable, cache: TableCache, reset: boolean): Set<number> {
    const counters = new Set<number>();
    const { staging } = table;
    const { count } = staging;
    const channels: { metric: Metric; folding: Folding }[] = [];
    const channelOf = (id: number): (typeof channels)[number] => {
      const metric = staging.metricOf(id);
      return { metric, folding: staging.partOf(id) === "value" ? this.options.folding(metric) : "drop" };
    };
    cache.foldedIds = grown(cache.foldedIds, count);
    // A queue whose leader is another node reports no depth on this node, and so cannot be ranked. It is exported
    // individually as long as all queues fit in `queues.max`.
    const roomForAll = this.#queues.size <= this.options.max;

    for (let id = 0; id < count; id++) {
      const labelSet = staging.labelSetOf(id);
      const queue = cache.queues[labelSet]!;
      if (!staging.isStaged(id) || queue === NOT_A_QUEUE) continue;
      const { metric, folding } = (channels[staging.partIdOf(id)] ??= channelOf(id));
      const accumulates = metric.kind === "counter" && !reset;
      if (queue.kept || queue.named || roomForAll || folding === "keep") {
        // A vhost's combined counter stays exported as long as the vhost has queues, even while none of them is beyond
        // `queues.max`.
        const foldedId = accumulates
          ? staging.sibling(id, "value", this.#foldedLabels(table, cache, labelSet))
          : NOT_FOUND;
        if (foldedId === NOT_FOUND || !staging.hasBaseline(foldedId)) continue;
        staging.stage(foldedId, staging.baseline(foldedId), false);
        counters.add(foldedId);
        continue;
      }
      staging.withhold(id);
      if (folding === "drop" || Number.isNaN(staging.staged(id))) continue;
      cache.foldedIds[id] ||= staging.seriesOf(metric, "value", this.#foldedLabels(table, cache, labelSet)) + 1;
      foldInto(staging, cache.foldedIds[id]! - 1, id, accumulates ? "increase" : folding);
      if (metric.kind === "counter") counters.add(cache.foldedIds[id]! - 1);
    }
    return counters;
  }

  #foldedLabels({ labelSets }: SeriesTable, cache: TableCache, labelSet: number): number {
    return (cache.foldedLabels[labelSet] ??= labelSets.idOf({
      ...Object.fromEntries(Object.entries(labelSets.labels(labelSet)).filter(([key]) => key !== "queue")),
      [FOLDED_LABEL]: "true",
    }));
  }
}

function foldInto(staging: Staging, foldedId: number, id: number, how: "sum" | "max" | "increase"): void {
  const value = staging.staged(id);
  if (how === "increase" && staging.hasBaseline(foldedId)) {
    staging.stage(foldedId, staging.baseline(foldedId), false);
    staging.stage(foldedId, increaseOf(value, staging.hasBaseline(id) ? staging.baseline(id) : 0), true);
  } else if (how === "max" && staging.isStaged(foldedId))
    staging.restage(foldedId, Math.max(staging.staged(foldedId), value));
  else staging.stage(foldedId, value, true);
}
