import { NOT_FOUND } from "../bytes/hash-slots.js";
import { findPair, PairSet } from "../bytes/pair-set.js";
import { compacted, grown, sharedArray, trimmed, type Renumbering } from "../bytes/shared-array.js";
import { Channels } from "./channels.js";
import { Column } from "./column.js";
import { LabelSets } from "./label-sets.js";
import { planLayout } from "./layout.js";
import { Listing, type Run } from "./listing.js";
import { seal, type Points } from "./points.js";
import type { Exemplar, Labels, Metric, Part, StartTimes } from "../model/metric.js";

/** The open collection gave the series a value. */
export const STAGED = 1;
/** The open collection keeps the series back: the queue budget has folded it into another. */
export const WITHHELD = 2;
const STAGED_WITH_TIME = 4;
/** The last committed collection had the series, so `values` holds its baseline. */
export const KNOWN = 8;
/** Backends hold the series as current. */
export const LIVE = 16;
const STAMPED = 32;
const ENDING = 64;
const OPEN_FLAGS = STAGED | WITHHELD | STAGED_WITH_TIME;

/** What is particular to one committed collection. */
export interface Commit {
  readonly timeMs: number;
  /** The labels that all its points share, such as the role. */
  readonly commonLabels: Labels;
  readonly starts: StartTimes;
}

/** The compaction that frees vanished series runs once they are this share of the live ones. */
export const GARBAGE_SHARE = 0.5;
/** Below this, sorting saves less than it costs. */
const SORT_FROM_SERIES = 5000;

/** The first value of a collection wins, unless `sum` adds to it. For hot loops that hold a table's columns. */
export function stage(flags: Uint8Array, staged: Float64Array, id: number, value: number, sum: boolean): void {
  const before = flags[id]!;
  if (!(before & STAGED)) {
    flags[id] = before | STAGED;
    staged[id] = value;
  } else if (sum) staged[id]! += value;
}

/**
 * The series of one endpoint, as columns in shared memory. A collection stages values, and `commit` makes them
 * current all at once. Ids are stable until `compact`, so a source may remember them.
 */
export class SeriesTable {
  readonly channels = new Channels();
  readonly labelSets: LabelSets;
  readonly series = new PairSet();
  readonly live = new Listing();
  /** The series that the last `commit` or `endAll` ended. */
  readonly ended = new Listing();

  flags: Uint8Array = sharedArray(Uint8Array, 16);
  staged: Float64Array = sharedArray(Float64Array, 16);
  values: Float64Array = sharedArray(Float64Array, 16);
  /** The values before the last commit; NaN for a series that was new in it. */
  previous: Float64Array = sharedArray(Float64Array, 16);
  /** Timestamps of the series that bring their own, in milliseconds. As long as the last such series needs. */
  times: Float64Array = sharedArray(Float64Array, 0);
  previousTimes: Float64Array = sharedArray(Float64Array, 0);
  exemplars = new Map<number, Exemplar>();

  last: Commit | undefined;
  beforeLast: Commit | undefined;
  /** The latest collection failed, so the values are not current. */
  failing = false;
  /** Rises with each `compact`. */
  generation = 0;
  /** While a reader holds a pin, ids stay as they are. */
  pins = 0;

  #knownCount = 0;
  #sortedCount = 0;
  readonly #renumberingListeners = new Set<(series: Renumbering) => void>();

  constructor(reservedKeys: ReadonlySet<string>) {
    this.labelSets = new LabelSets(reservedKeys);
  }

  /** The current series of a gauge or counter, hidden ones included. */
  columns(metric: Metric): Column[] {
    return this.live.runs.filter((run) => run.entry.metric.name === metric.name).map((run) => this.column(run));
  }

  /** @param run One of `live.runs`. */
  column(run: Run): Column {
    const { live, series, values, previous } = this;
    return new Column(this, run, { order: live.order, labelSetOf: series.data.second, values, previous });
  }

  /** The current value of the series with exactly these labels, found without a scan. */
  value(metric: Metric, labels: Labels): number | undefined {
    const channel = this.channels.find(metric);
    return channel === undefined ? undefined : this.liveValue(channel, this.labelSets.lookup(labels));
  }

  /** Looks up the series of a metric by label set. */
  finder(metric: Metric, which: "values" | "previous"): (labelSet: number) => number | undefined {
    const channel = this.channels.find(metric);
    return (labelSet) => (channel === undefined ? undefined : this.liveValue(channel, labelSet, which));
  }

  /** For writers: the series of `live` or `ended`. They hold until the change that has this table is published. */
  points(listing: Listing): Points {
    const { series, values, previous, times, previousTimes, exemplars } = this;
    const { arena, offsets } = this.labelSets.data;
    const simple = exemplars.size === 0 && listing.runs.every((run) => !run.composite && !run.stamped);
    const parts = simple ? undefined : this.channels.all.map((channel) => channel.part);
    return seal({
      order: listing.order,
      labelSets: { arena, offsets },
      labelSetOf: series.data.second,
      values,
      previous,
      details: parts && { channelOf: series.data.first, parts, times, previousTimes, exemplars },
    });
  }

  seriesOf(metric: Metric, part: Part, labelSet: number): number {
    const id = this.series.intern(this.channels.idOf(metric, part), labelSet);
    if (id >= this.flags.length) this.flags = grown(this.flags, id + 1);
    if (id >= this.staged.length) this.staged = grown(this.staged, id + 1);
    if (id >= this.values.length) this.values = grown(this.values, id + 1);
    if (id >= this.previous.length) this.previous = grown(this.previous, id + 1);
    return id;
  }

  liveValue(channel: number, labelSet: number, which: "values" | "previous" = "values"): number | undefined {
    const id = findPair(this.series.data, channel, labelSet);
    return id !== NOT_FOUND && this.flags[id]! & LIVE ? this[which][id] : undefined;
  }

  stage(id: number, value: number, sum: boolean): void {
    stage(this.flags, this.staged, id, value, sum);
  }

  stageTime(id: number, timeMs: number): void {
    if (this.flags[id]! & STAGED_WITH_TIME) return;
    this.times = grown(this.times, id + 1);
    this.previousTimes = grown(this.previousTimes, id + 1);
    this.previousTimes[id] = this.times[id]!;
    this.times[id] = timeMs;
    this.flags[id]! |= STAGED_WITH_TIME;
  }

  /** Drops what the open collection staged. */
  discard(): void {
    const { flags } = this;
    for (let id = 0, count = this.series.count; id < count; id++) flags[id]! &= ~OPEN_FLAGS;
    this.exemplars.clear();
  }

  /** Makes the staged values current. Series that were live and are not staged end; all do if `commonLabels` differ. */
  commit(commit: Commit): void {
    // What is not staged loses its baseline, so the columns can change places and no value need be copied.
    [this.previous, this.values, this.staged] = [this.values, this.staged, this.previous];
    const { flags, previous } = this;
    const relabelled = this.last?.commonLabels !== commit.commonLabels;
    let changed = 0;
    let ending = 0;
    let known = 0;
    for (let id = 0, count = this.series.count; id < count; id++) {
      const before = flags[id]!;
      let after = 0;
      if (before & STAGED) {
        if (!(before & KNOWN)) previous[id] = NaN;
        after = KNOWN | (before & WITHHELD ? 0 : LIVE) | (before & STAGED_WITH_TIME ? STAMPED : 0);
        known++;
      }
      changed |= (before ^ after) & (LIVE | STAMPED);
      // A marker at our time would put a series that has its own out of order.
      if ((before & (LIVE | STAMPED)) === LIVE && (relabelled || !(after & LIVE))) after |= ending = ENDING;
      flags[id] = after;
    }
    this.#knownCount = known;
    this.beforeLast = this.last;
    this.last = commit;
    this.failing = false;
    if (changed) this.#list(this.live, LIVE);
    if (ending) this.#list(this.ended, ENDING);
    else this.ended.runs = [];
    if (ending && !relabelled) this.#spareRetyped();
  }

  /** Ends every live series. They keep their baselines, so deltas go on from there if the endpoint comes back. */
  endAll(): void {
    const { flags } = this;
    for (let id = 0, count = this.series.count; id < count; id++) {
      const before = flags[id]!;
      flags[id] = (before & ~(LIVE | STAMPED | ENDING)) | ((before & (LIVE | STAMPED)) === LIVE ? ENDING : 0);
    }
    this.live.runs = [];
    this.#list(this.ended, ENDING);
  }

  /** Tells a source that remembers series ids how `compact` changed them. */
  onRenumbering(listener: (series: Renumbering) => void): void {
    this.#renumberingListeners.add(listener);
  }

  /**
   * Frees what has vanished and sorts the rest, once enough has come or gone. The first collection is spared that.
   * No collection may be open, and no worker reading.
   */
  async compact(): Promise<void> {
    const { count } = this.series;
    const outgrown = (size: number, base: number): boolean => size > base * (1 + GARBAGE_SHARE) + 256;
    const unsorted = this.beforeLast !== undefined && count > SORT_FROM_SERIES && outgrown(count, this.#sortedCount);
    if (this.pins > 0 || !(unsorted || outgrown(Math.max(count, this.labelSets.count), this.#knownCount))) return;

    const keep = new Uint8Array(count);
    for (let id = 0; id < count; id++) keep[id] = this.flags[id]! & KNOWN;
    const { series, channels, labelSets } = await planLayout(
      this.series,
      keep,
      this.channels.all.length,
      this.labelSets,
    );
    if (this.pins > 0) return;
    this.channels.compact(channels);
    this.labelSets.compact(labelSets);
    this.series.compact(series, channels, labelSets);
    this.flags = compacted(this.flags, series);
    this.staged = trimmed(this.staged, series.count);
    this.values = compacted(this.values, series);
    this.previous = compacted(this.previous, series);
    this.times = compacted(this.times, series);
    this.previousTimes = compacted(this.previousTimes, series);
    this.#sortedCount = series.count;
    this.#list(this.live, LIVE);
    this.ended.runs = [];
    this.generation++;
    for (const listener of this.#renumberingListeners) listener(series);
  }

  /** A metric that changed its kind goes on under its name, and a marker would clash with its new value. */
  #spareRetyped(): void {
    const kinds = new Map(this.live.runs.map(({ entry: { metric } }) => [metric.name, metric.kind]));
    this.ended.runs = this.ended.runs.filter(
      ({ entry: { metric } }) => (kinds.get(metric.name) ?? metric.kind) === metric.kind,
    );
  }

  #list(listing: Listing, wanted: number): void {
    listing.build(this.series.data, this.channels.all, this.flags, wanted, wanted === LIVE ? STAMPED : 0);
  }
}
