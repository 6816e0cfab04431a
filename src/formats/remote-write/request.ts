import { compressSync } from "snappy";
import { append, SLACK_BYTES } from "../../bytes/append.js";
import { DELIMITED, FIXED64, ProtobufWriter, tag, varintBytes, writeVarint } from "../../bytes/protobuf.js";
import type { Exemplar } from "../../model/metric.js";
import { buffersDropped } from "../../runtime/v8-tuning.js";
import { REQUEST_LIMITS, type Payload } from "../payload.js";
import { FIELDS, SAMPLE, SAMPLES, STALE_MARKER, type Version } from "./fields.js";
import { FRAMING_BYTES, LABELS_TAG, PieceWriter, type Frame } from "./pieces.js";

const SAMPLES_TAG = tag(SAMPLES, DELIMITED);
const VALUE_TAG = tag(SAMPLE.value, FIXED64);
const SAMPLE_HEAD_BYTES = 3;

/**
 * Writes a sample except for its value, which belongs `SAMPLE_HEAD_BYTES` after `at`. Returns where the sample ends.
 */
function writeSample(view: DataView, at: number, time: ProtobufWriter): number {
  view.setUint8(at, SAMPLES_TAG);
  view.setUint8(at + 1, 1 + 8 + time.length);
  view.setUint8(at + 2, VALUE_TAG);
  return append(time.view, 0, time.length, view, at + SAMPLE_HEAD_BYTES + 8);
}

/**
 * Writes one request at a time. Labels are encoded once into `pieces`, and each series is assembled by copying from
 * there. Each sample is written as a series of its own, so that a request can be cut anywhere.
 */
export class RequestWriter extends PieceWriter {
  /** The number of samples and native histograms. */
  points = 0;
  readonly #seriesTag: number;
  readonly #time = new ProtobufWriter(64);
  #timeMs = NaN;
  #startMs = NaN;

  constructor(version: Version) {
    super(version);
    this.#seriesTag = tag(FIELDS[version].series, DELIMITED);
    this.clear();
  }

  /** About the size of the request before compression. */
  get bytes(): number {
    return this.out.length + this.pieces.length;
  }

  get full(): boolean {
    return this.points >= REQUEST_LIMITS.points || this.bytes >= REQUEST_LIMITS.unpackedBytes;
  }

  override clear(): void {
    super.clear();
    this.points = 0;
  }

  finish(): Payload {
    const symbols = this.symbols?.fields;
    // Mimir decodes each series as it reads it, so the symbols must come before the series.
    symbols?.raw(this.out.written());
    // Without the copy, the library's own larger buffer stays until a full garbage collection.
    const body = compressSync((symbols ?? this.out).written(), { copyOutputData: true });
    buffersDropped(body.length);
    return { body, points: this.points };
  }

  /** Sets the time of the samples that follow, and the start time of their counters, which is zero if unknown. */
  setTime(timeMs: number, startMs: number): void {
    if (timeMs === this.#timeMs && startMs === this.#startMs) return;
    this.#timeMs = timeMs;
    this.#startMs = startMs;
    this.#time.length = 0;
    this.#time.uint64(SAMPLE.timeMs, timeMs);
    if (startMs > 0 && this.symbols) this.#time.uint64(SAMPLE.startMs, Math.min(startMs, timeMs));
  }

  /** Writes a series with one sample. If `ended` is true, the sample is the stale marker. */
  sample(labels: number, frame: Frame, value: number, ended: boolean, exemplar?: Exemplar): void {
    const more = exemplar && this.exemplarField(exemplar, this.#timeMs);
    const size = SAMPLE_HEAD_BYTES + 8 + this.#time.length;
    const at = this.#open(labels, frame, size + (more?.length ?? 0));
    const { view, buffer } = this.out;
    writeSample(view, at, this.#time);
    if (ended) buffer.set(STALE_MARKER, at + SAMPLE_HEAD_BYTES);
    // Any NaN from a target or client is replaced with the ordinary NaN, so that it cannot be mistaken for the stale
    // marker.
    else view.setFloat64(at + SAMPLE_HEAD_BYTES, Number.isNaN(value) ? NaN : value, true);
    if (more) buffer.set(more, at + size);
  }

  /** The fast form of `sample`, for `count` gauge or counter series of one metric. Most series are written here. */
  samples(labels: Int32Array, frame: Frame, values: Float64Array, count: number): void {
    this.pieces.reserve(SLACK_BYTES);
    const { marks } = this;
    const { name, metadata, end } = frame;
    const out = this.out;
    const time = this.#time;
    const source = this.pieces.view;
    const seriesTag = this.#seriesTag;
    const packed = this.symbols !== undefined;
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

  /** Writes a series whose sample or histogram, and whose exemplars, are already encoded. */
  series(labels: number, frame: Frame, fields: Uint8Array): void {
    const at = this.#open(labels, frame, fields.length);
    this.out.buffer.set(fields, at);
  }

  /**
   * Writes a series' labels and metadata, and reserves `restBytes` after them. Returns the offset of the reserved
   * bytes.
   */
  #open(labels: number, frame: Frame, restBytes: number): number {
    this.pieces.reserve(SLACK_BYTES);
    const { marks } = this;
    const out = this.out;
    const source = this.pieces.view;
    const from = marks[labels]!;
    const nameAt = marks[labels + 1]!;
    const boundAt = frame.metadata > frame.bound ? marks[labels + 2]! : marks[labels + 3]!;
    const to = marks[labels + 3]!;
    const labelBytes = to - from + frame.metadata - frame.name;
    const packed = this.symbols !== undefined;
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
}

const writers = new Map<Version, RequestWriter>();

/** This thread's writer, cleared. Its buffers are kept from one request to the next. */
export function requestWriter(version: Version): RequestWriter {
  if (!writers.has(version)) writers.set(version, new RequestWriter(version));
  const writer = writers.get(version)!;
  writer.clear();
  return writer;
}
