import { NOT_FOUND } from "../bytes/hash-slots.js";
import { grown, sharedArray, trimmed } from "../bytes/shared-array.js";
import type { FoldedTotals } from "./folded-totals.js";
import { increaseOf } from "./totals.js";
import type { Labels, Metric, StartTimes } from "../model/metric.js";
import type { SeriesTable } from "../store/series-table.js";
import type { Staging } from "../store/staging.js";

/** Marks the series that stands for all the queues of a vhost that the budget left out. It has no `queue` label. */
export const FOLDED_LABEL = "folded";

/**
 * A kept queue loses its place only to a queue that is this much deeper, so that queues of similar depth do not swap
 * every round.
 */
const HYSTERESIS = { factor: 1.25, messages: 10 };
const NOT_A_QUEUE = -1;

/**
 * What happens to a series of a queue that is left out: it is added to the folded series, the folded series takes the
 * maximum, it is dropped, or it is kept as it is.
 */
export type Folding = "sum" | "max" | "drop" | "keep";

export interface BudgetOptions {
  max: number;
  /** The gauge that ranks the queues. */
  depth: Metric;
  /** Whether the configuration names this queue, which keeps it at any depth. */
  isNamed: (queue: string) => boolean;
  /** The queues that have a firing alert. They keep their place, since a folded queue cannot be seen to recover. */
  alerting?: () => readonly Labels[];
  folding: (metric: Metric) => Folding;
  totals: FoldedTotals;
}

interface Queue {
  readonly named: boolean;
  kept: boolean;
}

/** What the budget has cached about one table's label sets and series. */
class TableCache {
  /** By label set: its queue, or `NOT_A_QUEUE`. */
  queues: (Queue | typeof NOT_A_QUEUE)[] = [];
  /** By label set: the label set that it folds into. */
  foldedLabels: (number | undefined)[] = [];
  /** By series: the series that it folds into, plus one; zero while unknown. */
  foldedIds: Int32Array = sharedArray(Int32Array, 0);
}

/**
 * Keeps the named and the deepest queues of one broker and folds the rest into one series per vhost. A folded gauge
 * is the sum of its queues. A folded counter adds up their increases, so it never falls when queues come and go.
 */
export class QueueBudget {
  readonly #caches = new Map<SeriesTable, TableCache>();
  readonly #queues = new Map<string, Queue>();

  constructor(private readonly options: BudgetOptions) {}

  /** Call on a table's finished collection, just before its commit. */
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
   * Folds the series of the queues that are left out, and returns the folded counters. With `reset`, the broker's
   * counters have started over, so the folded counters do too.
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
    // A queue that another node leads has no depth here, and cannot be ranked. It is kept while all queues fit.
    const roomForAll = this.#queues.size <= this.options.max;

    for (let id = 0; id < count; id++) {
      const labelSet = staging.labelSetOf(id);
      const queue = cache.queues[labelSet]!;
      if (!staging.isStaged(id) || queue === NOT_A_QUEUE) continue;
      const { metric, folding } = (channels[staging.partIdOf(id)] ??= channelOf(id));
      const accumulates = metric.kind === "counter" && !reset;
      if (queue.kept || queue.named || roomForAll || folding === "keep") {
        // A folded counter is exported as long as its vhost has queues, even in a round in which no queue is folded.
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
