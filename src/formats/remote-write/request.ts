import { compressSync } from "snappy";
import { ByteWriter } from "../../bytes/byte-writer.js";
import { DELIMITED, FIXED64, ProtobufWriter, tag, VARINT, writeVarint } from "../../bytes/protobuf.js";
import { copyBytes } from "../../bytes/words.js";
import type { Exemplar } from "../../model/metric.js";
import { prometheusLabels } from "../../model/series-names.js";
import { buffersDropped } from "../../runtime/v8-tuning.js";
import { REQUEST_LIMITS, type Payload } from "../payload.js";
import { append, SLACK_BYTES } from "./copy.js";
import { EXEMPLAR, FIELDS, LABELS, METADATA, SAMPLE, SAMPLES, STALE_MARKER, TYPES, type Version } from "./fields.js";
import { Symbols } from "./symbols.js";

/** What `# TYPE`, `# HELP` and `# UNIT` say of a metric. */
export interface Family {
  readonly name: string;
  readonly type: string;
  readonly help: string;
  readonly unit: string;
}

/** What the series of one name share. In `pieces`, these follow each other: `__name__`, `le` or `quantile`, metadata. */
export interface Frame {
  readonly name: number;
  readonly bound: number;
  readonly metadata: number;
  readonly end: number;
}

/** A label's name: `view` has it as the first field of a label of 1.0, with its text from `from` to `to`. */
export interface Name {
  readonly view: DataView;
  readonly from: number;
  readonly to: number;
}

const LABELS_TAG = tag(LABELS, DELIMITED);
const SAMPLES_TAG = tag(SAMPLES, DELIMITED);
const VALUE_TAG = tag(SAMPLE.value, FIXED64);
const SECOND_FIELD = tag(2, DELIMITED);
const SAMPLE_HEAD_BYTES = 3;
/** A field's tag and length, and the room that `append` needs. */
const FRAMING_BYTES = 6 + SLACK_BYTES;
const text = new ByteWriter();

/** A whole number up to 2^53. A negative one, such as a time before 1970, is written as zero. */
export function writeLong(writer: ProtobufWriter, value: number): void {
  writer.reserve(10);
  let rest = Math.max(0, Math.round(value));
  for (; rest >= 0x80; rest = Math.floor(rest / 0x80)) writer.buffer[writer.length++] = (rest % 0x80) | 0x80;
  writer.buffer[writer.length++] = rest;
}

export function writeLongField(writer: ProtobufWriter, field: number, value: number): void {
  writer.varint(tag(field, VARINT));
  writeLong(writer, value);
}

export function byName(a: readonly [string, unknown], b: readonly [string, unknown]): number {
  return a[0] < b[0] ? -1 : 1;
}

export function nameOf(text: string): Name {
  const field = new ProtobufWriter(text.length + SLACK_BYTES);
  field.string(1, text);
  field.reserve(SLACK_BYTES);
  return { view: field.view, from: field.length - Buffer.byteLength(text), to: field.length };
}

/** All of a sample but its value, which is `SAMPLE_HEAD_BYTES` in. Returns where it ends. */
function writeSample(view: DataView, at: number, time: ProtobufWriter): number {
  view.setUint8(at, SAMPLES_TAG);
  view.setUint8(at + 1, 1 + 8 + time.length);
  view.setUint8(at + 2, VALUE_TAG);
  return append(time.view, 0, time.length, view, at + SAMPLE_HEAD_BYTES + 8);
}

function varintBytes(value: number): number {
  return value < 0x80 ? 1 : Math.floor((31 - Math.clz32(value)) / 7) + 1;
}

/**
 * Writes one request at a time. Labels are encoded once into `pieces`, and a series is a few copies from there. Each
 * series has one sample, since Prometheus refuses a request with two of one series when it is sent again.
 */
export class RequestWriter {
  readonly pieces = new ProtobufWriter();
  /** Four places in `pieces` for each label set: its start, where `__name__` goes, where a bound goes, and its end. */
  readonly marks: number[] = [];
  /** Samples and histograms. */
  points = 0;
  readonly #series = new ProtobufWriter(1 << 16);
  readonly #symbols: Symbols | undefined;
  readonly #seriesTag: number;
  /** For 1.0, which describes each family once in a request. */
  readonly #described = new Set<string>();
  readonly #time = new ProtobufWriter(64);
  #timeMs = NaN;
  #startMs = NaN;

  constructor(readonly version: Version) {
    this.#symbols = version === "2.0" ? new Symbols() : undefined;
    this.#seriesTag = tag(FIELDS[version].series, DELIMITED);
    this.clear();
  }

  get full(): boolean {
    return (
      this.points >= REQUEST_LIMITS.points || this.#series.length + this.pieces.length >= REQUEST_LIMITS.unpackedBytes
    );
  }

  /** Starts another request. No earlier label set or frame holds in it. */
  clear(): void {
    this.#series.length = this.pieces.length = this.marks.length = this.points = 0;
    this.#symbols?.clear();
    this.#described.clear();
  }

  finish(): Payload {
    const symbols = this.#symbols?.fields;
    // Mimir reads series as they come, so the symbols go first.
    symbols?.raw(this.#series.written());
    // Without the copy, the library's own larger buffer stays until a full garbage collection.
    const body = compressSync((symbols ?? this.#series).written(), { copyOutputData: true });
    buffersDropped(body.length);
    return { body, points: this.points };
  }

  /** Appends a label to `pieces`. Its value is UTF-8 in `view`. */
  label(name: Name, view: DataView, from: number, to: number): void {
    const { pieces } = this;
    const symbols = this.#symbols;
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

  /** Like `label`, from strings. */
  textLabel(name: string, value: string, into = this.pieces): void {
    if (this.#symbols) {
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

  /** The time of the samples that follow, and when their counters were zero if that is known. */
  setTime(timeMs: number, startMs: number): void {
    if (timeMs === this.#timeMs && startMs === this.#startMs) return;
    this.#timeMs = timeMs;
    this.#startMs = startMs;
    this.#time.length = 0;
    writeLongField(this.#time, SAMPLE.timeMs, timeMs);
    if (startMs > 0 && this.#symbols) writeLongField(this.#time, SAMPLE.startMs, Math.min(startMs, timeMs));
  }

  /** Writes a series with one sample, or with the stale marker if it has `ended`. */
  sample(labels: number, frame: Frame, value: number, ended: boolean, exemplar?: Exemplar): void {
    const more = exemplar && this.exemplarField(exemplar, this.#timeMs);
    const size = SAMPLE_HEAD_BYTES + 8 + this.#time.length;
    const at = this.#open(labels, frame, size + (more?.length ?? 0));
    const { view, buffer } = this.#series;
    writeSample(view, at, this.#time);
    if (ended) buffer.set(STALE_MARKER, at + SAMPLE_HEAD_BYTES);
    // A NaN that a sender wrote must not pass for the stale marker.
    else view.setFloat64(at + SAMPLE_HEAD_BYTES, Number.isNaN(value) ? NaN : value, true);
    if (more) buffer.set(more, at + size);
  }

  /** Like `sample` for the first `count` of a metric's plain series, which are most of all there are. */
  samples(labels: Int32Array, frame: Frame, values: Float64Array, count: number): void {
    this.pieces.reserve(SLACK_BYTES);
    const { marks } = this;
    const { name, metadata, end } = frame;
    const out = this.#series;
    const time = this.#time;
    const source = this.pieces.view;
    const seriesTag = this.#seriesTag;
    const packed = this.#symbols !== undefined;
    const restBytes = end - metadata + SAMPLE_HEAD_BYTES + 8 + time.length;
    let { view, length: at } = out;
    let limit = out.buffer.length - FRAMING_BYTES;
    for (let index = 0; index < count; index++) {
      const place = labels[index]!;
      const from = marks[place]!;
      const nameAt = marks[place + 1]!;
      const to = marks[place + 3]!;
      const labelBytes = to - from + metadata - name;
      const size = (packed ? 1 + varintBytes(labelBytes) : 0) + labelBytes + restBytes;
      if (at + size > limit) {
        out.length = at;
        out.reserve(size + FRAMING_BYTES);
        ({ view } = out);
        limit = out.buffer.length - FRAMING_BYTES;
      }
      view.setUint8(at, seriesTag);
      at = writeVarint(view, at + 1, size);
      if (packed) {
        view.setUint8(at, LABELS_TAG);
        at = writeVarint(view, at + 1, labelBytes);
      }
      if (nameAt > from) at = append(source, from, nameAt, view, at);
      at = append(source, name, metadata, view, at);
      at = append(source, nameAt, to, view, at);
      if (packed) at = append(source, metadata, end, view, at);
      view.setFloat64(at + SAMPLE_HEAD_BYTES, values[index]!, true);
      at = writeSample(view, at, time);
    }
    out.length = at;
    this.points += count;
  }

  /** Writes a series whose sample or histogram, and exemplars, are given as finished fields. */
  series(labels: number, frame: Frame, fields: Uint8Array): void {
    const at = this.#open(labels, frame, fields.length);
    this.#series.buffer.set(fields, at);
  }

  exemplarField({ labels, value, timeMs }: Exemplar, pointMs: number): Uint8Array {
    const field = new ProtobufWriter(128);
    const start = field.begin(FIELDS[this.version].exemplars);
    const references = this.#symbols && field.begin(LABELS);
    for (const [name, text] of [...prometheusLabels(labels)].sort(byName)) if (text) this.textLabel(name, text, field);
    if (references) field.end(references);
    field.double(EXEMPLAR.value, value);
    writeLongField(field, EXEMPLAR.timeMs, timeMs ?? pointMs);
    field.end(start);
    return field.written();
  }

  /** Writes all of a series but its last `restBytes`, and returns where those go. */
  #open(labels: number, frame: Frame, restBytes: number): number {
    this.pieces.reserve(SLACK_BYTES);
    const { marks } = this;
    const out = this.#series;
    const source = this.pieces.view;
    const from = marks[labels]!;
    const nameAt = marks[labels + 1]!;
    const boundAt = frame.metadata > frame.bound ? marks[labels + 2]! : marks[labels + 3]!;
    const to = marks[labels + 3]!;
    const labelBytes = to - from + frame.metadata - frame.name;
    const packed = this.#symbols !== undefined;
    const size = (packed ? 1 + varintBytes(labelBytes) : 0) + labelBytes + frame.end - frame.metadata + restBytes;
    out.reserve(size + FRAMING_BYTES);
    const { view } = out;
    view.setUint8(out.length, this.#seriesTag);
    let at = writeVarint(view, out.length + 1, size);
    out.length = at + size;
    if (packed) {
      view.setUint8(at, LABELS_TAG);
      at = writeVarint(view, at + 1, labelBytes);
    }
    at = append(source, from, nameAt, view, at);
    at = append(source, frame.name, frame.bound, view, at);
    at = append(source, nameAt, boundAt, view, at);
    at = append(source, frame.bound, frame.metadata, view, at);
    at = append(source, boundAt, to, view, at);
    this.points++;
    return append(source, frame.metadata, frame.end, view, at);
  }

  #describe({ name, type, help, unit }: Family): void {
    const fields = METADATA[this.version];
    const into = this.#symbols ? this.pieces : this.#series;
    if ("family" in fields && this.#described.size === this.#described.add(name).size) return;
    const write = (field: number, value: string): void =>
      this.#symbols ? into.uint32(field, this.#symbolOf(value)) : into.string(field, value);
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
    return this.#symbols!.numberOf(text.view, 0, text.length);
  }
}

const writers = new Map<Version, RequestWriter>();

/** This thread's writer, cleared. Its buffers are kept from one request to the next. */
export function requestWriter(version: Version): RequestWriter {
  if (!writers.has(version)) writers.set(version, new RequestWriter(version));
  const writer = writers.get(version)!;
  writer.clear();
  return writer;
}
