/**
 * Works out how many messages arrived in each queue of one broker node, and how they left. In each collection it runs
 * after the broker has been read and before the checks. It reads the metrics in catalog/ledger-inputs.ts and exports
 * those in catalog/ledger.ts.
 */
import { setImmediate } from "node:timers/promises";
import { yieldEachChunk } from "../bytes/chunks.js";
import { GONE } from "../bytes/shared-array.js";
import { broker } from "../catalog/broker.js";
import { queueSettings } from "../catalog/ledger-inputs.js";
import { ledgerMetrics } from "../catalog/ledger.js";
import type { Labels } from "../model/metric.js";
import type { Clock } from "../runtime/clock.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import { runYielding } from "../runtime/yielding.js";
import type { Endpoint, Source } from "../sources/source.js";
import type { Collection } from "../store/collection.js";
import type { Column } from "../store/column.js";
import type { Resource } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";
import { backlog, backlogGrowth } from "./backlog.js";
import { balance } from "./balance.js";
import { QUEUES_PER_YIELD } from "./inputs.js";
import { Holders, Openers } from "./clients.js";
import { CONCERNS, RESTLESS } from "./concerns.js";
import type { ConsumerChange, LedgerReader, QueueFigures } from "./figures.js";
import { FLAGS, has, isMeantToBeConsumed, queue, silenceAllowance } from "./habits.js";
import { LossCounters } from "./loss-counters.js";
import { MAX_SHARED, Memory, sharedEntry, type SharedHabits } from "./memory.js";
import { NodeLosses, REASONS, type Cause } from "./node-losses.js";
import { QueueTable, type LedgerContext } from "./queue-table.js";
import { Queue } from "./queue.js";
import { recent } from "./recent.js";
import { SavedLedger } from "./saved.js";

export interface LedgerOptions {
  readonly resource: Resource;
  readonly clock: Clock;
  readonly intervalMs: number;
  readonly state: SavedState;
}

/** Times in this folder are seconds since this date, so that a time fits in 32 bits until 2088. */
export const EPOCH_MS = Date.UTC(2020, 0, 1);
/** From this many series on, the code yields to the event loop while it goes through the queues. */
const YIELD_FROM_SERIES = 50_000;
/** The `stuck_time` and `drain_time` metrics are exported only for this many of the deepest queues. */
const DEEPEST_COUNT = 50;
const RANK_SECONDS = 60;
const SHARE_SECONDS = 60;
/**
 * A node's counter of lost messages rises at once, but finding the queue that lost them takes a few samples. At least
 * this many seconds are allowed for that.
 */
const MIN_SEARCH_SECONDS = 90;
const MAX_STEP_SECONDS = 120;
/** The causes of loss that raise an alert for the whole node if no queue accounts for them. */
const ALERTED_CAUSES = ["overflowed", "exhausted"] as const;

const ledgers = new WeakMap<Resource, Ledger>();

export class Ledger implements Source, LedgerReader {
  readonly endpoints: readonly Endpoint[] = [{ name: "ledger", derived: true, collect: (out) => this.#collect(out) }];
  readonly tables: QueueTable[] = [];
  /**
   * The bitwise OR of all the queues' state flags (`CONCERNS`), which lets a check skip its scan when no queue has its
   * flag.
   */
  concerns = 0;
  readonly holders = new Holders();
  readonly openers = new Openers();
  readonly #context: LedgerContext;
  readonly #saved: SavedLedger;
  readonly #losses: LossCounters;
  #peerRevision = 0;
  /**
   * The longest time between two samples of a queue's counters, among queues with settings such as a TTL or a length
   * limit.
   */
  #longestStep = 0;
  #deepest = { queues: [] as Queue[], time: -Infinity };
  #cursor: Queue | undefined;
  #shared: { time: number; habits: SharedHabits } | undefined;

  /** Finds the per-queue message accounting of the broker whose series are in `resource`. */
  static of(resource: Resource): Ledger | undefined {
    return ledgers.get(resource);
  }

  constructor(private readonly options: LedgerOptions) {
    const { resource, clock, intervalMs, state } = options;
    const memory = new Memory();
    const saved = (this.#saved = new SavedLedger(state, memory));
    const losses = (this.#losses = new LossCounters(state));
    this.#context = {
      resource,
      intervalSeconds: intervalMs / 1000,
      memory,
      node: new NodeLosses(),
      consumerChanges: [],
      now: NaN,
      monotonicZero: (clock.now() - clock.monotonic() - EPOCH_MS) / 1000,
      settingsListedTime: NaN,
      releasedStandstill(...queue) {
        const sinceMs = saved.releasedStandstillMs(...queue);
        return sinceMs && (sinceMs - EPOCH_MS) / 1000;
      },
      onLoss: (table, id, ...loss) => losses.add(table.labelSets.cachedLabels(id), ...loss),
    };
    ledgers.set(resource, this);
  }

  /** The time of the current collection, in seconds since `EPOCH_MS`. */
  get now(): number {
    return this.#context.now;
  }

  get node(): NodeLosses {
    return this.#context.node;
  }

  /** Whether at least one working endpoint of the broker reports per-queue counters. */
  get readsCounters(): boolean {
    return this.tables.some(({ readsCounters }) => readsCounters);
  }

  /**
   * For how many seconds the gateway has tracked this node's queue depths. Infinity if more history is not needed,
   * because no queue holds messages or some queue has already been seen to grow.
   */
  get trendTime(): number {
    if (!(this.concerns & CONCERNS.backlog) || this.concerns & CONCERNS.grown) return Infinity;
    return Math.max(...this.tables.map(({ watchedSince }) => this.now - watchedSince));
  }

  get knowsSettings(): boolean {
    return this.#context.settingsListedTime > 0 || this.tables.some(({ hasSettings }) => hasSettings);
  }

  /**
   * Whether the node's recent message losses of one cause have been attributed to particular queues, or there is still
   * time to attribute them.
   */
  accountsFor(cause: Cause): boolean {
    const { unassignedSince, lastAssigned } = this.node[cause];
    const searchSeconds = Math.max(MIN_SEARCH_SECONDS, 6 * Math.max(this.#context.intervalSeconds, this.#longestStep));
    const isOverdue = this.now - unassignedSince > searchSeconds && this.now - lastAssigned > 300;
    return this.readsCounters && !isOverdue;
  }

  find(labels: Labels): Queue | undefined {
    for (const queues of this.tables) {
      const id = queues.table.labelSets.lookup(labels);
      if (queues.has(id)) return new Queue(queues, id);
    }
    return undefined;
  }

  at(column: Column, index: number): QueueFigures | undefined {
    if (this.#cursor?.queues.table !== column.table) {
      const queues = this.tables.find(({ table }) => table === column.table);
      this.#cursor = queues && new Queue(queues, 0);
    }
    const cursor = this.#cursor;
    return cursor?.queues.has((cursor.id = column.labelSet(index))) ? cursor : undefined;
  }

  /** Visits every queue or, if `concerns` is given, only the queues that have one of those state flags set. */
  forEach(visit: (queue: Queue) => void, concerns?: number): void {
    if (concerns !== undefined && (this.concerns & concerns) === 0) return;
    for (const queues of this.tables) {
      const cursor = new Queue(queues, 0);
      for (let id = 0; id < queues.end; id++) {
        if (concerns === undefined ? !queues.has(id) : (queues.concerns[id]! & concerns) === 0) continue;
        cursor.id = id;
        visit(cursor);
      }
    }
  }

  /** Counts the queues that have at least one of the given state flags (`CONCERNS`) set. */
  count(concerns: number): number {
    let count = 0;
    for (const { concerns: all, end } of this.tables) for (let id = 0; id < end; id++) if (all[id]! & concerns) count++;
    return count;
  }

  /** The first queue that has at least one of the given state flags (`CONCERNS`) set and passes the test. */
  first(concerns: number, test: (queue: Queue) => boolean): Queue | undefined {
    for (const queues of this.tables) {
      for (const cursor = new Queue(queues, 0); cursor.id < queues.end; cursor.id++) {
        if (queues.concerns[cursor.id]! & concerns && test(cursor)) return cursor;
      }
    }
    return undefined;
  }

  top(count: number, score: (queue: Queue) => number, concerns?: number): Queue[] {
    let best: { queue: Queue; score: number }[] = [];
    let lowest = -Infinity;
    const trim = (): void => {
      best = best.sort((a, b) => b.score - a.score).slice(0, count);
      if (best.length === count) lowest = best.at(-1)?.score ?? Infinity;
    };
    this.forEach((queue) => {
      const value = score(queue);
      if (value > lowest && best.push({ queue: new Queue(queue.queues, queue.id), score: value }) > 2 * count) trim();
    }, concerns);
    trim();
    return best.map(({ queue }) => queue);
  }

  takeConsumerChanges(): ConsumerChange[] {
    return this.#context.consumerChanges.splice(0);
  }

  sharedHabits(): SharedHabits {
    if (this.#shared && this.now - this.#shared.time < SHARE_SECONDS && this.#shared.habits.queues.length > 0) {
      return this.#shared.habits;
    }
    // Other gateways most need the usual behaviour of two kinds of queue. After a failover, a queue that a batch job
    // empties would raise a false alert, and a work queue with a dead-letter exchange could be mistaken for a delay
    // queue.
    const importance = ({ settings }: Queue): number => {
      const isUsed = isMeantToBeConsumed() || has(FLAGS.expires);
      if (
        queue.usualConsumeGap > 0 ||
        (isUsed && (settings.deadLetterTarget !== "none" || settings.isDeadLetterTarget))
      )
        return 2;
      return isUsed ? Number(silenceAllowance() > 0) : NaN;
    };
    const queues = this.top(MAX_SHARED, importance).map(({ queues, id }) => {
      queues.selectRecord(id);
      return sharedEntry(queues.keyOf(id));
    });
    // When a node has just lost its queues, its gateway keeps sharing their usual behaviour, for the gateway of the
    // node that takes them over.
    if (queues.length > 0 || !this.#shared) this.#shared = { time: this.now, habits: { version: 1, queues } };
    return this.#shared.habits;
  }

  learnHabits(shared: unknown): void {
    this.#context.memory.learnFromPeer(shared);
  }

  close(): void {
    if (this.tables.length > 0) this.#saved.saveAll(this.tables, this.now);
  }

  #collect(out: Collection): void | Promise<void> {
    const { resource } = this.options;
    const work = this.#update(out);
    if (resource.tables.some(({ live }) => live.length >= YIELD_FROM_SERIES)) {
      return setImmediate().then(() => resource.withTablesLocked(() => runYielding(work)));
    }
    while (!work.next().done);
  }

  *#update(out: Collection): Generator<void, void> {
    const { resource, clock } = this.options;
    const context = this.#context;
    context.now = context.monotonicZero + clock.monotonic() / 1000;
    const listedMs = resource.value(queueSettings.listedTime);
    if (listedMs !== undefined) context.settingsListedTime = context.monotonicZero + listedMs / 1000;
    context.node.update(resource, context.now);
    this.holders.update(resource);
    this.openers.update(resource);
    for (const { table } of resource.columns(broker.queueDepth)) {
      if (!this.tables.some((known) => known.table === table)) this.#addTable(table);
    }

    this.concerns = this.#longestStep = 0;
    for (const queues of this.tables) {
      yield* queues.update();
      yield;
      const cursor = new Queue(queues, 0);
      yield* yieldEachChunk(queues.end, (from, to) => this.#review(cursor, from, to, out), QUEUES_PER_YIELD);
    }
    yield;
    this.#peerRevision = context.memory.peerRevision;
    this.#reportDeepest(out);
    this.#reportAttribution(out);
    this.#losses.report(out, (labels) => this.find(labels) !== undefined, clock.monotonic());
    this.#saved.saveIfDue(this.tables, context.now);
  }

  #addTable(table: SeriesTable): void {
    const queues = new QueueTable(table, this.#context);
    this.tables.push(queues);
    table.onRenumbering((_, { ids }) => {
      for (const each of this.#deepest.queues) if (each.queues === queues) each.id = ids[each.id] ?? GONE;
    });
  }

  /**
   * Recomputes the state flags (`CONCERNS`) of the queues with ids from `from` up to `to`, and reports their derived
   * series, such as the waiting time.
   */
  #review(cursor: Queue, from: number, to: number, out: Collection): void {
    const { queues } = cursor;
    for (let id = from; id < to; id++) {
      const known = queues.concerns[id]!;
      if ((known & RESTLESS) === 0) {
        this.concerns |= known;
        continue;
      }
      queues.selectRecord(id);
      let concerns = queue.readTime - queue.lastArrival > silenceAllowance() ? CONCERNS.silent : 0;
      if (queue.backlog || queue.balance) {
        queues.select(id);
        if (queue.balance) concerns |= CONCERNS.balance;
        if (queue.balance && queue.settings) {
          const step = Math.max(balance.stepSeconds, this.now - balance.stepTime);
          this.#longestStep = Math.max(this.#longestStep, Math.min(step, MAX_STEP_SECONDS));
        }
        const lost = recent.expired + recent.deadLettered + recent.discarded + recent.refused;
        if (lost + recent.redelivered > 0) concerns |= CONCERNS.trouble;
        cursor.id = id;
        if (queue.backlog) concerns |= this.#reviewBacklog(cursor, out);
      }
      this.concerns |= queues.concerns[id] = concerns;
    }
  }

  #reviewBacklog(cursor: Queue, out: Collection): number {
    const { queues, id } = cursor;
    const { memory, intervalSeconds } = this.#context;
    const { settings } = queues;
    let concerns: number = CONCERNS.backlog;
    if (queue.consumers <= 0 && backlog.ready !== 0) concerns |= CONCERNS.unattended;
    if (queue.consumers !== 0 && (backlog.stillSince < backlog.time || !queue.balance)) concerns |= CONCERNS.still;
    if (settings.maxLength < Infinity || settings.maxBytes < Infinity) concerns |= CONCERNS.limited;
    if (backlogGrowth() > 0) concerns |= CONCERNS.grown;
    if (queue.consumers === 0 && memory.peerRevision !== this.#peerRevision) memory.recallFromPeers(queues.keyOf(id));

    const holding = settings.keeps || queue.consumers === 0 ? cursor.holding : undefined;
    if (holding === "delay" || settings.keeps) concerns |= CONCERNS.keeps;
    // A stream is already marked by `broker.queue.info`.
    if (holding && holding !== "stream") out.add(broker.queueHolding, 1, { ...cursor.labels, kind: holding });
    if (settings.keeps) return concerns;

    const waitTime = balance.waitTime > 0 || backlog.oldestAge > 0 ? cursor.waitTime : 0;
    if (waitTime > 2 * intervalSeconds) out.add(ledgerMetrics.waitTime, Math.floor(waitTime), labelSetIn(out, cursor));
    if (concerns & CONCERNS.limited) {
      const { fillTime } = cursor;
      if (fillTime < Infinity) out.add(ledgerMetrics.fillTime, Math.round(fillTime), labelSetIn(out, cursor));
      if (cursor.isFull) out.add(broker.queueFull, 1, labelSetIn(out, cursor));
    }
    return concerns;
  }

  /** Tells the Prometheus rules which of the node's recent losses the alerts on single queues take care of. */
  #reportAttribution(out: Collection): void {
    for (const cause of ALERTED_CAUSES) {
      const { isKnown, recentRise } = this.node[cause];
      if (!isKnown || recentRise === 0) continue;
      out.add(ledgerMetrics.lossesAttributed, Number(this.accountsFor(cause)), { reason: REASONS[cause] });
    }
  }

  #reportDeepest(out: Collection): void {
    // Finding the deepest queues visits every queue that holds messages, so a full list is reused for a minute.
    if (this.#deepest.queues.length < DEEPEST_COUNT || this.now - this.#deepest.time >= RANK_SECONDS) {
      const hasRoom = this.count(CONCERNS.backlog) <= DEEPEST_COUNT;
      this.#deepest = { queues: hasRoom ? [] : this.#rankDeepest(), time: this.now };
      if (hasRoom) return this.forEach((each) => reportProgress(each, out), CONCERNS.backlog);
    }
    for (const each of this.#deepest.queues) if (each.queues.has(each.id)) reportProgress(each, out);
  }

  /**
   * Picks the deepest queues. A queue that is already in the list is replaced only by a queue twice as deep, so that
   * series do not come and go.
   */
  #rankDeepest(): Queue[] {
    const listed = new Set(this.#deepest.queues.map(({ id }) => id));
    const rank = ({ queues, id }: Queue): number =>
      queues.concerns[id]! & CONCERNS.keeps ? NaN : queues.depthOf(id) * (listed.has(id) ? 2 : 1);
    return this.top(DEEPEST_COUNT, rank, CONCERNS.backlog);
  }
}

function reportProgress(each: Queue, out: Collection): void {
  if (each.keepsByDesign || each.queues.depthOf(each.id) === 0) return;
  const { stuckTime, drainTime } = each;
  if (stuckTime >= 0) out.add(ledgerMetrics.stuckTime, Math.round(stuckTime), labelSetIn(out, each));
  if (drainTime < Infinity) out.add(ledgerMetrics.drainTime, Math.round(drainTime), labelSetIn(out, each));
}

function labelSetIn(out: Collection, { queues, id }: Queue): number {
  return out.table.labelSets.idFrom(queues.table.labelSets, id, true);
}
