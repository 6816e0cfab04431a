import { DELIMITED, FIXED64, nanoseconds, ProtobufWriter, tag, writeVarint } from "../../bytes/protobuf.js";
import { copyBytes } from "../../bytes/words.js";
import type { PointReader } from "../points.js";
import { REQUEST_LIMITS } from "../payload.js";
import type { Span } from "../plan.js";
import { DATA, NO_RECORDED_VALUE, NUMBER_POINT, POINT } from "./fields.js";

/**
 * The series of one endpoint that go into a request, with a reader for them and their shared labels already encoded.
 */
export interface OpenSection {
  readonly reader: PointReader;
  /** The labels that all points share, as attributes. */
  readonly common: Uint8Array;
  readonly ended: boolean;
  readonly timeMs: number;
  readonly previousMs: number;
}

const POINT_TAG = tag(DATA.dataPoints, DELIMITED);
const VALUE_TAG = tag(NUMBER_POINT.asDouble, FIXED64);
const shared = new ProtobufWriter();
/**
 * The offset in the output of each value of the last metric that was encoded in full. A later metric with the same
 * label sets copies that metric's bytes, and overwrites only the values.
 */
const valuesAt = new Int32Array(REQUEST_LIMITS.points);

/**
 * The increase of a counter since the previous collection. NaN if there is no previous value and the counter is not
 * known to have started from zero.
 */
export function deltaOf(value: number, previous: number, fromZero: Span["fromZero"]): number {
  if (Number.isNaN(previous)) return fromZero === "none" ? NaN : value;
  return fromZero === "all" || value < previous ? value : value - previous;
}

/** Writes the gauge and counter points of one request. */
export class NumberPoints {
  /**
   * The last range of one metric's series that was encoded in full, and where its bytes are in the output. A later
   * metric with the same label sets is copied from those bytes.
   */
  #template: { section: OpenSection; span: Span; from: number; to: number } | undefined;

  /**
   * The bytes that all points have in common are encoded once and reused. This field records for which section and
   * start time they were last encoded.
   */
  #shared: { section?: OpenSection; startMs?: number } = {};

  constructor(private readonly writer: ProtobufWriter) {}

  /** Writes the points of one range of a metric's series, and returns how many it wrote. */
  write(section: OpenSection, span: Span, delta: boolean): number {
    const { writer } = this;
    const whole = !delta && !section.ended;
    if (whole && this.#copy(section, span)) return span.to - span.from;

    const startMs = delta ? Math.max(section.previousMs, span.startMs) : span.startMs;
    if (section !== this.#shared.section || startMs !== this.#shared.startMs) this.#share(section, startMs);
    const from = writer.length;
    const points = writePoints(writer, section, span, delta);
    this.#template = whole && points <= valuesAt.length ? { section, span, from, to: writer.length } : undefined;
    return points;
  }

  #share(section: OpenSection, startMs: number): void {
    const { common, timeMs, ended } = section;
    this.#shared = { section, startMs };
    shared.length = 0;
    shared.raw(common);
    if (startMs > 0 && !ended) shared.fixed64(POINT.startTimeUnixNano, nanoseconds(Math.min(startMs, timeMs)));
    shared.fixed64(POINT.timeUnixNano, nanoseconds(timeMs));
    if (ended) shared.uint32(NUMBER_POINT.flags, NO_RECORDED_VALUE);
  }

  /**
   * If these series differ only in their values from the last series that were encoded in full, copies the earlier
   * bytes and overwrites the values. Returns whether that was possible.
   */
  #copy(section: OpenSection, span: Span): boolean {
    const { writer } = this;
    const template = this.#template;
    if (template?.section !== section || template.span.startMs !== span.startMs) return false;
    if (!sameLabels(section, span, template.span)) return false;
    const size = template.to - template.from;
    writer.reserve(size);
    writer.buffer.copyWithin(writer.length, template.from, template.to);
    putValues(writer.view, writer.length - template.from, section, span);
    writer.length += size;
    return true;
  }
}

function sameLabels({ reader }: OpenSection, { from, to }: Span, other: Span): boolean {
  if (to - from !== other.to - other.from) return false;
  for (let at = from, otherAt = other.from; at < to; at++, otherAt++) {
    if (reader.labelSet(at) !== reader.labelSet(otherAt)) return false;
  }
  return true;
}

function putValues(view: DataView, shift: number, { reader }: OpenSection, { from, to }: Span): void {
  for (let at = from; at < to; at++) view.setFloat64(valuesAt[at - from]! + shift, reader.value(at), true);
}

/**
 * Writes each point as the bytes that all points share, then its label set, then its value. Keeping the repeated bytes
 * together lets the compressor cover most of a point with a single match.
 */
function writePoints(writer: ProtobufWriter, section: OpenSection, span: Span, delta: boolean): number {
  const { reader, ended } = section;
  const { view: sharedView, length: sharedLength } = shared;
  const valueLength = ended ? 0 : 9;

  let { view, length: at } = writer;
  let limit = writer.buffer.length;
  let points = 0;
  for (let position = span.from, to = span.to; position < to; position++) {
    const total = reader.value(position);
    const value = delta ? deltaOf(total, reader.previous(position), span.fromZero) : total;
    if (delta && Number.isNaN(value)) continue;
    const labelSet = reader.labelSet(position);
    const size = reader.attributesSize(labelSet) + sharedLength + valueLength;
    if (at + size + 6 > limit) {
      writer.length = at;
      writer.reserve(size + 6);
      ({ view } = writer);
      limit = writer.buffer.length;
    }
    view.setUint8(at, POINT_TAG);
    at = writeVarint(view, at + 1, size);
    copyBytes(sharedView, 0, view, at, sharedLength);
    reader.copyAttributes(labelSet, view, at + sharedLength);
    at += size;
    valuesAt[points++] = at - 8;
    if (ended) continue;
    view.setUint8(at - 9, VALUE_TAG);
    view.setFloat64(at - 8, value, true);
  }
  writer.length = at;
  return points;
}
