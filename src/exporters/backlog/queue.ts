import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { errorCode, toProblem } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import type { Signal } from "../../formats/payload.js";
import { Syncer, syncPath } from "../../runtime/state/sync.js";
import type { DropReason, Tally } from "../tally.js";
import { FileSegment } from "./file-segment.js";
import { recordBytes, VERSION } from "./record.js";
import { MemorySegment, type Entry, type NewRecord, type Segment, type Storage, type Taking } from "./segment.js";
import type { Space } from "./space.js";

/** The signal, the place in its queue, and the version of the format. */
export const SEGMENT_NAME = /^(metrics|logs)-(\d{12})\.v([12])$/;

const DISK_HINT = "make state_dir writable for the gateway's user, and check its disk";

/** What one exporter has yet to send of one signal, oldest first: on disk, or in memory while the disk refuses. */
export class Queue {
  /** Told of a segment that is given up. Returns the points that this cost among the entries taken from it. */
  onEvict: (segment: Segment) => number = () => 0;
  /** Those of the records that an earlier run left. */
  readonly formats = new Set<number>();
  readonly #segments: Segment[] = [];
  /** The file that takes the next batch. It is the last segment. */
  #tail: FileSegment | undefined;
  readonly #unsynced = new Set<FileSegment>();
  readonly #syncer = new Syncer(() => this.#sync());
  #lastNumber = 0;
  #diskRefuses = false;

  constructor(
    private readonly directory: string,
    private readonly signal: Signal,
    private readonly space: Space,
    private readonly tally: Tally,
  ) {
    space.tenants.add(this);
  }

  get storage(): Storage {
    return this.#diskRefuses || this.oldest("memory") ? "memory" : "disk";
  }

  /** Sums of what has not been taken. */
  untaken(): { points: number; bytes: number } {
    const sum = (name: "points" | "bytes"): number => this.#segments.reduce((n, { untaken }) => n + untaken[name], 0);
    return { points: sum("points"), bytes: sum("bytes") };
  }

  /** Takes on a file of an earlier run. Call it in the order of their numbers. */
  recover(name: string, number: number, version: number): void {
    const segment = new FileSegment(join(this.directory, name), version);
    this.#lastNumber = number;
    try {
      const { bytes, points } = segment.scan(this.formats);
      if (bytes > 0) this.#damaged(points, `${formatBytes(bytes)} of ${segment.path}`);
    } catch (error) {
      const message = `a backlog file cannot be read, and is left in place: ${toProblem(error).message}`;
      return this.tally.log.warn({ code: "BACKLOG_UNREADABLE", hint: DISK_HINT }, message);
    }
    this.#add(segment);
    this.#tidy(segment);
  }

  /** Whether every record has been taken. */
  get exhausted(): boolean {
    return this.#segments.every(({ untaken }) => untaken.records === 0);
  }

  /** Stores a batch. */
  append(records: readonly NewRecord[], taking: Taking): Entry[] {
    try {
      const entries = this.#write(records, taking);
      if (this.#diskRefuses) this.tally.log.info("the backlog is written to disk again");
      this.#diskRefuses = false;
      return entries;
    } catch (error) {
      const { message, hint = DISK_HINT } = toProblem(error);
      if (!this.#diskRefuses) {
        const meaning = "the backlog is now kept in memory, where less fits and a restart loses it";
        this.tally.warn({ code: "BACKLOG_IN_MEMORY", message: `${meaning}: ${message}`, hint });
      }
      this.#diskRefuses = true;
    }
    this.#seal();
    const segment = new MemorySegment(records);
    this.space.reserveMemory(segment.size);
    this.#add(segment);
    if (taking === "later") return [];
    segment.taken = records.length;
    return records.map(() => segment.take()!);
  }

  /** Undoes the taking of an entry that came from `append`, unless its turn has come. Returns whether it did. */
  putBack(entry: Entry): boolean {
    const done = entry.segment.putBack(entry);
    if (done) entry.segment.taken--;
    return done;
  }

  /** The oldest record that has not been taken. */
  take(): Entry | undefined {
    for (let segment; (segment = this.#segments.find(({ untaken }) => untaken.records > 0));) {
      const entry = segment.take();
      if (entry) {
        segment.taken++;
        return entry;
      }
      this.#damaged(segment.untaken.points, `the rest of ${(segment as FileSegment).path}`);
      Object.assign(segment.untaken, { records: 0, points: 0, bytes: 0 });
      if (segment === this.#tail) this.#seal();
      else this.#tidy(segment);
    }
    return undefined;
  }

  /** An entry's body. If that is damaged, the loss is counted and the result is `undefined`. */
  read(entry: Entry): Uint8Array | undefined {
    const body = entry.body ?? entry.segment.read(entry);
    if (!body) this.#damaged(entry.facts.points, `a request in ${(entry.segment as FileSegment).path}`);
    return body;
  }

  /** The entry has been delivered, or never will be. */
  settle(entry: Entry): void {
    const { segment } = entry;
    if (segment.evicted) return;
    segment.taken--;
    this.#tryDisk(() => segment.markSettled(entry));
    this.#tidy(segment);
  }

  oldest(storage: Storage): Segment | undefined {
    return this.#segments.find((segment) => segment.storage === storage);
  }

  evict(segment: Segment, reason: DropReason = segment.storage === "disk" ? "backlog_full" : "memory_full"): void {
    segment.evicted = reason;
    const points = segment.untaken.points + this.onEvict(segment);
    if (points > 0) this.tally.drop(reason, points);
    this.#remove(segment);
  }

  /** Closes and syncs the files, and gives up what is only in memory. The queue can still be used afterwards. */
  suspend(): Promise<void> {
    this.#seal();
    for (const segment of [...this.#segments]) {
      if (segment instanceof FileSegment) this.#tryDisk(() => segment.close());
      else this.evict(segment, "stopped");
    }
    return this.#syncer.now();
  }

  #write(records: readonly NewRecord[], taking: Taking): Entry[] {
    if (this.#tail && this.#tail.size >= this.space.segmentBytes) this.#seal();
    if (!this.#tail) mkdirSync(this.directory, { recursive: true, mode: 0o700 });
    const bytes = records.reduce((sum, record) => sum + recordBytes(record), 0);
    const append = (): Entry[] => {
      if (!this.#tail) {
        const name = `${this.signal}-${String(++this.#lastNumber).padStart(12, "0")}.v${VERSION}`;
        const segment = new FileSegment(join(this.directory, name), VERSION);
        segment.create();
        this.#add((this.#tail = segment));
      }
      const entries = this.#tail.append(records, taking);
      this.#tail.taken += entries.length;
      this.#unsynced.add(this.#tail);
      this.#syncer.soon();
      return entries;
    };
    return this.space.onDisk(bytes, append);
  }

  /** What has been delivered by now is spared the disk. */
  async #sync(): Promise<void> {
    const waiting = [...this.#unsynced].filter(({ taken, untaken }) => taken + untaken.records > 0);
    this.#unsynced.clear();
    const folders = waiting.length > 0 ? [this.directory, dirname(this.directory)] : [];
    for (const path of [...waiting.map((segment) => segment.path), ...folders]) {
      await syncPath(path).catch((error: unknown) => this.#unwritable(error));
    }
  }

  #seal(): void {
    const tail = this.#tail;
    if (!tail) return;
    this.#tail = undefined;
    if (tail.taken === 0) this.#tryDisk(() => tail.close());
    this.#tidy(tail);
  }

  #tidy(segment: Segment): void {
    if (segment !== this.#tail && segment.taken === 0 && segment.untaken.records <= 0) this.#remove(segment);
  }

  #add(segment: Segment): void {
    this.#segments.push(segment);
    this.space.used[segment.storage] += segment.size;
  }

  #remove(segment: Segment): void {
    if (segment === this.#tail) this.#tail = undefined;
    this.#segments.splice(this.#segments.indexOf(segment), 1);
    this.#tryDisk(() => segment.remove());
    this.space.freed(segment);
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
    this.tally.warn({ code: "BACKLOG_UNWRITABLE", message, hint: DISK_HINT });
  }

  #damaged(points: number, what: string): void {
    const hint = "a kill or a power cut during a write does this; if there was none, check the disk";
    this.tally.drop("damaged", points, { message: `${what} is damaged, half-written or gone`, hint });
  }
}
