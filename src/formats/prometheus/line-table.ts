import { ByteSet } from "../../bytes/byte-set.js";
import { PairSet } from "../../bytes/pair-set.js";
import { compacted, GONE, grown, renumber, sharedArray, type Renumbering } from "../../bytes/shared-array.js";
import { hasOutgrown } from "../../store/garbage.js";

export interface LineRenumbering {
  readonly lines: Renumbering;
  readonly names: Renumbering;
}

/**
 * The sample lines of one endpoint as the bytes that they were sent in: a name and a label text, each kept once.
 * It knows nothing of what they mean. Only the main thread writes to it.
 */
export class LineTable {
  readonly names = new ByteSet();
  /** From the end of a name to the closing brace; empty for a line without labels. */
  readonly labels = new ByteSet();
  readonly lines = new PairSet();
  /** By line: the line that followed it last time. */
  next: Int32Array = sharedArray(Int32Array, 16);
  values: Float64Array = sharedArray(Float64Array, 16);
  /** By line: the latest `round` that had it. */
  rounds: Int32Array = sharedArray(Int32Array, 16);
  /** Counts the replies that were started. */
  round = 0;

  #lastWhole = { round: 0, lines: 0, seen: 0 };

  get count(): number {
    return this.lines.count;
  }

  /** The id in `names` of a line's name. */
  nameOf(line: number): number {
    return this.lines.data.first[line]!;
  }

  /** The id in `labels` of a line's label text. Two lines have the same exactly if their labels were printed alike. */
  labelsOf(line: number): number {
    return this.lines.data.second[line]!;
  }

  lineOf(name: number, labels: number): number {
    const id = this.lines.intern(name, labels);
    if (id >= this.next.length) this.next = grown(this.next, id + 1);
    if (id >= this.values.length) this.values = grown(this.values, id + 1);
    if (id >= this.rounds.length) this.rounds = grown(this.rounds, id + 1);
    return id;
  }

  /** Notes that the current round was read to its end and had `seen` lines. */
  finish(seen: number): void {
    this.#lastWhole = { round: this.round, lines: this.lines.count, seen };
  }

  /** Frees the lines that the last whole reply lacked, if there are enough of them. No worker may be reading. */
  compact(): LineRenumbering | undefined {
    const { round, lines: whole, seen } = this.#lastWhole;
    if (!hasOutgrown(this.lines.count, seen)) return undefined;

    const keep = new Uint8Array(this.lines.count);
    for (let id = 0; id < whole; id++) if (this.rounds[id]! >= round) keep[id] = 1;
    const lines = renumber(keep);
    const usedNames = new Uint8Array(this.names.count);
    const usedLabels = new Uint8Array(this.labels.count);
    this.lines.markMembers(keep, usedNames, usedLabels);
    const names = renumber(usedNames);
    const labels = renumber(usedLabels);
    this.names.compact(names);
    this.labels.compact(labels);
    this.lines.compact(lines, names, labels);
    this.values = compacted(this.values, lines);
    this.rounds = compacted(this.rounds, lines);
    const next = (this.next = compacted(this.next, lines));
    for (let id = 0; id < lines.count; id++) {
      const follower = lines.ids[next[id]!]!;
      next[id] = follower === GONE ? 0 : follower;
    }
    this.#lastWhole = { round, lines: lines.count, seen: lines.count };
    return { lines, names };
  }
}
