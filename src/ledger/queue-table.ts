/**
 * Holds the per-queue state for all the queues whose depths come from one broker endpoint. A queue's id is the id of
 * its label set in that endpoint's series table.
 */
import { yieldEachChunk } from "../bytes/chunks.js";
import { GONE, type Renumbering } from "../bytes/shared-array.js";
import { broker } from "../catalog/broker.js";
import { queueSettings, type QueueCounter } from "../catalog/ledger-inputs.js";
import { FOLDED_LABEL } from "../process/queue-budget.js";
import type { Resource } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";
import { Accountant, type LossListener } from "./accountant.js";
import { backlog, backlogGrowth, backlogType, noteDepth, noteProgress, startBacklog } from "./backlog.js";
import { balance, balanceType, forgetBounds } from "./balance.js";
import { CONCERNS, RESTLESS } from "./concerns.js";
import {
  Baselines,
  batchOf,
  fillRise,
  hasCounter,
  hasCounters,
  isInBatch,
  isReadElsewhere,
  readFromTable,
  startBatch,
  valueIn,
  type Batch,
} from "./counters.js";
import type { ConsumerChange } from "./figures.js";
import { FLAGS, has, noteConsumers, queue, queueType } from "./habits.js";
import { hasAnyOf, Inputs, LabelSetSearch, QUEUES_PER_YIELD, Scratch } from "./inputs.js";
import { keyOf, type Memory, type SavedBacklog } from "./memory.js";
import type { NodeLosses } from "./node-losses.js";
import { Pools } from "./pools.js";
import { reading, rise } from "./reading.js";
import { fromSaved, toSaved } from "./records.js";
import { SettingsIndex, type Settings } from "./settings.js";

/** The state that all the `QueueTable`s of one broker share. Times are seconds since `EPOCH_MS`. */
export interface LedgerContext {
  readonly resource: Resource;
  readonly intervalSeconds: number;
  readonly memory: Memory;
  readonly node: NodeLosses;
  readonly consumerChanges: ConsumerChange[];
  /** The time of the current collection, and the time at which the monotonic clock was zero. */
  now: number;
  readonly monotonicZero: number;
  /** When the settings of all queues were last listed, or NaN. */
  settingsListedTime: number;
  /**
   * Returns since when nothing has been consumed from a queue, according to state saved by an older version of the
   * gateway. Undefined if the queue's counters show consumption since then.
   */
  releasedStandstill(table: SeriesTable, id: number, counter: (name: QueueCounter) => number): number | undefined;
  onLoss(table: SeriesTable, id: number, ...loss: Parameters<LossListener>): void;
}

/** Counters that are older than this, or than three intervals, say nothing about the present. */
const STALE_SECONDS = 600;
/** The depth history of a queue that disappears is kept in case the queue returns, for at most this many queues. */
export const MAX_KEPT_BACKLOGS = 5000;

/**
 * A queue whose message and consumer counts do not change is still updated this often, because what is learned about
 * its usual behaviour depends on elapsed time.
 */
const TURN_SECONDS = 120;

const ABSENT = 0;
const PRESENT = 1;
/** The queue was created since the previous collection, so its counters started at zero. */
const NEW = 2;
/**
 * The queue has reappeared after an absence, and the stored value of its `published` counter dates from before the
 * absence.
 */
const RECALLED = 3;

const LEVELS = [
  broker.queueReady,
  broker.queueUnacked,
  broker.queueConsumers,
  queueSettings.bytes,
  queueSettings.oldestAge,
];
const hasLevels = hasAnyOf(LEVELS);
const levelScratches = LEVELS.map(() => new Scratch());
const depthScratch = new Scratch();
const FOLDED_WORD = Buffer.from(FOLDED_LABEL);

export class QueueTable {
  readonly pools = new Pools();
  readonly baselines = new Baselines();
  /** The state flags (`CONCERNS`) of each queue, indexed by queue id. */
  concerns = new Uint16Array(0);
  /** One more than the highest queue id. */
  end = 0;
  queueCount = 0;
  /** The id of the selected queue. */
  selected = 0;
  /** When the queues were first seen after the gateway started, or after their depths had been missing. */
  watchedSince = NaN;

  #cells = new Int32Array(0);
  #presence = new Uint8Array(0);
  /**
   * A hash of each queue's gauges, such as its depth and consumer count. An unchanged hash lets the queue be skipped
   * without loading its records.
   */
  #fingerprints = new Int32Array(0);
  /** When the depths were last read. */
  #depthTime = NaN;
  /**
   * Queues whose gauges have not changed are updated in rotation. This is the range of queue ids to update in the
   * current collection.
   */
  #turn = { from: 0, to: 0 };
  readonly #inputs: Inputs;
  readonly #settings: SettingsIndex;
  readonly #accountant: Accountant;
  readonly #folded = new LabelSetSearch(FOLDED_WORD);
  /**
   * The last collection that was processed from each of the broker's endpoints, so that no counters or depths are
   * processed twice.
   */
  readonly #counterCommits: unknown[] = [];
  #depthCommit: unknown;
  readonly #counterTables = new Set<SeriesTable>();
  #serviceStart: number | undefined;

  constructor(
    readonly table: SeriesTable,
    readonly context: LedgerContext,
  ) {
    this.#inputs = new Inputs(table);
    this.#settings = new SettingsIndex(table, this.#inputs);
    this.#accountant = new Accountant(this.pools, context.node, (...loss) =>
      context.onLoss(table, this.selected, ...loss),
    );
    table.onRenumbering((_, labelSets) => this.#renumber(labelSets));
  }

  has(id: number): boolean {
    return id >= 0 && id < this.end && this.#presence[id] !== ABSENT;
  }

  /**
   * Makes a queue the current one: the shared `queue`, `backlog`, `balance` and `recent` objects then read and write
   * its data.
   */
  select(id: number): void {
    this.selectRecord(id);
    this.pools.select();
    // A queue is skipped while its depth is unchanged, so its depth history is brought up to date here.
    if (queue.backlog !== 0 && backlog.time < this.#depthTime) noteDepth(backlog.depth, this.#depthTime);
  }

  /**
   * Points only the shared `queue` object at a queue's data. This is cheaper than `select`, and enough for an empty,
   * idle queue.
   */
  selectRecord(id: number): void {
    this.selected = id;
    queueType.select(this.#cells, id);
  }

  depthOf(id: number): number {
    this.selectRecord(id);
    this.pools.backlogs.select(queue.backlog);
    return backlog.depth;
  }

  get settings(): Settings {
    return this.#settings.all[queue.settings]!;
  }

  get hasSettings(): boolean {
    return this.#settings.all.some(({ maxLength, maxBytes }) => maxLength < Infinity || maxBytes < Infinity);
  }

  get readsCounters(): boolean {
    return [...this.#counterTables].some(({ failing, live }) => !failing && live.length > 0);
  }

  /** Whether the current queue's settings, such as its TTL and length limit, have been fetched from the broker. */
  get knowsSettings(): boolean {
    const { settingsListedTime, intervalSeconds } = this.context;
    return settingsListedTime >= queue.firstSeen - intervalSeconds || (settingsListedTime > 0 && queue.settings !== 0);
  }

  /** Whether the selected queue's counters have been read lately, from an endpoint that still works. */
  get hasFreshCounters(): boolean {
    const { now, intervalSeconds, resource } = this.context;
    const isRecent = queue.readTime !== 0 && now - queue.readTime <= Math.max(STALE_SECONDS, 3 * intervalSeconds);
    return isRecent && resource.tables[readFromTable()]?.failing === false && this.#presence[this.selected] === PRESENT;
  }

  deadLetterTargets(): number[] {
    return this.#settings.deadLetterTargetsOf(this.selected);
  }

  keyOf(id: number): number {
    return keyOf(this.table.labelSets.bytes(id));
  }

  /**
   * Processes the depths, settings and counters that were collected since the last call. Yields between chunks of queues.
   */
  *update(): Generator<void, void> {
    const { resource } = this.context;
    this.#resize(this.table.labelSets.count);
    if (this.#depthCommit !== this.table.last || this.table.live.length === 0) yield* this.#readDepths();
    this.#depthCommit = this.table.last;
    if (this.queueCount === 0) return this.#inputs.release();
    yield;
    this.#settings.update(resource.tables, (id, index) => {
      this.selectRecord(id);
      if (queue.settings !== index && this.has(id)) this.concerns[id]! |= CONCERNS.changed;
      queue.settings = index;
    });
    const hasRestarted = this.#serviceStart !== undefined && this.#serviceStart !== resource.starts.service;
    this.#serviceStart = resource.starts.service;
    if (hasRestarted) this.forEach(() => void (queue.readTime = 0));
    for (let index = 0; index < resource.tables.length; index++) {
      const table = resource.tables[index]!;
      if (this.#counterCommits[index] === table.last) continue;
      this.#counterCommits[index] = table.last;
      if (hasCounters(table)) yield;
      const batch = hasCounters(table) ? batchOf(table, index, this.#inputs) : undefined;
      this.#counterTables[batch ? "add" : "delete"](table);
      if (batch) yield* this.#readCounters(batch, table);
    }
    this.#inputs.release();
  }

  /** Visits every queue, selected as by `selectRecord`. */
  forEach(visit: (id: number) => void): void {
    for (let id = 0; id < this.end; id++) {
      if (this.#presence[id] === ABSENT) continue;
      this.selectRecord(id);
      visit(id);
    }
  }

  /**
   * The current queue's state for saving to disk. Undefined unless the queue is growing or its messages have waited for
   * a minute, since only then would a restart lose useful history.
   */
  savedBacklog(): SavedBacklog | undefined {
    if (!queue.backlog || this.settings.keeps) return undefined;
    const hasRisen = backlogGrowth() > 0 || (backlog.spanLowest > 0 && backlog.lastPeak - backlog.riseStart >= 60);
    if (!hasRisen && !(balance.waitTime >= 60) && !(queue.balance && balance.time - backlog.stillSince >= 60))
      return undefined;
    return {
      key: this.keyOf(this.selected),
      serviceStartMs: this.#serviceStart,
      servedTime: queue.servedTime,
      readTime: queue.readTime,
      readFrom: queue.readFrom,
      counters: this.baselines.toSaved(this.selected),
      backlog: toSaved(backlogType),
      balance: queue.balance ? toSaved(balanceType) : undefined,
      checkpoints: this.pools.arrivals.toSaved(balance.checkpoints),
    };
  }

  *#readDepths(): Generator<void, void> {
    const { table, context } = this;
    const depths =
      this.#inputs.read(broker.queueDepth, [table], depthScratch) ?? this.#inputs.filled(depthScratch, NaN);
    // The series that sums all the queues beyond the `queues.max` limit is not a real queue, so it is ignored.
    const folded = this.#folded.in(table).filter((id) => table.labelSets.cachedLabels(id).queue === undefined);
    for (const id of folded) depths[id] = NaN;
    const sources = context.resource.tables.filter(hasLevels);
    const levels = LEVELS.map((metric, at) => this.#inputs.read(metric, sources, levelScratches[at]!));
    const isFirstRound = this.queueCount === 0 && !(table.beforeLast && table.beforeLast === this.#depthCommit);
    if (isFirstRound) this.watchedSince = context.now;
    // On a node of a cluster, a queue that appears may have come from another node with its counters.
    const seesCreation = !isFirstRound && folded.length === 0 && context.resource.role === "standalone";
    const turnStart = this.#turn.to < this.end ? this.#turn.to : 0;
    this.#turn = {
      from: turnStart,
      to: turnStart + Math.ceil((this.end * (context.now - this.#depthTime || 0)) / TURN_SECONDS),
    };
    const takeChunk = (from: number, to: number): void => {
      for (let id = from; (id = this.#nextChanged(id, to, depths, levels)) < to; id++) {
        this.#takeLevels(id, depths[id]!, levels, seesCreation);
      }
    };
    yield* yieldEachChunk(this.end, takeChunk, QUEUES_PER_YIELD);
    this.#depthTime = context.now;
  }

  /**
   * Returns the first queue id, starting at `from`, whose gauges have changed or that is otherwise due for an update.
   * Returns `to` if there is none.
   */
  #nextChanged(from: number, to: number, depths: Float64Array, [ready, , consumers, , oldestAge]: Levels): number {
    const [presence, fingerprints, concerns, turn] = [this.#presence, this.#fingerprints, this.concerns, this.#turn];
    for (let id = from; id < to; id++) {
      const depth = depths[id]!;
      if (!(depth >= 0) && presence[id] === ABSENT) continue;
      const fingerprint =
        Math.imul(depth + 1, 0x9e3779b1) ^
        Math.imul(ready ? ready[id]! + 1 : 0, 0x85ebca6b) ^
        Math.imul(consumers ? consumers[id]! + 1 : 0, 0xc2b2ae35) ^
        (oldestAge ? oldestAge[id]! : 0);
      const isSame = fingerprint === fingerprints[id] && presence[id] !== ABSENT;
      fingerprints[id] = fingerprint;
      if (!isSame || (concerns[id]! & RESTLESS) !== 0 || (id >= turn.from && id < turn.to)) return id;
    }
    return to;
  }

  #takeLevels(id: number, depth: number, levels: Levels, seesCreation: boolean): void {
    const { now } = this.context;
    const isKnown = this.#presence[id] !== ABSENT;
    if (!(depth >= 0 && depth <= Number.MAX_SAFE_INTEGER)) return void (isKnown && this.#close(id, true));
    if (isKnown) this.selectRecord(id);
    else this.#open(id, seesCreation);
    this.concerns[id]! |= CONCERNS.changed;
    const consumersBefore = queue.consumers;
    const areConsumersBack = noteConsumers(levelAt(levels[2], id), now);
    if (consumersBefore >= 0 && queue.consumers !== consumersBefore) this.#noteConsumerChange(id, consumersBefore);
    const index = queue.backlog;
    if (depth === 0 && index === 0) return;

    if (index === 0) {
      queue.backlog = this.pools.backlogs.add();
      startBacklog(depth, now, !isKnown);
    } else {
      this.pools.backlogs.select(index);
      const before = backlog.depth;
      if (depth !== before) queue.lastActive = now;
      if (backlog.time < this.#depthTime) noteDepth(before, this.#depthTime);
      // When the broker does not count consumed messages, a depth that halves while the queue has no consumer is the
      // only sign that a client polls the queue.
      if (2 * depth <= before && queue.consumers === 0 && !this.#countsConsumption()) noteProgress(now, 1);
      if (depth === 0) return this.pools.closeBacklog();
      noteDepth(depth, now);
    }
    // Workers that have just come back get the full time to finish their first message.
    if (areConsumersBack) backlog.stillSince = now;
    backlog.ready = levelAt(levels[0], id);
    backlog.unacked = levelAt(levels[1], id);
    backlog.bytes = levelAt(levels[3], id);
    backlog.oldestAge = levelAt(levels[4], id);
  }

  #noteConsumerChange(id: number, before: number): void {
    const after = queue.consumers;
    if (after >= 0) this.context.consumerChanges.push({ labels: this.table.labelSets.labels(id), before, after });
  }

  #countsConsumption(): boolean {
    // When a queue has a TTL, a fall in its depth may be expiry and not consumption, so the next sample of its counters
    // decides.
    return this.hasFreshCounters && (hasCounter("consumed") || this.settings.messageTtlSeconds < Infinity);
  }

  #open(id: number, seesCreation: boolean): void {
    const { now, memory } = this.context;
    this.#cells.set(queueType.initialCells, id * queueType.width);
    this.selectRecord(id);
    queue.firstSeen = queue.lastActive = queue.lastArrival = queue.servedTime = now;
    this.#presence[id] = seesCreation ? NEW : PRESENT;
    this.queueCount++;
    if (memory.isEmpty) return;

    const key = this.keyOf(id);
    const published = memory.recall(key);
    if (published >= 0) {
      this.#presence[id] = RECALLED;
      this.baselines.set("published", id, published);
    }
    memory.recallFromPeers(key);
    const saved = memory.backlogs.get(key);
    if (saved && memory.backlogs.delete(key)) this.#restore(id, saved);
  }

  #restore(id: number, saved: SavedBacklog): void {
    const { pools } = this;
    // After the clock has been set back, saved times lie in the future.
    if (!(Number(saved.backlog.time) <= this.context.now)) return;
    this.#presence[id] = RECALLED;
    queue.readTime = saved.serviceStartMs === this.context.resource.starts.service ? saved.readTime : 0;
    queue.readFrom = saved.readFrom;
    queue.servedTime = saved.servedTime ?? queue.servedTime;
    for (const [name, value] of Object.entries(saved.counters)) this.baselines.set(name as QueueCounter, id, value);
    queue.backlog = pools.backlogs.add();
    fromSaved(backlogType, saved.backlog);
    if (!saved.balance) return;
    queue.balance = pools.balances.add();
    fromSaved(balanceType, saved.balance);
    balance.recent = 0;
    forgetBounds();
    balance.checkpoints = pools.arrivals.fromSaved(saved.checkpoints);
  }

  #close(id: number, remembers: boolean): void {
    const { memory } = this.context;
    this.select(id);
    if (remembers) {
      const saved = memory.backlogs.size < MAX_KEPT_BACKLOGS ? this.savedBacklog() : undefined;
      if (saved) memory.backlogs.set(saved.key, saved);
      memory.remember(this.keyOf(id), this.baselines.get("published", id));
    }
    this.pools.closeBalance();
    this.pools.closeBacklog();
    this.#presence[id] = ABSENT;
    this.concerns[id] = 0;
    this.queueCount--;
  }

  *#readCounters(batch: Batch, from: SeriesTable): Generator<void, void> {
    // When the counters and the depth come from different replies of the broker, the time between the two replies adds
    // to the uncertainty of comparing them.
    const apart = from === this.table ? 0 : 1 + Math.abs(from.last!.timeMs - this.table.last!.timeMs) / 1000;
    const takeChunk = (first: number, to: number): void => {
      startBatch(batch);
      for (let id = first; id < to; id++) {
        if (this.#presence[id] !== ABSENT && isInBatch(batch, id)) this.#takeReading(batch, id, apart);
      }
    };
    yield* yieldEachChunk(this.end, takeChunk, QUEUES_PER_YIELD);
  }

  #takeReading(batch: Batch, id: number, apart: number): void {
    const { now, monotonicZero, intervalSeconds, node } = this.context;
    this.selectRecord(id);
    const isQuiet = queue.backlog === 0 && queue.balance === 0;
    if (!isQuiet) this.select(id);
    if (isReadElsewhere(batch, id, now - 10 * intervalSeconds)) return;
    const presence = this.#presence[id];
    const time = batch.time && batch.time[id]! >= 0 ? Math.min(now, monotonicZero + batch.time[id]! / 1000) : now;
    const lastTime = queue.balance ? balance.time : queue.readTime || queue.firstSeen - intervalSeconds;
    if (queue.readTime !== 0 && time <= lastTime) return;

    const hasOwnDepth = batch.depth !== undefined && batch.depth[id]! >= 0;
    const depth = hasOwnDepth ? batch.depth[id]! : isQuiet ? 0 : backlog.depth;
    reading.gap = Math.max(time - lastTime, 0.001);
    const publishedBefore = presence === RECALLED ? this.baselines.get("published", id) : NaN;
    const wasRead = queue.readTime !== 0;
    const change = this.baselines.compare(batch, id, presence === NEW);
    queue.readTime = time;
    this.#presence[id] = PRESENT;
    if (change === "same" && depth === 0 && queue.balance === 0 && has(FLAGS.atRest)) return;

    if (isQuiet) this.select(id);
    this.concerns[id]! |= CONCERNS.changed;
    fillRise();
    reading.time = time;
    reading.depth = depth;
    reading.unacked = Math.min(depth, (hasOwnDepth ? levelAt(batch.unacked, id) : backlog.unacked) || 0);
    reading.delay = hasOwnDepth ? batch.delay : Math.max(batch.delay, apart);
    reading.progressMark = batch.uncountedProgress ? batch.uncountedProgress[id]! : NaN;
    reading.knowsSettings = this.knowsSettings;
    // A queue that has consumers but has never counted a delivery may be consumed over a protocol whose deliveries the
    // broker counts only for the whole node.
    const isSuspect =
      node.uncountedDepartures.recentRise > 0 && node.uncountedDepartures.isKnown && queue.consumers > 0;
    reading.hasUncountedConsumers =
      levelAt(batch.uncountedConsumers, id) > 0 || (isSuspect && valueIn(batch, "delivered", id) === 0);
    if (presence === NEW) queue.flags |= FLAGS.atRest;
    if (change === "reset") this.#takeFirstReading(batch, id, publishedBefore, wasRead);
    else this.#accountant.continue(this.settings);
    // Messages published since the previous sample are subtracted, since the depth may not include them yet.
    if (change === "risen" && queue.consumers === 0 && reading.gap >= 2 * reading.delay) {
      learnOfExpiry(valueIn(batch, "published", id) - rise.published, valueIn(batch, "delivered", id), this.settings);
    }
  }

  #takeFirstReading(batch: Batch, id: number, publishedBefore: number, wasRead: boolean): void {
    const { settings } = this;
    const counter = (name: QueueCounter): number => valueIn(batch, name, id);
    const published = counter("published");
    if (published >>> 0 !== publishedBefore) {
      queue.flags &= ~FLAGS.arrivalSeen;
      queue.lastArrival = queue.lastActive = reading.time;
    }
    if (!wasRead) learnFromCounters(counter, settings);
    this.#accountant.start(settings, published < reading.depth && reading.publishedIncludesRefused);

    const since = queue.backlog && queue.balance && this.context.releasedStandstill(this.table, id, counter);
    if (since) backlog.stillSince = balance.showsProgressSince = since;
  }

  #resize(count: number): void {
    this.end = count;
    if (count > this.#presence.length) this.#reallocate(Math.ceil(count * 1.05) + 4, (known, into) => into.set(known));
  }

  #renumber({ ids, count }: Renumbering): void {
    const end = Math.min(this.end, ids.length);
    for (let id = 0; id < end; id++) if (ids[id] === GONE && this.#presence[id] !== ABSENT) this.#close(id, false);
    this.#reallocate(Math.ceil(count * 1.05) + 4, (known, into, width) => {
      for (let id = 0; id < end; id++) {
        for (let at = 0; ids[id] !== GONE && at < width; at++) into[ids[id]! * width + at] = known[id * width + at]!;
      }
    });
    this.end = count;
  }

  #reallocate(capacity: number, copy: (known: PerQueue, into: PerQueue, width: number) => void): void {
    const moved = <T extends PerQueue>(known: T, type: new (length: number) => T, width = 1): T => {
      const into = new type(capacity * width);
      copy(known, into, width);
      return into;
    };
    this.#cells = moved(this.#cells, Int32Array, queueType.width);
    this.#presence = moved(this.#presence, Uint8Array);
    this.concerns = moved(this.concerns, Uint16Array);
    this.#fingerprints = moved(this.#fingerprints, Int32Array);
    this.baselines.columns = this.baselines.columns.map((column) => column && moved(column, Uint32Array));
    this.baselines.capacity = capacity;
  }
}

/**
 * Infers from the first sample of a queue's counters whether it had consumers, or its messages expired, before the
 * gateway saw it.
 */
function learnFromCounters(counter: (name: QueueCounter) => number, settings: Settings): void {
  // An operator who looks at messages fetches and requeues them.
  if (counter("consumed") > 0 || counter("delivered") > (counter("polls") || 0)) queue.flags |= FLAGS.consumed;
  learnOfExpiry(counter("published"), counter("delivered"), settings);
}

/**
 * Marks a queue as one whose messages carry their own TTL, if most of the messages ever published to it left
 * undelivered and it has no TTL or limit itself.
 */
function learnOfExpiry(
  published: number,
  delivered: number,
  { messageTtlSeconds, maxLength, maxBytes }: Settings,
): void {
  const hasNoOtherExit = Math.min(messageTtlSeconds, maxLength, maxBytes) === Infinity && !has(FLAGS.polled);
  if (hasNoOtherExit && delivered === 0 && reading.depth > 0 && published > 2 * reading.depth)
    queue.flags |= FLAGS.expires;
}

/** For each gauge in `LEVELS`, such as ready messages or consumers, its values indexed by queue id. */
type Levels = readonly (Float64Array | undefined)[];
type PerQueue = Uint8Array | Uint16Array | Int32Array | Uint32Array;

/**
 * Reads one queue's value of a gauge. A negative value is a fault in the broker's statistics, and is returned as NaN.
 */
function levelAt(values: Float64Array | undefined, id: number): number {
  return values && values[id]! >= 0 ? values[id]! : NaN;
}
