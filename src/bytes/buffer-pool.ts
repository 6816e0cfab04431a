/**
 * A pool of the buffers that replies are read into. Discarding many large buffers makes V8 run full garbage
 * collections, so a reader returns each buffer when it has finished with it. A buffer that is never returned is simply
 * garbage collected.
 */
export const POOLED_BUFFER_BYTES = 1 << 19;
/** The most buffers of each size that the pool keeps. */
const MAX_FREE = 32;

/** The free buffers by length. Every length is a power of two. */
const free = new Map<number, Buffer<ArrayBuffer>[]>();
const lent = new WeakMap<ArrayBufferLike, Buffer<ArrayBuffer>>();

/** Returns a buffer of at least `bytes`, and less than twice that. */
export function borrowBuffer(bytes = POOLED_BUFFER_BYTES): Buffer {
  const length = 2 ** (32 - Math.clz32(bytes - 1));
  const buffer = free.get(length)?.pop() ?? Buffer.allocUnsafeSlow(length);
  lent.set(buffer.buffer, buffer);
  return buffer;
}

/**
 * Returns a buffer to the pool. No view of `memory` may be read afterwards. The result is false if the buffer was not
 * borrowed, or was already returned.
 */
export function returnBuffer(memory: ArrayBufferLike): boolean {
  const buffer = lent.get(memory);
  if (!buffer) return false;
  lent.delete(memory);
  const same = free.get(buffer.length) ?? free.set(buffer.length, []).get(buffer.length)!;
  if (same.length < MAX_FREE) same.push(buffer);
  return true;
}

/** Copies bytes into a buffer from `borrowBuffer`. */
export function borrowedCopy(bytes: Uint8Array): Buffer {
  const copy = borrowBuffer(bytes.length).subarray(0, bytes.length);
  copy.set(bytes);
  return copy;
}
