import { bufferOf, viewOf } from "../../bytes/words.js";
import { GatewayError } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import { tooManySeries } from "../../store/collection.js";
import * as layout from "../../formats/prometheus/block.js";
import type { Header } from "../../formats/prometheus/families.js";
import { CLOSES_LABELS, headerAt, HeaderList, type Declared } from "../../formats/prometheus/headers.js";
import { Imitations } from "./imitations.js";
import { labelsTooLarge, tooManyNames, type TextLimits } from "./limits.js";
import type { Extent } from "./line-table.js";
import { parseNumber } from "../../formats/prometheus/number.js";
import type { Reply } from "./reply.js";
import { parseTail, type Tail } from "../../formats/prometheus/tail.js";

const { COMMENT, KEY_END, LINE, MALFORMED, NAME_END, ROW_WIDTH, START, TAIL, UNSEEN } = layout;

export interface Syntax {
  /** Times are in seconds, and the body must end with `# EOF`. */
  readonly openMetrics?: boolean;
  /** Label values may be unescaped: they can hold quotes, and line feeds that spread a sample over several lines. */
  readonly rawLabels?: boolean;
  /** Every sample stands under the `TYPE` line of its own family, so one that does not is an imitation. */
  readonly strictFamilies?: boolean;
}

export interface RowLimits extends TextLimits {
  readonly maxSeries: number;
}

/** What one reply leaves for the next. */
export interface Recollection {
  declared: Declared | undefined;
  /** By name in the line table. */
  vouched: (Header | undefined)[];
}

/** Brokers cap names at 255 bytes, and a sample has at most five. */
const MAX_SPREAD_BYTES = 2048;
const OPENS_LABELS = /^[a-zA-Z_:][\w:]*\{\w+="/;
/** `TYPE`, `HELP` and `UNIT`. */
const HEADERS_A_NAME = 3;
/** What an exemplar takes in memory beside its text. */
const EXEMPLAR_BYTES = 200;
const NO_LINE = -1;
export const REPEATED = "comes again with another value";

/** Enters scanned rows into the line table, in the order of the reply. Main thread only. */
export class RowWriter {
  sawEof = false;
  readonly imitations: Imitations | undefined;
  readonly #headers: HeaderList;
  #exemplarBytes = 0;
  /** The sample line before this one, and the same but forgotten at each header. */
  #previous = NO_LINE;
  #previousInFamily = NO_LINE;
  #name = 0;
  #labels = 0;
  /** The lines so far of a sample whose labels hold a line feed, one character a byte. */
  #spread: string | undefined;

  constructor(
    private readonly reply: Reply,
    private readonly syntax: Syntax,
    private readonly limits: RowLimits,
    private readonly recollection: Recollection,
  ) {
    this.#headers = new HeaderList(recollection.declared);
    this.imitations = syntax.strictFamilies ? new Imitations(reply, recollection.vouched) : undefined;
  }

  write({ text, rows, values }: layout.Block, from: number, to: number): void {
    const view = viewOf(text);
    const buffer = bufferOf(text);
    const { openMetrics = false } = this.syntax;
    const maxLineBytes = this.limits.max_line_size;
    for (let index = from; index < to; index = this.#enterFamiliar(rows, values, index + 1, to)) {
      const row = index * ROW_WIDTH;
      const line = rows[row + LINE]!;
      const start = rows[row + START]!;
      const end = rows[row + ROW_WIDTH + START]!;
      if (end - start > maxLineBytes + 1) this.tooLong(buffer.toString("utf8", start, end));
      else if (this.#spread !== undefined) this.#continueSpread(buffer.toString("latin1", start, end));
      else if (line >= UNSEEN) {
        const tailStart = rows[row + TAIL]!;
        const tail = tailStart === 0 ? null : parseTail(buffer.toString("utf8", tailStart, end), openMetrics);
        if (tail === undefined) {
          this.reply.skip(buffer.toString("utf8", start, end));
          continue;
        }
        const id = line === UNSEEN ? this.#intern(view, start, rows[row + NAME_END]!, rows[row + KEY_END]!) : line;
        if (tail && !this.reply.table.isCurrent(id)) this.#noteTail(id, tail, end - tailStart);
        this.#enter(id, values[index]!);
      } else if (line === COMMENT) this.#comment(view, buffer, start, end);
      else if (line === MALFORMED) this.#malformed(buffer.subarray(start, end));
    }
    if (this.reply.seen > this.limits.maxSeries) throw tooManySeries();
    this.#checkLimits(this.reply.table.added());
  }

  finish(): void {
    const { reply, recollection, limits } = this;
    const { table } = reply;
    if (this.#spread !== undefined) reply.skip(this.#spread);
    this.imitations?.remove();
    const mostBytes = table.byteLength + this.#headers.bytes + this.#exemplarBytes;
    if (table.names.count > limits.max_metric_names || mostBytes > limits.max_label_size)
      this.#checkLimits(table.inUse());
    reply.families = (recollection.declared = this.#headers.finish()).families;
  }

  tooLong(start: string): void {
    const { reply } = this;
    reply.skip(start);
    if (reply.warnings.some(({ code }) => code === "LINE_TOO_LONG")) return;
    reply.warnings.push({
      code: "LINE_TOO_LONG",
      message: `a line longer than ${formatBytes(this.limits.max_line_size)} was skipped`,
      hint: "raise limits.max_line_size if such lines are expected",
    });
  }

  #checkLimits({ names, bytes }: Extent): void {
    const { limits } = this;
    if (Math.max(names, this.#headers.count / HEADERS_A_NAME) > limits.max_metric_names) throw tooManyNames(limits);
    if (bytes + this.#headers.bytes + this.#exemplarBytes > limits.max_label_size) throw labelsTooLarge(limits);
  }

  #noteTail(line: number, { timeMs, exemplar }: Tail, bytes: number): void {
    const { reply } = this;
    if (timeMs !== undefined) {
      reply.stamped.lines.push(line);
      reply.stamped.timesMs.push(timeMs);
    }
    if (!exemplar) return;
    (reply.exemplars ??= new Map()).set(line, exemplar);
    this.#exemplarBytes += bytes + EXEMPLAR_BYTES;
  }

  /** `#enter` for as long as rows are known lines of the current name with nothing unusual. Returns the first other. */
  #enterFamiliar(rows: Int32Array, values: Float64Array, from: number, count: number): number {
    let previous = this.#previousInFamily;
    if (previous === NO_LINE || this.#spread !== undefined) return from;
    const { next, rounds, round, values: lineValues, lines } = this.reply.table;
    const nameOf = lines.data.first;
    const name = this.imitations ? nameOf[previous]! : NO_LINE;
    const maxLineBytes = this.limits.max_line_size;
    let index = from;
    for (let row = index * ROW_WIDTH; index < count; index++, row += ROW_WIDTH) {
      const line = rows[row + LINE]!;
      if (line < 0 || rows[row + TAIL] !== 0 || rows[row + ROW_WIDTH + START]! - rows[row + START]! > maxLineBytes)
        break;
      if (rounds[line] === round || (name !== NO_LINE && nameOf[line] !== name)) break;
      next[previous] = line;
      previous = line;
      rounds[line] = round;
      lineValues[line] = values[index]!;
    }
    this.#previous = this.#previousInFamily = previous;
    this.reply.seen += index - from;
    return index;
  }

  #enter(line: number, value: number): void {
    const { table } = this.reply;
    if (
      this.imitations &&
      (this.#previousInFamily === NO_LINE || table.nameOf(line) !== table.nameOf(this.#previousInFamily))
    ) {
      this.imitations.nameChanged(line, this.#previousInFamily);
    }
    if (this.#previous !== NO_LINE) table.next[this.#previous] = line;
    this.#previous = this.#previousInFamily = line;
    if (table.isCurrent(line)) {
      // As in Prometheus, the first value of a repeated series wins.
      if (Object.is(table.values[line], value) || this.imitations?.condemnsRepeated(line)) return;
      return this.reply.leaveUnsent(line, REPEATED);
    }
    table.rounds[line] = table.round;
    table.values[line] = value;
    this.reply.seen++;
  }

  #intern(view: DataView, start: number, nameEnd: number, keyEnd: number): number {
    const { table } = this.reply;
    // A new line most likely has the name of the one before, and the labels that followed in the family before.
    this.#name = table.names.intern(view, start, nameEnd, this.#name);
    this.#labels = table.labels.intern(view, nameEnd, keyEnd, this.#labels + 1);
    return table.lineOf(this.#name, this.#labels);
  }

  #comment(view: DataView, buffer: Buffer, start: number, end: number): void {
    const header = headerAt(view, start, end);
    const line = header?.line ?? buffer.toString("utf8", start, end);
    if (this.imitations && (header?.closesLabels ?? CLOSES_LABELS.test(line)))
      return this.imitations.fragment(this.#previousInFamily);
    if (!header) return void (this.sawEof ||= line.trim() === "# EOF");
    this.#headers.add(header);
    if (header.field !== "type") return;
    this.imitations?.header(header);
    this.#previousInFamily = NO_LINE;
  }

  #malformed(bytes: Buffer): void {
    const line = bytes.toString("latin1");
    if (this.syntax.rawLabels) {
      const opens = OPENS_LABELS.test(line);
      const closes = CLOSES_LABELS.test(line);
      if (opens && !closes) {
        this.#spread = line;
        return;
      }
      if (closes && !opens) this.imitations?.fragment(this.#previousInFamily);
    }
    const { reply } = this;
    if (reply.seen + this.#headers.count + reply.skipped === 0 && /^\s*</.test(line))
      throw notMetrics("an HTML or XML page");
    reply.skip(bytes.toString());
  }

  #continueSpread(line: string): void {
    const whole = (this.#spread += line);
    const closing = CLOSES_LABELS.exec(whole);
    const value = closing ? parseNumber(closing[1]!) : undefined;
    if (!closing && whole.length <= MAX_SPREAD_BYTES) return;
    this.#spread = undefined;
    if (value === undefined) this.reply.skip(whole);
    else
      this.#enter(this.#intern(viewOf(Buffer.from(whole, "latin1")), 0, whole.indexOf("{"), closing!.index + 2), value);
  }
}

export function notMetrics(what: string): GatewayError {
  return new GatewayError("NOT_METRICS", {
    message: `the body is ${what}, not Prometheus text`,
    hint: "check the address and its path, and any proxy or login page in between",
  });
}
