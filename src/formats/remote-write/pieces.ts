import { append, SLACK_BYTES } from "../../bytes/append.js";
import { ByteWriter } from "../../bytes/byte-writer.js";
import { DELIMITED, ProtobufWriter, tag, varintBytes, writeVarint } from "../../bytes/protobuf.js";
import { copyBytes } from "../../bytes/words.js";
import type { Exemplar, Labels } from "../../model/metric.js";
import { prometheusLabels } from "../../model/series-names.js";
import { EXEMPLAR, FIELDS, LABELS, METADATA, TYPES, type Version } from "./fields.js";
import { Symbols } from "./symbols.js";

/** A metric's name and metadata, as in the `# TYPE`, `# HELP` and `# UNIT` lines of a scrape. */
export interface Family {
  readonly name: string;
  readonly type: string;
  readonly help: string;
  readonly unit: string;
}

/**
 * The offsets of the encoded bytes that all series with one name and one `le` or `quantile` value share. Three ranges
 * follow each other in the `pieces` buffer: the `__name__` label, the `le` or `quantile` label, and the metadata.
 */
export interface Frame {
  readonly name: number;
  readonly bound: number;
  readonly metadata: number;
  readonly end: number;
}

/** A label name, encoded as the name field of a 1.0 label. The text itself is in `view` from `from` to `to`. */
export interface Name {
  readonly view: DataView;
  readonly from: number;
  readonly to: number;
}

export const LABELS_TAG = tag(LABELS, DELIMITED);
const SECOND_FIELD = tag(2, DELIMITED);
/** The most bytes that a field's tag and length take, plus the spare room that `append` needs. */
export const FRAMING_BYTES = 6 + SLACK_BYTES;
/** Prometheus discards an exemplar whose label names and values are longer than this together. */
const MAX_EXEMPLAR_CHARACTERS = 128;
const text = new ByteWriter();

export function byName(a: readonly [string, unknown], b: readonly [string, unknown]): number {
  return a[0] < b[0] ? -1 : 1;
}

export function nameOf(text: string): Name {
  const field = new ProtobufWriter(text.length + SLACK_BYTES);
  field.string(1, text);
  field.reserve(SLACK_BYTES);
  return { view: field.view, from: field.length - Buffer.byteLength(text), to: field.length };
}

/** Encodes the texts of one request: as strings for 1.0, and as references to its symbols for 2.0. */
export class PieceWriter {
  readonly pieces = new ProtobufWriter();
  /**
   * Four offsets into the `pieces` buffer for each encoded label set: its start, where `__name__` is to be inserted,
   * where `le` or `quantile` is to be inserted, and its end.
   */
  readonly marks: number[] = [];
  /** The request without its table of symbols. */
  protected readonly out = new ProtobufWriter(1 << 16);
  protected readonly symbols: Symbols | undefined;
  /** The metrics whose metadata is in the request already. Version 1.0 has it once for each metric. */
  readonly #described = new Set<string>();

  constructor(readonly version: Version) {
    this.symbols = version === "2.0" ? new Symbols() : undefined;
  }

  /** Starts another request. All labels and metadata that were encoded for the earlier request become invalid. */
  clear(): void {
    this.out.length = this.pieces.length = this.marks.length = 0;
    this.symbols?.clear();
    this.#described.clear();
  }

  /** Appends a label to `pieces`. Its value is UTF-8 in `view`. */
  label(name: Name, view: DataView, from: number, to: number): void {
    const { pieces } = this;
    const symbols = this.symbols;
    if (symbols) {
      pieces.varint(symbols.numberOf(name.view, name.from, name.to));
      return pieces.varint(symbols.numberOf(view, from, to));
    }
    const size = name.to + 1 + varintBytes(to - from) + to - from;
    pieces.reserve(size + FRAMING_BYTES);
    const target = pieces.view;
    target.setUint8(pieces.length, LABELS_TAG);
    let at = append(name.view, 0, name.to, target, writeVarint(target, pieces.length + 1, size));
    target.setUint8(at, SECOND_FIELD);
    at = writeVarint(target, at + 1, to - from);
    copyBytes(view, from, target, at, to - from);
    pieces.length = at + to - from;
  }

  /** Appends a label whose name and value are given as strings. */
  textLabel(name: string, value: string, into = this.pieces): void {
    if (this.symbols) {
      into.varint(this.#symbolOf(name));
      return into.varint(this.#symbolOf(value));
    }
    const label = into.begin(LABELS);
    into.string(1, name);
    into.string(2, value);
    into.end(label);
  }

  frame(family: Family | undefined, name: string, bound?: readonly [name: string, value: string]): Frame {
    const { pieces } = this;
    const start = pieces.length;
    this.textLabel("__name__", name);
    const boundAt = pieces.length;
    if (bound) this.textLabel(bound[0], bound[1]);
    const metadataAt = pieces.length;
    if (family) this.#describe(family);
    return { name: start, bound: boundAt, metadata: metadataAt, end: pieces.length };
  }

  exemplarField({ labels, value, timeMs }: Exemplar, pointMs: number): Uint8Array {
    const field = new ProtobufWriter(128);
    const start = field.begin(FIELDS[this.version].exemplars);
    const references = this.symbols && field.begin(LABELS);
    for (const [name, text] of exemplarLabels(labels)) this.textLabel(name, text, field);
    if (references) field.end(references);
    field.double(EXEMPLAR.value, value);
    field.uint64(EXEMPLAR.timeMs, timeMs ?? pointMs);
    field.end(start);
    return field.written();
  }

  #describe({ name, type, help, unit }: Family): void {
    const fields = METADATA[this.version];
    const into = this.symbols ? this.pieces : this.out;
    if ("family" in fields && this.#described.size === this.#described.add(name).size) return;
    const write = (field: number, value: string): void =>
      this.symbols ? into.uint32(field, this.#symbolOf(value)) : into.string(field, value);
    const start = into.begin(fields.field);
    into.uint32(fields.type, Math.max(0, TYPES.indexOf(type)));
    if ("family" in fields) write(fields.family, name);
    if (help) write(fields.help, help);
    if (unit) write(fields.unit, unit);
    into.end(start);
  }

  #symbolOf(value: string): number {
    text.length = 0;
    text.text(value);
    return this.symbols!.numberOf(text.view, 0, text.length);
  }
}

/** The labels that fit in an exemplar, sorted. The ids of the trace and the span are kept before any other. */
function exemplarLabels(labels: Labels): [string, string][] {
  const isId = ([name]: [string, string]): number => Number(name === "trace_id" || name === "span_id");
  const kept: [string, string][] = [];
  let room = MAX_EXEMPLAR_CHARACTERS;
  for (const [name, value] of [...prometheusLabels(labels)].sort((a, b) => isId(b) - isId(a))) {
    const characters = [...name, ...value].length;
    if (value === "" || characters > room) continue;
    room -= characters;
    kept.push([name, value]);
  }
  return kept.sort(byName);
}
