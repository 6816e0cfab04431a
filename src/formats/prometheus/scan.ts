/**
 * Scans a block of Prometheus text, and records for each line which series it is and its value. The scan runs on any
 * thread, and does not modify the table of known series. Nearly all lines come in the same order as in the previous
 * response, with only the value changed. So a line is first compared with the line expected next, then looked up by
 * hash, and is parsed byte by byte only when it is new.
 */
import { findBytes, type ByteSetData } from "../../bytes/byte-set.js";
import { NOT_FOUND } from "../../bytes/hash-slots.js";
import { findPair, type PairSetData } from "../../bytes/pair-set.js";
import { hashBytes, sameBytes, viewOf } from "../../bytes/words.js";
import * as layout from "./block.js";
import { NOT_A_NUMBER, readNumber } from "./number.js";

// V8's optimizer folds these as constants of this module, but would reload them on every use if they were imports.
const { BLANK, COMMENT, KEY_END, LINE, MALFORMED, NAME_END, ROW_WIDTH, START, TAIL, UNSEEN } = layout;
const TAB = 0x09;
const LF = 0x0a;
const CR = 0x0d;
const SPACE = 0x20;
const QUOTE = 0x22;
const HASH = 0x23;
const BACKSLASH = 0x5c;
const OPEN = 0x7b;
const CLOSE = 0x7d;

export interface ScanTask {
  readonly block: layout.Block;
  /** The number of bytes of text in the block. The last of them is a line feed. */
  readonly length: number;
  readonly names: ByteSetData;
  readonly labels: ByteSetData;
  readonly lines: PairSetData;
  /** For each known sample line, the id of the line that followed it in the previous response. */
  readonly next: Int32Array;
  /**
   * Set for a broker that does not escape label values. The labels are then taken to end at the last brace of the line.
   */
  readonly rawLabels: boolean;
}

/**
 * The scanner predicts each line from the order of the previous response. After this many wrong predictions in a row it
 * stops trying the prediction first, until a line comes in the predicted order again.
 */
const MAX_MISSES = 4;
const NAME_BYTES = Uint8Array.from({ length: 256 }, (_, byte) => Number(/[\w:]/.test(String.fromCharCode(byte))));

/**
 * Fills one row of `block.rows` for each line of the block, and returns the number of rows. The row after the last has
 * only its `START` offset set, to `length`.
 */
export function scan(task: ScanTask): number {
  const { block, length, lines, next } = task;
  const { rows } = block;
  const view = viewOf(block.text);
  let count = 0;
  let last = NOT_FOUND;
  let misses = 0;

  for (rows[START] = 0; rows[count * ROW_WIDTH + START]! < length; count++) {
    if (last !== NOT_FOUND && misses < MAX_MISSES) {
      const inOrder = scanInOrder(task, view, count, next[last]!);
      if (inOrder > 0) {
        count += inOrder;
        last = rows[(count - 1) * ROW_WIDTH + LINE]!;
        misses = 0;
        if (rows[count * ROW_WIDTH + START] === length) break;
      }
    }
    const row = count * ROW_WIDTH;
    const lineEnd = findLineFeed(view, rows[row + START]!);
    const line = scanLine(task, view, count, lineEnd, last === NOT_FOUND ? NOT_FOUND : lines.first[last]!);
    rows[row + LINE] = line;
    rows[row + ROW_WIDTH + START] = lineEnd + 1;
    if (line < 0) continue;
    misses = last !== NOT_FOUND && line === next[last] ? 0 : misses + 1;
    last = line;
  }
  return count;
}

/** Fills rows from `index` on, as long as lines come in the order of the previous reply. Returns how many it filled. */
function scanInOrder(
  { block, length, names, labels, lines, next }: ScanTask,
  view: DataView,
  index: number,
  first: number,
): number {
  const { text, rows, values } = block;
  const { first: nameOf, second: labelsOf, count: known } = lines;
  const { arena: nameArena, offsets: nameOffsets } = names;
  const { arena: labelArena, offsets: labelOffsets } = labels;
  let at = rows[index * ROW_WIDTH + START]!;
  let count = index;
  for (let line = first; line < known; line = next[line]!, count++) {
    const nameFrom = nameOffsets[nameOf[line]!]!;
    const nameSize = nameOffsets[nameOf[line]! + 1]! - nameFrom;
    const labelsFrom = labelOffsets[labelsOf[line]!]!;
    const labelsSize = labelOffsets[labelsOf[line]! + 1]! - labelsFrom;
    const keyEnd = at + nameSize + labelsSize;
    if (keyEnd >= length || text[keyEnd] !== SPACE) break;
    if (!sameBytes(labelArena, labelsFrom, view, at + nameSize, labelsSize)) break;
    if (!sameBytes(nameArena, nameFrom, view, at, nameSize)) break;
    const end = readNumber(text, keyEnd + 1, values, count);
    if (end === NOT_A_NUMBER || text[end] !== LF) break;
    const row = count * ROW_WIDTH;
    rows[row + LINE] = line;
    rows[row + TAIL] = 0;
    rows[row + ROW_WIDTH + START] = at = end + 1;
  }
  return count - index;
}

/** If the text at `at` starts with entry `id` of the set, returns where that entry ends, and otherwise -1. */
function match(set: ByteSetData, id: number, view: DataView, at: number, length: number): number {
  const start = set.offsets[id]!;
  const size = set.offsets[id + 1]! - start;
  return at + size < length && sameBytes(set.arena, start, view, at, size) ? at + size : -1;
}

function findLineFeed(view: DataView, from: number): number {
  for (let at = from; ; at += 4) {
    const word = view.getInt32(at, true) ^ 0x0a0a0a0a;
    const zeros = (word - 0x01010101) & ~word & 0x80808080;
    if (zeros !== 0) return at + ((31 - Math.clz32(zeros & -zeros)) >> 3);
  }
}

function skipBlanks(text: Uint8Array, from: number): number {
  let at = from;
  while (text[at] === SPACE || text[at] === TAB || text[at] === CR) at++;
  return at;
}

/**
 * Scans a line that does not match the one predicted from the previous response, and fills its row. Returns the id of
 * the known series, or `UNSEEN`, `COMMENT`, `MALFORMED` or `BLANK`.
 */
function scanLine(task: ScanTask, view: DataView, index: number, lineEnd: number, lastName: number): number {
  const { block, names, rawLabels } = task;
  const { text, rows, values } = block;
  const row = index * ROW_WIDTH;
  const start = skipBlanks(text, rows[row + START]!);
  if (start === lineEnd) return BLANK;
  if (text[start] === HASH) return COMMENT;
  // When label values are not escaped, an indented line is the rest of a label value, such as a queue name, that
  // contains a line feed.
  if (rawLabels && start !== rows[row + START]) return MALFORMED;
  rows[row + START] = start;

  let name = lastName;
  let nameEnd = name === NOT_FOUND ? -1 : match(names, name, view, start, task.length);
  if (nameEnd < 0 || NAME_BYTES[text[nameEnd]!]) {
    nameEnd = findNameEnd(text, start, lineEnd);
    if (nameEnd === start) return MALFORMED;
    name = names.count === 0 ? NOT_FOUND : findBytes(names, view, start, nameEnd, hashBytes(view, start, nameEnd));
  }

  let keyEnd = nameEnd;
  const hasLabels = text[start] === OPEN || text[skipBlanks(text, nameEnd)] === OPEN;
  if (hasLabels) for (keyEnd = lineEnd; keyEnd > nameEnd && text[keyEnd - 1] !== CLOSE;) keyEnd--;
  let line = findLine(task, view, name, nameEnd, keyEnd);
  if (hasLabels && !rawLabels && line === NOT_FOUND) {
    // No known series matched. The last brace of the line may close an exemplar instead of the labels, so try the first
    // closing brace.
    const closed = findClosingBrace(text, nameEnd, lineEnd);
    if (closed !== keyEnd) line = findLine(task, view, name, nameEnd, (keyEnd = closed));
  }
  if (hasLabels ? keyEnd === nameEnd : text[keyEnd]! > SPACE) return MALFORMED;

  const valueEnd = readNumber(text, skipBlanks(text, keyEnd), values, index);
  if (valueEnd === NOT_A_NUMBER) return MALFORMED;
  const tail = skipBlanks(text, valueEnd);
  // Brokers print no timestamps, so in their output any text after the value is part of an unescaped label value.
  if (rawLabels && (tail !== lineEnd || (hasLabels && text[keyEnd - 2] !== QUOTE && keyEnd - nameEnd > 2)))
    return MALFORMED;
  rows[row + NAME_END] = nameEnd;
  rows[row + KEY_END] = keyEnd;
  rows[row + TAIL] = tail === lineEnd ? 0 : tail;
  return line === NOT_FOUND ? UNSEEN : line;
}

function findLine(task: ScanTask, view: DataView, name: number, nameEnd: number, keyEnd: number): number {
  if (name === NOT_FOUND) return NOT_FOUND;
  const labels = findBytes(task.labels, view, nameEnd, keyEnd, hashBytes(view, nameEnd, keyEnd));
  return labels === NOT_FOUND ? NOT_FOUND : findPair(task.lines, name, labels);
}

/**
 * Returns where the metric name ends, or `start` if there is no name. A quoted name, as in `{"a.b",c="d"}`, is taken
 * together with its opening brace.
 */
function findNameEnd(text: Uint8Array, start: number, lineEnd: number): number {
  if (text[start] === OPEN) {
    const quote = skipBlanks(text, start + 1);
    const end = text[quote] === QUOTE ? findClosingQuote(text, quote, lineEnd) : lineEnd;
    return end < lineEnd && end > quote + 1 ? end + 1 : start;
  }
  if (text[start]! >= 0x30 && text[start]! <= 0x39) return start;
  let at = start;
  while (NAME_BYTES[text[at]!]) at++;
  return at;
}

function findClosingQuote(text: Uint8Array, quote: number, lineEnd: number): number {
  let at = quote + 1;
  while (at < lineEnd && text[at] !== QUOTE) at += text[at] === BACKSLASH ? 2 : 1;
  return at;
}

/** The position after the first closing brace that is outside quotes, or `from` if there is none. */
function findClosingBrace(text: Uint8Array, from: number, lineEnd: number): number {
  for (let at = from; at < lineEnd; at++) {
    if (text[at] === QUOTE) at = findClosingQuote(text, at, lineEnd);
    else if (text[at] === CLOSE) return at + 1;
  }
  return from;
}
