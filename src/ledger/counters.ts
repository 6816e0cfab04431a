/** Turns the counters that sources report for the queues of one table into readings. */
import { counting, queueCounters, queueReading, type QueueCounter } from "../catalog/ledger-inputs.js";
import type { SeriesTable } from "../store/series-table.js";
import { queue } from "./habits.js";
import { Scratch, type Inputs } from "./inputs.js";
import { reading, rise } from "./reading.js";

const NAMES = Object.keys(queueCounters) as QueueCounter[];
const indexOf = (name: QueueCounter): number => NAMES.indexOf(name);
const scratches = [...NAMES, ...Object.keys(queueReading)].map(() => new Scratch());
const rises = new Float64Array(NAMES.length);

/** `queue.readFrom` has one bit for each counter, then this one, and above it the index of the endpoint's table. */
const HAS_OWN_DEPTH = 1 << 15;
const TABLE_SHIFT = 16;
/** No queue moves this many messages a second, so a larger rise is a fault of the broker's statistics. */
const MAX_RATE = 2e6;

/** The readings of one collection, by label set. NaN is unknown. */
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

/** Reads a table's latest collection. The batch is valid until the next call. */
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

/** A counter of a queue as the broker gives it. */
export function valueIn(batch: Batch, name: QueueCounter, id: number): number {
  const wanted = indexOf(name);
  for (const { index, values, ifAbsent } of batch.counters) {
    if (index === wanted) return values && values[id]! >= 0 ? values[id]! : ifAbsent;
  }
  return NaN;
}

/** Whether the selected queue's latest reading had this counter. */
export function hasCounter(name: QueueCounter): boolean {
  return (queue.readFrom & (1 << indexOf(name))) !== 0;
}

/** The index of the table from which the selected queue was last read. */
export function readFromTable(): number {
  return queue.readFrom >> TABLE_SHIFT;
}

/** Whether another endpoint has lately given a better reading of the selected queue: one with a depth of its own. */
export function isReadElsewhere(batch: Batch, id: number, since: number): boolean {
  const isOther = readFromTable() !== batch.tableIndex && (queue.readFrom & HAS_OWN_DEPTH) !== 0;
  return isOther && queue.readTime >= since && !(batch.depth && batch.depth[id]! >= 0);
}

/** The value of each counter at each queue's latest reading. Only the low 32 bits are kept, which give any real rise. */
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

  /** The selected queue's known counters, by name. */
  toSaved(id: number): Record<string, number> {
    return Object.fromEntries(NAMES.filter(hasCounter).map((name) => [name, this.get(name, id)]));
  }

  /**
   * Compares the selected queue's counters with their baselines, and makes them the new baselines. Call `fillRise`
   * for the differences.
   * @param isFromZero The queue is new, so its counters have risen from 0.
   * @returns `reset` if they cannot be compared, as at the first reading or after one has fallen.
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
      // A fall wraps around to a rise of billions.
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

/** Makes `rise` and `reading` ready for the queues of a batch. */
export function startBatch(batch: Batch): void {
  rises.fill(NaN);
  reading.publishedIncludesRefused = batch.publishedIncludesRefused;
}

const AT = Object.fromEntries(NAMES.map((name, index) => [name, index])) as Record<QueueCounter, number>;

/** Copies the differences that `compare` found. A loop over the names would take ten times as long. */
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
