import { DELIMITED, FIXED64, ProtobufReader } from "../../../bytes/protobuf.js";
import { viewOf } from "../../../bytes/words.js";
import { payloadOf } from "./attributes.js";
import type { ReceivedMetric } from "./metrics.js";

/** Fields that all points have, those of number points, and those of histograms and summaries. */
export const POINT = {
  start: 2,
  time: 3,
  asDouble: 4,
  asInt: 6,
  count: 4,
  sum: 5,
  bucketCounts: 6,
  explicitBounds: 7,
  quantileValues: 6,
  min: 11,
  max: 12,
};
const NO_RECORDED_VALUE = 1;
const MOST_FIELDS = 16;

/** Steps through the points of one metric of a valid request. The point at hand is `view` from `from` to `to`. */
export class PointCursor {
  from = 0;
  to = 0;
  readonly #points: ProtobufReader;
  /** A bit for each field that the point has. */
  #present = 0;
  /** By field: where a payload starts, or the value of a varint. */
  readonly #places = new Array<number>(MOST_FIELDS).fill(0);
  /** Where the field that holds the point starts. */
  #start = 0;

  constructor(
    readonly metric: ReceivedMetric,
    readonly view = viewOf(metric.data),
    from = 0,
  ) {
    this.#points = new ProtobufReader(metric.data, from);
  }

  /** A cursor that stays on this point. */
  held(): PointCursor {
    const copy = new PointCursor(this.metric, this.view, this.#start);
    copy.next();
    return copy;
  }

  next(): boolean {
    const points = this.#points;
    this.#start = points.to;
    do if (!points.next()) return false;
    while (points.field !== 1);
    this.from = points.from;
    this.to = points.to;
    this.#present = 0;
    for (const fields = points.message(); fields.next();) {
      if (fields.field >= MOST_FIELDS) continue;
      this.#present |= 1 << fields.field;
      this.#places[fields.field] = fields.wireType === FIXED64 ? fields.from : fields.value;
    }
    return true;
  }

  get bytes(): Buffer {
    return this.metric.data.subarray(this.from, this.to);
  }

  /** It ends its series, and holds no value. */
  get ended(): boolean {
    return (this.varint(this.metric.type.flags) & NO_RECORDED_VALUE) !== 0;
  }

  /** Of a number point. */
  get value(): number {
    return this.has(POINT.asInt) ? this.#integer(this.#places[POINT.asInt]!, true) : this.double(POINT.asDouble);
  }

  has(field: number): boolean {
    return (this.#present & (1 << field)) !== 0;
  }

  varint(field: number): number {
    return this.has(field) ? this.#places[field]! : 0;
  }

  /** Like `varint`, for a `sint32`. */
  signed(field: number): number {
    return unzigzag(this.varint(field));
  }

  double(field: number): number {
    return this.has(field) ? this.view.getFloat64(this.#places[field]!, true) : 0;
  }

  fixed64(field: number): number {
    return this.has(field) ? this.#integer(this.#places[field]!, false) : 0;
  }

  /** A time in whole milliseconds, rounded down. A double cannot hold the nanoseconds, so it is divided in halves. */
  milliseconds(field: number): number {
    if (!this.has(field)) return 0;
    const at = this.#places[field]!;
    const high = this.view.getUint32(at + 4, true);
    return (
      Math.floor(high / 1e6) * 2 ** 32 + Math.floor(((high % 1e6) * 2 ** 32 + this.view.getUint32(at, true)) / 1e6)
    );
  }

  /** A list of 8-byte numbers, packed or not. */
  list(field: number, type: "double" | "fixed64"): number[] {
    const numbers = [];
    for (const fields = new ProtobufReader(this.metric.data, this.from, this.to); fields.next();) {
      if (fields.field !== field || (fields.wireType !== DELIMITED && fields.wireType !== FIXED64)) continue;
      for (let at = fields.from; at < fields.to; at += 8) {
        numbers.push(type === "double" ? this.view.getFloat64(at, true) : this.#integer(at, false));
      }
    }
    return numbers;
  }

  #integer(at: number, signed: boolean): number {
    const high = signed ? this.view.getInt32(at + 4, true) : this.view.getUint32(at + 4, true);
    return high * 2 ** 32 + this.view.getUint32(at, true);
  }
}

export function unzigzag(value: number): number {
  return (value >>> 1) ^ -(value & 1);
}

/** A list of varints, packed or not. */
export function varintsIn(message: Buffer, field: number): number[] {
  const numbers = [];
  for (const fields = new ProtobufReader(message); fields.next();) {
    if (fields.field !== field) continue;
    let [number, scale] = [0, 1];
    for (const byte of payloadOf(fields)) {
      number += (byte & 0x7f) * scale;
      scale *= 0x80;
      if (byte >= 0x80) continue;
      numbers.push(number);
      [number, scale] = [0, 1];
    }
  }
  return numbers;
}
