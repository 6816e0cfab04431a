import { broker } from "../../catalog/broker.js";
import { shownWaitTime, type LedgerReader } from "../../ledger/figures.js";
import { TopScores } from "../../model/top-scores.js";
import type { Labels } from "../../model/metric.js";
import type { Column } from "../../store/column.js";
import { keyOf } from "../../checks/vector.js";
import { blankLine, HISTORY_MS } from "./timeline.js";

/**
 * The queues that get a chart history are chosen again after this many collections, or sooner if the broker's number of
 * queues changes.
 */
const ROUNDS_A_CHOICE = 4;
/**
 * The depth by which a queue is ranked decays by this factor at each collection, so a queue that has drained keeps its
 * chart history for a while.
 */
const FADING = 0.97;
const MAX_WANTED = 20;

interface Trace {
  labels: Labels;
  /**
   * The queue's recent peak depth, which decays. Another queue must be twice as deep to replace this queue among the
   * charted ones.
   */
  weight: number;
  /** `wait` is in seconds, and `arrived` and `consumed` are in messages a second. */
  readonly lines: Record<"depth" | "unacked" | "consumers" | "wait" | "arrived" | "consumed", Float32Array>;
}

/**
 * Picks from an alert's labels the labels that identify a queue's series. `undefined` if the alert is not about a
 * queue.
 */
export function queueOf({ vhost, queue, queue_type }: Labels): Labels | undefined {
  if (vhost === undefined || queue === undefined) return undefined;
  return queue_type === undefined ? { queue, vhost } : { queue, queue_type, vhost };
}

/**
 * The chart history of a broker's deepest queues, and of the queues that have an alert or were opened on the status
 * page.
 */
export class QueueTraces {
  #traces = new Map<string, Trace>();
  /** The queues that are charted whatever their depth, each with the time at which `want` was last called for it. */
  readonly #wanted = new Map<string, number>();
  #roundsLeft = 0;
  #count = 0;
  /** True if every queue of the broker has a chart history, so there is no need to choose among them. */
  #hasAll = false;

  /** Records a queue's chart history for the next half hour, whatever its depth. */
  want(labels: Labels, nowMs: number): void {
    const key = keyOf(labels);
    if (!this.#traces.has(key)) this.#traces.set(key, traceOf(labels));
    this.#wanted.delete(key);
    this.#wanted.set(key, nowMs);
    if (this.#wanted.size > MAX_WANTED) this.#wanted.delete(this.#wanted.keys().next().value!);
  }

  linesOf(labels: Labels): [string, Float32Array][] {
    return Object.entries(this.#traces.get(keyOf(labels))?.lines ?? {});
  }

  /**
   * Adds one sample to each charted queue. The `maxQueues` deepest queues are charted, in addition to the queues passed
   * to `want`.
   */
  record(columns: readonly Column[], slot: number, maxQueues: number, nowMs: number, ledger?: LedgerReader): void {
    const count = columns.reduce((sum, { length }) => sum + length, 0);
    const isDue = !this.#hasAll && --this.#roundsLeft <= 0;
    if (count > 0 && (isDue || count !== this.#count)) this.#choose(columns, maxQueues, nowMs);
    this.#count = count;
    let found = 0;
    const tables = columns.map(({ table }) => ({
      labelSets: table.labelSets,
      depthOf: table.finder(broker.queueDepth, "values"),
      unackedOf: table.finder(broker.queueUnacked, "values"),
      consumersOf: table.finder(broker.queueConsumers, "values"),
    }));
    for (const trace of this.#traces.values()) {
      const { lines } = trace;
      let depth = NaN;
      lines.unacked[slot] = lines.consumers[slot] = NaN;
      for (const { labelSets, depthOf, unackedOf, consumersOf } of tables) {
        const id = labelSets.lookup(trace.labels);
        depth = depthOf(id) ?? NaN;
        if (Number.isNaN(depth)) continue;
        // The store finds the labels object from its own cache without encoding it.
        trace.labels = labelSets.cachedLabels(id);
        lines.unacked[slot] = unackedOf(id) ?? NaN;
        lines.consumers[slot] = consumersOf(id) ?? NaN;
        found++;
        break;
      }
      lines.depth[slot] = depth;
      const figures = Number.isNaN(depth) ? undefined : ledger?.find(trace.labels);
      lines.wait[slot] = shownWaitTime(figures);
      lines.arrived[slot] = figures?.currentRate("arrived") ?? NaN;
      lines.consumed[slot] = figures?.currentRate("consumed") ?? NaN;
      // A deleted queue gets a negative weight, so that any other queue replaces it among the charted ones. While the
      // broker lists no queue at all, the weights are kept.
      if (count > 0) trace.weight = Number.isNaN(depth) ? -1 : Math.max(depth, trace.weight * FADING);
    }
    this.#hasAll = found === count;
  }

  #choose(columns: readonly Column[], maxQueues: number, nowMs: number): void {
    this.#roundsLeft = ROUNDS_A_CHOICE;
    for (const [key, timeMs] of this.#wanted) if (nowMs - timeMs > HISTORY_MS) this.#wanted.delete(key);
    const deepest = new TopScores<[Column, number]>(maxQueues);
    for (const column of columns) {
      for (let index = 0; index < column.length; index++) {
        if (column.value(index) > deepest.floor) deepest.offer(column.value(index), [column, index]);
      }
    }
    const ranks = new Map([...this.#traces].map(([key, { weight }]) => [key, weight * 2]));
    const found = new Map<string, Labels>();
    for (const [column, index] of deepest.best) {
      const labels = column.cachedLabels(index);
      const key = keyOf(labels);
      found.set(key, labels);
      ranks.set(key, Math.max(column.value(index), ranks.get(key) ?? 0));
    }
    const ranked = [...ranks].sort(([, a], [, b]) => b - a).map(([key]) => key);
    const chosen = [...this.#wanted.keys(), ...ranked.filter((key) => !this.#wanted.has(key)).slice(0, maxQueues)];
    this.#traces = new Map(chosen.map((key) => [key, this.#traces.get(key) ?? traceOf(found.get(key)!)]));
  }
}

function traceOf(labels: Labels): Trace {
  const counts = { depth: blankLine(), unacked: blankLine(), consumers: blankLine() };
  return { labels, weight: 0, lines: { ...counts, wait: blankLine(), arrived: blankLine(), consumed: blankLine() } };
}
