import {
  candidate,
  clearedSlots,
  emptySlots,
  fittedSlots,
  insertSlot,
  isOverHalfFull,
  NOT_FOUND,
} from "./hash-slots.js";
import { grown, overwritten, reordered, sharedArray, type Renumbering } from "./shared-array.js";
import { forEachChunk, yieldEachChunk, type Preparation } from "./chunks.js";
import { mix } from "./words.js";

/** The arrays that a worker thread needs to read a PairSet. Pair `id` consists of `first[id]` and `second[id]`. */
export interface PairSetData {
  first: Int32Array;
  second: Int32Array;
  slots: Int32Array;
  count: number;
}

/** Pairs with consecutive `second` ids hash into one cache line, since series are added and looked up in that order. */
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

/**
 * A set of distinct pairs of integers, each with an id in the order in which they are added. For example, a series is
 * stored as the pair of a metric name's id and a label set's id.
 */
export class PairSet {
  readonly data: PairSetData = {
    first: sharedArray(Int32Array, 16),
    second: sharedArray(Int32Array, 16),
    slots: emptySlots(),
    count: 0,
  };

  /** How many of the last pairs have not yet been put back into the hash index since the set was compacted. */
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
    if (isOverHalfFull(data.slots, data.count)) this.#reindex();
    else insertSlot(data.slots, hashPair(first, second), id);
    return id;
  }

  /**
   * The next pair, starting at id `from`, that has this first member, or `NOT_FOUND`. This loop is faster than
   * `indexOf` on shared memory.
   */
  nextWith(first: number, from: number): number {
    const { first: firsts, count } = this.data;
    for (let id = from; id < count; id++) if (firsts[id] === first) return id;
    return NOT_FOUND;
  }

  /** Removes the pairs from id `count` on, and keeps their memory for new pairs. No worker may be reading the set. */
  truncate(count: number): void {
    if (count === this.data.count) return;
    this.data.count = count;
    this.#reindex(this.data.slots.fill(0));
  }

  /** For each pair that is flagged in `pairs`, flags its first member in `firsts` and its second in `seconds`. */
  markMembers(pairs: Uint8Array, firsts: Uint8Array, seconds: Uint8Array, from = 0, to = this.count): void {
    const { first, second } = this.data;
    for (let id = from; id < to; id++) {
      if (!pairs[id]) continue;
      firsts[first[id]!] = 1;
      seconds[second[id]!] = 1;
    }
  }

  /** Sizes the index for this many pairs in all, so that it need not be rebuilt several times as they are added. */
  reserve(count: number): void {
    if (isOverHalfFull(this.data.slots, count)) this.#reindex(clearedSlots(this.data.slots, count));
  }

  /**
   * Prepares to drop pairs and renumber their members. After the returned function is called, no worker may read the
   * set until `index` has finished.
   */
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

  /**
   * Rebuilds the index after a compaction, and yields regularly. A look-up during that time first finishes the
   * rebuilding.
   */
  index(): Generator<void, void> {
    return yieldEachChunk(this.data.count, (_, to) => this.#unindexed > 0 && this.#indexUpTo(to));
  }

  #indexUpTo(to: number): void {
    const { first, second, slots, count } = this.data;
    const start = count - this.#unindexed;
    forEachChunk(to - start, (from, end) => {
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
