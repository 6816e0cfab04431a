/**
 * An index of the queue names of a series table, for searching and sorting. Decoding the labels of 200,000 queues one
 * by one takes several hundred milliseconds, so the index decodes thousands of names at a time, into one string. It is
 * built when the page first asks, grows with the table, and is freed when nobody has used it for a while.
 */
import { isAscii } from "node:buffer";
import { ByteSet } from "../../bytes/byte-set.js";
import { viewOf } from "../../bytes/words.js";
import type { Labels } from "../../model/metric.js";
import type { SeriesTable } from "../../store/series-table.js";

const CHUNK_BITS = 10;
const CHUNK_LENGTH = 1 << CHUNK_BITS;
const UNUSED_MS = 2 * 60_000;
const QUEUE_KEY = keyCode(viewOf(Buffer.from("queue")), 0);
const VHOST_KEY = keyCode(viewOf(Buffer.from("vhost")), 0);

export type TeamFinder = (labels: Labels) => string | undefined;

/** The label sets with `CHUNK_LENGTH` consecutive ids. */
interface Chunk {
  /** The names as the broker spells them, each followed by a NUL. A label set that names no queue has an empty name. */
  readonly names: string;
  /** The same in `foldCase` spelling, and where each name starts in it. */
  readonly folded: string;
  readonly starts: Int32Array;
  readonly vhostIds: Int32Array;
  teams?: { readonly finder: TeamFinder; readonly byIndex: (string | undefined)[] };
}

const indexes = new Map<SeriesTable, { index: QueueNames; expiry: NodeJS.Timeout }>();

/** Gives one spelling to all the cases of a text: ß and SS, σ and ς, İ and i, and é however it is composed. */
export function foldCase(text: string): string {
  return text.normalize().toLowerCase().toUpperCase().replaceAll("I\u0307", "I");
}

export function queueNamesOf(table: SeriesTable): QueueNames {
  let entry = indexes.get(table);
  if (!entry) {
    entry = { index: new QueueNames(table), expiry: setTimeout(() => indexes.delete(table), UNUSED_MS).unref() };
    indexes.set(table, entry);
  }
  entry.expiry.refresh();
  return entry.index;
}

/** The methods that take a label set id are valid from the end of `update` until the next `await`. */
export class QueueNames {
  /** By `vhostId`. */
  vhosts: string[] = [];
  #vhostSet = new ByteSet();
  #chunks: Chunk[] = [];
  #generation = -1;

  constructor(private readonly table: SeriesTable) {}

  /** The queue's name in `foldCase` spelling. It is empty for a label set that names no queue. */
  foldedName(id: number): string {
    const { folded, starts } = this.#chunks[id >> CHUNK_BITS]!;
    return folded.slice(starts[id % CHUNK_LENGTH], starts[(id % CHUNK_LENGTH) + 1]! - 1);
  }

  vhostId(id: number): number {
    return this.#chunks[id >> CHUNK_BITS]!.vhostIds[id % CHUNK_LENGTH]!;
  }

  /** Needs `update` to have been given a `teamOf`. */
  team(id: number): string | undefined {
    return this.#chunks[id >> CHUNK_BITS]!.teams!.byIndex[id % CHUNK_LENGTH];
  }

  /** Adds the label sets that the table has gained. The table may change at each `yield`. */
  *update(teamOf?: TeamFinder): Generator<void, void> {
    const { table } = this;
    for (let at = 0; at * CHUNK_LENGTH < table.labelSets.count; at++) {
      if (table.generation !== this.#generation) {
        // The table has renumbered its label sets.
        [this.#generation, this.#chunks, this.vhosts, this.#vhostSet] = [table.generation, [], [], new ByteSet()];
        at = 0;
      }
      const count = Math.min(CHUNK_LENGTH, table.labelSets.count - at * CHUNK_LENGTH);
      if (this.#chunks[at]?.vhostIds.length !== count) this.#chunks[at] = this.#readChunk(at * CHUNK_LENGTH, count);
      const chunk = this.#chunks[at]!;
      if (teamOf && chunk.teams?.finder !== teamOf) {
        const names = chunk.names.split("\0", count);
        const byIndex = names.map((queue, index) => teamOf({ vhost: this.vhosts[chunk.vhostIds[index]!]!, queue }));
        chunk.teams = { finder: teamOf, byIndex };
      }
      yield;
    }
  }

  #readChunk(firstId: number, count: number): Chunk {
    const { arena, offsets } = this.table.labelSets.data;
    const bytes = Buffer.allocUnsafe(offsets[firstId + count]! - offsets[firstId]! + count);
    const vhostIds = new Int32Array(count);
    let length = 0;
    for (let index = 0; index < count; index++) {
      let vhostFrom = 0;
      let vhostTo = 0;
      // An attribute is: tag, size, tag, the key's size, the key, tag, size, tag, the value's size, the value.
      for (let at = offsets[firstId + index]!, end; at < offsets[firstId + index + 1]!; at = end) {
        const start = afterVarint(arena, at + 1);
        end = start + sizeAt(arena, at + 1);
        const key = arena.getUint8(start + 1) === 5 ? keyCode(arena, start + 2) : 0;
        if (key !== QUEUE_KEY && key !== VHOST_KEY) continue;
        const from = afterVarint(arena, afterVarint(arena, start + 8) + 1);
        if (key === QUEUE_KEY) length = copyWithoutNul(arena, from, end, bytes, length);
        else {
          vhostFrom = from;
          vhostTo = end;
        }
      }
      bytes[length++] = 0;
      vhostIds[index] = this.#vhostSet.intern(arena, vhostFrom, vhostTo);
    }
    while (this.vhosts.length < this.#vhostSet.count) this.vhosts.push(this.#vhostSet.text(this.vhosts.length));
    const names = bytes.toString("utf8", 0, length);
    const folded = isAscii(bytes.subarray(0, length)) ? names.toUpperCase() : foldCase(names);
    const starts = new Int32Array(count + 1);
    for (let index = 0; index < count; index++) starts[index + 1] = folded.indexOf("\0", starts[index]) + 1;
    return { names, folded, starts, vhostIds };
  }
}

/** A number that stands for a key of five bytes. */
function keyCode(view: DataView, at: number): number {
  return view.getUint32(at) * 256 + view.getUint8(at + 4);
}

function afterVarint(view: DataView, at: number): number {
  while (view.getUint8(at) >= 0x80) at++;
  return at + 1;
}

function sizeAt(view: DataView, at: number): number {
  const byte = view.getUint8(at);
  return byte < 0x80 ? byte : (byte & 0x7f) + 0x80 * sizeAt(view, at + 1);
}

/** Appends bytes, and returns the new length. NUL ends a name in a chunk, so a NUL within a name becomes 1. */
function copyWithoutNul(view: DataView, from: number, to: number, target: Buffer, length: number): number {
  for (let at = from; at < to; at++) target[length++] = view.getUint8(at) || 1;
  return length;
}
