import type { Problem } from "../../model/errors.js";
import { NOT_FOUND } from "../../bytes/hash-slots.js";
import { viewOf } from "../../bytes/words.js";
import type { Sample } from "../../store/resource.js";
import { Families } from "./families.js";
import { parseLabels } from "./labels.js";
import type { LineTable } from "./line-table.js";
import type { Tail } from "./tail.js";

/** One reply as it was read. Valid until its reader starts on the next. */
export class Reply {
  readonly families = new Families();
  /** By line, for the few that have one. */
  readonly tails = new Map<number, Tail>();
  /** Distinct sample lines. */
  seen = 0;
  /** Lines that could not be read, and the start of the first. */
  skipped = 0;
  firstSkipped: string | undefined;
  readonly warnings: Problem[] = [];

  constructor(readonly table: LineTable) {}

  skip(line: string): void {
    this.skipped++;
    this.firstSkipped ??= line.trimEnd().slice(0, 120);
  }

  /** The samples under one name, for a source that decides something from them. Costs a pass over the line table. */
  samples(name: string, decode = parseLabels): Sample[] {
    const { labels, values } = this.table;
    return [...this.lines(name)].flatMap((line) => {
      const decoded = decode(labels.text(this.table.lines.data.second[line]!));
      return decoded ? [{ labels: decoded, value: values[line]! }] : [];
    });
  }

  /** The value of the first sample under a name. */
  value(name: string): number | undefined {
    for (const line of this.lines(name)) return this.table.values[line];
    return undefined;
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
  *lines(name: string): Generator<number> {
    const { names, lines, rounds, round } = this.table;
    const id = names.findText(name);
    if (id === NOT_FOUND) return;
    for (let line = lines.nextWith(id, 0); line >= 0; line = lines.nextWith(id, line + 1)) {
      if (rounds[line] === round) yield line;
    }
  }
}
