/** Rewrites a protobuf request as OTLP/JSON, from bytes to bytes, with no object for a point or an attribute. */
import { bigVarint, FieldCursor, unzigzag } from "../../bytes/protobuf.js";
import { sameBytes, viewOf } from "../../bytes/words.js";
import { SHORT_ATTRIBUTE } from "../attributes.js";
import { REQUEST_LIMITS, type Signal } from "../payload.js";
import { keyValue, numberPoint, REQUESTS, type Field, type Message, type Scalar } from "./schema.js";
import { JsonWriter } from "./json-writer.js";

const [COMMA, OPEN, CLOSE, CLOSE_LIST] = [0x2c, 0x7b, 0x7d, 0x5d];
const { keyTag, valueTag, stringTag } = SHORT_ATTRIBUTE;
const ATTRIBUTE = {
  key: viewOf(Buffer.from('{"key":')),
  value: viewOf(Buffer.from(',"value":{"stringValue":')),
};
/** For this many of a point's attributes, the JSON is cached so that the next point can reuse it. */
const REMEMBERED = 16;

const out = new JsonWriter();
/**
 * A cache that lets a point reuse the JSON of the point at the same index in an earlier metric. Each entry is four
 * offsets: the start and end of that earlier point in the protobuf, and the start of the point and of its value in the
 * JSON. Only points whose last field is their value are cached.
 */
const points = new Int32Array(REQUEST_LIMITS.points * 4);

/** Converts a protobuf export request to OTLP/JSON. The returned buffer is valid until the next call. */
export function toJson(protobuf: Buffer, signal: Signal): Buffer {
  out.length = 0;
  new Transcoder(protobuf).message(REQUESTS[signal], 0, protobuf.length);
  return out.written();
}

class Transcoder {
  readonly #view: DataView;
  readonly #fields: FieldCursor;
  /** Where the field that was read last ends. */
  #end = 0;
  /**
   * A cache of the latest value of each time field, and of a point's first, second and later attributes. Each entry is
   * four offsets: the value's start and end in the protobuf, and in the JSON. Most attributes and times repeat those of
   * the previous point.
   */
  readonly #remembered = new Int32Array((REMEMBERED + 16) * 4);
  /** How many entries of `points` belong to this request. */
  #positions = 0;

  constructor(private readonly input: Buffer) {
    this.#view = viewOf(input);
    this.#fields = new FieldCursor(this.#view);
  }

  /**
   * Writes a protobuf message as a JSON object. If the message's last field is a double, the result is the offset of
   * that value in the output. Otherwise the result is zero.
   */
  message(type: Message, from: number, to: number): number {
    out.byte(OPEN);
    const opened = out.length;
    let doubleAt = 0;
    let listsWritten = 0;
    for (let at = from; at < to;) {
      const number = this.#field(at);
      const field = type[number];
      // A received request may have fields of a later OTLP version. Their JSON names are unknown, so they are left out.
      if (!field || listsWritten & (1 << number)) {
        at = this.#end;
        continue;
      }
      if (out.length > opened) out.byte(COMMA);
      out.piece(field.opening);
      if (field.repeated) {
        listsWritten |= 1 << number;
        at = this.#list(field, at, to);
      } else {
        at = this.#end;
        if (field.type === "double" && at === to) doubleAt = out.length;
        if (field.type === "fixed64") this.#repeating(REMEMBERED + number, field.type, this.#fields.from, at);
        else this.#value(field.type, this.#fields.from, at);
      }
    }
    out.byte(CLOSE);
    return doubleAt;
  }

  /**
   * Writes all items of a repeated field as one JSON array. Protobuf allows other fields between the items, and JSON
   * does not. Returns the offset of the first field that was skipped, where the caller must continue.
   */
  #list({ number, type }: Field, from: number, to: number): number {
    let resume = to;
    let items = 0;
    for (let at = from; at < to;) {
      const other = this.#field(at) !== number;
      const start = this.#fields.from;
      if (other) resume = Math.min(resume, at);
      at = this.#end;
      if (other) continue;
      if (typeof type === "string") {
        for (let item = start; item < at;) {
          if (items++ > 0) out.byte(COMMA);
          this.#value(type, item, (item = type === "uint64" ? this.#fields.varint(item) : item + 8));
        }
      } else {
        if (items++ > 0) out.byte(COMMA);
        if (type === keyValue) this.#repeating(items % REMEMBERED, type, start, at);
        else if (type === numberPoint) this.#point(items - 1, start, at);
        else this.message(type, start, at);
      }
    }
    out.byte(CLOSE_LIST);
    return resume;
  }

  /**
   * The metrics of a request mostly describe the same queues in the same order. So a point can usually be copied from
   * the previous metric, with only its value replaced.
   */
  #point(position: number, from: number, to: number): void {
    const index = position * 4;
    const view = this.#view;
    const asLong = position < this.#positions && points[index + 1]! - points[index]! === to - from;
    if (asLong && sameBytes(view, points[index]!, view, from, to - from - 8)) {
      out.repeat(points[index + 2]!, points[index + 3]!);
      out.double(view.getFloat64(to - 8, true));
      return out.byte(CLOSE);
    }
    const start = out.length;
    const doubleAt = this.message(numberPoint, from, to);
    if (doubleAt === 0 || position > this.#positions || index >= points.length) return;
    points[index] = from;
    points[index + 1] = to;
    points[index + 2] = start;
    points[index + 3] = doubleAt;
    if (position === this.#positions) this.#positions++;
  }

  /**
   * Writes an attribute that has a short key and a short string value, as nearly all do. Returns false, and writes
   * nothing, for other attributes.
   */
  #shortAttribute(from: number, to: number): boolean {
    const { input } = this;
    if (to - from >= 0x80 || input[from] !== keyTag) return false;
    const keyEnd = from + 2 + input[from + 1]!;
    const text = keyEnd + 4;
    if (input[keyEnd] !== valueTag || input[keyEnd + 2] !== stringTag || text + input[keyEnd + 3]! !== to) return false;
    out.piece(ATTRIBUTE.key);
    out.string(input, from + 2, keyEnd);
    out.piece(ATTRIBUTE.value);
    out.string(input, text, to);
    out.byte(CLOSE);
    out.byte(CLOSE);
    return true;
  }

  /**
   * Writes a value as JSON. If the cache slot holds the same protobuf bytes, the JSON that was written for them is
   * copied.
   */
  #repeating(slot: number, type: Field["type"], from: number, to: number): void {
    const last = this.#remembered;
    const index = slot * 4;
    const length = to - from;
    const start = out.length;
    const asLong = length > 0 && last[index + 1]! - last[index]! === length;
    if (asLong && sameBytes(this.#view, last[index]!, this.#view, from, length)) {
      return out.repeat(last[index + 2]!, last[index + 3]!);
    }
    if (type !== keyValue || !this.#shortAttribute(from, to)) this.#value(type, from, to);
    last[index] = from;
    last[index + 1] = to;
    last[index + 2] = start;
    last[index + 3] = out.length;
  }

  #value(type: Field["type"], from: number, to: number): void {
    if (typeof type !== "string") this.message(type, from, to);
    else if (type === "string") out.string(this.input, from, to);
    else if (type === "double") out.double(this.#view.getFloat64(from, true));
    else if (type === "fixed64") out.fixed64(this.#view, from);
    else out.text(this.#scalar(type, from, to));
  }

  #scalar(type: Exclude<Scalar, "string" | "double" | "fixed64">, from: number, to: number): string {
    switch (type) {
      case "sfixed64":
        return `"${this.#view.getBigInt64(from, true)}"`;
      case "fixed32":
        return String(this.#view.getUint32(from, true));
      case "int64":
      case "uint64": {
        const bits = bigVarint(this.input.subarray(from, to));
        return `"${type === "int64" ? BigInt.asIntN(64, bits) : BigInt.asUintN(64, bits)}"`;
      }
      case "sint32":
      case "uint32":
      case "bool": {
        this.#fields.varint(from);
        const value = this.#fields.value >>> 0;
        return String(type === "bool" ? value !== 0 : type === "sint32" ? unzigzag(value) : value);
      }
      case "id":
      case "bytes":
        return `"${this.input.toString(type === "id" ? "hex" : "base64", from, to)}"`;
    }
  }

  /** Returns the number of the field at `at`. */
  #field(at: number): number {
    this.#end = this.#fields.read(at);
    return this.#fields.key >>> 3;
  }
}
