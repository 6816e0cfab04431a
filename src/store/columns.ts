/** The arrays behind a table. Nothing outside this folder sees them: writers get `Staging`, readers `Column` or `Points`. */
import { NOT_FOUND } from "../bytes/hash-slots.js";
import { PairSet } from "../bytes/pair-set.js";
import { grown, overwritten, reordered, reorderInto, sharedArray, trimmed } from "../bytes/shared-array.js";
import { inStretches, stepsOver, type Preparation } from "../bytes/steps.js";
import type { Exemplar, Metric, Part } from "../model/metric.js";
import { Channels } from "./channels.js";
import { EncodedLabelSets } from "./label-sets.js";
import type { Layout } from "./layout.js";
import type { Staging } from "./staging.js";

/** The open collection gave the series a value. */
const STAGED = 1;
/** The open collection keeps the series back: the queue budget has folded it into another. */
const WITHHELD = 2;
const STAGED_WITH_TIME = 4;
/** The last committed collection had the series, so `values` holds its baseline. */
const KNOWN = 8;
/** Backends hold the series as current. */
const LIVE = 16;
const STAMPED = 32;
const ENDING = 64;
const OPEN_FLAGS = STAGED | WITHHELD | STAGED_WITH_TIME;

/** The flags that the rest of the store reads. As exports, the optimizer would reload them on every use here. */
export const FLAGS = { KNOWN, LIVE, STAMPED, ENDING } as const;

const TIME_COLUMNS = ["times", "previousTimes"] as const;
const NO_FLAGS = sharedArray(Uint8Array, 0);
const NO_NUMBERS = sharedArray(Float64Array, 0);

export class Columns implements Staging {
  readonly channels = new Channels();
  readonly labelSets: EncodedLabelSets;
  /** Pairs of a channel and a label set. */
  readonly series = new PairSet();
  flags: Uint8Array = NO_FLAGS;
  pending: Float64Array = NO_NUMBERS;
  values: Float64Array = NO_NUMBERS;
  /** The values before the last commit; NaN for a series that was new in it. */
  previous: Float64Array = NO_NUMBERS;
  /** Timestamps of the series that bring their own, in milliseconds. As long as the last such series needs. */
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

  get channelCount(): number {
    return this.channels.all.length;
  }

  reserve(count: number): void {
    this.series.reserve(count);
  }

  seriesOf(metric: Metric, part: Part, labelSet: number): number {
    const id = this.series.intern(this.channels.idOf(metric, part), labelSet);
    if (id >= this.flags.length) this.flags = grown(this.flags, id + 1);
    if (id >= this.pending.length) this.pending = grown(this.pending, id + 1);
    if (id >= this.values.length) this.values = grown(this.values, id + 1);
    if (id >= this.previous.length) this.previous = grown(this.previous, id + 1);
    return id;
  }

  sibling(id: number, part: Part, labelSet = this.labelSetOf(id)): number {
    const channel = this.channels.all[this.channelOf(id)]!.entry.parts.get(part);
    return channel === undefined ? NOT_FOUND : this.series.find(channel, labelSet);
  }

  isSamePoint(id: number, other: number): boolean {
    return this.labelSetOf(id) === this.labelSetOf(other) && this.metricOf(id) === this.metricOf(other);
  }

  eachStaged(metric: Metric, visit: (id: number) => void): void {
    const { series } = this;
    const channel = this.channels.find(metric);
    if (channel === undefined) return;
    for (let id = series.nextWith(channel, 0); id >= 0; id = series.nextWith(channel, id + 1)) {
      if (this.isStaged(id)) visit(id);
    }
  }

  channelOf(id: number): number {
    return this.series.data.first[id]!;
  }

  metricOf(id: number): Metric {
    return this.channels.all[this.channelOf(id)]!.entry.metric;
  }

  partOf(id: number): Part {
    return this.channels.all[this.channelOf(id)]!.part;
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

  /** The id of a live series, or `NOT_FOUND`. */
  findLive(channel: number, labelSet: number): number {
    const id = this.series.find(channel, labelSet);
    return id !== NOT_FOUND && this.flags[id]! & LIVE ? id : NOT_FOUND;
  }

  discard(): void {
    const { flags } = this;
    for (let id = 0, count = this.series.count; id < count; id++) flags[id]! &= ~OPEN_FLAGS;
    this.exemplars = undefined;
  }

  /**
   * Makes the staged values current. Returns `LIVE` or `STAMPED` if the live series changed, and `ENDING` if some end.
   * @param relabelled All that were live end, since their common labels have changed.
   */
  commit(relabelled: boolean): number {
    // What is not staged loses its baseline, so the columns can change places and no value need be copied.
    const previous = this.values;
    this.values = this.pending;
    this.pending = this.previous;
    this.previous = previous;
    let outcome = 0;
    this.knownCount = 0;
    inStretches(this.count, (from, to) => (outcome |= this.#commitFlags(from, to, relabelled)));
    return outcome;
  }

  #commitFlags(from: number, to: number, relabelled: boolean): number {
    const { flags, previous } = this;
    let outcome = 0;
    let known = 0;
    for (let id = from; id < to; id++) {
      const before = flags[id]!;
      let after = 0;
      if (before & STAGED) {
        if (!(before & KNOWN)) previous[id] = NaN;
        after = KNOWN | (before & WITHHELD ? 0 : LIVE) | (before & STAGED_WITH_TIME ? STAMPED : 0);
        known++;
      }
      // A marker at our time would put a series that has its own out of order.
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
      flags[id] = (before & ~(LIVE | STAMPED | ENDING)) | ((before & (LIVE | STAMPED)) === LIVE ? ENDING : 0);
    }
  }

  /** By series: whether it has a baseline, and so outlives a compaction. */
  *known(): Generator<void, Uint8Array> {
    const { flags } = this;
    const keep = new Uint8Array(this.count);
    yield* stepsOver(keep.length, (from, to) => {
      for (let id = from; id < to; id++) keep[id] = flags[id]! & KNOWN;
    });
    return keep;
  }

  *prepareCompaction({ series, channels, labelSets }: Layout): Preparation {
    const compactLabelSets = yield* this.labelSets.prepareCompaction(labelSets);
    const compactSeries = yield* this.series.prepareCompaction(series, channels, labelSets);
    const flags = reordered(this.flags, series);
    yield;
    // With no collection open, `pending` is free to take the values. The three columns then change places.
    reorderInto(this.pending, this.values, series);
    const times = new Map<(typeof TIME_COLUMNS)[number], Float64Array>();
    for (const name of TIME_COLUMNS) {
      yield;
      times.set(name, reordered(this[name], series));
    }
    return () => {
      this.channels.compact(channels);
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
