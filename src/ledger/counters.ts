/**
 * Reads the per-queue counters collected from a broker, and computes how much each has risen since its previous sample.
 */
import { counting, queueCounters, queueReading, type QueueCounter } from "../catalog/ledger-inputs.js";
import type { SeriesTable } from "../store/series-table.js";
import { queue } from "./habits.js";
import { hasAnyOf, Scratch, type Inputs } from "./inputs.js";
import { reading, rise } from "./reading.js";

const NAMES = Object.keys(queueCounters) as QueueCounter[];
const indexOf = (name: QueueCounter): number => NAMES.indexOf(name);
const scratches = [...NAMES, ...Object.keys(queueReading)].map(() => new Scratch());
/** Whether a table has any counters for `batchOf` to read. */
export const hasCounters = hasAnyOf([...Object.values(queueCounters), counting.zeroIfAbsent]);
const rises = new Float64Array(NAMES.length);

/**
 * `queue.readFrom` is a bit field. It has one bit for each counter that the last sample included, then this bit if the
 * same reply included the depth, and above that the index of the endpoint that replied.
 */
const HAS_OWN_DEPTH = 1 << 15;
const TABLE_SHIFT = 16;
/** No queue moves this many messages a second, so a larger rise is a fault of the broker's statistics. */
const MAX_RATE = 2e6;

/**
 * The queue counters from one reply of the broker, in arrays indexed by the id of each queue's label set. NaN is
 * unknown.
 */
export interface Batch {
  readonly tableIndex: number;
  readonly isEveryQueue: boolean;
  readonly delay: number;
  readonly publishedIncludesRefused: boolean;
  readonly counters: readonly { index: number; values: Float64Array | undefined; ifAbsent: number }[];
  readonly depth: Float64Array | undefined;
  readonly unacked: Float64Array | undefined;
  readonly time: Float64Array | undefined;
  readonly uncountedConsumers: Float64Array | undefined;
  readonly uncountedProgress: Float64Array | undefined;
}

/**
 * Reads the queue counters that were last collected into a table. The result reuses shared arrays, so it is valid only
 * until the next call.
 */
export function batchOf(table: SeriesTable, tableIndex: number, inputs: Inputs): Batch | undefined {
  const from = [table];
  const declaresZeros = table.columns(counting.zeroIfAbsent).length > 0;
  const counters = NAMES.flatMap((name, index) => {
    const values = inputs.read(queueCounters[name], from, scratches[index]!);
    const isZero = declaresZeros && table.value(counting.zeroIfAbsent, { counter: name }) === 1;
    return values || isZero ? { index, values, ifAbsent: isZero ? 0 : NaN } : [];
  });
  if (counters.length === 0) return undefined;
  let next = NAMES.length;
  const read = (name: keyof typeof queueReading): Float64Array | undefined =>
    inputs.read(queueReading[name], from, scratches[next++]!);
  return {
    tableIndex,
    isEveryQueue: table.value(counting.everyQueue, {}) === 1,
    delay: Math.max(0, table.value(counting.delay, {}) || 0),
    publishedIncludesRefused: table.value(counting.publishedIncludesRefused, {}) === 1,
    counters,
    depth: read("depth"),
    unacked: read("unacked"),
    time: read("time"),
    uncountedConsumers: read("uncountedConsumers"),
    uncountedProgress: read("uncountedProgress"),
  };
}

export function isInBatch(batch: Batch, id: number): boolean {
  if (batch.isEveryQueue || (batch.depth && batch.depth[id]! >= 0)) return true;
  for (const { values } of batch.counters) if (values && values[id]! >= 0) return true;
  return false;
}

/** The raw value of one of a queue's counters, as the broker reported it. NaN if it is unknown. */
export function valueIn(batch: Batch, name: QueueCounter, id: number): number {
  const wanted = indexOf(name);
  for (const { index, values, ifAbsent } of batch.counters) {
    if (index === wanted) return values && values[id]! >= 0 ? values[id]! : ifAbsent;
  }
  return NaN;
}

/** Whether the broker reported the named counter in the latest sample of the current queue. */
export function hasCounter(name: QueueCounter): boolean {
  return (queue.readFrom & (1 << indexOf(name))) !== 0;
}

/** The index of the series table (one for each broker endpoint) that last provided the current queue's counters. */
export function readFromTable(): number {
  return queue.readFrom >> TABLE_SHIFT;
}

/**
 * Whether another endpoint of the broker has recently reported the current queue's counters together with its depth.
 * That sample is preferred to one without a depth.
 */
export function isReadElsewhere(batch: Batch, id: number, since: number): boolean {
  const isOther = readFromTable() !== batch.tableIndex && (queue.readFrom & HAS_OWN_DEPTH) !== 0;
  return isOther && queue.readTime >= since && !(batch.depth && batch.depth[id]! >= 0);
}

/**
 * The previous value of each counter of each queue. Only the low 32 bits are kept, which is enough to compute any real
 * increase.
 */
export class Baselines {
  /** A counter that is 0 for every queue has no column. */
  columns: (Uint32Array | undefined)[] = NAMES.map(() => undefined);

  constructor(public capacity = 0) {}

  get(name: QueueCounter, id: number): number {
    return this.columns[indexOf(name)]?.[id] ?? 0;
  }

  set(name: QueueCounter, id: number, value: number): void {
    if (NAMES.includes(name)) this.#set(indexOf(name), id, value);
  }

  /** The last values of the current queue's counters, by counter name, for saving to disk. */
  toSaved(id: number): Record<string, number> {
    return Object.fromEntries(NAMES.filter(hasCounter).map((name) => [name, this.get(name, id)]));
  }

  /**
   * Compares the current queue's counters with their previous values, and stores the new values. Call `fillRise` for
   * the differences.
   * @param isFromZero The queue is new, so its counters have risen from 0.
   * @returns `reset` if the values cannot be compared, as at the first sample or after a counter has fallen.
   */
  compare(batch: Batch, id: number, isFromZero: boolean): "same" | "risen" | "reset" {
    let readFrom = (batch.tableIndex << TABLE_SHIFT) | (batch.depth && batch.depth[id]! >= 0 ? HAS_OWN_DEPTH : 0);
    let highest = 0;
    for (const { index, values, ifAbsent } of batch.counters) {
      const given = values ? values[id]! : NaN;
      const value = Number.isNaN(given) ? ifAbsent : given;
      rises[index] = NaN;
      if (!(value >= 0 && value <= Number.MAX_SAFE_INTEGER)) continue;
      readFrom |= 1 << index;
      // The subtraction is unsigned, so a counter that fell appears to have risen by billions, and is treated as reset
      // below.
      const difference = ((value >>> 0) - (isFromZero ? 0 : (this.columns[index]?.[id] ?? 0))) >>> 0;
      if (difference > 0 || isFromZero) this.#set(index, id, value);
      if (difference > highest) highest = difference;
      rises[index] = difference;
    }
    const isComparable = isFromZero || (queue.readTime !== 0 && readFrom === queue.readFrom);
    queue.readFrom = readFrom;
    if (!isComparable || highest > Math.min(2 ** 30, MAX_RATE * Math.max(1, reading.gap))) return "reset";
    return highest > 0 ? "risen" : "same";
  }

  #set(index: number, id: number, value: number): void {
    if (value > 0 || this.columns[index]) (this.columns[index] ??= new Uint32Array(this.capacity))[id] = value;
  }
}

/** Resets the shared `rise` and `reading` state before a chunk of the queues in a reply is processed. */
export function startBatch(batch: Batch): void {
  rises.fill(NaN);
  reading.publishedIncludesRefused = batch.publishedIncludesRefused;
}

const AT = Object.fromEntries(NAMES.map((name, index) => [name, index])) as Record<QueueCounter, number>;

/**
 * Copies the counter increases that `Baselines.compare` found into the shared `rise` object. A loop over the names
 * would take ten times as long.
 */
export function fillRise(): void {
  rise.published = rises[AT.published]!;
  rise.consumed = rises[AT.consumed]!;
  rise.delivered = rises[AT.delivered]!;
  rise.redelivered = rises[AT.redelivered]!;
  rise.polls = rises[AT.polls]!;
  rise.rejected = rises[AT.rejected]!;
  rise.expired = rises[AT.expired]!;
  rise.exhausted = rises[AT.exhausted]!;
  rise.overflowed = rises[AT.overflowed]!;
  rise.deleted = rises[AT.deleted]!;
  rise.deadLettered = rises[AT.deadLettered]!;
  rise.refused = rises[AT.refused]!;
}
