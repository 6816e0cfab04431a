/**
 * An index of the queue names in one table of series, with which the status page searches and sorts queues. Decoding
 * the labels of 200,000 queues one by one takes several hundred milliseconds, so the index decodes about a thousand
 * names at a time, into one string. The index is built at the first search, grows with the table, and is freed after
 * two minutes without use.
 */
import { isAscii } from "node:buffer";
import { ByteSet } from "../../bytes/byte-set.js";
import { ByteWriter } from "../../bytes/byte-writer.js";
import { viewOf } from "../../bytes/words.js";
import type { Labels } from "../../model/metric.js";
import type { SeriesTable } from "../../store/series-table.js";

const CHUNK_BITS = 10;
const CHUNK_LENGTH = 1 << CHUNK_BITS;
const UNUSED_MS = 2 * 60_000;
const QUEUE_KEY = keyCode(viewOf(Buffer.from("queue")), 0);
const VHOST_KEY = keyCode(viewOf(Buffer.from("vhost")), 0);

export type TeamFinder = (labels: Labels) => string | undefined;

/** The queue names and vhosts of `CHUNK_LENGTH` label sets with consecutive ids. */
interface Chunk {
  /**
   * The queue names, converted by `foldCase` and each followed by a NUL. `starts` holds the offset of each name in this
   * string. A label set without a `queue` label has an empty name.
   */
  readonly folded: string;
  readonly starts: Int32Array;
  readonly vhostIds: Int32Array;
  teams?: { readonly finder: TeamFinder; readonly byIndex: (string | undefined)[] };
}

const scratch = new ByteWriter(0);
const indexes = new Map<SeriesTable, { index: QueueNames; expiry: NodeJS.Timeout }>();

/**
 * Normalises a text for case-insensitive comparison, so that these pairs are equal: ß and SS, σ and ς, İ and i, and
 * composed and decomposed é.
 */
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

/**
 * Looks up a queue's name, vhost and team by label set id. Call `update` first, and do not `await` between it and the
 * lookups, because a scrape may add or renumber label sets.
 */
export class QueueNames {
  /** The vhost names, indexed by the number that `vhostId` returns. */
  vhosts: string[] = [];
  #vhostSet = new ByteSet();
  #chunks: Chunk[] = [];
  #generation = -1;

  constructor(private readonly table: SeriesTable) {}

  /**
   * The queue's name, converted by `foldCase` for case-insensitive search. The name is empty if the label set has no
   * `queue` label.
   */
  foldedName(id: number): string {
    const { folded, starts } = this.#chunks[id >> CHUNK_BITS]!;
    return folded.slice(starts[id % CHUNK_LENGTH], starts[(id % CHUNK_LENGTH) + 1]! - 1);
  }

  vhostId(id: number): number {
    return this.#chunks[id >> CHUNK_BITS]!.vhostIds[id % CHUNK_LENGTH]!;
  }

  /** The team that owns the queue. Call this method only after `update` has run with a `teamOf` function. */
  team(id: number): string | undefined {
    return this.#chunks[id >> CHUNK_BITS]!.teams!.byIndex[id % CHUNK_LENGTH];
  }

  /**
   * Indexes the label sets that were added to the series table since the last call. A scrape may change the table at
   * each `yield`.
   */
  *update(teamOf?: TeamFinder): Generator<void, void> {
    const { table } = this;
    for (let at = 0; at * CHUNK_LENGTH < table.labelSets.count; at++) {
      if (table.generation !== this.#generation) {
        // The series table has given its label sets new ids, so the index is rebuilt from the start.
        [this.#generation, this.#chunks, this.vhosts, this.#vhostSet] = [table.generation, [], [], new ByteSet()];
        at = 0;
      }
      const count = Math.min(CHUNK_LENGTH, table.labelSets.count - at * CHUNK_LENGTH);
      if (this.#chunks[at]?.vhostIds.length !== count) this.#chunks[at] = this.#readChunk(at * CHUNK_LENGTH, count);
      while (this.vhosts.length < this.#vhostSet.count) this.vhosts.push(this.#vhostSet.text(this.vhosts.length));
      const chunk = this.#chunks[at]!;
      if (teamOf && chunk.teams?.finder !== teamOf) {
        const names = String(this.#readNames(at * CHUNK_LENGTH, count).bytes).split("\0", count);
        const byIndex = names.map((queue, index) => teamOf({ vhost: this.vhosts[chunk.vhostIds[index]!]!, queue }));
        chunk.teams = { finder: teamOf, byIndex };
      }
      yield;
    }
  }

  #readChunk(firstId: number, count: number): Chunk {
    const { bytes, starts, vhostIds } = this.#readNames(firstId, count);
    if (isAscii(bytes)) return { folded: bytes.toString("latin1").toUpperCase(), starts, vhostIds };
    const folded = foldCase(bytes.toString());
    for (let index = 0; index < count; index++) starts[index + 1] = folded.indexOf("\0", starts[index]) + 1;
    return { folded, starts, vhostIds };
  }

  /** Copies the queue names of consecutive label sets, each followed by a NUL. The bytes are valid until the next call. */
  #readNames(firstId: number, count: number): { bytes: Buffer; starts: Int32Array; vhostIds: Int32Array } {
    const { arena, offsets } = this.table.labelSets.data;
    const [starts, vhostIds] = [new Int32Array(count + 1), new Int32Array(count)];
    scratch.length = 0;
    scratch.reserve(offsets[firstId + count]! - offsets[firstId]! + count);
    for (let index = 0; index < count; index++) {
      vhostIds[index] = readLabelSet(arena, offsets[firstId + index]!, offsets[firstId + index + 1]!, this.#vhostSet);
      starts[index + 1] = scratch.length;
    }
    return { bytes: scratch.written(), starts, vhostIds };
  }
}

/** Appends the queue name of a label set and a NUL to `scratch`, and returns the id of its vhost in `vhosts`. */
function readLabelSet(arena: DataView, from: number, to: number, vhosts: ByteSet): number {
  let vhostFrom = 0;
  let vhostTo = 0;
  // Each label is stored as an OTLP protobuf attribute: tag, size, tag, the key's size, the key, tag, size, tag, the
  // value's size, the value.
  for (let at = from, end; at < to; at = end) {
    const start = afterVarint(arena, at + 1);
    end = start + sizeAt(arena, at + 1);
    const key = arena.getUint8(start + 1) === 5 ? keyCode(arena, start + 2) : 0;
    if (key !== QUEUE_KEY && key !== VHOST_KEY) continue;
    const value = afterVarint(arena, afterVarint(arena, start + 8) + 1);
    if (key === QUEUE_KEY) scratch.length = copyWithoutNul(arena, value, end, scratch.buffer, scratch.length);
    else {
      vhostFrom = value;
      vhostTo = end;
    }
  }
  scratch.buffer[scratch.length++] = 0;
  return vhosts.intern(arena, vhostFrom, vhostTo);
}

/**
 * Packs a five-byte label name, such as `queue` or `vhost`, into one number, so that names can be compared without
 * decoding.
 */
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

/**
 * Appends a queue name's bytes to `target`, and returns the new length. The index separates names with NUL, so a NUL
 * within a name is written as byte 1.
 */
function copyWithoutNul(view: DataView, from: number, to: number, target: Buffer, length: number): number {
  for (let at = from; at < to; at++) target[length++] = view.getUint8(at) || 1;
  return length;
}
