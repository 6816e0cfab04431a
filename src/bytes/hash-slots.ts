import { grown, overwritten, sharedArray } from "./shared-array.js";
import { stepsOver } from "./steps.js";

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

/** Like `clearedSlots`, but gives back memory of which `count` entries would use little. */
export function fittedSlots(slots: Int32Array, count: number): Int32Array {
  return isFarTooLong(slots, count) ? sharedArray(Int32Array, lengthFor(count)) : clearedSlots(slots, count);
}

/** Indexes entries in steps, and returns what puts that index in the place of `slots`. */
export function* prepareSlots(
  slots: Int32Array,
  count: number,
  hashOf: (id: number) => number,
): Generator<void, () => Int32Array> {
  const least = lengthFor(count);
  const shrinks = isFarTooLong(slots, count);
  const fresh = new Int32Array(shrinks ? least : Math.max(least, slots.length));
  yield* stepsOver(count, (from, to) => {
    for (let id = from; id < to; id++) insertSlot(fresh, hashOf(id), id);
  });
  return () => overwritten(shrinks ? sharedArray(Int32Array, least) : slots, fresh, 0);
}
