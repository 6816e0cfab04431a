/**
 * Copies a metric's per-queue values, from whichever broker endpoint reported them, into an array indexed by queue (the
 * id of its label set in the table of depths).
 */
import type { Metric } from "../model/metric.js";
import type { Column } from "../store/column.js";
import type { SeriesTable } from "../store/series-table.js";

/** A pass over the queues of a table may yield to the event loop after each chunk of this many. */
export const QUEUES_PER_YIELD = 2048;

/** A reusable array of numbers. Its contents are valid until the next `take`. */
export class Scratch {
  #values = new Float64Array(0);

  take(length: number, initial: number): Float64Array {
    if (this.#values.length < length) this.#values = new Float64Array(Math.ceil(length * 1.1));
    return this.#values.fill(initial, 0, length);
  }
}

/** The arrays of the last large table that was processed, for the next one to use. */
let spareScratches: Map<Scratch, Scratch> | undefined;
let copiedIds = new Int32Array(0);
let copiedValues = new Float64Array(0);

export class Inputs {
  /**
   * For each other series table, maps the ids of its label sets to the ids of the same label sets in `this.table`, plus
   * one. Zero means not yet looked up.
   */
  readonly #idsFrom = new Map<SeriesTable, { generations: number; ids: Int32Array }>();

  #ownScratches: Map<Scratch, Scratch> | undefined;

  constructor(private readonly table: SeriesTable) {}

  /**
   * Returns an array with one number for each label set. Small tables share `scratch`. A large table has an array of
   * its own until `release`, because another broker may be processed while a pass over the large table has yielded.
   */
  filled(scratch: Scratch, initial: number): Float64Array {
    const { count } = this.table.labelSets;
    if (count <= QUEUES_PER_YIELD) return scratch.take(count, initial);
    if (!this.#ownScratches) [this.#ownScratches, spareScratches] = [spareScratches, undefined];
    const own = (this.#ownScratches ??= new Map<Scratch, Scratch>());
    if (!own.has(scratch)) own.set(scratch, new Scratch());
    return own.get(scratch)!.take(count, initial);
  }

  /** Call when the arrays that `filled` and `read` have returned are no longer needed. */
  release(): void {
    spareScratches = this.#ownScratches ?? spareScratches;
    this.#ownScratches = undefined;
  }

  /**
   * Returns the metric's value for each label set, with `absent` where a label set has no series. Returns `undefined`
   * if the metric has no series at all.
   */
  read(metric: Metric, from: readonly SeriesTable[], scratch: Scratch, absent = NaN): Float64Array | undefined {
    let values: Float64Array | undefined;
    for (const table of from) {
      for (const column of table.columns(metric)) {
        this.#copy(column, (values ??= this.filled(scratch, absent)));
      }
    }
    return values;
  }

  #copy(column: Column, into: Float64Array): void {
    const { length, table } = column;
    if (copiedIds.length < length) {
      copiedIds = new Int32Array(Math.ceil(length * 1.25));
      copiedValues = new Float64Array(copiedIds.length);
    }
    column.copyTo(copiedIds, copiedValues);
    if (table !== this.table) this.#translate(table, copiedIds, length);
    scatter(copiedIds, copiedValues, length, into);
  }

  #translate(from: SeriesTable, labelSets: Int32Array, length: number): void {
    const generations = from.generation + this.table.generation;
    let known = this.#idsFrom.get(from);
    if (known?.generations !== generations || known.ids.length < from.labelSets.count) {
      const ids = new Int32Array(Math.ceil(from.labelSets.count * 1.05));
      if (known?.generations === generations) ids.set(known.ids);
      this.#idsFrom.set(from, (known = { generations, ids }));
    }
    const { ids } = known;
    for (let index = 0; index < length; index++) {
      const id = labelSets[index]!;
      labelSets[index] = (ids[id] ||= this.table.labelSets.idFrom(from.labelSets, id, false) + 1) - 1;
    }
  }
}

function scatter(ids: Int32Array, values: Float64Array, length: number, into: Float64Array): void {
  for (let index = 0; index < length; index++) if (ids[index]! >= 0) into[ids[index]!] = values[index]!;
}

/** For each metric's name, one bit for each call of `hasAnyOf` that included the metric. */
const groupsByName = new Map<string, number>();
let groupCount = 0;
/** The bits of all the metrics in a table. They are valid for as long as the table's list of series is `runs`. */
const groupsByTable = new WeakMap<SeriesTable, { runs: unknown; groups: number }>();

function groupsIn(table: SeriesTable): number {
  const { runs } = table.live;
  const known = groupsByTable.get(table);
  if (known?.runs === runs) return known.groups;
  let groups = 0;
  for (const { entry } of runs) groups |= groupsByName.get(entry.metric.name) ?? 0;
  groupsByTable.set(table, { runs, groups });
  return groups;
}

/**
 * Returns a test of whether a table has a series of any of these metrics, which is cheaper than looking each one up.
 * Call it only while a module is loaded.
 */
export function hasAnyOf(metrics: readonly Metric[]): (table: SeriesTable) => boolean {
  const bit = 1 << groupCount++;
  for (const { name } of metrics) groupsByName.set(name, (groupsByName.get(name) ?? 0) | bit);
  return (table) => (groupsIn(table) & bit) !== 0;
}

/** Finds the label sets of a table that contain a word, and looks at each label set only once. */
export class LabelSetSearch {
  #generation = -1;
  #searched = 0;
  #found: number[] = [];

  constructor(private readonly word: Buffer) {}

  in({ labelSets, generation }: SeriesTable): readonly number[] {
    if (generation !== this.#generation) [this.#generation, this.#searched, this.#found] = [generation, 0, []];
    for (let id = this.#searched; (id = labelSets.nextContaining(this.word, id)) >= 0; id++) this.#found.push(id);
    this.#searched = labelSets.count;
    return this.#found;
  }
}
