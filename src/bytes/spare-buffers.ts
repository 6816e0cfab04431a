/**
 * Buffers that replies are read into. V8 answers a stream of discarded buffers with full garbage collections, so a
 * reader that has copied one out gives it back. One that is never given back is ordinary garbage.
 */
export const SPARE_BYTES = 1 << 19;
/** Of each size. */
const MAX_KEPT = 32;

/** By their length, which is a power of two. */
const kept = new Map<number, Buffer<ArrayBuffer>[]>();
const lent = new WeakMap<ArrayBufferLike, Buffer<ArrayBuffer>>();

/** It has at least that many bytes, and fewer than twice as many. */
export function borrowBuffer(bytes = SPARE_BYTES): Buffer {
  const length = 2 ** (32 - Math.clz32(bytes - 1));
  const buffer = kept.get(length)?.pop() ?? Buffer.allocUnsafeSlow(length);
  lent.set(buffer.buffer, buffer);
  return buffer;
}

/** No view of `memory` may be read afterwards. Returns false if it was not borrowed, or has been given back. */
export function giveBack(memory: ArrayBufferLike): boolean {
  const buffer = lent.get(memory);
  if (!buffer) return false;
  lent.delete(memory);
  const same = kept.get(buffer.length) ?? kept.set(buffer.length, []).get(buffer.length)!;
  if (same.length < MAX_KEPT) same.push(buffer);
  return true;
}
