import type { Problem } from "../../model/errors.js";
import { NOT_FOUND } from "../../bytes/hash-slots.js";
import { viewOf } from "../../bytes/words.js";
import type { Exemplar } from "../../model/metric.js";
import { quoted } from "../../model/remote-text.js";
import type { Sample } from "../../store/resource.js";
import { Families } from "../../formats/prometheus/families.js";
import { parseLabels } from "../../formats/prometheus/labels.js";
import type { LineTable } from "./line-table.js";

const QUOTED_CHARACTERS = 120;
const NO_FAMILIES = new Families([]);
const NO_AMBIGUITIES: ReadonlySet<string> = new Set();

/** A parsed response in Prometheus text format. It is valid until its `TextReader` starts on the next response. */
export class Reply {
  families = NO_FAMILIES;
  /** The lines that have their own timestamps, and those timestamps. */
  readonly timestamped = { lines: [] as number[], timesMs: [] as number[] };
  /** The exemplars, by line. */
  exemplars: Map<number, Exemplar> | undefined;
  /** The number of distinct sample lines. */
  seen = 0;
  /** The number of sample lines that repeat an earlier series. */
  repeated = 0;
  /** How many lines could not be read. `firstSkipped` is raw text from the server, and may contain a secret. */
  skipped = 0;
  firstSkipped: string | undefined;
  /** How many lines were read but cannot be exported. `firstUnsent` has the first such line and the reason. */
  unsent = 0;
  firstUnsent: { line: number; why: string } | undefined;
  readonly warnings: Problem[] = [];
  #ambiguities: Set<string> | undefined;

  constructor(readonly table: LineTable) {}

  /**
   * Signs that a label value, such as a queue name, contains an unescaped line feed. Each sign is a string that stays
   * the same between responses as long as its cause does. The code for that broker can react by looking up the true
   * names and parsing the response again.
   */
  get ambiguities(): ReadonlySet<string> {
    return this.#ambiguities ?? NO_AMBIGUITIES;
  }

  noteAmbiguity(text: string): void {
    (this.#ambiguities ??= new Set()).add(text);
  }

  skip(line: string): void {
    this.skipped++;
    this.firstSkipped ??= line.trimEnd();
  }

  /** @param why Completes the sentence "this series …", such as "has no _count". */
  leaveUnsent(line: number, why: string): void {
    this.unsent++;
    this.firstUnsent ??= { line, why };
  }

  /** The first skipped line, for a message. */
  quoteSkipped(): string {
    return JSON.stringify(quoted(this.firstSkipped ?? "", QUOTED_CHARACTERS));
  }

  /** The samples with this name, with their labels parsed. Costs a pass over the line table. */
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

  /**
   * Adds to the parsed response one sample called `name`, with the value 1, for each of the given label texts. A series
   * that the gateway derives is then stored by the same fast code as a scraped series.
   */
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
