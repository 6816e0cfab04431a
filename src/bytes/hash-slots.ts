import { grown, sharedArray } from "./shared-array.js";

/**
 * The open-addressing index behind ByteSet and PairSet. A slot is zero, or holds an id plus one in the bits of
 * the index mask and the rest of its hash above them, so that a probe passes over other entries without reading them.
 *
 * Workers probe it while the main thread adds to it. That is safe because they check every candidate against
 * entries that existed when their task was sent: a race can only turn a hit into a miss, which the main thread settles.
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

/** The id in a slot if its entry may have this hash and is one of the first `count`, else `NOT_FOUND`. */
export function candidate(held: number, hash: number, mask: number, count: number): number {
  const id = (held & mask) - 1;
  return ((held ^ hash) & ~mask) === 0 && id < count ? id : NOT_FOUND;
}

export function isCrowded(slots: Int32Array, count: number): boolean {
  return count * 2 > slots.length;
}

/** Empty slots with room for `count` entries, in the same memory unless that is far too large. */
export function clearedSlots(slots: Int32Array, count: number): Int32Array {
  const length = Math.max(MIN_SLOTS, 2 ** Math.ceil(Math.log2(count * 2 + 1)));
  return length * 8 <= slots.length ? sharedArray(Int32Array, length) : grown(slots, length).fill(0);
}
