import { closeSync, fstatSync, ftruncateSync, openSync, readSync, unlinkSync, writeSync, writevSync } from "node:fs";
import { crc32 } from "node:zlib";
import { errorCode } from "../../model/errors.js";
import {
  decodeHeader,
  encodeHead,
  HEADER_BYTES,
  MAGIC,
  SETTLED,
  STATE_AT,
  withStreams,
  type Header,
} from "./record.js";
import { Segment, type Entry, type NewRecord, type Origin, type Taking } from "./segment.js";

const SEARCH_BYTES = 1 << 16;
/** Errors that are caused by a lack of resources and not by the file, so reading the file is tried again later. */
const TRANSIENT_ERRORS = new Set(["EMFILE", "ENFILE", "ENOMEM"]);

const scratch = Buffer.allocUnsafeSlow(HEADER_BYTES);

/**
 * A file of records. Only the process that created the file appends to it, so a kill can damage only its last record.
 * The file calls are synchronous: they reach only the page cache, which is faster than a trip to the thread pool, and
 * they cannot get stuck there behind a call to a hung mount.
 */
export class FileSegment extends Segment {
  readonly storage = "disk";
  #descriptor: number | undefined;
  /** The file offset of the first record that the sender has not yet read from the queue. */
  #cursor = 0;
  /**
   * The offsets of the records past `#cursor` that the sender has already been given, under `catch_up: newest_first`.
   */
  readonly #ahead = new Set<number>();
  #points = 0;
  #batches = 0;

  constructor(
    readonly path: string,
    origin: Origin,
    private readonly version: number,
  ) {
    super(origin);
  }

  get secured(): Promise<boolean> {
    return Promise.resolve(true);
  }

  create(): void {
    this.#descriptor = openSync(this.path, "wx+", 0o600);
  }

  /**
   * Counts the unsent records in a file of an earlier run, and adds their formats to `formats`. Returns how many bytes
   * are damaged, and how many points those bytes held, as far as the headers after the damage show.
   * @param onStream Is called for each stream of each complete record, whether it was sent or not.
   */
  scan(formats: Set<number>, onStream?: (stream: number, offset: number) => void): { bytes: number; points: number } {
    const damaged = { bytes: 0, points: 0 };
    try {
      this.size = fstatSync(this.#open()).size;
      let end = 0;
      for (let found; (found = this.#find(end));) {
        const { header, offset } = found;
        if (offset > end) damaged.points += Math.max(0, header.pointsBefore - this.#points);
        damaged.bytes += offset - end;
        this.#points = header.pointsBefore + header.points;
        this.startMs = Math.min(this.startMs, header.timeMs);
        end = offset + HEADER_BYTES + header.listBytes + header.bytes;
        if (onStream && end <= this.size)
          for (const stream of this.#withStreams(header, offset).streams) onStream(stream, offset);
        if (header.settled) continue;
        this.count(header, 1);
        formats.add(header.format);
      }
      damaged.bytes += Math.max(0, this.size - end);
      return damaged;
    } finally {
      this.close();
    }
  }

  /** Writes a batch with one system call. */
  append(records: readonly NewRecord[], taking: Taking): Entry[] {
    const batch = this.#batches++;
    const buffers: Uint8Array[] = [];
    let end = this.size;
    const entries = records.map(({ body, ...metadata }): Entry => {
      const head = encodeHead(metadata, body, this.#points, batch);
      const offset = end;
      buffers.push(head, body);
      this.#points += metadata.points;
      end += head.length + body.length;
      return { segment: this, metadata, batch, offset, body };
    });
    if (writevSync(this.#open(), buffers, this.size) < end - this.size) {
      ftruncateSync(this.#open(), this.size);
      throw Object.assign(new Error(`no room for a whole batch in ${this.path}`), { code: "ENOSPC" });
    }
    this.size = end;
    this.startMs = Math.min(this.startMs, records[0]!.timeMs);
    if (taking === "later") {
      for (const record of records) this.count(record, 1);
      return [];
    }
    if (taking === "ahead") for (const { offset } of entries) this.#ahead.add(offset);
    else {
      this.#cursor = end;
      this.#ahead.clear();
    }
    return entries;
  }

  putBack({ metadata, offset }: Entry): boolean {
    if (!this.#ahead.delete(offset)) return false;
    this.count(metadata, 1);
    return true;
  }

  take(): Entry | undefined {
    return this.#unlessBroken(() => {
      for (let found; (found = this.#find(this.#cursor));) {
        const { header, offset } = found;
        const passed = this.#ahead.delete(offset) || header.settled;
        const metadata = passed ? undefined : this.#withStreams(header, offset);
        this.#cursor = offset + HEADER_BYTES + header.listBytes + header.bytes;
        if (!metadata) continue;
        this.count(header, -1);
        return { segment: this, metadata, batch: header.batch, offset, body: undefined };
      }
      return undefined;
    });
  }

  read({ offset }: Entry): Uint8Array | undefined {
    return this.#unlessBroken(() => {
      const header = decodeHeader(this.#read(scratch, offset), this.version);
      if (!header) return undefined;
      const rest = this.#read(Buffer.allocUnsafeSlow(header.listBytes + header.bytes), offset + HEADER_BYTES);
      const isIntact = rest.length === header.listBytes + header.bytes && crc32(rest) === header.checksum;
      return isIntact ? rest.subarray(header.listBytes) : undefined;
    });
  }

  markSettled({ offset }: Entry): void {
    writeSync(this.#open(), SETTLED, 0, 1, offset + STATE_AT);
  }

  remove(): void {
    this.close();
    unlinkSync(this.path);
  }

  /** Closes the file descriptor. The file is opened again when it is next used. */
  close(): void {
    const descriptor = this.#descriptor;
    this.#descriptor = undefined;
    if (descriptor !== undefined) closeSync(descriptor);
  }

  /** Finds the first undamaged header at or after `from`. */
  #find(from: number): { header: Header; offset: number } | undefined {
    for (let offset = from; offset + HEADER_BYTES <= this.size; offset = this.#nextMagic(offset + 1)) {
      const header = decodeHeader(this.#read(scratch, offset), this.version);
      if (header) return { header, offset };
    }
    return undefined;
  }

  #withStreams(header: Header, offset: number): Header {
    return withStreams(header, this.#read(Buffer.allocUnsafe(header.listBytes), offset + HEADER_BYTES));
  }

  #nextMagic(from: number): number {
    const buffer = Buffer.allocUnsafeSlow(SEARCH_BYTES);
    for (let offset = from; offset < this.size; offset += SEARCH_BYTES - MAGIC.length) {
      const index = this.#read(buffer, offset).indexOf(MAGIC);
      if (index >= 0) return offset + index;
    }
    return this.size;
  }

  #read(into: Buffer, offset: number): Buffer {
    return into.subarray(0, readSync(this.#open(), into, 0, into.length, offset));
  }

  #unlessBroken<T>(read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      if (TRANSIENT_ERRORS.has(errorCode(error) ?? "")) throw error;
      return undefined;
    }
  }

  #open(): number {
    try {
      return (this.#descriptor ??= openSync(this.path, "r+"));
    } catch {
      // The disk may have become read-only. The records in the file can still be read and sent.
      return (this.#descriptor = openSync(this.path, "r"));
    }
  }
}
