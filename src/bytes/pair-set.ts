import { candidate, clearedSlots, emptySlots, fittedSlots, insertSlot, isCrowded, NOT_FOUND } from "./hash-slots.js";
import { grown, overwritten, reordered, sharedArray, type Renumbering } from "./shared-array.js";
import { inStretches, stepsOver, type Preparation } from "./steps.js";
import { mix } from "./words.js";

/** What a worker needs to read a PairSet. Pair `id` is `first[id]` with `second[id]`. */
export interface PairSetData {
  first: Int32Array;
  second: Int32Array;
  slots: Int32Array;
  count: number;
}

/** Neighbouring `second` ids land in one cache line, since series arrive and are looked up in that order. */
function hashPair(first: number, second: number): number {
  return (mix(mix(1, first), second >> 2) << 2) | (second & 3);
}

export function findPair(set: PairSetData, first: number, second: number): number {
  const { slots } = set;
  const mask = slots.length - 1;
  const hash = hashPair(first, second);
  for (let slot = hash & mask; slots[slot] !== 0; slot = (slot + 1) & mask) {
    const id = candidate(slots[slot]!, hash, mask, set.count);
    if (id >= 0 && set.second[id] === second && set.first[id] === first) return id;
  }
  return NOT_FOUND;
}

function renumbered(members: Int32Array, { ids }: Renumbering): Int32Array {
  for (let at = 0; at < members.length; at++) members[at] = ids[members[at]!]!;
  return members;
}

/** Distinct pairs of ids, numbered in order of arrival. A series is a name with a label set. */
export class PairSet {
  readonly data: PairSetData = {
    first: sharedArray(Int32Array, 16),
    second: sharedArray(Int32Array, 16),
    slots: emptySlots(),
    count: 0,
  };

  /** How many of the last pairs a compaction has left out of the index so far. */
  #unindexed = 0;

  get count(): number {
    return this.data.count;
  }

  /** The id of this pair, or `NOT_FOUND`. */
  find(first: number, second: number): number {
    if (this.#unindexed > 0) this.#indexUpTo(this.data.count);
    return findPair(this.data, first, second);
  }

  /** The id of this pair, which is added if it is new. */
  intern(first: number, second: number): number {
    const { data } = this;
    const known = this.find(first, second);
    if (known !== NOT_FOUND) return known;

    const id = data.count++;
    if (id >= data.first.length) data.first = grown(data.first, data.count);
    if (id >= data.second.length) data.second = grown(data.second, data.count);
    data.first[id] = first;
    data.second[id] = second;
    if (isCrowded(data.slots, data.count)) this.#reindex();
    else insertSlot(data.slots, hashPair(first, second), id);
    return id;
  }

  /** The next pair from `from` on with this first member, or `NOT_FOUND`. On shared memory, `indexOf` is slower. */
  nextWith(first: number, from: number): number {
    const { first: firsts, count } = this.data;
    for (let id = from; id < count; id++) if (firsts[id] === first) return id;
    return NOT_FOUND;
  }

  /** Forgets the pairs from `count` on, and keeps their memory for the next. No worker may be reading meanwhile. */
  truncate(count: number): void {
    if (count === this.data.count) return;
    this.data.count = count;
    this.#reindex(this.data.slots.fill(0));
  }

  /** Marks the members of the pairs that are marked in `pairs`. */
  markMembers(pairs: Uint8Array, firsts: Uint8Array, seconds: Uint8Array, from = 0, to = this.count): void {
    const { first, second } = this.data;
    for (let id = from; id < to; id++) {
      if (!pairs[id]) continue;
      firsts[first[id]!] = 1;
      seconds[second[id]!] = 1;
    }
  }

  /** Makes room for this many pairs in all, which spares the index its growth step by step. */
  reserve(count: number): void {
    if (isCrowded(this.data.slots, count)) this.#reindex(clearedSlots(this.data.slots, count));
  }

  /** Drops pairs and renumbers their members. From when that takes effect, no worker may read until `index` is done. */
  *prepareCompaction(pairs: Renumbering, firsts: Renumbering, seconds: Renumbering): Preparation {
    const { data } = this;
    const first = renumbered(reordered(data.first, pairs), firsts);
    yield;
    const second = renumbered(reordered(data.second, pairs), seconds);
    return () => {
      data.first = overwritten(data.first, first, 0);
      data.second = overwritten(data.second, second, 0);
      data.slots = fittedSlots(data.slots, pairs.count);
      this.#unindexed = data.count = pairs.count;
    };
  }

  /** Rebuilds the index after a compaction, in its own memory. A look-up meanwhile does the rest at once. */
  index(): Generator<void, void> {
    return stepsOver(this.data.count, (_, to) => this.#unindexed > 0 && this.#indexUpTo(to));
  }

  #indexUpTo(to: number): void {
    const { first, second, slots, count } = this.data;
    const start = count - this.#unindexed;
    inStretches(to - start, (from, end) => {
      for (let id = start + from; id < start + end; id++) insertSlot(slots, hashPair(first[id]!, second[id]!), id);
    });
    this.#unindexed = count - to;
  }

  #reindex(slots = clearedSlots(this.data.slots, this.data.count)): void {
    this.data.slots = slots;
    this.#unindexed = this.data.count;
    this.#indexUpTo(this.data.count);
  }
}
