import { DELIMITED, FieldCursor, FIXED64, ProtobufReader, VARINT } from "../../../bytes/protobuf.js";
import { viewOf } from "../../../bytes/words.js";
import { DATA, NO_RECORDED_VALUE, NUMBER_POINT, POINT } from "../fields.js";
import type { ReceivedMetric } from "./metrics.js";

const MAX_FIELDS = 16;

/** Steps through the points of one metric of a valid request. The current point is in `view`, from `from` to `to`. */
export class PointCursor {
  from = 0;
  to = 0;
  /** The point's attributes lie between these two offsets. If `scattered` is set, other fields lie among them. */
  attributesFrom = 0;
  attributesTo = 0;
  scattered = false;
  /** A bit for each field that the point has. */
  #present = 0;
  /** By field number: the offset of the field's payload, or for a varint the low bits of its value. */
  readonly #places = new Array<number>(MAX_FIELDS).fill(0);
  /** The offset from which `next` found the current point. */
  #start = 0;
  readonly #fields: FieldCursor;

  constructor(
    readonly metric: ReceivedMetric,
    readonly view = viewOf(metric.data),
    from = 0,
  ) {
    this.to = from;
    this.#fields = new FieldCursor(view);
  }

  /** Returns a second cursor that stays on the current point. */
  held(): PointCursor {
    const copy = new PointCursor(this.metric, this.view, this.#start);
    copy.next();
    return copy;
  }

  next(): boolean {
    const fields = this.#fields;
    const { data, type } = this.metric;
    let at = (this.#start = this.to);
    do {
      if (at >= data.length) return false;
      at = fields.read(at);
    } while (fields.key >>> 3 !== DATA.dataPoints);
    const to = (this.to = at);
    at = this.from = this.attributesFrom = this.attributesTo = fields.from;
    this.scattered = false;
    let present = 0;
    while (at < to) {
      const start = at;
      at = fields.read(at);
      const field = fields.key >>> 3;
      if (field === type.attributes) {
        if (!(present & (1 << field))) this.attributesFrom = start;
        else if (start !== this.attributesTo) this.scattered = true;
        this.attributesTo = at;
      }
      if (field >= MAX_FIELDS) continue;
      present |= 1 << field;
      this.#places[field] = (fields.key & 7) === VARINT ? fields.value : fields.from;
    }
    this.#present = present;
    return true;
  }

  get bytes(): Buffer {
    return this.metric.data.subarray(this.from, this.to);
  }

  /** Whether the point has the flag NoRecordedValue, which marks its series as stale. */
  get ended(): boolean {
    return (this.varint(this.metric.type.flags) & NO_RECORDED_VALUE) !== 0;
  }

  /** The value of a gauge or sum point. */
  get value(): number {
    return this.has(NUMBER_POINT.asInt)
      ? this.#integer(this.#places[NUMBER_POINT.asInt]!, true)
      : this.double(NUMBER_POINT.asDouble);
  }

  get timeMs(): number {
    return this.#milliseconds(POINT.timeUnixNano);
  }

  /** Zero if the point has no start time. */
  get startMs(): number {
    return this.#milliseconds(POINT.startTimeUnixNano);
  }

  has(field: number): boolean {
    return (this.#present & (1 << field)) !== 0;
  }

  varint(field: number): number {
    return this.has(field) ? this.#places[field]! : 0;
  }

  double(field: number): number {
    return this.has(field) ? this.view.getFloat64(this.#places[field]!, true) : 0;
  }

  fixed64(field: number): number {
    return this.has(field) ? this.#integer(this.#places[field]!, false) : 0;
  }

  /**
   * A time in whole milliseconds, rounded down. A double cannot hold the nanoseconds exactly, so the two 32-bit halves
   * are divided separately.
   */
  #milliseconds(field: number): number {
    if (!this.has(field)) return 0;
    const at = this.#places[field]!;
    const high = this.view.getUint32(at + 4, true);
    const quotient = Math.floor(high / 1e6);
    return quotient * 2 ** 32 + Math.floor(((high - quotient * 1e6) * 2 ** 32 + this.view.getUint32(at, true)) / 1e6);
  }

  /** Reads a repeated field of 8-byte numbers, whether it is packed or not. */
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
