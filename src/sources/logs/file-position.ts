import { crc32 } from "node:zlib";
import * as z from "zod";

/**
 * A file is recognized by this many bytes before the read offset, which is enough to include a timestamp. Its first
 * bytes would not do, since a broker may start every log with the same banner.
 */
export const MARK_BYTES = 256;

export const filePosition = z.object({
  path: z.string(),
  inode: z.string(),
  sinceMs: z.number(),
  offset: z.number(),
  /** A checksum of the bytes just before the offset, by which the file is recognized after it was moved or copied. */
  mark: z.number(),
  /** The unfinished line before the offset, in base64. */
  rest: z.string(),
  /** The unfinished lines that a container runtime split. */
  parts: z.object({ stdout: z.string().optional(), stderr: z.string().optional() }).optional(),
});
export type FilePosition = z.output<typeof filePosition>;

/** How far a file has been read, with a checksum of the bytes just before that offset. */
export class Bookmark {
  #behind: Buffer = Buffer.alloc(0);

  constructor(
    /**
     * When reading of this file began. At offset 0 there are no bytes to recognize a file by, so every file modified
     * since this time counts as unread.
     */
    readonly sinceMs: number,
    public offset = 0,
    public mark = 0,
  ) {}

  /** The offset of the first byte that the checksum covers. */
  get markOffset(): number {
    return Math.max(0, this.offset - MARK_BYTES);
  }

  /** Whether `bytes`, read from `markOffset`, have the saved checksum. */
  recognizes(bytes: Buffer): boolean {
    const length = this.offset - this.markOffset;
    if (bytes.length < length || crc32(bytes.subarray(0, length)) !== this.mark) return false;
    this.#behind = Buffer.from(bytes.subarray(0, length));
    return true;
  }

  advance(chunk: Buffer): void {
    this.offset += chunk.length;
    this.#behind = Buffer.concat([this.#behind, chunk.subarray(-MARK_BYTES)]).subarray(-MARK_BYTES);
    this.mark = crc32(this.#behind);
  }
}
