import { grown, overwritten, sharedArray } from "./shared-array.js";
import { yieldEachChunk } from "./chunks.js";

/**
 * The open-addressing hash index of ByteSet and PairSet. An empty slot is zero. A used slot holds the entry's id plus
 * one in its low bits and the upper bits of the entry's hash above them, so a probe can skip most other entries without
 * reading them.
 *
 * Workers probe the index while the main thread adds to it. That is safe because a worker accepts only entries that
 * existed when its task was sent. A race can only make a worker miss an entry, and the main thread looks up every miss
 * again.
 */
export const NOT_FOUND = -1;
const MIN_SLOTS = 16;

export function emptySlots(): Int32Array {
  return sharedArray(Int32Array, MIN_SLOTS);
}

export function insertSlot(slots: Int32Array, hash: number, id: number): void {
  const mask = slots.length - 1;
  let slot = hash & mask;
  while (slots[slot] !== 0) slot = (slot + 1) & mask;
  slots[slot] = (hash & ~mask) | (id + 1);
}

/** The id in a slot, if the slot's hash bits match and the id is below `count`. Otherwise `NOT_FOUND`. */
export function candidate(held: number, hash: number, mask: number, count: number): number {
  const id = (held & mask) - 1;
  return ((held ^ hash) & ~mask) === 0 && id < count ? id : NOT_FOUND;
}

export function isOverHalfFull(slots: Int32Array, count: number): boolean {
  return count * 2 > slots.length;
}

function lengthFor(count: number): number {
  return Math.max(MIN_SLOTS, 2 ** Math.ceil(Math.log2(count * 2 + 1)));
}

/** Empty slots with room for `count` entries, in the same memory. */
export function clearedSlots(slots: Int32Array, count: number): Int32Array {
  return grown(slots.fill(0), lengthFor(count));
}

function isFarTooLong(slots: Int32Array, count: number): boolean {
  return lengthFor(count) * 8 <= slots.length;
}

/** Like `clearedSlots`, but allocates a smaller array if `slots` is far larger than `count` entries need. */
export function fittedSlots(slots: Int32Array, count: number): Int32Array {
  return isFarTooLong(slots, count) ? sharedArray(Int32Array, lengthFor(count)) : clearedSlots(slots, count);
}

/** Builds a new index and yields regularly. Returns a function that copies the new index over `slots`. */
export function* prepareSlots(
  slots: Int32Array,
  count: number,
  hashOf: (id: number) => number,
): Generator<void, () => Int32Array> {
  const minLength = lengthFor(count);
  const shrinks = isFarTooLong(slots, count);
  const fresh = new Int32Array(shrinks ? minLength : Math.max(minLength, slots.length));
  yield* yieldEachChunk(count, (from, to) => {
    for (let id = from; id < to; id++) insertSlot(fresh, hashOf(id), id);
  });
  return () => overwritten(shrinks ? sharedArray(Int32Array, minLength) : slots, fresh, 0);
}
