import type { DropReason } from "../stats.js";
import type { RecordMetadata } from "./record.js";

export type Storage = "disk" | "memory";

/** Whether the gateway collected the data itself, or a client pushed the data to a receiver. */
export type Origin = "collected" | "received";

/**
 * Why a segment was deleted with unsent data. `withdrawn` data is not lost, because the client that pushed it was told
 * to send it again.
 */
export type Eviction = DropReason | "withdrawn";

/**
 * When the sender gets a batch that is being appended to the queue. With `next` and `ahead` it gets the batch at once,
 * which saves reading it back from disk. `next` requires that the sender has read every earlier record, while `ahead`
 * overtakes unread records. With `later`, the batch waits for its turn.
 */
export type Taking = "next" | "ahead" | "later";

export interface NewRecord extends RecordMetadata {
  readonly body: Uint8Array;
}

/** A request that the sender has read from the backlog, and that has been neither delivered nor dropped yet. */
export interface Entry {
  readonly segment: Segment;
  readonly metadata: RecordMetadata;
  /** Entries with the same `segment` and `batch` belong to one batch. */
  readonly batch: number;
  readonly offset: number;
  /** The body, while it is in memory. Otherwise it is read from the segment. */
  body: Uint8Array | undefined;
}

/** Consecutive batches that are stored together and deleted together. */
export abstract class Segment {
  abstract readonly storage: Storage;
  /** The bytes that the segment occupies, including records that have already been delivered or dropped. */
  size = 0;
  /** When the segment's first record was written. */
  startMs = Infinity;
  /** Totals of the records that the sender has not read yet. Nothing else about those records is in memory. */
  readonly untaken = { records: 0, points: 0, bytes: 0 };
  /** How many records the sender has read from the segment and has not yet delivered or dropped. */
  taken = 0;
  evicted: Eviction | undefined;

  constructor(readonly origin: Origin) {}

  /** Whether the segment holds anything that has yet to be delivered. */
  get isPending(): boolean {
    return this.taken > 0 || this.untaken.records > 0;
  }

  /**
   * Resolves with true once the segment's data is on disk or delivered, so that stopping the gateway cannot lose it.
   * Resolves with false if the segment is evicted first.
   */
  abstract get secured(): Promise<boolean>;
  /** Reads the next unsent record. Returns `undefined` if no more can be read. */
  abstract take(): Entry | undefined;
  /** Reads a request's body. Returns `undefined` if the body is damaged. */
  abstract read(entry: Entry): Uint8Array | undefined;
  /** Records that the entry must not be sent again after a restart. */
  abstract markSettled(entry: Entry): void;
  abstract remove(): void;
  /** Marks a request that the sender was given out of order as unread again. Returns whether that was possible. */
  abstract putBack(entry: Entry): boolean;

  protected count({ points, bytes }: RecordMetadata, sign: 1 | -1): void {
    this.untaken.records += sign;
    this.untaken.points += sign * points;
    this.untaken.bytes += sign * bytes;
  }
}

/**
 * An estimate of the memory used by the objects that describe one request. Counting it makes the memory limit hold for
 * very small requests too.
 */
const OVERHEAD_BYTES = 1024;

/** One batch that could not be written to the disk. */
export class MemorySegment extends Segment {
  readonly storage = "memory";
  readonly #records: NewRecord[];
  #resolve!: (wasSent: boolean) => void;
  readonly #secured = new Promise<boolean>((resolve) => (this.#resolve = resolve));

  constructor(records: readonly NewRecord[], origin: Origin) {
    super(origin);
    this.#records = [...records];
    for (const record of records) this.count(record, 1);
    this.size = this.untaken.bytes + records.length * OVERHEAD_BYTES;
    this.startMs = records[0]!.timeMs;
  }

  get secured(): Promise<boolean> {
    return this.#secured;
  }

  take(): Entry | undefined {
    const record = this.#records.shift();
    if (!record) return undefined;
    this.count(record, -1);
    return { segment: this, metadata: record, batch: 0, offset: 0, body: record.body };
  }

  read(entry: Entry): Uint8Array {
    return (entry.metadata as NewRecord).body;
  }

  markSettled(): void {}

  putBack(): boolean {
    return false;
  }

  remove(): void {
    this.#records.length = 0;
    this.#resolve(this.evicted === undefined);
  }
}
