import type { Family } from "./families.js";
import type { Reply } from "./reply.js";

const doubtsByReply = new WeakMap<Reply, Set<string>>();

/**
 * What in a reply hints that a name has spilled over its line, each as a text that is the same in the next reply if
 * the cause is. A source can then work out where the name ends, and read the reply again.
 */
export function doubtsOf(reply: Reply): ReadonlySet<string> {
  return doubtsByReply.get(reply) ?? new Set();
}

/**
 * Finds lines that are really part of a name. Where label values are not escaped, a name with a line feed can hold
 * what looks like the end of its own sample and the start of another. The broker prints that name in each of its
 * families, so sooner or later the imitation stands under a header that is not its own, or brings a header along that
 * is then repeated. Neither it nor the label set on the line before can be believed, anywhere in the reply.
 */
export class Imitations {
  #header: Family | undefined;
  readonly #declared = new Set<Family>();
  readonly #lines = new Set<number>();
  readonly #labels = new Set<number>();
  readonly #doubts = new Set<string>();

  constructor(private readonly reply: Reply) {
    doubtsByReply.set(reply, this.#doubts);
  }

  header(family: Family): void {
    // Some releases repeat their own headers, so this alone condemns no line.
    if (this.#declared.has(family)) this.#doubts.add(`# TYPE ${family.name}`);
    this.#declared.add((this.#header = family));
  }

  /** Call when a line's name differs from that of `previous`, the sample line before it, or -1 after a header. */
  nameChanged(line: number, previous: number): void {
    const { families, table } = this.reply;
    if (families.familyOf(table.names.text(table.lines.data.first[line]!)) === this.#header) return;
    this.#lines.add(line);
    this.fragment(previous);
  }

  /** Call when `previous` is followed by the rest of its own name. */
  fragment(previous: number): void {
    if (previous < 0) this.#doubts.add(`after ${this.#header?.name}`);
    else if (!this.#lines.has(previous)) this.#labels.add(this.reply.table.lines.data.second[previous]!);
  }

  /** Call when a series comes again in one reply. If it has a vhost and another value, either could be the true one. */
  repeated(line: number, value: number): void {
    const { values, labels, lines } = this.reply.table;
    if (!Object.is(values[line], value) && labels.bytes(lines.data.second[line]!).includes("vhost=")) {
      this.#lines.add(line);
    }
  }

  /** Takes what cannot be believed out of the reply. */
  remove(): void {
    const { reply } = this;
    if (reply.firstSkipped?.includes('"')) this.#doubts.add(reply.firstSkipped.replace(/ \S+$/, ""));
    if (this.#lines.size + this.#labels.size === 0) return;
    const { lines, labels, names, rounds, round } = reply.table;
    for (let line = 0; line < lines.count; line++) {
      if (rounds[line] !== round || !(this.#lines.has(line) || this.#labels.has(lines.data.second[line]!))) continue;
      rounds[line] = 0;
      reply.seen--;
      const series = names.text(lines.data.first[line]!) + labels.text(lines.data.second[line]!);
      reply.skip(series);
      this.#doubts.add(series);
    }
  }
}
