/**
 * Parses the `# TYPE`, `# HELP` and `# UNIT` lines. They are the same in every round and for all brokers of one type,
 * so each line is parsed once in the process, and afterwards is recognised by comparing its bytes.
 */
import { ByteSet } from "../../bytes/byte-set.js";
import { NOT_FOUND } from "../../bytes/hash-slots.js";
import { textOf } from "../../bytes/utf8.js";
import { bufferOf } from "../../bytes/words.js";
import { Families, type Header } from "./families.js";
import { unescape } from "./labels.js";

const HEADER = /^\s*#[ \t]+(TYPE|HELP|UNIT)[ \t]+(?:([^\s"]+)|"((?:[^"\\]|\\.)+)")(?:[ \t](.*?))?\r?\n$/s;
/** Matches the end of a sample line that has labels. */
export const CLOSES_LABELS = /"\} (\S+)\n$/;
const FIELDS = { TYPE: "type", HELP: "help", UNIT: "unit" } as const;
const MAX_REMEMBERED = { bytes: 1 << 20, lists: 64, listLength: 10_000 };

let known = { lines: new ByteSet(), headers: [] as Header[] };
let lastFound = 0;
/**
 * The most recent distinct lists of `# TYPE`, `# HELP` and `# UNIT` lines, kept so that targets which print the same
 * list share one `Families` object.
 */
const shared: Declared[] = [];

/** Parses a comment line. Returns `undefined` if it is not a `# TYPE`, `# HELP` or `# UNIT` line. */
export function headerAt(view: DataView, from: number, to: number): Header | undefined {
  const id = known.lines.find(view, from, to, lastFound + 1);
  if (id !== NOT_FOUND) return known.headers[(lastFound = id)];
  const line = textOf(bufferOf(view), from, to);
  const found = HEADER.exec(line);
  if (!found) return undefined;
  const field = FIELDS[found[1] as keyof typeof FIELDS];
  const value = field === "help" ? unescape(found[4] ?? "") : found[4]?.trim().toLowerCase();
  const header = { name: found[2] ?? unescape(found[3]!), field, value, line, closesLabels: CLOSES_LABELS.test(line) };
  if (known.lines.byteLength > MAX_REMEMBERED.bytes) known = { lines: new ByteSet(), headers: [] };
  known.headers[(lastFound = known.lines.intern(view, from, to))] = header;
  return header;
}

export interface Declared {
  readonly headers: readonly Header[];
  readonly families: Families;
}

/**
 * Collects the `# TYPE`, `# HELP` and `# UNIT` lines of one response. It allocates nothing as long as they are the same
 * as in the previous response.
 */
export class HeaderList {
  /** The number of distinct headers, and their total length. */
  count = 0;
  bytes = 0;
  /** All headers so far, by their line. Created at the first header that differs from the previous reply. */
  #differing: Map<string, Header> | undefined;

  constructor(private readonly before: Declared | undefined) {}

  add(header: Header): void {
    if (this.#differing || this.before?.headers[this.count] !== header) {
      this.#differing ??= new Map(this.before?.headers.slice(0, this.count).map((same) => [same.line, same]));
      if (this.#differing.has(header.line)) return;
      this.#differing.set(header.line, header);
    }
    this.count++;
    this.bytes += header.line.length;
  }

  finish(): Declared {
    const { before, count } = this;
    if (before?.headers.length === count && !this.#differing) return before;
    const headers = this.#differing ? [...this.#differing.values()] : (before?.headers.slice(0, count) ?? []);
    const isSame = (other: Declared): boolean =>
      other.headers.length === count && other.headers.every(({ line }, index) => line === headers[index]!.line);
    const families = (before && isSame(before) ? before : shared.find(isSame))?.families;
    const declared = { headers, families: families ?? new Families(headers) };
    if (!families && count <= MAX_REMEMBERED.listLength && shared.push(declared) > MAX_REMEMBERED.lists) shared.shift();
    return declared;
  }
}
