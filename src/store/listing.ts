import type { PairSetData } from "../bytes/pair-set.js";
import { grown, sharedArray } from "../bytes/shared-array.js";
import type { Channel, MetricEntry } from "./channels.js";
import type { Part } from "../model/metric.js";

/** The series of one metric: `order` from `from` to `to`. */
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
export class Listing {
  order: Int32Array = sharedArray(Int32Array, 16);
  runs: Run[] = [];

  get length(): number {
    return this.runs.at(-1)?.to ?? 0;
  }

  /** Lists the series whose `flags` have `wanted` set. Those that also have `stamped` get runs of their own. */
  build(series: PairSetData, channels: readonly Channel[], flags: Uint8Array, wanted: number, stamped: number): void {
    const entries = [...new Set(channels.map((channel) => channel.entry))];
    const positions = new Map(entries.map((entry, index) => [entry, index * 2]));
    const groupOf = Int32Array.from(channels, (channel) => positions.get(channel.entry)!);
    const { first: channelOf, count } = series;

    const next = new Int32Array(entries.length * 2);
    for (let id = 0; id < count; id++) {
      if (flags[id]! & wanted) next[groupOf[channelOf[id]!]! + (flags[id]! & stamped ? 1 : 0)]!++;
    }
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
    for (let id = 0; id < count; id++) {
      if (flags[id]! & wanted) order[next[groupOf[channelOf[id]!]! + (flags[id]! & stamped ? 1 : 0)]!++] = id;
    }
    for (const run of this.runs) if (run.composite) gatherPoints(order.subarray(run.from, run.to), series, channels);
  }
}

function gatherPoints(ids: Int32Array, { first, second }: PairSetData, channels: readonly Channel[]): void {
  // Array's sort is linear on input that is nearly in order, as this is; a typed array's is not.
  const sorted = Array.from(ids).sort(
    (a, b) => second[a]! - second[b]! || comparePart(channels[first[a]!]!.part, channels[first[b]!]!.part),
  );
  ids.set(sorted);
}
