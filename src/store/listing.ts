import type { PairSetData } from "../bytes/pair-set.js";
import { grown, sharedArray } from "../bytes/shared-array.js";
import { inStretches } from "../bytes/steps.js";
import type { Channel, MetricEntry } from "./channels.js";
import type { Columns } from "./columns.js";
import type { Part } from "../model/metric.js";

/** The series of one metric: the positions of a listing from `from` to `to`. */
export interface Run {
  readonly entry: MetricEntry;
  readonly from: number;
  readonly to: number;
  /** Its series bring their own timestamps. */
  readonly stamped: boolean;
  /** Its points have several parts. The parts of one point are neighbours, bounds first and rising. */
  readonly composite: boolean;
}

const NAMED_PARTS: readonly Part[] = ["value", "sum", "count", "created"];

function comparePart(a: Part, b: Part): number {
  const byName = NAMED_PARTS.indexOf(a) - NAMED_PARTS.indexOf(b);
  return byName === 0 && typeof a === "number" && typeof b === "number" ? a - b : byName;
}

/** Some of a table's series, grouped by metric. Within a metric they keep their order of arrival. */
export interface Listing {
  readonly runs: readonly Run[];
  readonly length: number;
}

const NO_IDS = sharedArray(Int32Array, 0);
const NO_RUNS: readonly Run[] = [];

export class OrderedListing implements Listing {
  /** By position: the id of the series. */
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

  /** Lists the series whose flags have `wanted` set. Those that also have `stamped` get runs of their own. */
  build(
    { series: { data: series }, channels: { all: channels }, flags }: Columns,
    wanted: number,
    stamped: number,
  ): void {
    const entries = [...new Set(channels.map((channel) => channel.entry))];
    const positions = new Map(entries.map((entry, index) => [entry, index * 2]));
    const groupOf = Int32Array.from(channels, (channel) => positions.get(channel.entry)!);
    const { first: channelOf, count } = series;

    const next = new Int32Array(entries.length * 2);
    const sorting = { flags, channelOf, groupOf, next, wanted, stamped };
    inStretches(count, (from, to) => countGroups(sorting, from, to));
    this.runs = [];
    for (let group = 0, from = 0; group < next.length; group++) {
      const to = from + next[group]!;
      const entry = entries[group >> 1]!;
      const composite = entry.parts.size > 1 || !entry.parts.has("value");
      if (to > from) this.runs.push({ entry, from, to, stamped: group % 2 === 1, composite });
      next[group] = from;
      from = to;
    }
    const order = (this.order = grown(this.order, this.length));
    inStretches(count, (from, to) => place(sorting, order, from, to));
    for (const run of this.runs) if (run.composite) gatherPoints(order.subarray(run.from, run.to), series, channels);
  }
}

/** A counting sort of the wanted series. A metric has two groups, of which the second is for its stamped series. */
interface Sorting {
  readonly flags: Uint8Array;
  readonly channelOf: Int32Array;
  /** By channel: the first of its groups. */
  readonly groupOf: Int32Array;
  /** By group: its size, and later its next position. */
  readonly next: Int32Array;
  readonly wanted: number;
  readonly stamped: number;
}

function countGroups({ flags, channelOf, groupOf, next, wanted, stamped }: Sorting, from: number, to: number): void {
  for (let id = from; id < to; id++) {
    const own = flags[id]!;
    if (own & wanted) next[groupOf[channelOf[id]!]! + (own & stamped ? 1 : 0)]!++;
  }
}

function place(sorting: Sorting, order: Int32Array, from: number, to: number): void {
  const { flags, channelOf, groupOf, next, wanted, stamped } = sorting;
  for (let id = from; id < to; id++) {
    const own = flags[id]!;
    if (own & wanted) order[next[groupOf[channelOf[id]!]! + (own & stamped ? 1 : 0)]!++] = id;
  }
}

function gatherPoints(ids: Int32Array, { first, second }: PairSetData, channels: readonly Channel[]): void {
  // Array's sort is linear on input that is nearly in order, as this is; a typed array's is not.
  const sorted = Array.from(ids).sort(
    (a, b) => second[a]! - second[b]! || comparePart(channels[first[a]!]!.part, channels[first[b]!]!.part),
  );
  ids.set(sorted);
}
