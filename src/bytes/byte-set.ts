import { ByteWriter } from "./byte-writer.js";
import {
  candidate,
  clearedSlots,
  emptySlots,
  insertSlot,
  isOverHalfFull,
  NOT_FOUND,
  prepareSlots,
} from "./hash-slots.js";
import { grown, isFarTooLarge, oldIds, overwritten, reordered, sharedArray, type Renumbering } from "./shared-array.js";
import { yieldEachChunk, type Preparation } from "./chunks.js";
import { textOf } from "./utf8.js";
import { bufferOf, copyBytes, hashBytes, sameBytes, viewOf } from "./words.js";

/**
 * The arrays that a worker thread needs to read a ByteSet. The bytes of entry `id` are those of `arena` from
 * `offsets[id]` to `offsets[id + 1]`.
 */
export interface ByteSetData {
  arena: DataView;
  offsets: Int32Array;
  slots: Int32Array;
  count: number;
}

function entryEquals({ arena, offsets }: ByteSetData, id: number, view: DataView, from: number, to: number): boolean {
  const start = offsets[id]!;
  return offsets[id + 1]! - start === to - from && sameBytes(arena, start, view, from, to - from);
}

export function findBytes(set: ByteSetData, view: DataView, from: number, to: number, hash: number): number {
  const { slots, count } = set;
  const mask = slots.length - 1;
  for (let slot = hash & mask; slots[slot] !== 0; slot = (slot + 1) & mask) {
    const id = candidate(slots[slot]!, hash, mask, count);
    if (id >= 0 && entryEquals(set, id, view, from, to)) return id;
  }
  return NOT_FOUND;
}

const scratch = new ByteWriter(256);

/**
 * A set of distinct byte strings. Each string gets an integer id, counting from zero in the order in which they are
 * added.
 */
export class ByteSet {
  #bytes: Uint8Array = sharedArray(Uint8Array, 256);
  #buffer = bufferOf(this.#bytes);
  #hashes: Int32Array = sharedArray(Int32Array, 16);
  readonly data: ByteSetData = {
    arena: viewOf(this.#bytes),
    offsets: sharedArray(Int32Array, 16),
    slots: emptySlots(),
    count: 0,
  };

  get count(): number {
    return this.data.count;
  }

  get byteLength(): number {
    return this.data.offsets[this.data.count]!;
  }

  /** Whether the set has allocated far more memory than its entries need. */
  get isOversized(): boolean {
    return isFarTooLarge(this.#bytes, this.byteLength);
  }

  /**
   * The id of these bytes, or `NOT_FOUND`. The entry `guess` is compared first, which saves hashing when it is the
   * right one.
   */
  find(view: DataView, from: number, to: number, guess = this.data.count): number {
    const { data } = this;
    if (guess < data.count && entryEquals(data, guess, view, from, to)) return guess;
    return findBytes(data, view, from, to, hashBytes(view, from, to));
  }

  /** The id of these bytes, which are added if they are new. The entry `guess` is compared first, as in `find`. */
  intern(view: DataView, from: number, to: number, guess = this.data.count): number {
    const { data } = this;
    if (guess < data.count && entryEquals(data, guess, view, from, to)) return guess;
    const hash = hashBytes(view, from, to);
    const known = findBytes(data, view, from, to, hash);
    if (known !== NOT_FOUND) return known;

    const id = data.count;
    const start = data.offsets[id]!;
    const end = start + to - from;
    if (end > this.#bytes.length) this.#useBytes(grown(this.#bytes, end));
    if (id + 2 > data.offsets.length) data.offsets = grown(data.offsets, id + 2);
    if (id === this.#hashes.length) this.#hashes = grown(this.#hashes, id + 1);
    copyBytes(view, from, data.arena, start, to - from);
    data.offsets[id + 1] = end;
    this.#hashes[id] = hash;
    data.count++;
    if (isOverHalfFull(data.slots, data.count)) this.#reindex();
    else insertSlot(data.slots, hash, id);
    return id;
  }

  size(id: number): number {
    return this.data.offsets[id + 1]! - this.data.offsets[id]!;
  }

  /** The id of a text in UTF-8, or `NOT_FOUND`. */
  findText(text: string): number {
    scratch.length = 0;
    scratch.text(text);
    return this.find(scratch.view, 0, scratch.length);
  }

  text(id: number): string {
    return textOf(this.#buffer, this.data.offsets[id], this.data.offsets[id + 1]);
  }

  /** The bytes of an entry, as a view that is valid until the next compaction. */
  bytes(id: number): Buffer {
    return this.#buffer.subarray(this.data.offsets[id], this.data.offsets[id + 1]);
  }

  /** The first entry, starting at id `from`, that contains `word`, or `NOT_FOUND`. */
  nextContaining(word: Uint8Array, from: number): number {
    const { offsets, count } = this.data;
    const used = this.#buffer.subarray(0, this.byteLength);
    for (let id = from; id < count; id++) {
      const at = used.indexOf(word, offsets[id]);
      if (at < 0) break;
      while (offsets[id + 1]! <= at) id++;
      if (at + word.length <= offsets[id + 1]!) return id;
    }
    return NOT_FOUND;
  }

  /** Orders two entries by their bytes. */
  compare(a: number, b: number): number {
    const { arena, offsets } = this.data;
    const aFrom = offsets[a]!;
    const bFrom = offsets[b]!;
    const aSize = offsets[a + 1]! - aFrom;
    const bSize = offsets[b + 1]! - bFrom;
    const shared = Math.min(aSize, bSize);
    let at = 0;
    while (at + 4 <= shared && arena.getInt32(aFrom + at, true) === arena.getInt32(bFrom + at, true)) at += 4;
    while (at < shared && arena.getUint8(aFrom + at) === arena.getUint8(bFrom + at)) at++;
    return at < shared ? arena.getUint8(aFrom + at) - arena.getUint8(bFrom + at) : aSize - bSize;
  }

  /**
   * Removes the entries from id `count` on, and keeps their memory for new entries. No worker may be reading the set.
   */
  truncate(count: number): void {
    if (count === this.data.count) return;
    this.data.count = count;
    this.#reindex(this.data.slots.fill(0));
  }

  /** Prepares to drop and renumber entries. No worker may be reading the set when the returned function is called. */
  *prepareCompaction(renumbering: Renumbering): Preparation {
    const { data } = this;
    const order = oldIds(renumbering);
    const offsets = new Int32Array(order.length + 1);
    for (let at = 0; at < order.length; at++) offsets[at + 1] = offsets[at]! + this.size(order[at]!);
    const bytes = new Uint8Array(offsets[order.length]!);
    const view = viewOf(bytes);
    yield* yieldEachChunk(order.length, (from, to) => {
      for (let at = from; at < to; at++)
        copyBytes(data.arena, data.offsets[order[at]!]!, view, offsets[at]!, this.size(order[at]!));
    });
    const hashes = reordered(this.#hashes, renumbering);
    const slots = yield* prepareSlots(data.slots, order.length, (id) => hashes[id]!);
    return () => {
      this.#useBytes(overwritten(this.#bytes, bytes, 0));
      this.#hashes = overwritten(this.#hashes, hashes, 0);
      data.offsets = overwritten(data.offsets, offsets, 0);
      data.slots = slots();
      data.count = order.length;
    };
  }

  #useBytes(bytes: Uint8Array): void {
    this.#bytes = bytes;
    this.#buffer = bufferOf(bytes);
    this.data.arena = viewOf(bytes);
  }

  #reindex(slots = clearedSlots(this.data.slots, this.data.count)): void {
    const hashes = this.#hashes;
    this.data.slots = slots;
    for (let id = 0, { count } = this.data; id < count; id++) insertSlot(slots, hashes[id]!, id);
  }
}
