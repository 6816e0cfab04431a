import { GONE, type Renumbering } from "../bytes/shared-array.js";
import { forEachChunk } from "../bytes/chunks.js";
import type { Column } from "../store/column.js";
import type { SeriesTable } from "../store/series-table.js";
import { copyOf, Scratch } from "./by-label-set.js";
import { MINUTE } from "./promql.js";

/** Growth is measured from one such span to the next. */
export const SPAN_MS = 15 * MINUTE;
/** A queue's pace is taken over one to two of these. */
const PACE_MS = 2.5 * MINUTE;

/** The update that last had the queue, and its depth then. */
const SEEN = 0;
const DEPTH = 1;
/** When a message last left, with the broker's counter and the most that had left by then. */
const MOVED_MS = 2;
const COUNTER = 3;
const LEFT = 4;
/** Where the pace is taken from, and the depth that it will be taken from next. */
const PACE_FROM_MS = 5;
const PACE_FROM = 6;
const PACE_NEXT = 7;
/** The lowest depth in this span, and the first in this span and the one before. */
const LOWEST = 8;
const SPAN_FIRST = 9;
const EARLIER_FIRST = 10;
const WIDTH = 11;

/** For each row, the depth and the counter that an update brings. */
const arriving = new Scratch(Float64Array);
/** What an update has found so far: the earliest `MOVED_MS`, and the highest rise of `LOWEST`. */
const extremes = new Float64Array(2);
const [EARLIEST_MS, MAX_GAIN] = [0, 1];

/** What tells that messages leave the queues of a table. */
export interface Departures {
  /** By label set; NaN where it is not known. */
  readonly counters: Float64Array;
  /** What an absent counter stands for. */
  readonly absent: number;
  /** They count arrivals, as Solace's do. */
  readonly areArrivals: boolean;
  /** How much older they are than the depths. A standstill is known only up to then. */
  readonly ageMs: number;
  /** Messages that no counter shows may have left any queue. */
  readonly mayHaveMoved: boolean;
}

const UNCOUNTED: Departures = {
  counters: new Float64Array(0),
  absent: NaN,
  areArrivals: false,
  ageMs: 0,
  mayHaveMoved: true,
};

/** Since when nothing has left a queue, and what the counters said then. */
export interface Standstill {
  readonly movedMs: number;
  readonly counter: number;
  readonly left: number;
}

/** A row of recent history for each queue of a table that holds messages, found by its label set. */
export class QueueRows {
  /** Where each label set's row starts. Nothing is stored at 0, which stands for none. */
  #rowOf = new Int32Array(0);
  #cells = new Float64Array(0);
  #end = WIDTH;
  #free: number[] = [];
  #updates = 1;
  #nowMs = NaN;
  #countedMs = NaN;
  #paceMs = NaN;
  #spanMs = NaN;
  /** How long the span before this one was. */
  #earlierSpanMs = NaN;
  /** The highest of these figures, over all queues. */
  readonly most = { stood: 0, growth: 0, pace: Infinity };
  /** The label sets of the deepest queues. */
  deepest: number[] = [];

  constructor(readonly table: SeriesTable) {
    table.onRenumbering((_, labelSets) => this.#renumber(labelSets));
  }

  get knowsGrowth(): boolean {
    return !Number.isNaN(this.#earlierSpanMs);
  }

  forget(): void {
    this.#updates++;
    this.#paceMs = this.#spanMs = this.#earlierSpanMs = NaN;
  }

  update(depths: Column, departures: Departures | undefined, nowMs: number): void {
    this.#makeRoom(depths.length);
    this.#updates++;
    this.#nowMs = nowMs;
    this.#countedMs = nowMs - (departures?.ageMs ?? 0);
    const [isNewPace, isNewSpan] = [!(nowMs - this.#paceMs < PACE_MS), !(nowMs - this.#spanMs < SPAN_MS)];
    if (isNewSpan) [this.#earlierSpanMs, this.#spanMs] = [nowMs - this.#spanMs, nowMs];
    const counted = departures ?? UNCOUNTED;
    const { labelSets, values } = copyOf(depths);
    const byRow = arriving.take((this.#end / WIDTH + depths.length) * 2).fill(0, 0, (this.#end / WIDTH) * 2);
    forEachChunk(depths.length, (from, to) => this.#sortIn(labelSets, values, from, to, counted.counters, byRow));
    this.#grow(depths.length);
    extremes.set([nowMs, 0]);
    forEachChunk(this.#end / WIDTH, (from, to) => this.#take(byRow, from, to, counted, isNewSpan));
    if (isNewPace) this.#nextPace();
    this.most.stood = Math.ceil((nowMs - extremes[EARLIEST_MS]!) / 1000);
    this.most.growth = Math.ceil((extremes[MAX_GAIN]! * SPAN_MS) / this.#earlierSpanMs);
  }

  /** Rows are in another order than series, and a visit to each out of its turn would miss the processor's cache. */
  #sortIn(
    labelSets: Int32Array,
    depths: Float64Array,
    from: number,
    to: number,
    counters: Float64Array,
    byRow: Float64Array,
  ): void {
    const rowOf = this.#rowOf;
    for (let index = from; index < to; index++) {
      const labelSet = labelSets[index]!;
      const depth = depths[index]!;
      if (depth > 0) {
        const at = ((rowOf[labelSet] || this.#claim(labelSet)) / WIDTH) << 1;
        byRow[at] = depth;
        byRow[at + 1] = labelSet < counters.length ? counters[labelSet]! : NaN;
      } else if (rowOf[labelSet]) this.#release(labelSet);
    }
  }

  #take(byRow: Float64Array, from: number, to: number, departures: Departures, isNewSpan: boolean): void {
    const { absent, areArrivals, mayHaveMoved } = departures;
    const update = this.#updates;
    const nowMs = this.#nowMs;
    const cells = this.#cells;
    for (let row = from * WIDTH, at = from * 2; at < to * 2; row += WIDTH, at += 2) {
      const depth = byRow[at]!;
      if (depth === 0) continue;
      const isNew = cells[row + SEEN] !== update - 1;
      if (isNew) {
        cells[row + COUNTER] = cells[row + PACE_NEXT] = cells[row + SPAN_FIRST] = NaN;
        cells[row + PACE_FROM_MS] = nowMs;
        cells[row + PACE_FROM] = depth;
      }
      if (isNew || isNewSpan) {
        cells[row + EARLIER_FIRST] = cells[row + SPAN_FIRST]!;
        cells[row + LOWEST] = cells[row + SPAN_FIRST] = depth;
      } else if (depth < cells[row + LOWEST]!) cells[row + LOWEST] = depth;

      let counter = byRow[at + 1]!;
      if (Number.isNaN(counter)) counter = absent;
      // Solace counts arrivals less often than it gives the depth. The difference wobbles, so its peak counts.
      const left = areArrivals ? counter - depth : counter;
      const stands = counter >= cells[row + COUNTER]! && left <= cells[row + LEFT]! && depth >= cells[row + DEPTH]!;
      if (!stands || mayHaveMoved) {
        cells[row + MOVED_MS] = nowMs;
        cells[row + COUNTER] = counter;
        cells[row + LEFT] = left;
      }
      cells[row + SEEN] = update;
      cells[row + DEPTH] = depth;
      if (cells[row + MOVED_MS]! < extremes[EARLIEST_MS]!) extremes[EARLIEST_MS] = cells[row + MOVED_MS]!;
      const gain = cells[row + LOWEST]! - cells[row + EARLIER_FIRST]!;
      if (gain > extremes[MAX_GAIN]!) extremes[MAX_GAIN] = gain;
    }
  }

  #nextPace(): void {
    const cells = this.#cells;
    for (let row = WIDTH; row < this.#end; row += WIDTH) {
      if (cells[row + PACE_NEXT]! > 0) {
        cells[row + PACE_FROM_MS] = this.#paceMs;
        cells[row + PACE_FROM] = cells[row + PACE_NEXT]!;
      }
      cells[row + PACE_NEXT] = cells[row + DEPTH]!;
    }
    this.#paceMs = this.#nowMs;
  }

  /** NaN for a queue that is empty or has gone, as is each of the figures below. */
  depth(labelSet: number): number {
    return this.#cell(labelSet, SEEN) === this.#updates ? this.#cell(labelSet, DEPTH) : NaN;
  }

  /** Seconds since a message was last seen to leave. */
  stood(labelSet: number): number {
    if (Number.isNaN(this.#cell(labelSet, COUNTER))) return NaN;
    return Math.round(Math.max(0, this.#countedMs - this.#cell(labelSet, MOVED_MS)) / 1000);
  }

  /** The change of depth per second. */
  pace(labelSet: number): number {
    const gain = this.depth(labelSet) - this.#cell(labelSet, PACE_FROM);
    return (gain * 1000) / (this.#nowMs - this.#cell(labelSet, PACE_FROM_MS));
  }

  /** By how much in a span even its lowest depth has risen, so that bursts which drain again do not count. */
  growth(labelSet: number): number {
    const gain = this.#cell(labelSet, LOWEST) - this.#cell(labelSet, EARLIER_FIRST);
    return Math.round((gain * SPAN_MS) / this.#earlierSpanMs);
  }

  standstill(labelSet: number): Standstill {
    const [movedMs, counter, left] = [MOVED_MS, COUNTER, LEFT].map((field) => this.#cell(labelSet, field));
    return { movedMs: movedMs!, counter: counter!, left: left! };
  }

  /** Goes on with an earlier standstill, if the counters show that nothing has left since. */
  resume(labelSet: number, { movedMs, counter, left }: Standstill): void {
    if (this.#cell(labelSet, COUNTER) < counter || this.#cell(labelSet, LEFT) > left) return;
    this.#cells.set([movedMs, counter, left], this.#rowOf[labelSet]! + MOVED_MS);
    this.most.stood = Math.max(this.most.stood, this.stood(labelSet));
  }

  #cell(labelSet: number, field: number): number {
    const row = this.#rowOf[labelSet];
    return row ? this.#cells[row + field]! : NaN;
  }

  #makeRoom(queues: number): void {
    const [known, { count }] = [this.#rowOf, this.table.labelSets];
    if (known.length < count) (this.#rowOf = new Int32Array(count + (known.length >> 1))).set(known);
    if (this.#cells.length === 0) this.#cells = new Float64Array((Math.min(queues, 128) + 1) * WIDTH);
  }

  /** Pages that are never written cost no memory, so room for every queue is cheaper than growing step by step. */
  #grow(queues: number): void {
    const known = this.#cells;
    if (this.#end <= known.length) return;
    (this.#cells = new Float64Array(Math.ceil(Math.max(this.#end / WIDTH, queues) * 1.5) * WIDTH)).set(known);
  }

  /** A row at the end gets its cells from `#grow`. They are zero, which is no update's number. */
  #claim(labelSet: number): number {
    const freed = this.#free.pop();
    if (freed) this.#cells[freed + SEEN] = NaN;
    return (this.#rowOf[labelSet] = freed ?? (this.#end += WIDTH) - WIDTH);
  }

  #release(labelSet: number): void {
    if (this.#rowOf[labelSet]) this.#free.push(this.#rowOf[labelSet]);
    this.#rowOf[labelSet] = 0;
  }

  #renumber({ ids, count }: Renumbering): void {
    const rowOf = new Int32Array(count);
    for (let labelSet = 0; labelSet < Math.min(ids.length, this.#rowOf.length); labelSet++) {
      if (ids[labelSet] === GONE) this.#release(labelSet);
      else rowOf[ids[labelSet]!] = this.#rowOf[labelSet]!;
    }
    this.#rowOf = rowOf;
    this.deepest = this.deepest.map((labelSet) => ids[labelSet] ?? GONE);
  }
}
