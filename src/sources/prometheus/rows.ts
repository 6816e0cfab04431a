import { bufferOf, viewOf } from "../../bytes/words.js";
import { GatewayError } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import { tooManySeries } from "../../store/collection.js";
import * as layout from "../../formats/prometheus/block.js";
import type { Header } from "../../formats/prometheus/families.js";
import { CLOSES_LABELS, headerAt, HeaderList, type Declared } from "../../formats/prometheus/headers.js";
import { FakeLines } from "./fake-lines.js";
import { labelsTooLarge, tooManyNames, type TextLimits } from "./limits.js";
import type { Extent } from "./line-table.js";
import { parseNumber } from "../../formats/prometheus/number.js";
import type { Reply } from "./reply.js";
import { parseTail, type Tail } from "../../formats/prometheus/tail.js";

const { COMMENT, KEY_END, LINE, MALFORMED, NAME_END, ROW_WIDTH, START, TAIL, UNSEEN } = layout;

export interface Syntax {
  /** Times are in seconds, and the body must end with `# EOF`. */
  readonly openMetrics?: boolean;
  /** Samples get the time of the collection, even if they have a timestamp. */
  readonly ignoreTimestamps?: boolean;
  /** Label values may be unescaped: they can hold quotes, and line feeds that spread a sample over several lines. */
  readonly rawLabels?: boolean;
  /** Every real sample follows the `# TYPE` line of its own family, so any other sample is part of a label value. */
  readonly strictFamilies?: boolean;
}

export interface RowLimits extends TextLimits {
  readonly maxSeries: number;
}

/** What is remembered from one reply to speed up the next. */
export interface PreviousReply {
  declared: Declared | undefined;
  /** For each metric name id, the `# TYPE` line of the family that the name was last confirmed to belong to. */
  verifiedHeaders: (Header | undefined)[];
}

/**
 * The size limit for a sample that unescaped line feeds spread over several lines. Brokers limit the names of queues,
 * vhosts and the like to 255 bytes, and a sample has at most five such names in its labels.
 */
const MAX_MULTI_LINE_BYTES = 2048;
const OPENS_LABELS = /^[a-zA-Z_:][\w:]*\{\w+="/;
/** A metric name has at most three metadata lines: `# TYPE`, `# HELP` and `# UNIT`. */
const HEADERS_PER_NAME = 3;
/** The memory that an exemplar takes in addition to its text. */
const EXEMPLAR_BYTES = 200;
const NO_LINE = -1;
export const REPEATED = "comes again with another value";

/**
 * Takes the scanner's result for each line of a response, in order, and records the samples and their values in the
 * `LineTable`. It runs on the main thread only.
 */
export class RowWriter {
  sawEof = false;
  readonly fakeLines: FakeLines | undefined;
  readonly #headers: HeaderList;
  #exemplarBytes = 0;
  /** The previous sample line. `#previousInFamily` is the same line, but is reset at each `# TYPE`. */
  #previous = NO_LINE;
  #previousInFamily = NO_LINE;
  #name = 0;
  #labels = 0;
  /** The text so far of a sample whose labels contain a line feed, decoded as Latin-1 so that it keeps its bytes. */
  #multiLine: string | undefined;

  constructor(
    private readonly reply: Reply,
    private readonly syntax: Syntax,
    private readonly limits: RowLimits,
    private readonly previousReply: PreviousReply,
  ) {
    this.#headers = new HeaderList(previousReply.declared);
    this.fakeLines = syntax.strictFamilies ? new FakeLines(reply, previousReply.verifiedHeaders) : undefined;
  }

  write({ text, rows, values }: layout.Block, from: number, to: number): void {
    const view = viewOf(text);
    const buffer = bufferOf(text);
    const { openMetrics = false } = this.syntax;
    const maxLineBytes = this.limits.max_line_size;
    for (let index = from; index < to; index = this.#enterKnown(rows, values, index + 1, to)) {
      const row = index * ROW_WIDTH;
      const line = rows[row + LINE]!;
      const start = rows[row + START]!;
      const end = rows[row + ROW_WIDTH + START]!;
      if (end - start > maxLineBytes + 1) this.tooLong(buffer.toString("utf8", start, end));
      else if (this.#multiLine !== undefined) this.#continueMultiLine(buffer.toString("latin1", start, end));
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
    const { reply, previousReply, limits } = this;
    const { table } = reply;
    if (this.#multiLine !== undefined) reply.skip(this.#multiLine);
    this.fakeLines?.remove();
    const maxBytes = table.byteLength + this.#headers.bytes + this.#exemplarBytes;
    if (table.names.count > limits.max_metric_names || maxBytes > limits.max_label_size)
      this.#checkLimits(table.inUse());
    reply.families = (previousReply.declared = this.#headers.finish()).families;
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
    if (Math.max(names, this.#headers.count / HEADERS_PER_NAME) > limits.max_metric_names) throw tooManyNames(limits);
    if (bytes + this.#headers.bytes + this.#exemplarBytes > limits.max_label_size) throw labelsTooLarge(limits);
  }

  #noteTail(line: number, { timeMs, exemplar }: Tail, bytes: number): void {
    const { reply } = this;
    if (timeMs !== undefined && !this.syntax.ignoreTimestamps) {
      reply.timestamped.lines.push(line);
      reply.timestamped.timesMs.push(timeMs);
    }
    if (!exemplar) return;
    (reply.exemplars ??= new Map()).set(line, exemplar);
    this.#exemplarBytes += bytes + EXEMPLAR_BYTES;
  }

  /**
   * The fast path of `#enter`, for consecutive known lines without a timestamp. Returns the first row that it did not
   * enter.
   */
  #enterKnown(rows: Int32Array, values: Float64Array, from: number, count: number): number {
    let previous = this.#previousInFamily;
    if (previous === NO_LINE || this.#multiLine !== undefined) return from;
    const { next, rounds, round, values: lineValues, lines } = this.reply.table;
    const nameOf = lines.data.first;
    const name = this.fakeLines ? nameOf[previous]! : NO_LINE;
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
      this.fakeLines &&
      (this.#previousInFamily === NO_LINE || table.nameOf(line) !== table.nameOf(this.#previousInFamily))
    ) {
      this.fakeLines.nameChanged(line, this.#previousInFamily);
    }
    if (this.#previous !== NO_LINE) table.next[this.#previous] = line;
    this.#previous = this.#previousInFamily = line;
    if (table.isCurrent(line)) {
      this.reply.repeated++;
      // As in Prometheus, the first value of a repeated series wins.
      if (Object.is(table.values[line], value) || this.fakeLines?.removesRepeated(line)) return;
      return this.reply.leaveUnsent(line, REPEATED);
    }
    table.rounds[line] = table.round;
    table.values[line] = value;
    this.reply.seen++;
  }

  #intern(view: DataView, start: number, nameEnd: number, keyEnd: number): number {
    const { table } = this.reply;
    // The last argument of each call is a guess that saves a hash look-up: a line usually has the same name as the
    // previous line, and the label text with the next id.
    this.#name = table.names.intern(view, start, nameEnd, this.#name);
    this.#labels = table.labels.intern(view, nameEnd, keyEnd, this.#labels + 1);
    return table.lineOf(this.#name, this.#labels);
  }

  #comment(view: DataView, buffer: Buffer, start: number, end: number): void {
    const header = headerAt(view, start, end);
    const line = header?.line ?? buffer.toString("utf8", start, end);
    if (this.fakeLines && (header?.closesLabels ?? CLOSES_LABELS.test(line)))
      return this.fakeLines.fragment(this.#previousInFamily);
    if (!header) return void (this.sawEof ||= line.trim() === "# EOF");
    this.#headers.add(header);
    if (header.field !== "type") return;
    this.fakeLines?.header(header);
    this.#previousInFamily = NO_LINE;
  }

  #malformed(bytes: Buffer): void {
    const line = bytes.toString("latin1");
    if (this.syntax.rawLabels) {
      const opens = OPENS_LABELS.test(line);
      const closes = CLOSES_LABELS.test(line);
      if (opens && !closes) {
        this.#multiLine = line;
        return;
      }
      if (closes && !opens) this.fakeLines?.fragment(this.#previousInFamily);
    }
    const { reply } = this;
    if (reply.seen + this.#headers.count + reply.skipped === 0 && /^\s*</.test(line))
      throw notMetrics("an HTML or XML page");
    reply.skip(bytes.toString());
  }

  #continueMultiLine(line: string): void {
    const whole = (this.#multiLine += line);
    const closing = CLOSES_LABELS.exec(whole);
    const value = closing ? parseNumber(closing[1]!) : undefined;
    if (!closing && whole.length <= MAX_MULTI_LINE_BYTES) return;
    this.#multiLine = undefined;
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
