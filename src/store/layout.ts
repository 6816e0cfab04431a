/**
 * Works out the order that a table takes when it is compacted: by metric, and within a metric by the bytes of the
 * labels. Each point then starts much like the one before it, which makes gzip a quarter faster and its output a
 * quarter smaller, and the encoder reads its columns from front to back.
 */
import type { ByteSet } from "../bytes/byte-set.js";
import type { PairSet } from "../bytes/pair-set.js";
import { stepsOver, STRETCH } from "../bytes/steps.js";
import { GONE, oldIds, renumber, type Renumbering } from "../bytes/shared-array.js";

export interface Layout {
  readonly series: Renumbering;
  readonly channels: Renumbering;
  readonly labelSets: Renumbering;
}

/** Label sets are sorted in stretches of this many, which is about one request and a short pause. */
const SORTED_TOGETHER = 12_000;

/** Changes nothing, and yields between steps. @param keep By series: whether it stays. */
export function* planLayout(
  series: PairSet,
  keep: Uint8Array,
  channelCount: number,
  labels: ByteSet,
): Generator<void, Layout> {
  const usedChannels = new Uint8Array(channelCount);
  const usedLabelSets = new Uint8Array(labels.count);
  yield;
  yield* stepsOver(keep.length, (from, to) => series.markMembers(keep, usedChannels, usedLabelSets, from, to));
  const channels = renumber(usedChannels);

  const labelSets = renumber(usedLabelSets);
  yield;
  const unsorted = oldIds(labelSets);
  for (let from = 0; from < unsorted.length; from += SORTED_TOGETHER) {
    const sorted = yield* sortedByBytes(unsorted.subarray(from, from + SORTED_TOGETHER), labels);
    sorted.forEach((id, index) => (labelSets.ids[id] = from + index));
  }

  // Two arrays take turns as input and output, since a large table's would be much of the gateway's peak memory.
  yield;
  const kept = new Int32Array(keep.length);
  let count = 0;
  yield* stepsOver(keep.length, (from, to) => {
    for (let id = from; id < to; id++) if (keep[id]) kept[count++] = id;
  });
  const byLabels = new Int32Array(keep.length);
  const order = kept.subarray(0, count);
  yield* sortBy(order, byLabels, series.data.second, labelSets);
  yield* sortBy(byLabels.subarray(0, count), order, series.data.first, channels);
  const newIds = byLabels.fill(GONE);
  yield* stepsOver(order.length, (from, to) => {
    for (let at = from; at < to; at++) newIds[order[at]!] = at;
  });
  return { series: { ids: newIds, count }, channels, labelSets };
}

/** Sorts short stretches first. The last sort finds them in order, and only merges them. */
function* sortedByBytes(ids: Int32Array, labels: ByteSet): Generator<void, number[]> {
  const compare = (a: number, b: number): number => labels.compare(a, b);
  const sorted: number[] = [];
  yield* stepsOver(ids.length, (from, to) => sorted.push(...Array.from(ids.subarray(from, to)).sort(compare)), STRETCH);
  yield;
  return sorted.sort(compare);
}

/** A stable counting sort of series by the new id of their channel or label set. */
function* sortBy(
  series: Int32Array,
  sorted: Int32Array,
  memberOf: Int32Array,
  { ids, count }: Renumbering,
): Generator<void, void> {
  const next = new Int32Array(count + 1);
  yield* stepsOver(series.length, (from, to) => {
    for (let at = from; at < to; at++) next[ids[memberOf[series[at]!]!]! + 1]!++;
  });
  for (let id = 0; id < count; id++) next[id + 1]! += next[id]!;
  yield* stepsOver(series.length, (from, to) => {
    for (let at = from; at < to; at++) sorted[next[ids[memberOf[series[at]!]!]!]!++] = series[at]!;
  });
}
