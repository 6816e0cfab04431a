import type { DropReason } from "../stats.js";
import type { RecordMetadata } from "./record.js";

export type Storage = "disk" | "memory";

/** Whether the gateway collected the data itself, or a receiver took it from a sender. */
export type Origin = "collected" | "received";

/** Why a segment was deleted with unsent data. `withdrawn` data is not lost: its sender was told to send it again. */
export type Eviction = DropReason | "withdrawn";

/**
 * When the sender takes a new batch from the queue. `next` and `ahead` return its entries at once, which saves reading
 * them back: `next` requires that every earlier record has been taken, and `ahead` overtakes those that have not.
 */
export type Taking = "next" | "ahead" | "later";

export interface NewRecord extends RecordMetadata {
  readonly body: Uint8Array;
}

/** A request that has been taken from its segment, and has been neither delivered nor dropped yet. */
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
  /** The space that the segment takes, including records that have been settled. */
  size = 0;
  /** When its first record was written. */
  startMs = Infinity;
  /** Totals of the records that have not been taken. Nothing else about those records is in memory. */
  readonly untaken = { records: 0, points: 0, bytes: 0 };
  /** The number of entries that are taken and not settled. */
  taken = 0;
  evicted: Eviction | undefined;

  constructor(readonly origin: Origin) {}

  /** Whether it holds anything that has yet to be delivered. */
  get isPending(): boolean {
    return this.taken > 0 || this.untaken.records > 0;
  }

  /** Resolves with true once a stop of the gateway can no longer lose the data, and with false if it was evicted first. */
  abstract get secured(): Promise<boolean>;
  /** The next record that is not settled, or `undefined` if none can be read. */
  abstract take(): Entry | undefined;
  /** `undefined` if the body is damaged. */
  abstract read(entry: Entry): Uint8Array | undefined;
  /** Records that the entry must not be sent again after a restart. */
  abstract markSettled(entry: Entry): void;
  abstract remove(): void;
  /** Makes an entry that was taken ahead wait for its turn again. Returns whether that was possible. */
  abstract putBack(entry: Entry): boolean;

  protected count({ points, bytes }: RecordMetadata, sign: 1 | -1): void {
    this.untaken.records += sign;
    this.untaken.points += sign * points;
    this.untaken.bytes += sign * bytes;
  }
}

/** The memory of the objects around a body. Counting it makes the memory limit hold for very small requests too. */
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
