import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Signal } from "../../formats/payload.js";
import { errorCode, toProblem } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import { Syncer, syncPath } from "../../runtime/state/sync.js";
import type { ExporterStats } from "../stats.js";
import { FileSegment } from "./file-segment.js";
import { recordBytes, VERSION } from "./record.js";
import { MemorySegment, type Entry, type Eviction, type NewRecord } from "./segment.js";
import type { Origin, Segment, Storage, Taking } from "./segment.js";
import type { Space } from "./space.js";

/** A file's name gives its content, its position in its queue, and the version of its format. */
const SEGMENT_NAME = /^(metrics|received|logs)-(\d{12})\.v([12])$/;
const DISK_HINT = "make state_dir writable for the gateway's user, and check its disk";

export interface SegmentName {
  readonly name: string;
  readonly signal: Signal;
  readonly origin: Origin;
  readonly number: number;
  readonly version: number;
}

/** A place in a queue: the number of a file, and an offset in it. */
export type Position = readonly [file: number, offset: number];

/** Parses the name of a backlog file. Returns `undefined` if this release does not read files with that name. */
export function parseSegmentName(name: string): SegmentName | undefined {
  const [, content, number, version] = SEGMENT_NAME.exec(name) ?? [];
  if (!content) return undefined;
  const [signal, origin] = [
    content === "logs" ? "logs" : "metrics",
    content === "received" ? "received" : "collected",
  ] as const;
  return { name, signal, origin, number: Number(number), version: Number(version) };
}

/**
 * The requests that one exporter has yet to send for one signal (metrics or logs), oldest first. They are on disk, or
 * in memory while the disk cannot be written. Data that the gateway collected and data that applications pushed to it
 * go into different segments, so that each can be evicted without the other.
 */
export class Queue {
  /**
   * Called when a segment is evicted. Returns how many points are lost in the requests that the sender had already read
   * from that segment.
   */
  onEvict: (segment: Segment) => number = () => 0;
  /** The formats of the records that an earlier run left. */
  readonly formats = new Set<number>();
  readonly #segments: Segment[] = [];
  /** The file to which the next batch is appended: one for collected data, and one for data from receivers. */
  readonly #tails: Partial<Record<Origin, FileSegment>> = {};
  readonly #unsynced = new Set<FileSegment>();
  readonly #syncer = new Syncer(() => this.#sync());
  /** For each stream in the newest files that earlier runs left, where its last record is. */
  readonly #earlierStreams = new Map<number, Position>();
  #lastNumber = 0;
  /** The number of the file in `#tails.collected`. */
  #collectedNumber = 0;
  #diskRefuses = false;

  constructor(
    private readonly directory: string,
    private readonly signal: Signal,
    private readonly space: Space,
    private readonly stats: ExporterStats,
  ) {
    space.queues.add(this);
  }

  /** Whether the data that the gateway collects is currently queued on disk or in memory. */
  get storage(): Storage {
    return this.#diskRefuses || this.oldest("memory", "collected") ? "memory" : "disk";
  }

  /** Whether the sender has read every record in the queue. */
  get exhausted(): boolean {
    return this.#segments.every(({ untaken }) => untaken.records === 0);
  }

  /** Every record of collected data that is written from now on is at or after this position. */
  get end(): Position {
    const tail = this.#tails.collected;
    return tail ? [this.#collectedNumber, tail.size] : [this.#lastNumber + 1, 0];
  }

  /** Whether the previous run wrote a record of `stream` after `end` had returned this position. */
  hadRecordSince([file, offset]: Position, stream: number): boolean {
    const [lastFile = 0, lastOffset = 0] = this.#earlierStreams.get(stream) ?? [];
    return lastFile === file ? lastOffset >= offset : lastFile > file;
  }

  /** The points and bytes in the records that the sender has not yet read. */
  untaken(): { points: number; bytes: number } {
    const sum = (name: "points" | "bytes"): number => this.#segments.reduce((n, { untaken }) => n + untaken[name], 0);
    return { points: sum("points"), bytes: sum("bytes") };
  }

  /** The total size of the segments of collected or of received data that still hold unsent requests. */
  pendingBytes(origin: Origin): number {
    return this.#segments.reduce((sum, it) => sum + (it.origin === origin && it.isPending ? it.size : 0), 0);
  }

  /**
   * Adds a backlog file of an earlier run to the queue. Files must be added in the order of their numbers.
   * @param isRecent Whether `hadRecordSince` takes the file into account, which costs another read for each record.
   */
  recover({ name, origin, number, version }: SegmentName, isRecent: boolean): void {
    const segment = new FileSegment(join(this.directory, name), origin, version);
    this.#lastNumber = number;
    try {
      const onStream = (stream: number, offset: number): void =>
        void this.#earlierStreams.set(stream, [number, offset]);
      const { bytes, points } = segment.scan(this.formats, isRecent ? onStream : undefined);
      if (bytes > 0) this.#damaged(points, `${formatBytes(bytes)} of ${segment.path}`);
    } catch (error) {
      const message = `a backlog file cannot be read, and is left in place: ${toProblem(error).message}`;
      return this.stats.log.warn({ code: "BACKLOG_UNREADABLE", hint: DISK_HINT }, message);
    }
    this.#add(segment);
    this.#removeIfDone(segment);
  }

  /**
   * Stores a batch of requests, and returns the segment that holds it. Unless `taking` is `later`, the batch's entries
   * are returned too, so that the sender need not read them back.
   */
  append(records: readonly NewRecord[], origin: Origin, taking: Taking): { segment: Segment; entries: Entry[] } {
    try {
      const entries = this.#write(records, origin, taking);
      if (origin === "collected") this.#noteDiskWorks();
      return { segment: this.#tails[origin]!, entries };
    } catch (error) {
      // An application that pushes data gets no success reply while that data is only in memory, so received data
      // cannot be lost here and needs no warning.
      if (origin === "collected") this.#noteDiskRefuses(error);
    }
    this.#seal(origin);
    const segment = new MemorySegment(records, origin);
    this.space.makeRoomInMemory(segment);
    this.#add(segment);
    if (taking === "later") return { segment, entries: [] };
    segment.taken = records.length;
    return { segment, entries: records.map(() => segment.take()!) };
  }

  /**
   * Returns to the queue a request that the sender was given out of order, unless the queue has since been read up to
   * that request. The result says whether the request was returned.
   */
  putBack(entry: Entry): boolean {
    const done = entry.segment.putBack(entry);
    if (done) entry.segment.taken--;
    return done;
  }

  /** Hands the sender the oldest record that it has not read yet. */
  take(): Entry | undefined {
    for (let segment; (segment = this.#segments.find(({ untaken }) => untaken.records > 0));) {
      const entry = segment.take();
      if (entry) {
        segment.taken++;
        return entry;
      }
      this.#damaged(segment.untaken.points, `the rest of ${(segment as FileSegment).path}`);
      Object.assign(segment.untaken, { records: 0, points: 0, bytes: 0 });
      if (segment === this.#tails[segment.origin]) this.#seal(segment.origin);
      else this.#removeIfDone(segment);
    }
    return undefined;
  }

  /** An entry's body. If the body is damaged, the loss is counted and the result is `undefined`. */
  read(entry: Entry): Uint8Array | undefined {
    const body = entry.body ?? entry.segment.read(entry);
    if (!body) this.#damaged(entry.metadata.points, `a request in ${(entry.segment as FileSegment).path}`);
    return body;
  }

  /** Removes a request from the queue once it has been delivered or dropped. */
  settle(entry: Entry): void {
    const { segment } = entry;
    if (segment.evicted) return;
    segment.taken--;
    this.#tryDisk(() => segment.markSettled(entry));
    this.#removeIfDone(segment);
  }

  oldest(storage: Storage, origin: Origin): Segment | undefined {
    return this.#segments.find((segment) => segment.storage === storage && segment.origin === origin);
  }

  /**
   * Deletes a segment, and counts its unsent points as lost. Nothing is counted for the reason `withdrawn`, because the
   * client that pushed the data is told to send it again.
   */
  evict(segment: Segment, reason: Eviction = segment.storage === "disk" ? "backlog_full" : "memory_full"): void {
    if (!this.#segments.includes(segment)) return;
    segment.evicted = reason;
    const points = segment.untaken.points + this.onEvict(segment);
    if (points > 0 && reason !== "withdrawn") this.stats.drop(reason, points);
    this.#remove(segment);
  }

  /** Closes and syncs the files, and drops what is only in memory. The queue can still be used afterwards. */
  suspend(): Promise<void> {
    this.#seal("collected");
    this.#seal("received");
    for (const segment of [...this.#segments]) {
      if (segment instanceof FileSegment) this.#tryDisk(() => segment.close());
      else this.evict(segment, "stopped");
    }
    return this.#syncer.now();
  }

  #write(records: readonly NewRecord[], origin: Origin, taking: Taking): Entry[] {
    if ((this.#tails[origin]?.size ?? 0) >= this.space.segmentBytes) this.#seal(origin);
    if (!this.#tails[origin]) mkdirSync(this.directory, { recursive: true, mode: 0o700 });
    const bytes = records.reduce((sum, record) => sum + recordBytes(record), 0);
    return this.space.writeToDisk(origin, bytes, () => {
      const tail = (this.#tails[origin] ??= this.#createFile(origin));
      const entries = tail.append(records, taking);
      tail.taken += entries.length;
      this.#unsynced.add(tail);
      this.#syncer.soon();
      return entries;
    });
  }

  #createFile(origin: Origin): FileSegment {
    const number = String(++this.#lastNumber).padStart(12, "0");
    const name = `${origin === "received" ? origin : this.signal}-${number}.v${VERSION}`;
    const segment = new FileSegment(join(this.directory, name), origin, VERSION);
    segment.create();
    if (origin === "collected") this.#collectedNumber = this.#lastNumber;
    this.#add(segment);
    return segment;
  }

  /** Syncs the recently written files to disk, except for files whose records have all been delivered already. */
  async #sync(): Promise<void> {
    const waiting = [...this.#unsynced].filter(({ isPending }) => isPending);
    this.#unsynced.clear();
    const folders = waiting.length > 0 ? [this.directory, dirname(this.directory)] : [];
    for (const path of [...waiting.map((segment) => segment.path), ...folders]) {
      await syncPath(path).catch((error: unknown) => this.#unwritable(error));
    }
  }

  /** Stops appending to the current file of collected or of received data, so that the next batch starts a new file. */
  #seal(origin: Origin): void {
    const tail = this.#tails[origin];
    if (!tail) return;
    this.#tails[origin] = undefined;
    if (tail.taken === 0) this.#tryDisk(() => tail.close());
    this.#removeIfDone(tail);
  }

  #removeIfDone(segment: Segment): void {
    if (segment !== this.#tails[segment.origin] && !segment.isPending) this.#remove(segment);
  }

  #add(segment: Segment): void {
    this.#segments.push(segment);
    this.space.added(segment);
  }

  #remove(segment: Segment): void {
    if (segment === this.#tails[segment.origin]) this.#tails[segment.origin] = undefined;
    this.#segments.splice(this.#segments.indexOf(segment), 1);
    this.#tryDisk(() => segment.remove());
    this.space.freed(segment);
  }

  #noteDiskWorks(): void {
    if (this.#diskRefuses) this.stats.log.info("the backlog is written to disk again");
    this.#diskRefuses = false;
  }

  #noteDiskRefuses(error: unknown): void {
    const { message, hint = DISK_HINT } = toProblem(error);
    const meaning = "the backlog is now kept in memory, where less fits and a restart loses it";
    if (!this.#diskRefuses) this.stats.warn({ code: "BACKLOG_IN_MEMORY", message: `${meaning}: ${message}`, hint });
    this.#diskRefuses = true;
  }

  #tryDisk(change: () => void): void {
    try {
      change();
    } catch (error) {
      this.#unwritable(error);
    }
  }

  #unwritable(error: unknown): void {
    if (errorCode(error) === "ENOENT") return;
    const message = `the backlog cannot be updated, so a restart may repeat or lose some data: ${toProblem(error).message}`;
    this.stats.warn({ code: "BACKLOG_UNWRITABLE", message, hint: DISK_HINT });
  }

  #damaged(points: number, what: string): void {
    const hint = "a kill or a power cut during a write does this; if there was none, check the disk";
    this.stats.drop("damaged", points, { message: `${what} is damaged, half-written or gone`, hint });
  }
}
