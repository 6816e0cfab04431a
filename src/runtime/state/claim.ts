import { fstatSync, writeSync } from "node:fs";

const CHUNK_BYTES = 1 << 16;

/** Lengthens a file to `bytes` with blocks of its own, or as far as the disk lets it. Returns its length. */
export function claim(descriptor: number, bytes: number): number {
  let { size } = fstatSync(descriptor);
  if (size >= bytes) return size;
  // Some file systems store no block that is all zeros.
  const chunk = Buffer.alloc(Math.min(CHUNK_BYTES, bytes - size), " ");
  try {
    while (size < bytes) size += writeSync(descriptor, chunk, 0, Math.min(chunk.length, bytes - size), size);
  } catch {
    // The disk is full, and the caller makes do with what it has.
  }
  return size;
}
