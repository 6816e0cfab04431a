import type { Problem } from "../../model/errors.js";
import { NOT_FOUND } from "../../bytes/hash-slots.js";
import { viewOf } from "../../bytes/words.js";
import type { Exemplar } from "../../model/metric.js";
import { quoted } from "../../model/peer-text.js";
import type { Sample } from "../../store/resource.js";
import { Families } from "../../formats/prometheus/families.js";
import { parseLabels } from "../../formats/prometheus/labels.js";
import type { LineTable } from "./line-table.js";

const QUOTED_CHARACTERS = 120;
const NO_FAMILIES = new Families([]);
const NO_DOUBTS: ReadonlySet<string> = new Set();

/** One reply as it was read. Valid until its reader starts on the next. */
export class Reply {
  families = NO_FAMILIES;
  /** The lines that bring their own timestamps, and those. */
  readonly stamped = { lines: [] as number[], timesMs: [] as number[] };
  /** By line. */
  exemplars: Map<number, Exemplar> | undefined;
  /** Distinct sample lines. */
  seen = 0;
  /** Lines that could not be read, and the first. It is a peer's text, with any secret that the peer repeats. */
  skipped = 0;
  firstSkipped: string | undefined;
  /** Lines that were read and cannot be sent, and for the first of them, which line and why. */
  unsent = 0;
  firstUnsent: { line: number; why: string } | undefined;
  readonly warnings: Problem[] = [];
  #doubts: Set<string> | undefined;

  constructor(readonly table: LineTable) {}

  /**
   * What hints that a name has spilled over its line, each as a text that is the same in the next reply if the cause
   * is. A source can then work out where the name ends, and read the reply again.
   */
  get doubts(): ReadonlySet<string> {
    return this.#doubts ?? NO_DOUBTS;
  }

  doubt(text: string): void {
    (this.#doubts ??= new Set()).add(text);
  }

  skip(line: string): void {
    this.skipped++;
    this.firstSkipped ??= line.trimEnd();
  }

  /** @param why Follows the series in a sentence. */
  leaveUnsent(line: number, why: string): void {
    this.unsent++;
    this.firstUnsent ??= { line, why };
  }

  /** The first skipped line, for a message. */
  quoteSkipped(): string {
    return JSON.stringify(quoted(this.firstSkipped ?? "", QUOTED_CHARACTERS));
  }

  /** The samples under one name, for a source that decides something from them. Costs a pass over the line table. */
  samples(name: string, decode = parseLabels): Sample[] {
    const { table } = this;
    const samples: Sample[] = [];
    for (const line of this.lines(name)) {
      const labels = decode(table.labels.text(table.labelsOf(line)));
      if (labels) samples.push({ labels, value: this.valueAt(line) });
    }
    return samples;
  }

  /** The value of the first sample under a name. */
  value(name: string): number | undefined {
    const line = this.table.nextCurrent(this.table.names.findText(name), 0);
    return line === NOT_FOUND ? undefined : this.valueAt(line);
  }

  valueAt(line: number): number {
    return this.table.values[line]!;
  }

  /** Takes a line out of the reply. */
  remove(line: number): void {
    this.table.rounds[line] = 0;
  }

  /** Adds a line with the value 1 for each label text, so that a finding takes the same fast path as a sample. */
  add(name: string, labelTexts: readonly number[]): void {
    const { table } = this;
    const view = viewOf(Buffer.from(name));
    const id = table.names.intern(view, 0, view.byteLength);
    for (const labelText of labelTexts) {
      const line = table.lineOf(id, labelText);
      table.rounds[line] = table.round;
      table.values[line] = 1;
    }
    table.finish((this.seen += labelTexts.length));
  }

  /** The lines that the reply has under one name. */
  lines(name: string): number[] {
    const { table } = this;
    const id = table.names.findText(name);
    const lines: number[] = [];
    for (let line = table.nextCurrent(id, 0); line !== NOT_FOUND; line = table.nextCurrent(id, line + 1))
      lines.push(line);
    return lines;
  }
}
