import { belongsTo, type Header } from "../../formats/prometheus/families.js";
import type { Reply } from "./reply.js";

const DOUBT_CHARACTERS = 120;

/**
 * Finds lines that are really part of a name. Where label values are not escaped, a name with a line feed can hold
 * what looks like the end of its own sample and the start of another. The broker prints that name in each of its
 * families, so sooner or later the imitation stands under a header that is not its own, or brings a header along that
 * is then repeated. Neither it nor the label set on the line before can be believed, anywhere in the reply.
 */
export class Imitations {
  #header: Header | undefined;
  readonly #declared = new Set<string>();
  readonly #lines = new Set<number>();
  readonly #labels = new Set<number>();

  /** @param vouched By name: the header that it was last found to belong under. It outlives the reply. */
  constructor(
    private readonly reply: Reply,
    private readonly vouched: (Header | undefined)[],
  ) {}

  header(header: Header): void {
    this.#header = header;
    // Some releases repeat their own headers, so this alone condemns no line.
    if (this.#declared.has(header.name)) this.reply.doubt(`# TYPE ${header.name}`);
    this.#declared.add(header.name);
  }

  /** Call when a line's name differs from that of `previous`, the sample line before it, or -1 after a header. */
  nameChanged(line: number, previous: number): void {
    const { table } = this.reply;
    const header = this.#header;
    const name = table.nameOf(line);
    if (!header || this.vouched[name] === header) return;
    if (belongsTo(table.names.text(name), header.name, header.value)) this.vouched[name] = header;
    else {
      this.#lines.add(line);
      this.fragment(previous);
    }
  }

  /** Call when `previous` is followed by the rest of its own name. */
  fragment(previous: number): void {
    if (previous < 0) this.reply.doubt(`after ${this.#header?.name}`);
    else if (!this.#lines.has(previous)) this.#labels.add(this.reply.table.labelsOf(previous));
  }

  /** Call when a series comes again with another value. If it has a vhost, either could be true, and both go. */
  condemnsRepeated(line: number): boolean {
    const { table } = this.reply;
    const hasVhost = table.labels.bytes(table.labelsOf(line)).includes("vhost=");
    if (hasVhost) this.#lines.add(line);
    return hasVhost;
  }

  /** Takes what cannot be believed out of the reply. */
  remove(): void {
    const { reply } = this;
    const start = reply.firstSkipped?.slice(0, DOUBT_CHARACTERS);
    if (start?.includes('"')) reply.doubt(start.replace(/ \S+$/, ""));
    if (this.#lines.size + this.#labels.size === 0) return;
    const { table } = reply;
    for (let line = 0; line < table.count; line++) {
      if (!table.isCurrent(line) || !(this.#lines.has(line) || this.#labels.has(table.labelsOf(line)))) continue;
      reply.remove(line);
      reply.seen--;
      reply.skip(table.text(line));
      reply.doubt(table.text(line));
    }
  }
}
