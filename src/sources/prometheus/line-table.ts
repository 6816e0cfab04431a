import { ByteSet } from "../../bytes/byte-set.js";
import { NOT_FOUND } from "../../bytes/hash-slots.js";
import { PairSet } from "../../bytes/pair-set.js";
import {
  compacted,
  GONE,
  grown,
  isFarTooLarge,
  renumber,
  sharedArray,
  type Renumbering,
} from "../../bytes/shared-array.js";
import { hasOutgrown, SLACK } from "../../store/garbage.js";

export interface LineRenumbering {
  readonly lines: Renumbering;
  readonly names: Renumbering;
}

export interface Extent {
  readonly names: number;
  readonly bytes: number;
}

/**
 * Remembers the sample lines scraped from one URL as raw bytes, without parsing them. Each line is a pair of a metric
 * name and a label text, and each distinct name or text is stored once. Only the main thread writes to the table.
 */
export class LineTable {
  readonly names = new ByteSet();
  /** Label texts: the bytes from the end of the name to the closing brace. Empty for a line without labels. */
  readonly labels = new ByteSet();
  readonly lines = new PairSet();
  /** For each sample line, the id of the line that followed it in the previous response. */
  next: Int32Array = sharedArray(Int32Array, 0);
  values: Float64Array = sharedArray(Float64Array, 0);
  /** For each sample line, the sequence number of the latest response that contained it. */
  rounds: Int32Array = sharedArray(Int32Array, 0);
  /** The sequence number of the current response. */
  round = 0;

  /** The table's sizes when a reply was last read completely. `seen` is the number of lines in that reply. */
  #lastComplete = { round: 0, lines: 0, names: 0, labels: 0, bytes: 0, seen: 0 };
  /**
   * The table's sizes at the last time when every line in it was still being scraped. Growth beyond these sizes
   * triggers a compaction.
   */
  #sizeWithoutGarbage = { bytes: 0, names: 0 };

  get count(): number {
    return this.lines.count;
  }

  get byteLength(): number {
    return this.names.byteLength + this.labels.byteLength;
  }

  /** The id in `names` of a line's name. */
  nameOf(line: number): number {
    return this.lines.data.first[line]!;
  }

  /** The id in `labels` of a line's label text. Two lines share an id only if their labels are the same bytes. */
  labelsOf(line: number): number {
    return this.lines.data.second[line]!;
  }

  /** The metric name and labels of a sample line, without its value. */
  text(line: number): string {
    return this.names.text(this.nameOf(line)) + this.labels.text(this.labelsOf(line));
  }

  /** Whether the latest reply has the line. */
  isCurrent(line: number): boolean {
    return this.rounds[line] === this.round;
  }

  /** The first line from id `from` on that has this name and is in the latest reply, or `NOT_FOUND`. */
  nextCurrent(name: number, from: number): number {
    let line = name === NOT_FOUND ? NOT_FOUND : this.lines.nextWith(name, from);
    while (line !== NOT_FOUND && !this.isCurrent(line)) line = this.lines.nextWith(name, line + 1);
    return line;
  }

  lineOf(name: number, labels: number): number {
    const id = this.lines.intern(name, labels);
    if (id >= this.next.length) this.next = grown(this.next, id + 1);
    if (id >= this.values.length) this.values = grown(this.values, id + 1);
    if (id >= this.rounds.length) this.rounds = grown(this.rounds, id + 1);
    return id;
  }

  /** Records that the current reply was read completely, and had `seen` lines. */
  finish(seen: number): void {
    this.#recordComplete(this.round, seen);
  }

  /** How many names and bytes the reply that is being read has added to the table. */
  added(): Extent {
    return { names: this.names.count - this.#lastComplete.names, bytes: this.byteLength - this.#lastComplete.bytes };
  }

  /** How many names and bytes the latest reply uses. Costs a pass over the table. */
  inUse(): Extent {
    const { names, labels } = this.#usedSince(this.round);
    const bytesOf = (set: ByteSet, used: Uint8Array): number =>
      used.reduce((sum, isUsed, id) => sum + (isUsed ? set.size(id) : 0), 0);
    return { names: renumber(names).count, bytes: bytesOf(this.names, names) + bytesOf(this.labels, labels) };
  }

  /**
   * Removes what an incomplete reply added. The memory is kept, because V8 is slow to free shared memory and the next
   * reply is likely to be as large. No worker may be reading the table.
   */
  abandon(): void {
    const { lines, names, labels } = this.#lastComplete;
    this.rounds.fill(0, lines, this.count);
    this.lines.truncate(lines);
    this.names.truncate(names);
    this.labels.truncate(labels);
  }

  /** Whether the last reply was complete, and enough lines have vanished to make `compact` worth its cost. */
  get needsCompaction(): boolean {
    const { round, seen } = this.#lastComplete;
    return (
      round === this.round &&
      (hasOutgrown(this.count, seen) ||
        hasOutgrown(this.byteLength, this.#sizeWithoutGarbage.bytes, SLACK.bytes) ||
        hasOutgrown(this.names.count, this.#sizeWithoutGarbage.names) ||
        this.labels.isOversized ||
        isFarTooLarge(this.values, this.count))
    );
  }

  /**
   * Frees the lines that the last reply did not contain, yielding between chunks. Nothing may read the table meanwhile.
   */
  *compact(): Generator<void, LineRenumbering> {
    const { round } = this;
    const { lines: keep, names: usedNames, labels: usedLabels } = this.#usedSince(round);
    const lines = renumber(keep);
    const names = renumber(usedNames);
    const labels = renumber(usedLabels);
    (yield* this.names.prepareCompaction(names))();
    (yield* this.labels.prepareCompaction(labels))();
    (yield* this.lines.prepareCompaction(lines, names, labels))();
    yield* this.lines.index();
    yield;
    this.values = compacted(this.values, lines);
    yield;
    this.rounds = compacted(this.rounds, lines);
    const next = (this.next = compacted(this.next, lines));
    for (let id = 0; id < lines.count; id++) {
      const follower = lines.ids[next[id]!] ?? GONE;
      next[id] = follower === GONE ? 0 : follower;
    }
    this.#recordComplete(round, lines.count);
    return { lines, names };
  }

  #recordComplete(round: number, seen: number): void {
    const { count: lines, byteLength: bytes, names, labels } = this;
    this.#lastComplete = { round, lines, names: names.count, labels: labels.count, bytes, seen };
    if (seen >= lines) this.#sizeWithoutGarbage = { bytes, names: names.count };
  }

  #usedSince(round: number): Record<"lines" | "names" | "labels", Uint8Array> {
    const lines = new Uint8Array(this.count);
    const names = new Uint8Array(this.names.count);
    const labels = new Uint8Array(this.labels.count);
    for (let id = 0; id < lines.length; id++) if (this.rounds[id]! >= round) lines[id] = 1;
    this.lines.markMembers(lines, names, labels);
    return { lines, names, labels };
  }
}
