import type { PairSetData } from "../bytes/pair-set.js";
import { grown, sharedArray } from "../bytes/shared-array.js";
import { forEachChunk } from "../bytes/chunks.js";
import type { MetricPart, MetricEntry } from "./metric-parts.js";
import type { Columns } from "./columns.js";
import type { Part } from "../model/metric.js";

/**
 * The consecutive positions, from `from` to `to`, that the series of one metric occupy in a list of series that is
 * sorted by metric.
 */
export interface Run {
  readonly entry: MetricEntry;
  readonly from: number;
  readonly to: number;
  /** Whether these series bring their own timestamps. */
  readonly stamped: boolean;
  /**
   * Whether each point has several parts, as a histogram's does. The parts of one point are adjacent, with the buckets
   * first, in rising order.
   */
  readonly composite: boolean;
}

const NAMED_PARTS: readonly Part[] = ["value", "sum", "count", "created"];

function comparePart(a: Part, b: Part): number {
  const byName = NAMED_PARTS.indexOf(a) - NAMED_PARTS.indexOf(b);
  return byName === 0 && typeof a === "number" && typeof b === "number" ? a - b : byName;
}

/** A list of some of a table's series, grouped by metric. Within a metric, the series keep their order in the table. */
export interface Listing {
  readonly runs: readonly Run[];
  readonly length: number;
}

const NO_IDS = sharedArray(Int32Array, 0);
const NO_RUNS: readonly Run[] = [];

export class OrderedListing implements Listing {
  /** The series id at each position of the listing. */
  order: Int32Array = NO_IDS;
  runs: Run[] = [];
  #index: { runs: readonly Run[]; byName: Map<string, Run[]> } | undefined;

  get length(): number {
    return this.runs.at(-1)?.to ?? 0;
  }

  named(name: string): readonly Run[] {
    const { runs } = this;
    if (this.#index?.runs !== runs) {
      const byName = new Map<string, Run[]>();
      for (const run of runs) {
        const { name: own } = run.entry.metric;
        if (!byName.get(own)?.push(run)) byName.set(own, [run]);
      }
      this.#index = { runs, byName };
    }
    return this.#index.byName.get(name) ?? NO_RUNS;
  }

  /**
   * Lists the series that have the flag `wanted`, grouped by metric. A metric's series that carry their own timestamps
   * (the flag `stamped`) form a separate group.
   */
  build(
    { series: { data: series }, metricParts: { all: metricParts }, flags }: Columns,
    wanted: number,
    stamped: number,
  ): void {
    const entries = [...new Set(metricParts.map((metricPart) => metricPart.entry))];
    const positions = new Map(entries.map((entry, index) => [entry, index * 2]));
    const groupOf = Int32Array.from(metricParts, (metricPart) => positions.get(metricPart.entry)!);
    const { first: partIdOf, count } = series;

    const next = new Int32Array(entries.length * 2);
    const sorting = { flags, partIdOf, groupOf, next, wanted, stamped };
    forEachChunk(count, (from, to) => countGroups(sorting, from, to));
    this.runs = [];
    for (let group = 0, from = 0; group < next.length; group++) {
      const to = from + next[group]!;
      const entry = entries[group >> 1]!;
      const composite = entry.partCount > 1 || entry.idOf("value") === undefined;
      if (to > from) this.runs.push({ entry, from, to, stamped: group % 2 === 1, composite });
      next[group] = from;
      from = to;
    }
    const order = (this.order = grown(this.order, this.length));
    forEachChunk(count, (from, to) => place(sorting, order, from, to));
    for (const run of this.runs) if (run.composite) gatherPoints(order.subarray(run.from, run.to), series, metricParts);
  }
}

/**
 * The state of the counting sort in `build`. The sort has two bins (`group`) for each metric: the first for ordinary
 * series, and the second for series that carry their own timestamps.
 */
interface Sorting {
  readonly flags: Uint8Array;
  readonly partIdOf: Int32Array;
  /**
   * Maps the id of a metric component (a value, or one bucket, sum or count) to the first of the two sort bins of its
   * metric.
   */
  readonly groupOf: Int32Array;
  /** For each bin of the counting sort: its size during the counting, and afterwards the next position to fill. */
  readonly next: Int32Array;
  readonly wanted: number;
  readonly stamped: number;
}

function countGroups({ flags, partIdOf, groupOf, next, wanted, stamped }: Sorting, from: number, to: number): void {
  for (let id = from; id < to; id++) {
    const own = flags[id]!;
    if (own & wanted) next[groupOf[partIdOf[id]!]! + (own & stamped ? 1 : 0)]!++;
  }
}

function place(sorting: Sorting, order: Int32Array, from: number, to: number): void {
  const { flags, partIdOf, groupOf, next, wanted, stamped } = sorting;
  for (let id = from; id < to; id++) {
    const own = flags[id]!;
    if (own & wanted) order[next[groupOf[partIdOf[id]!]! + (own & stamped ? 1 : 0)]!++] = id;
  }
}

function gatherPoints(ids: Int32Array, { first, second }: PairSetData, metricParts: readonly MetricPart[]): void {
  // The series ids are nearly in order already. `Array.sort` takes linear time on such input, and a typed array's sort
  // does not.
  const sorted = Array.from(ids).sort(
    (a, b) => second[a]! - second[b]! || comparePart(metricParts[first[a]!]!.part, metricParts[first[b]!]!.part),
  );
  ids.set(sorted);
}
