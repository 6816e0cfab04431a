/**
 * Finds the few highest of a metric's series, of which there may be one for each of 200,000 queues. Each step narrows
 * a list of label sets in a plain loop over typed arrays.
 */
import type { Metric } from "../model/metric.js";
import type { Column } from "../store/column.js";
import type { SeriesTable } from "../store/series-table.js";
import { copyOf, Scratch } from "./by-label-set.js";
import { DIFFERS, type Selector } from "./selector.js";
import type { View } from "./view.js";
import { waitingIn } from "./waiting.js";

/** The most queues or limits that one check follows. */
export const MAX_SUBJECTS = 50;
/** One that is followed gives up its place only to one this much worse, so that near-ties do not swap each round. */
const STEADINESS = 2;
/** Only the highest have their labels looked at. If the selector refuses some this many times, all are looked at. */
const HOPEFUL_TRIES = 3;

/** A number that is worked out for each series of a metric. */
export interface Measure {
  readonly of: Metric;
  /** None of a table's is higher, which mostly saves the search. */
  atMost(view: View, table: SeriesTable): number;
  /** Writes it for each series of the column, whose label sets are given. */
  fill(view: View, column: Column, labelSets: Int32Array, values: Float64Array): void;
}

export interface Search {
  /** Series must be above this. */
  readonly floor: number;
  /** Default: the values of the selector's metric. */
  readonly measure?: Measure;
  readonly exceptWaiting?: boolean;
  /** Gives the test that a table's label sets must pass too. */
  readonly narrow?: (view: View, table: SeriesTable) => (labelSet: number, value: number) => boolean;
}

/** The label sets that were found before. One that is `pinned` keeps its place against any newcomer. */
export type Followed = (table: SeriesTable) => {
  readonly steady: readonly number[];
  readonly pinned?: readonly number[];
};

export interface Found {
  readonly table: SeriesTable;
  readonly labelSet: number;
  readonly value: number;
  readonly rank: number;
}

const scratch = { ids: new Scratch(Int32Array), values: new Scratch(Float64Array), ranks: new Scratch(Float64Array) };

/** The highest series, in no order, and how many there are. The count may include some that `selector` refuses. */
export function highest(
  view: View,
  selector: Selector,
  search: Search,
  followed?: Followed,
): { found: Found[]; count: number } {
  const { floor, measure, exceptWaiting, narrow } = search;
  const found: Found[] = [];
  let count = 0;
  for (const { table, column } of view.places(measure?.of ?? selector.metric)) {
    if (measure && measure.atMost(view, table) <= floor) continue;
    const values = scratch.values.take(table.labelSets.count);
    let ids = above(view, column, search, values);
    if (ids.length > 0 && narrow) ids = kept(ids, values, narrow(view, table));
    const waiting = ids.length > 0 && exceptWaiting && waitingIn(view, table);
    if (waiting) ids = kept(ids, values, (id) => !waiting.has(id));
    if (ids.length === 0) continue;

    const ranks = ranksOf(values.subarray(0, table.labelSets.count), followed?.(table));
    const verdicts = selector.verdictsOf(table);
    const admits = (id: number): boolean => selector.admits(table, id, verdicts);
    let best = topOf(ranks, (ids = unrefused(ids, verdicts)));
    for (let tries = 1; best.filter(admits).length < best.length; tries++) {
      ids = tries < HOPEFUL_TRIES ? unrefused(ids, verdicts) : kept(ids, values, admits);
      best = topOf(ranks, ids);
    }
    count += ids.length;
    for (const labelSet of best) found.push({ table, labelSet, value: values[labelSet]!, rank: ranks[labelSet]! });
  }
  if (found.length > MAX_SUBJECTS) found.sort((a, b) => b.rank - a.rank).length = MAX_SUBJECTS;
  return { found, count };
}

/** The label sets whose figures are above the floor. Those figures go into `byLabelSet`. */
function above(view: View, column: Column, { floor, measure }: Search, byLabelSet: Float64Array): Int32Array {
  const { labelSets, values } = copyOf(column);
  measure?.fill(view, column, labelSets, values);
  const ids = scratch.ids.take(column.length);
  return ids.subarray(0, pickAbove(labelSets, values, column.length, floor, ids, byLabelSet));
}

function pickAbove(
  labelSets: Int32Array,
  values: Float64Array,
  length: number,
  floor: number,
  ids: Int32Array,
  byLabelSet: Float64Array,
): number {
  let count = 0;
  for (let at = 0; at < length; at++) {
    if (values[at]! > floor) byLabelSet[(ids[count++] = labelSets[at]!)] = values[at]!;
  }
  return count;
}

function kept(ids: Int32Array, values: Float64Array, test: (id: number, value: number) => boolean): Int32Array {
  let count = 0;
  for (let at = 0; at < ids.length; at++) if (test(ids[at]!, values[ids[at]!]!)) ids[count++] = ids[at]!;
  return ids.subarray(0, count);
}

function unrefused(ids: Int32Array, verdicts: Uint8Array): Int32Array {
  let count = 0;
  for (let at = 0; at < ids.length; at++) if (verdicts[ids[at]!] !== DIFFERS) ids[count++] = ids[at]!;
  return ids.subarray(0, count);
}

function ranksOf(values: Float64Array, followed?: ReturnType<Followed>): Float64Array {
  if (!followed) return values;
  const ranks = scratch.ranks.take(values.length);
  ranks.set(values);
  for (const id of followed.steady) if (id >= 0) ranks[id] = values[id]! * STEADINESS;
  for (const id of followed.pinned ?? []) if (id >= 0) ranks[id] = Number.MAX_VALUE;
  return ranks;
}

/** The ids with the highest ranks, in no order. They are gathered in a heap with the lowest of them at its root. */
function topOf(ranks: Float64Array, ids: Int32Array): number[] {
  const heap: number[] = [];
  for (let at = 0; at < Math.min(ids.length, MAX_SUBJECTS); at++) heap.push(ids[at]!);
  if (ids.length <= MAX_SUBJECTS) return heap;
  for (let place = MAX_SUBJECTS >> 1; place >= 0; place--) sink(heap, ranks, heap[place]!, place);
  for (let at = MAX_SUBJECTS; (at = nextAbove(ranks, ids, at, ranks[heap[0]!]!)) < ids.length; at++)
    sink(heap, ranks, ids[at]!, 0);
  return heap;
}

function nextAbove(ranks: Float64Array, ids: Int32Array, from: number, rank: number): number {
  let at = from;
  while (at < ids.length && !(ranks[ids[at]!]! > rank)) at++;
  return at;
}

function sink(heap: number[], ranks: Float64Array, id: number, from: number): void {
  let place = from;
  for (let child = 2 * place + 1; child < MAX_SUBJECTS; child = 2 * place + 1) {
    if (child + 1 < MAX_SUBJECTS && ranks[heap[child + 1]!]! < ranks[heap[child]!]!) child++;
    if (ranks[heap[child]!]! >= ranks[id]!) break;
    heap[place] = heap[child]!;
    place = child;
  }
  heap[place] = id;
}
