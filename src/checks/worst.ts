/**
 * Searches the series of a metric that may have one for each of 200,000 queues. Each stage narrows a list of label set
 * ids in a plain loop over typed arrays, and labels are decoded only for the series that are left.
 */
import { Leaders } from "../model/leaders.js";
import type { Metric } from "../model/metric.js";
import type { Column } from "../store/column.js";
import type { SeriesTable } from "../store/series-table.js";
import { copyOf, Scratch } from "./by-label-set.js";
import { DIFFERS, type Selector } from "./selector.js";
import type { View } from "./view.js";
import { waitingIn } from "./waiting.js";

/** The number of series that `highest` returns. */
export const MAX_SUBJECTS = 50;
/** A series that was chosen before loses its place only to one this many times higher, so near-ties do not swap. */
export const STEADINESS = 2;

/** A value that the gateway computes for each series of a metric. */
export interface Measure {
  readonly of: Metric;
  /** An upper bound for the values of a table. If it is below the threshold, the table is not searched. */
  atMost(view: View, table: SeriesTable): number;
  /** Writes the value of each series of the column, whose label sets are given. NaN means unknown. */
  fill(view: View, column: Column, labelSets: Int32Array, values: Float64Array): void;
}

export interface Search {
  /** A series is found if its value is above this, or with `below` if it is below this. */
  readonly floor: number;
  readonly below?: boolean;
  /** Default: the values of the selector's metric. */
  readonly measure?: Measure;
  /** Leaves out the queues whose messages wait by design. */
  readonly exceptWaiting?: boolean;
  /** Returns a further test for the label sets of a table. The test returns `undefined` if it cannot tell. */
  readonly narrow?: (view: View, table: SeriesTable) => (labelSet: number, value: number) => boolean | undefined;
}

export interface Found {
  readonly table: SeriesTable;
  readonly labelSet: number;
  readonly value: number;
}

/** The result of searching one column. Both arrays are scratch memory, valid until the next search. */
export interface Candidates {
  /** The label sets that were found. The selector may still refuse some of them. */
  readonly ids: Int32Array;
  /** Their values, indexed by label set. */
  readonly values: Float64Array;
}

const scratch = { ids: new Scratch(Int32Array), values: new Scratch(Float64Array) };

/** @param wanted `found` gives the series that are past the floor, and `unknown` those whose value is NaN. */
export function searchColumn(
  view: View,
  column: Column,
  { floor, below, measure, narrow, exceptWaiting }: Search,
  wanted: "found" | "unknown" = "found",
): Candidates {
  const { table, length } = column;
  const copy = copyOf(column);
  measure?.fill(view, column, copy.labelSets, copy.values);
  const values = scratch.values.take(table.labelSets.count);
  let ids: Int32Array = scratch.ids.take(length);
  const count =
    wanted === "found"
      ? pickPast(copy.labelSets, copy.values, length, floor, below ? -1 : 1, ids, values)
      : pickUnknown(copy.labelSets, copy.values, length, ids, values);
  ids = ids.subarray(0, count);
  if (ids.length > 0 && narrow) ids = filtered(ids, values, narrow(view, table));
  const waiting = ids.length > 0 && exceptWaiting && waitingIn(view, table);
  if (waiting) ids = filtered(ids, values, (id) => !waiting.has(id));
  return { ids, values };
}

/** The columns in which a search can find something. */
export function columnsToSearch(view: View, selector: Selector, { floor, below, measure }: Search): Column[] {
  return view
    .places(measure?.of ?? selector.metric)
    .filter(({ table }) => !measure || below || !(measure.atMost(view, table) <= floor))
    .map(({ column }) => column);
}

/**
 * The series with the highest values, highest first.
 * @param chosenBefore Gives the label sets of a table that the last search returned.
 */
export function highest(
  view: View,
  selector: Selector,
  search: Search,
  chosenBefore?: (table: SeriesTable) => { readonly steady: readonly number[] },
): { found: Found[] } {
  const leaders = new Leaders<Found>(MAX_SUBJECTS);
  for (const column of columnsToSearch(view, selector, search)) {
    const { table } = column;
    const { ids, values } = searchColumn(view, column, search);
    const matches = selector.matchesIn(table);
    const steady = new Set(chosenBefore?.(table).steady);
    for (let at = 0; at < ids.length; at++) {
      const labelSet = ids[at]!;
      const value = values[labelSet]!;
      if (value * STEADINESS <= leaders.floor || matches[labelSet] === DIFFERS) continue;
      const rank = steady.has(labelSet) ? value * STEADINESS : value;
      if (rank > leaders.floor && selector.admits(table, labelSet, matches))
        leaders.offer(rank, { table, labelSet, value });
    }
  }
  return { found: leaders.best };
}

function pickPast(
  labelSets: Int32Array,
  values: Float64Array,
  length: number,
  floor: number,
  sign: number,
  ids: Int32Array,
  byLabelSet: Float64Array,
): number {
  let count = 0;
  for (let at = 0; at < length; at++) {
    if (values[at]! * sign > floor * sign) byLabelSet[(ids[count++] = labelSets[at]!)] = values[at]!;
  }
  return count;
}

function pickUnknown(
  labelSets: Int32Array,
  values: Float64Array,
  length: number,
  ids: Int32Array,
  byLabelSet: Float64Array,
): number {
  let count = 0;
  for (let at = 0; at < length; at++) if (Number.isNaN(values[at])) byLabelSet[(ids[count++] = labelSets[at]!)] = NaN;
  return count;
}

/** Filters `ids` in place. */
function filtered(
  ids: Int32Array,
  values: Float64Array,
  test: (id: number, value: number) => boolean | undefined,
): Int32Array {
  let count = 0;
  for (let at = 0; at < ids.length; at++) if (test(ids[at]!, values[ids[at]!]!)) ids[count++] = ids[at]!;
  return ids.subarray(0, count);
}
