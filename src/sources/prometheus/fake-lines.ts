import { belongsTo, type Header } from "../../formats/prometheus/families.js";
import type { Reply } from "./reply.js";

const QUOTED_CHARACTERS = 120;

/**
 * Finds sample lines that are really part of a queue's name. Some brokers do not escape label values, so a name with a
 * line feed can contain what looks like the end of one sample and the start of another. The broker prints that name in
 * every family, so somewhere the fake line appears under the `# TYPE` of another family, or repeats a `# TYPE` line.
 * The fake line, and every line with the labels of the line before it, is then removed from the reply.
 */
export class FakeLines {
  #header: Header | undefined;
  readonly #declared = new Set<string>();
  readonly #lines = new Set<number>();
  readonly #labels = new Set<number>();

  /**
   * @param verifiedHeaders By name id: the header under which that name was last found to belong. Kept between replies.
   */
  constructor(
    private readonly reply: Reply,
    private readonly verifiedHeaders: (Header | undefined)[],
  ) {}

  header(header: Header): void {
    this.#header = header;
    // Some broker releases repeat their own headers, so a repeated header alone removes no line.
    if (this.#declared.has(header.name)) this.reply.noteAmbiguity(`# TYPE ${header.name}`);
    this.#declared.add(header.name);
  }

  /**
   * Call when a line's name differs from that of `previous`, which is the sample line before it, or -1 after a header.
   */
  nameChanged(line: number, previous: number): void {
    const { table } = this.reply;
    const header = this.#header;
    const name = table.nameOf(line);
    if (!header || this.verifiedHeaders[name] === header) return;
    if (belongsTo(table.names.text(name), header.name, header.value)) this.verifiedHeaders[name] = header;
    else {
      this.#lines.add(line);
      this.fragment(previous);
    }
  }

  /** Call when the text after line `previous` is the rest of a label value that began on that line. */
  fragment(previous: number): void {
    if (previous < 0) this.reply.noteAmbiguity(`after ${this.#header?.name}`);
    else if (!this.#lines.has(previous)) this.#labels.add(this.reply.table.labelsOf(previous));
  }

  /**
   * Call when a series is repeated with another value. If it has a vhost, either value may be fake, so both are
   * removed.
   */
  removesRepeated(line: number): boolean {
    const { table } = this.reply;
    const hasVhost = table.labels.bytes(table.labelsOf(line)).includes("vhost=");
    if (hasVhost) this.#lines.add(line);
    return hasVhost;
  }

  /** Removes the fake and the truncated lines from the reply. */
  remove(): void {
    const { reply } = this;
    const start = reply.firstSkipped?.slice(0, QUOTED_CHARACTERS);
    if (start?.includes('"')) reply.noteAmbiguity(start.replace(/ \S+$/, ""));
    if (this.#lines.size + this.#labels.size === 0) return;
    const { table } = reply;
    for (let line = 0; line < table.count; line++) {
      if (!table.isCurrent(line) || !(this.#lines.has(line) || this.#labels.has(table.labelsOf(line)))) continue;
      reply.remove(line);
      reply.seen--;
      reply.skip(table.text(line));
      reply.noteAmbiguity(table.text(line));
    }
  }
}
