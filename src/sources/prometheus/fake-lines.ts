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
   * @param verifiedHeaders For each metric name id, the `# TYPE` line of the family that the name was last confirmed to
   * belong to. The array is kept between responses.
   */
  constructor(
    private readonly reply: Reply,
    private readonly verifiedHeaders: (Header | undefined)[],
  ) {}

  header(header: Header): void {
    this.#header = header;
    // Some broker releases print a family's `# TYPE` line twice, so a repeat alone does not cause any sample to be
    // removed.
    if (this.#declared.has(header.name)) this.reply.noteAmbiguity(`# TYPE ${header.name}`);
    this.#declared.add(header.name);
  }

  /**
   * Checks that a sample belongs to the family of the latest `# TYPE` line. Call this when the sample's name differs
   * from that of `previous`, which is the sample line before it, or -1 directly after a `# TYPE` line.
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
   * Call when a series appears twice in a response with different values. If the series has a `vhost` label, either
   * line may really be part of an unescaped queue name, so both are removed and the result is true.
   */
  removesRepeated(line: number): boolean {
    const { table } = this.reply;
    const hasVhost = table.labels.bytes(table.labelsOf(line)).includes("vhost=");
    if (hasVhost) this.#lines.add(line);
    return hasVhost;
  }

  /**
   * Removes from the response the lines that are really part of a queue's name, and the samples whose labels were cut
   * short by a line feed in that name.
   */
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
