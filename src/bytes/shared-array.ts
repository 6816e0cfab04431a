/**
 * Typed arrays that any worker thread can read. Large arrays are in shared memory. Small arrays are in ordinary memory
 * and are copied when they are posted to a worker, which costs less than thousands of shared buffers would. V8 does not
 * count shared memory when it decides to collect garbage, so an outgrown array can linger for hours. Large arrays
 * therefore reserve address space and grow in place.
 */
import { bufferOf, copyToShared } from "./words.js";

export type SharedArray = Uint8Array | Int32Array | Float64Array;
type ArrayType<T> = {
  new (length: number): T;
  new (buffer: SharedArrayBuffer, offset: number, length: number): T;
  BYTES_PER_ELEMENT: number;
};

const GROW_IN_PLACE_FROM_BYTES = 64 * 1024;
const MIN_LENGTH = 8;
const RESERVE_FACTOR = 1024;
const MAX_BYTES = 2 ** 31;

export function sharedArray<T extends SharedArray>(type: ArrayType<T>, length: number): T {
  const bytes = length * type.BYTES_PER_ELEMENT;
  if (bytes < GROW_IN_PLACE_FROM_BYTES) return new type(length);
  return new type(
    new SharedArrayBuffer(bytes, { maxByteLength: Math.min(bytes * RESERVE_FACTOR, MAX_BYTES) }),
    0,
    length,
  );
}

/**
 * Returns an array with the content of `array` and room for `length` elements. New elements are zero, and views made
 * earlier stay readable.
 */
export function grown<T extends SharedArray>(array: T, length: number): T {
  if (length <= array.length) return array;
  const type = array.constructor as ArrayType<T>;
  const isSmall = array.byteLength < GROW_IN_PLACE_FROM_BYTES;
  // A gateway that watches many brokers has tens of thousands of small arrays, so their spare room is kept small. A
  // large array's spare room is address space that costs no memory until it is written.
  const capacity = Math.max(length, isSmall ? array.length + (array.length >> 2) : array.length * 2, MIN_LENGTH);
  const buffer = isSmall ? undefined : (array.buffer as SharedArrayBuffer);
  if (buffer && capacity * type.BYTES_PER_ELEMENT <= buffer.maxByteLength) {
    buffer.grow(capacity * type.BYTES_PER_ELEMENT);
    return new type(buffer, 0, capacity);
  }
  const larger = sharedArray(type, capacity);
  larger.set(array);
  return larger;
}

export function isFarTooLarge(array: SharedArray, used: number): boolean {
  return array.byteLength >= GROW_IN_PLACE_FROM_BYTES && used * 8 <= array.length;
}

/** Gives back the memory of an array that has become far too large for its first `used` elements. */
export function trimmed<T extends SharedArray>(array: T, used: number): T {
  if (!isFarTooLarge(array, used)) return array;
  const smaller = sharedArray(array.constructor as ArrayType<T>, used * 2);
  smaller.set(array.subarray(0, used));
  return smaller;
}

/** Maps each old id to its new id, or to `GONE`. */
export interface Renumbering {
  readonly ids: Int32Array;
  /** The number of ids that remain. */
  readonly count: number;
}
export const GONE = -1;

/** Gives consecutive new ids to the entries that are flagged in `keep`, in their present order. */
export function renumber(keep: Uint8Array): Renumbering {
  const ids = new Int32Array(keep.length);
  let count = 0;
  for (let id = 0; id < keep.length; id++) ids[id] = keep[id] ? count++ : GONE;
  return { ids, count };
}

/** Inverts a renumbering: element `n` of the result is the old id of the entry whose new id is `n`. */
export function oldIds({ ids, count }: Renumbering): Int32Array {
  const order = new Int32Array(count);
  for (let id = 0; id < ids.length; id++) if (ids[id] !== GONE) order[ids[id]!] = id;
  return order;
}

/**
 * Returns a copy of an array that is indexed by id, with each element moved to its new id. The copy is not in shared
 * memory.
 */
export function reordered<T extends SharedArray>(column: T, renumbering: Renumbering): T {
  const after = new (column.constructor as ArrayType<T>)(column.length === 0 ? 0 : renumbering.count);
  reorderInto(after, column, renumbering);
  return after;
}

export function reorderInto<T extends SharedArray>(target: T, column: T, { ids }: Renumbering): void {
  for (let id = 0, end = Math.min(column.length, ids.length); id < end; id++) {
    if (ids[id] !== GONE) target[ids[id]!] = column[id]!;
  }
}

/**
 * Replaces the elements of `column` with `content` and zeroes the rest. The memory is reused unless it is far too
 * large.
 */
export function overwritten<T extends SharedArray>(column: T, content: T, usedBefore: number): T {
  const { length, byteLength } = content;
  const after = isFarTooLarge(column, length)
    ? sharedArray(column.constructor as ArrayType<T>, length * 2)
    : grown(column, length);
  copyToShared(bufferOf(content), bufferOf(after), 0, byteLength);
  after.fill(0, length, usedBefore);
  return after;
}

/**
 * Moves each element of an array that is indexed by id to its new id, and zeroes the positions that are left over at
 * the end.
 */
export function compacted<T extends SharedArray>(column: T, renumbering: Renumbering): T {
  return overwritten(column, reordered(column, renumbering), renumbering.ids.length);
}
