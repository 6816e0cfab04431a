import { crc32 } from "node:zlib";
import * as z from "zod";

/** Enough to take in a timestamp. A file's start would not do, since a broker may begin every log with the same banner. */
export const MARK_BYTES = 256;

export const filePosition = z.object({
  path: z.string(),
  inode: z.string(),
  sinceMs: z.number(),
  offset: z.number(),
  /** A checksum of the bytes just before the offset, by which the file is known after it was moved or copied. */
  mark: z.number(),
  /** The unfinished line before the offset, in base64. */
  rest: z.string(),
  /** The unfinished lines that a container runtime split. */
  parts: z.object({ stdout: z.string().optional(), stderr: z.string().optional() }).optional(),
});
export type FilePosition = z.output<typeof filePosition>;

/** How far a file has been read, and what stood just before that place. */
export class Bookmark {
  #behind: Buffer = Buffer.alloc(0);

  constructor(
    /** At offset 0 there is nothing to know a file by, so every file that was written from this time on is unread. */
    readonly sinceMs: number,
    public offset = 0,
    public mark = 0,
  ) {}

  /** Where the marked bytes start. */
  get markOffset(): number {
    return Math.max(0, this.offset - MARK_BYTES);
  }

  /** Whether `bytes`, read from `markOffset`, are those that were marked. */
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
