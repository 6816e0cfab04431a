/**
 * Buffers that large replies are read into. V8 answers a stream of discarded buffers with full garbage collections,
 * so a reader that has copied one out gives it back. One that is never given back is ordinary garbage.
 */
export const SPARE_BYTES = 1 << 19;
const MOST_KEPT = 32;

const kept: Buffer<ArrayBuffer>[] = [];
const lent = new WeakMap<ArrayBufferLike, Buffer<ArrayBuffer>>();

export function borrowBuffer(): Buffer {
  const buffer = kept.pop() ?? Buffer.allocUnsafeSlow(SPARE_BYTES);
  lent.set(buffer.buffer, buffer);
  return buffer;
}

/** No view of `memory` may be read afterwards. Returns false if it was not borrowed, or has been given back. */
export function giveBack(memory: ArrayBufferLike): boolean {
  const buffer = lent.get(memory);
  if (!buffer) return false;
  lent.delete(memory);
  if (kept.length < MOST_KEPT) kept.push(buffer);
  return true;
}
