/**
 * The typed arrays that hold a table's series. Other folders use them only through `Staging`, `Column` and `Points`.
 */
import { NOT_FOUND } from "../bytes/hash-slots.js";
import { PairSet } from "../bytes/pair-set.js";
import { grown, overwritten, reordered, reorderInto, sharedArray, trimmed } from "../bytes/shared-array.js";
import { forEachChunk, yieldEachChunk, type Preparation } from "../bytes/chunks.js";
import type { Exemplar, Metric, Part } from "../model/metric.js";
import { MetricParts } from "./metric-parts.js";
import { EncodedLabelSets } from "./label-sets.js";
import type { CompactionPlan } from "./compaction.js";
import type { Staging } from "./staging.js";

/** Flag: the collection in progress, which is not committed yet, has given the series a value. */
const STAGED = 1;
/** The series is not exported, because `queues.max` has added it into its vhost's total. */
const WITHHELD = 2;
const STAGED_WITH_TIME = 4;
/**
 * Flag: the last committed collection had the series, so `values` holds the value that the next delta is computed from.
 */
const KNOWN = 8;
/** Flag: the series is being exported, and has not been marked as stale. */
const LIVE = 16;
const STAMPED = 32;
const ENDING = 64;
/**
 * Flag: the series, with the labels that the gateway currently adds to it, is in the list on disk from which the next
 * run marks vanished series as stale.
 */
const SAVED = 128;
const OPEN_FLAGS = STAGED | WITHHELD | STAGED_WITH_TIME;

/**
 * The flags that the rest of the store reads. The constants above are not exported themselves, because V8 reloads an
 * exported constant at every use.
 */
export const FLAGS = { KNOWN, LIVE, STAMPED, ENDING } as const;

const TIME_COLUMNS = ["times", "previousTimes"] as const;
const NO_FLAGS = sharedArray(Uint8Array, 0);
const NO_NUMBERS = sharedArray(Float64Array, 0);

export class Columns implements Staging {
  readonly metricParts = new MetricParts();
  readonly labelSets: EncodedLabelSets;
  /**
   * Each series is a pair of two ids: one for the metric and its component (the value, or a histogram's bucket, sum or
   * count), and one for the label set.
   */
  readonly series = new PairSet();
  flags: Uint8Array = NO_FLAGS;
  pending: Float64Array = NO_NUMBERS;
  values: Float64Array = NO_NUMBERS;
  /** The values before the last commit; NaN for a series that was new in it. */
  previous: Float64Array = NO_NUMBERS;
  /** The timestamps of series that bring their own, in milliseconds. The array reaches only to the last such series. */
  times: Float64Array = NO_NUMBERS;
  previousTimes: Float64Array = NO_NUMBERS;
  exemplars: Map<number, Exemplar> | undefined;
  /** How many series the last commit had. */
  knownCount = 0;

  constructor(commonKeys: readonly string[]) {
    this.labelSets = new EncodedLabelSets(commonKeys);
  }

  get count(): number {
    return this.series.count;
  }

  get partCount(): number {
    return this.metricParts.all.length;
  }

  reserve(count: number): void {
    this.series.reserve(count);
  }

  seriesOf(metric: Metric, part: Part, labelSet: number): number {
    const id = this.series.intern(this.metricParts.idOf(metric, part), labelSet);
    if (id >= this.flags.length) this.flags = grown(this.flags, id + 1);
    if (id >= this.pending.length) this.pending = grown(this.pending, id + 1);
    if (id >= this.values.length) this.values = grown(this.values, id + 1);
    if (id >= this.previous.length) this.previous = grown(this.previous, id + 1);
    return id;
  }

  sibling(id: number, part: Part, labelSet = this.labelSetOf(id)): number {
    const metricPart = this.metricParts.all[this.partIdOf(id)]!.entry.idOf(part);
    return metricPart === undefined ? NOT_FOUND : this.series.find(metricPart, labelSet);
  }

  isSamePoint(id: number, other: number): boolean {
    return this.labelSetOf(id) === this.labelSetOf(other) && this.metricOf(id) === this.metricOf(other);
  }

  eachStaged(metric: Metric, visit: (id: number) => void): void {
    const { series } = this;
    const metricPart = this.metricParts.find(metric);
    if (metricPart === undefined) return;
    for (let id = series.nextWith(metricPart, 0); id >= 0; id = series.nextWith(metricPart, id + 1)) {
      if (this.isStaged(id)) visit(id);
    }
  }

  partIdOf(id: number): number {
    return this.series.data.first[id]!;
  }

  metricOf(id: number): Metric {
    return this.metricParts.all[this.partIdOf(id)]!.entry.metric;
  }

  partOf(id: number): Part {
    return this.metricParts.all[this.partIdOf(id)]!.part;
  }

  labelSetOf(id: number): number {
    return this.series.data.second[id]!;
  }

  stage(id: number, value: number, sum: boolean): boolean {
    const { flags, pending } = this;
    const before = flags[id]!;
    if (!(before & STAGED)) {
      flags[id] = before | STAGED;
      pending[id] = value;
    } else if (sum) pending[id]! += value;
    else return Object.is(pending[id], value);
    return true;
  }

  restage(id: number, value: number): void {
    this.flags[id]! |= STAGED;
    this.pending[id] = value;
  }

  stageTime(id: number, timeMs: number): void {
    if (this.flags[id]! & STAGED_WITH_TIME) return;
    this.times = grown(this.times, id + 1);
    this.previousTimes = grown(this.previousTimes, id + 1);
    this.previousTimes[id] = this.times[id]!;
    this.times[id] = timeMs;
    this.flags[id]! |= STAGED_WITH_TIME;
  }

  stageExemplar(id: number, exemplar: Exemplar): void {
    (this.exemplars ??= new Map()).set(id, exemplar);
  }

  withhold(id: number): void {
    this.flags[id]! |= WITHHELD;
  }

  isStaged(id: number): boolean {
    return (this.flags[id]! & STAGED) !== 0;
  }

  staged(id: number): number {
    return this.pending[id]!;
  }

  hasBaseline(id: number): boolean {
    return (this.flags[id]! & KNOWN) !== 0;
  }

  baseline(id: number): number {
    return this.values[id]!;
  }

  /** The id of a series that is currently exported, or `NOT_FOUND`. */
  findLive(metricPart: number, labelSet: number): number {
    const id = this.series.find(metricPart, labelSet);
    return id !== NOT_FOUND && this.flags[id]! & LIVE ? id : NOT_FOUND;
  }

  /** Flags a series as written to the list of exported series on disk. Returns false if it was already flagged. */
  markSaved(id: number): boolean {
    const before = this.flags[id]!;
    this.flags[id] = before | SAVED;
    return !(before & SAVED);
  }

  forgetSaved(): void {
    const { flags } = this;
    for (let id = 0, count = this.series.count; id < count; id++) flags[id]! &= ~SAVED;
  }

  discard(): void {
    const { flags } = this;
    for (let id = 0, count = this.series.count; id < count; id++) flags[id]! &= ~OPEN_FLAGS;
    this.exemplars = undefined;
  }

  /**
   * Makes the values of the collection in progress the current values. The result has the bit `LIVE` or `STAMPED` if
   * the set of exported series changed, and `ENDING` if some series need a stale marker. @param relabelled The labels
   * that the gateway adds to every series have changed, so all the earlier series become stale.
   */
  commit(relabelled: boolean): number {
    // The arrays can be swapped without copying values, because the old value of a series that is missing from this
    // collection is not needed again.
    const previous = this.values;
    this.values = this.pending;
    this.pending = this.previous;
    this.previous = previous;
    let outcome = 0;
    this.knownCount = 0;
    forEachChunk(this.count, (from, to) => (outcome |= this.#commitFlags(from, to, relabelled)));
    return outcome;
  }

  #commitFlags(from: number, to: number, relabelled: boolean): number {
    const { flags, previous } = this;
    let outcome = 0;
    let known = 0;
    for (let id = from; id < to; id++) {
      const before = flags[id]!;
      // A series that has ended stays in the list on disk, so it is not written again if it comes back.
      let after = relabelled ? 0 : before & SAVED;
      if (before & STAGED) {
        if (!(before & KNOWN)) previous[id] = NaN;
        after |= KNOWN | (before & WITHHELD ? 0 : LIVE) | (before & STAGED_WITH_TIME ? STAMPED : 0);
        known++;
      }
      // A series with its own timestamps gets no stale marker, because a marker at the gateway's time could be out of
      // order.
      if ((before & (LIVE | STAMPED)) === LIVE && (relabelled || !(after & LIVE))) after |= ENDING;
      outcome |= ((before ^ after) & (LIVE | STAMPED)) | (after & ENDING);
      flags[id] = after;
    }
    this.knownCount += known;
    return outcome;
  }

  endAll(): void {
    const { flags } = this;
    for (let id = 0, count = this.series.count; id < count; id++) {
      const before = flags[id]!;
      flags[id] = (before & ~(LIVE | STAMPED | ENDING | SAVED)) | ((before & (LIVE | STAMPED)) === LIVE ? ENDING : 0);
    }
  }

  /**
   * Returns a flag for each series that says whether the last committed collection had it. Only those series survive a
   * compaction.
   */
  *known(): Generator<void, Uint8Array> {
    const { flags } = this;
    const keep = new Uint8Array(this.count);
    yield* yieldEachChunk(keep.length, (from, to) => {
      for (let id = from; id < to; id++) keep[id] = flags[id]! & KNOWN;
    });
    return keep;
  }

  *prepareCompaction({ series, metricParts, labelSets }: CompactionPlan): Preparation {
    const compactLabelSets = yield* this.labelSets.prepareCompaction(labelSets);
    const compactSeries = yield* this.series.prepareCompaction(series, metricParts, labelSets);
    const flags = reordered(this.flags, series);
    yield;
    // No collection is in progress, so `pending` can hold the reordered values until the three arrays are swapped
    // below.
    reorderInto(this.pending, this.values, series);
    const times = new Map<(typeof TIME_COLUMNS)[number], Float64Array>();
    for (const name of TIME_COLUMNS) {
      yield;
      times.set(name, reordered(this[name], series));
    }
    return () => {
      this.metricParts.compact(metricParts);
      compactLabelSets();
      compactSeries();
      this.flags = overwritten(this.flags, flags, series.ids.length);
      const { pending, values, previous } = this;
      reorderInto(values, previous, series);
      this.values = trimmed(pending, series.count);
      this.previous = trimmed(values, series.count);
      this.pending = trimmed(previous, series.count);
      for (const [name, content] of times) this[name] = overwritten(this[name], content, series.ids.length);
    };
  }
}
