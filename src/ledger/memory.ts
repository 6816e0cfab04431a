/**
 * Remembers the usual behaviour and depth history of queues that the broker does not report at present: queues from the
 * gateway's previous run, queues that have disappeared for a while, and queues that other gateways have described. A
 * queue is identified here by a hash of its labels.
 */
import { crc32 } from "node:zlib";
import * as z from "zod";
import { FLAGS, HABITS, queue, queueType, SAVED_FLAGS } from "./habits.js";

type Habit = keyof typeof HABITS;
const HABIT_FIELDS = Object.keys(HABITS) as Habit[];
/**
 * The 32-bit integers stored for each queue: the two halves of the hash of its labels, the low 32 bits of its
 * `published` counter, and the fields that describe its usual behaviour.
 */
const PACKED_FIELDS = ["keyHigh", "keyLow", "published", ...HABIT_FIELDS];
const WIDTH = PACKED_FIELDS.length;
const KEY_LOW_RANGE = 2 ** 21;
/**
 * The number of vanished queues that are remembered is limited to the broker's current number of queues plus this many.
 */
const MAX_VANISHED = 10_000;
/** The maximum number of queues whose usual behaviour is sent to other gateways. This many make about 60 KB of JSON. */
export const MAX_SHARED = 1500;
const MAX_FROM_PEERS = 20 * MAX_SHARED;
const SHARED_FLAGS = FLAGS.consumed | FLAGS.attended | FLAGS.polled | FLAGS.expires;

/** A hash of 53 bits, from the labels as the store encodes them. */
export function keyOf(labels: Buffer): number {
  let fnv = 0x811c9dc5;
  for (let at = 0; at < labels.length; at++) fnv = Math.imul(fnv ^ labels[at]!, 0x01000193);
  return crc32(labels) * KEY_LOW_RANGE + (fnv >>> 11);
}

/** Numbers as text, since JSON has neither NaN nor Infinity. */
const fields = z.record(z.string(), z.string());

/**
 * The saved state of a queue that holds messages. When the queue is seen again, the time in between is treated as one
 * long interval between two samples.
 */
export const savedBacklog = z.object({
  key: z.number(),
  /** When the broker began to serve. A different start time means that the broker's counters were reset. */
  serviceStartMs: z.number().optional(),
  servedTime: z.number().optional(),
  readTime: z.number(),
  readFrom: z.number(),
  counters: z.record(z.string(), z.number()),
  backlog: fields,
  balance: fields.optional(),
  checkpoints: z.array(z.array(z.number())),
});
export type SavedBacklog = z.output<typeof savedBacklog>;

export const savedHabits = z.object({
  version: z.literal(1),
  fields: z.array(z.string()),
  /** Base64 of 32-bit little-endian integers. Each queue has one integer for each name in `fields`. */
  queues: z.string(),
});

const count = z.number().int().nonnegative();
const sharedHabits = z.object({
  version: z.literal(1),
  /** One entry for each queue: `[hash of its labels, flags, usualConsumeGap, usualArrivalGap, regularArrivalTime]`. */
  queues: z.array(z.tuple([count, count, count, count, count]).rest(z.unknown())).max(MAX_SHARED),
});
export type SharedHabits = z.output<typeof sharedHabits>;

/** Encodes the current queue's usual behaviour, to be sent to the gateways of the other cluster nodes. */
export function sharedEntry(key: number): SharedHabits["queues"][number] {
  const regularTime = Math.min(queue.regularArrivalTime, 10 * queue.usualArrivalGap + 600);
  return [key, queue.flags & SHARED_FLAGS, queue.usualConsumeGap, queue.usualArrivalGap, regularTime];
}

/**
 * The usual behaviour of many queues, such as their normal gaps between arrivals, packed into one array of integers.
 */
export class PackedHabits {
  cells = new Int32Array(0);
  length = 0;

  /** Adds the selected queue, and returns where its record starts. */
  add(key: number, published: number): number {
    const start = this.#extend();
    const { cells } = this;
    cells[start] = Math.floor(key / KEY_LOW_RANGE);
    cells[start + 1] = key % KEY_LOW_RANGE;
    cells[start + 2] = published;
    // A queue's record starts with the fields of `HABITS`.
    for (let at = 0; at < HABIT_FIELDS.length; at++) cells[start + 3 + at] = queueType.get(at);
    return start;
  }

  addFrom(other: PackedHabits, from: number): number {
    const start = this.#extend();
    this.cells.set(other.cells.subarray(from, from + WIDTH), start);
    return start;
  }

  toSaved(): z.output<typeof savedHabits> {
    const queues = Buffer.from(this.cells.buffer, 0, this.length * 4).toString("base64");
    return { version: 1, fields: PACKED_FIELDS, queues };
  }

  static fromSaved({ fields, queues }: z.output<typeof savedHabits>): PackedHabits {
    const [packed, bytes] = [new PackedHabits(), Buffer.from(queues, "base64")];
    const positions = PACKED_FIELDS.map((field) => fields.indexOf(field));
    for (let from = 0; fields.length > 0 && from + fields.length * 4 <= bytes.length; from += fields.length * 4) {
      const start = packed.#extend();
      positions.forEach((position, at) => {
        packed.cells[start + at] = position < 0 ? 0 : bytes.readInt32LE(from + position * 4);
      });
    }
    return packed;
  }

  #extend(): number {
    const known = this.cells;
    if (this.length === known.length) (this.cells = new Int32Array(2 * known.length + WIDTH)).set(known);
    return (this.length += WIDTH) - WIDTH;
  }
}

export class Memory {
  /** Incremented whenever another gateway sends new information about a queue's usual behaviour. */
  peerRevision = 0;
  readonly backlogs = new Map<number, SavedBacklog>();
  #habits = new PackedHabits();
  /**
   * Maps the hash of a queue's labels to the offset of its data in `#habits`. The queues that disappeared first come
   * first.
   */
  #starts = new Map<number, number>();
  readonly #fromPeers = new Map<number, SharedHabits["queues"][number]>();

  get isEmpty(): boolean {
    return this.#starts.size + this.#fromPeers.size + this.backlogs.size === 0;
  }

  load(saved: z.output<typeof savedHabits>): void {
    const { cells, length } = (this.#habits = PackedHabits.fromSaved(saved));
    for (let at = 0; at < length; at += WIDTH)
      this.#starts.set((cells[at]! >>> 0) * KEY_LOW_RANGE + cells[at + 1]!, at);
  }

  /** Stores the current queue's usual behaviour, so that it can be restored if the queue disappears and comes back. */
  remember(key: number, published: number): void {
    this.#starts.delete(key);
    this.#starts.set(key, this.#habits.add(key, published));
  }

  /**
   * Restores the stored usual behaviour of the current queue. Returns the value that its `published` counter had when
   * that was stored, or NaN if nothing is stored.
   */
  recall(key: number): number {
    const start = this.#starts.get(key);
    if (start === undefined) return NaN;
    const { cells } = this.#habits;
    for (let at = 0; at < HABIT_FIELDS.length; at++) queue[HABIT_FIELDS[at]!] = cells[start + 3 + at]!;
    queue.flags &= SAVED_FLAGS;
    this.#starts.delete(key);
    return cells[start + 2]! >>> 0;
  }

  /**
   * Merges what other gateways have learned about the current queue's usual behaviour into what this gateway has
   * learned.
   */
  recallFromPeers(key: number): void {
    const [, flags, consumeGap, arrivalGap, regularTime] = this.#fromPeers.get(key) ?? [];
    if (flags === undefined) return;
    queue.flags |= flags & SHARED_FLAGS;
    queue.usualConsumeGap = Math.max(queue.usualConsumeGap, consumeGap!);
    queue.usualArrivalGap = Math.max(queue.usualArrivalGap, arrivalGap!);
    queue.regularArrivalTime = Math.max(queue.regularArrivalTime, regularTime!);
  }

  learnFromPeer(shared: unknown): void {
    for (const entry of sharedHabits.safeParse(shared).data?.queues ?? []) {
      if (this.#fromPeers.get(entry[0])?.join() !== entry.join()) this.peerRevision++;
      this.#fromPeers.delete(entry[0]);
      this.#fromPeers.set(entry[0], entry);
    }
    dropOldest(this.#fromPeers, MAX_FROM_PEERS);
  }

  /** Forgets the queues that have been gone longest, and frees the memory used for queues that have come back. */
  tidy(queueCount: number): void {
    dropOldest(this.#starts, queueCount + MAX_VANISHED);
    if (this.#habits.length <= 2 * WIDTH * this.#starts.size) return;
    const habits = new PackedHabits();
    this.#starts = new Map(Array.from(this.#starts, ([key, start]) => [key, habits.addFrom(this.#habits, start)]));
    this.#habits = habits;
  }

  copyHabitsTo(packed: PackedHabits): void {
    for (const start of this.#starts.values()) packed.addFrom(this.#habits, start);
  }
}

export function dropOldest(map: Map<unknown, unknown>, maxSize: number): void {
  for (const key of map.keys()) {
    if (map.size <= maxSize) return;
    map.delete(key);
  }
}
