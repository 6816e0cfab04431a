import type { DropReason } from "../tally.js";
import type { RecordFacts } from "./record.js";

export type Storage = "disk" | "memory";

/**
 * Whether a new batch comes straight back as entries, which saves reading it: as the `next`, which needs every earlier
 * record taken; `ahead` of its turn; or not, since it will be taken `later`.
 */
export type Taking = "next" | "ahead" | "later";

export interface NewRecord extends RecordFacts {
  readonly body: Uint8Array;
}

/** A request that has been taken from its segment and is not settled yet. */
export interface Entry {
  readonly segment: Segment;
  readonly facts: RecordFacts;
  /** With `segment`, tells which entries are of one batch. */
  readonly batch: number;
  readonly offset: number;
  /** While it is in memory. An entry on disk can do without. */
  body: Uint8Array | undefined;
}

/** A run of whole batches that is stored, and given up, as one. Only sums are kept of what has not been taken. */
export abstract class Segment {
  abstract readonly storage: Storage;
  /** The space that it takes, settled records included. */
  size = 0;
  /** When its first record was written. */
  startMs = Infinity;
  readonly untaken = { records: 0, points: 0, bytes: 0 };
  /** Entries that are taken and not settled. */
  taken = 0;
  /** Why it was given up while it still held something. */
  evicted: DropReason | undefined;

  /** The next record that is not settled, or `undefined` if none can be read. */
  abstract take(): Entry | undefined;
  /** `undefined` if the body is damaged. */
  abstract read(entry: Entry): Uint8Array | undefined;
  /** Sees to it that a restart does not send the entry again. */
  abstract markSettled(entry: Entry): void;
  abstract remove(): void;
  /** Lets an entry that was taken ahead wait for its turn again. Returns whether it could. */
  abstract putBack(entry: Entry): boolean;

  protected count({ points, bytes }: RecordFacts, sign: 1 | -1): void {
    this.untaken.records += sign;
    this.untaken.points += sign * points;
    this.untaken.bytes += sign * bytes;
  }
}

/** What the objects around a body cost, so that the bound on memory also holds for very small requests. */
const OVERHEAD_BYTES = 1024;

/** One batch that the disk would not take. */
export class MemorySegment extends Segment {
  readonly storage = "memory";
  readonly #records: NewRecord[];

  constructor(records: readonly NewRecord[]) {
    super();
    this.#records = [...records];
    for (const record of records) this.count(record, 1);
    this.size = this.untaken.bytes + records.length * OVERHEAD_BYTES;
    this.startMs = records[0]!.timeMs;
  }

  take(): Entry | undefined {
    const record = this.#records.shift();
    if (!record) return undefined;
    this.count(record, -1);
    return { segment: this, facts: record, batch: 0, offset: 0, body: record.body };
  }

  read(entry: Entry): Uint8Array {
    return (entry.facts as NewRecord).body;
  }

  markSettled(): void {}

  putBack(): boolean {
    return false;
  }

  remove(): void {
    this.#records.length = 0;
  }
}
