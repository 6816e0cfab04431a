/**
 * Checkpoints of a queue's arrival count, from which the age of its oldest message follows. Messages are numbered in
 * the order of their arrival, and a checkpoint says that all messages up to number `count` had arrived by `time`.
 *
 * Checkpoints that lie nearly on a straight line are merged, and each remembers by how much that line may be too early.
 * So steady traffic needs two checkpoints however deep the queue is, and a message's age is never overstated.
 */
import { RecordPool, RecordType } from "./records.js";

const MAX_CHECKPOINTS = 24;

const checkpointType = new RecordType({
  time: 0,
  count: 0,
  /**
   * A message's arrival time is interpolated between the previous checkpoint and this one. The true time is at most
   * this many seconds later.
   */
  error: 0,
  /** The index of the next older checkpoint, or 0. */
  older: 0,
});
const checkpoint = checkpointType.cursor;

/** Working arrays that hold one queue's arrival checkpoints while they are being changed, the oldest first. */
const times = new Float64Array(MAX_CHECKPOINTS + 1);
const counts = new Float64Array(MAX_CHECKPOINTS + 1);
const errors = new Float64Array(MAX_CHECKPOINTS + 1);
let length = 0;

/**
 * Stores, for each queue of a broker, a linked list of checkpoints that say how many messages had arrived by which
 * time. A list is identified by the index of its newest checkpoint.
 */
export class Arrivals {
  readonly #pool = new RecordPool(checkpointType);

  /**
   * Adds a checkpoint, and returns the list's new index.
   * @param firstNeeded The number of the oldest message that may still be in the queue.
   * @param gap The seconds since the previous reading, at which the count had not yet risen.
   */
  add(list: number, time: number, count: number, firstNeeded: number, gap: number): number {
    this.#pool.select(list);
    if (list !== 0 && count <= checkpoint.count) return list;
    this.#load(list);
    times[length] = time;
    counts[length] = count;
    errors[length] = length > 0 ? time - times[length - 1]! : 0;
    length++;
    while (length > 1 && counts[1]! < firstNeeded) drop(0);
    if (length > 2 && lossWithout(length - 2) <= 1.25 * gap) merge(length - 2);
    if (length > MAX_CHECKPOINTS) merge(cheapestToMerge(time, gap));
    return this.#store(list);
  }

  /**
   * The latest time at which the queue's Nth message can have arrived, where N is `message`. NaN if fewer messages had
   * arrived by the newest checkpoint.
   */
  timeOf(list: number, message: number): number {
    let latest = NaN;
    for (let index = list, time = 0, count = 0, error = 0; index !== 0; index = checkpoint.older) {
      this.#pool.select(index);
      if (checkpoint.count < message) {
        const share = (message - checkpoint.count) / (count - checkpoint.count);
        return Math.min(latest, checkpoint.time + share * (time - checkpoint.time) + error);
      }
      ({ time, count, error } = checkpoint);
      latest = time;
    }
    return latest;
  }

  newestCount(list: number): number {
    this.#pool.select(list);
    return checkpoint.count;
  }

  /** Frees a list, and returns 0. */
  clear(list: number): 0 {
    for (let index = list; index !== 0;) {
      this.#pool.select(index);
      const { older } = checkpoint;
      this.#pool.remove(index);
      index = older;
    }
    return 0;
  }

  /** A list as `[time, count, error]` for each checkpoint, the oldest first. */
  toSaved(list: number): number[][] {
    this.#load(list);
    return Array.from({ length }, (_, at) => [times[at]!, counts[at]!, errors[at]!]);
  }

  fromSaved(saved: readonly (readonly number[])[]): number {
    length = 0;
    for (const [time = 0, count = 0, error = 0] of saved.slice(-MAX_CHECKPOINTS)) {
      [times[length], counts[length], errors[length++]] = [time, count, error];
    }
    return this.#store(0);
  }

  #load(list: number): void {
    length = 0;
    for (let index = list; index !== 0; index = checkpoint.older, length++) this.#pool.select(index);
    for (let index = list, at = length - 1; index !== 0; index = checkpoint.older, at--) {
      this.#pool.select(index);
      times[at] = checkpoint.time;
      counts[at] = checkpoint.count;
      errors[at] = checkpoint.error;
    }
  }

  /**
   * Writes the checkpoints in the working arrays over the list that they were loaded from, which grows or shrinks at
   * its older end. Returns the list's index.
   */
  #store(replaced: number): number {
    if (length === 0) return this.clear(replaced);
    const list = replaced || this.#pool.add();
    for (let at = length - 1, index = list; at >= 0; at--) {
      this.#pool.select(index);
      const older = at > 0 ? checkpoint.older || this.#pool.add() : this.clear(checkpoint.older);
      this.#pool.select(index);
      checkpoint.time = times[at]!;
      checkpoint.count = counts[at]!;
      checkpoint.error = errors[at]!;
      index = checkpoint.older = older;
    }
    return list;
  }
}

/** By how many seconds the checkpoint at index `at` is later than the time interpolated between its two neighbours. */
function lateness(at: number): number {
  const share = (counts[at]! - counts[at - 1]!) / (counts[at + 1]! - counts[at - 1]!);
  return times[at]! - (times[at - 1]! + share * (times[at + 1]! - times[at - 1]!));
}

/**
 * The error margin, in seconds, that interpolation needs once the checkpoint at index `at` is removed, so that no
 * message's estimated arrival becomes earlier than it is with the checkpoint.
 */
function errorWithout(at: number): number {
  // Between two checkpoints, the latest possible arrival time is the straight line plus its error margin, capped at the
  // later checkpoint's time. The corner where the cap begins is where this bound can exceed the merged line most.
  const late = lateness(at);
  const firstCorner = 1 - errors[at]! / (times[at]! - times[at - 1]! || 1);
  const first = errors[at]! + Math.max(0, late * firstCorner);
  const secondCorner = 1 - errors[at + 1]! / (times[at + 1]! - times[at]! || 1);
  const second = errors[at + 1]! + Math.max(late, late * (1 - secondCorner));
  return Math.min(Math.max(first, second), times[at + 1]! - times[at - 1]!);
}

/** By how many seconds a message's age may be understated if the checkpoint at index `at` is removed. */
function lossWithout(at: number): number {
  return errorWithout(at) + Math.max(0, -lateness(at));
}

/** Picks the checkpoint whose removal adds the smallest error, relative to the age of the messages that it dates. */
function cheapestToMerge(now: number, gap: number): number {
  let [cheapest, lowestCost] = [1, Infinity];
  for (let at = 1; at < length - 1; at++) {
    const cost = lossWithout(at) / (now - times[at]! + 10 * gap);
    if (cost < lowestCost) [cheapest, lowestCost] = [at, cost];
  }
  return cheapest;
}

function merge(at: number): void {
  errors[at + 1] = errorWithout(at);
  drop(at);
}

function drop(at: number): void {
  length--;
  for (let to = at; to < length; to++) {
    times[to] = times[to + 1]!;
    counts[to] = counts[to + 1]!;
    errors[to] = errors[to + 1]!;
  }
}
