import { fstatSync, writeSync } from "node:fs";

const CHUNK_BYTES = 1 << 16;

/**
 * Preallocates disk space by extending a file to `bytes` with real data, or as far as the free space allows. Returns
 * the file's new length.
 */
export function claim(descriptor: number, bytes: number): number {
  let { size } = fstatSync(descriptor);
  if (size >= bytes) return size;
  // The filler is spaces, because some file systems allocate no block for data that is all zeros.
  const chunk = Buffer.alloc(Math.min(CHUNK_BYTES, bytes - size), " ");
  try {
    while (size < bytes) size += writeSync(descriptor, chunk, 0, Math.min(chunk.length, bytes - size), size);
  } catch {
    // The disk is full, and the caller makes do with what it has.
  }
  return size;
}
