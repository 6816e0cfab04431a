import { ByteWriter } from "./byte-writer.js";
import { candidate, clearedSlots, emptySlots, insertSlot, isCrowded, NOT_FOUND } from "./hash-slots.js";
import { compacted, grown, isFarTooLarge, oldIds, sharedArray, trimmed, type Renumbering } from "./shared-array.js";
import { textOf } from "./utf8.js";
import { bufferOf, copyBytes, hashBytes, sameBytes, viewOf } from "./words.js";

/** What a worker needs to read a ByteSet. Entry `id` is `arena` from `offsets[id]` to `offsets[id + 1]`. */
export interface ByteSetData {
  arena: DataView;
  offsets: Int32Array;
  slots: Int32Array;
  count: number;
}

function holds({ arena, offsets }: ByteSetData, id: number, view: DataView, from: number, to: number): boolean {
  const start = offsets[id]!;
  return offsets[id + 1]! - start === to - from && sameBytes(arena, start, view, from, to - from);
}

export function findBytes(set: ByteSetData, view: DataView, from: number, to: number, hash: number): number {
  const { slots, count } = set;
  const mask = slots.length - 1;
  for (let slot = hash & mask; slots[slot] !== 0; slot = (slot + 1) & mask) {
    const id = candidate(slots[slot]!, hash, mask, count);
    if (id >= 0 && holds(set, id, view, from, to)) return id;
  }
  return NOT_FOUND;
}

const scratch = new ByteWriter(256);

/** Distinct byte strings, numbered in order of arrival. */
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

  /** It holds far more memory than its entries need. */
  get isRoomy(): boolean {
    return isFarTooLarge(this.#bytes, this.byteLength);
  }

  /** A right `guess` saves hashing the bytes. */
  find(view: DataView, from: number, to: number, guess = this.data.count): number {
    const { data } = this;
    if (guess < data.count && holds(data, guess, view, from, to)) return guess;
    return findBytes(data, view, from, to, hashBytes(view, from, to));
  }

  /** The id of these bytes, which are added if they are new. A right `guess` saves hashing them. */
  intern(view: DataView, from: number, to: number, guess = this.data.count): number {
    const { data } = this;
    if (guess < data.count && holds(data, guess, view, from, to)) return guess;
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
    if (isCrowded(data.slots, data.count)) this.#reindex();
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

  /** A view that is valid until the next `compact`. */
  bytes(id: number): Buffer {
    return this.#buffer.subarray(this.data.offsets[id], this.data.offsets[id + 1]);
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

  /** Forgets the entries from `count` on, and keeps their memory for the next. No worker may be reading meanwhile. */
  truncate(count: number): void {
    if (count === this.data.count) return;
    this.data.count = count;
    this.#reindex(this.data.slots.fill(0));
  }

  /** No worker may be reading meanwhile. */
  compact(renumbering: Renumbering): void {
    const { data } = this;
    const offsetsBefore = data.offsets.slice(0, data.count + 1);
    const before = viewOf(this.#bytes.slice(0, this.byteLength));
    let end = 0;
    data.count = 0;
    for (const id of oldIds(renumbering)) {
      const size = offsetsBefore[id + 1]! - offsetsBefore[id]!;
      copyBytes(before, offsetsBefore[id]!, data.arena, end, size);
      data.offsets[++data.count] = end += size;
    }
    data.offsets = trimmed(data.offsets, data.count + 1);
    this.#useBytes(trimmed(this.#bytes, end));
    this.#hashes = compacted(this.#hashes, renumbering);
    this.#reindex();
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
