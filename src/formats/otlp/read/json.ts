/**
 * Converts OTLP/JSON to protobuf, from bytes to bytes. `JSON.parse` would round timestamps that are written as numbers,
 * and would build the whole document in memory before any limit could be applied.
 */
import { DELIMITED, FIXED32, FIXED64, ProtobufWriter, tag, VARINT } from "../../../bytes/protobuf.js";
import { copyBytes, sameBytes, viewOf } from "../../../bytes/words.js";
import { keyValue, type Field, type Message, type Scalar } from "../schema.js";
import { JsonScanner, SIGN, type Literal } from "./json-scanner.js";
import { MAX_DEPTH, tooDeep, wireTypeOf } from "./validate.js";

const DECIMAL = /^-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?$/;
const NOT_FINITE = /^(?:NaN|-?Infinity)$/;
const RANGES: Partial<Record<Scalar, [min: bigint, end: bigint]>> = {
  uint32: [0n, 2n ** 32n],
  fixed32: [0n, 2n ** 32n],
  sint32: [-(2n ** 31n), 2n ** 31n],
  int64: [-(2n ** 63n), 2n ** 63n],
  sfixed64: [-(2n ** 63n), 2n ** 63n],
  uint64: [0n, 2n ** 64n],
  fixed64: [0n, 2n ** 64n],
};
/** OTLP requires enums as numbers, but protobuf's own JSON printers write these names. */
const ENUM_NAMES = new Map([
  ["AGGREGATION_TEMPORALITY_UNSPECIFIED", "0"],
  ["AGGREGATION_TEMPORALITY_DELTA", "1"],
  ["AGGREGATION_TEMPORALITY_CUMULATIVE", "2"],
]);
const [FIRST_FIELD, SECOND_FIELD] = [tag(1, DELIMITED), tag(2, DELIMITED)];
const literal = (text: string): Literal => ({ view: viewOf(Buffer.from(text)), size: text.length });
const ATTRIBUTE = { key: literal('{"key":"'), value: literal('","value":{"stringValue":"'), end: literal('"}}') };

/** Converts an OTLP/JSON message to protobuf, and leaves out unknown keys. Throws `NOT_OTLP` if the JSON is invalid. */
export function fromJson(json: Buffer, type: Message): Buffer {
  const transcoder = new Transcoder(json);
  transcoder.message(type, 1);
  transcoder.expectEnd();
  return transcoder.out.written();
}

class Transcoder extends JsonScanner {
  readonly out = new ProtobufWriter(Math.max(64, this.bytes.length >> 1));

  message(type: Message, depth: number): void {
    if (depth > MAX_DEPTH) throw tooDeep(this.at);
    let nullValue: Field | undefined;
    let hasInteger = false;
    for (let more = this.open(SIGN.object); more; more = this.more(SIGN.object)) {
      this.string();
      const field = this.#fieldOf(type);
      this.expect(SIGN.colon);
      if (!field) this.skip(depth + 1);
      else if (this.takeNull()) nullValue = field.name === "asDouble" ? field : nullValue;
      else if (field.repeated) this.#list(field, depth);
      else {
        hasInteger ||= field.type === "sfixed64";
        this.#field(field, depth);
      }
    }
    // The OpenTelemetry SDK for JavaScript writes NaN and the infinities as null.
    if (nullValue && !hasInteger) this.out.double(nullValue.number, NaN);
  }

  #fieldOf(type: Message): Field | undefined {
    if (this.escaped) return type.find((field) => field?.name === this.text());
    const size = this.to - this.from;
    for (let number = 1; number < type.length; number++) {
      const field = type[number];
      if (field?.name.length === size && sameBytes(field.opening, 1, this.view, this.from, size)) return field;
    }
    return undefined;
  }

  #list(field: Field, depth: number): void {
    const { type } = field;
    const packed = typeof type === "string" ? this.out.begin(field.number) : undefined;
    for (let more = this.open(SIGN.list); more; more = this.more(SIGN.list)) {
      if (typeof type === "string") this.#number(field);
      else if (type !== keyValue || !this.#shortAttribute(field.number)) this.#field(field, depth);
    }
    if (packed !== undefined) this.out.end(packed);
  }

  /**
   * The fast path for an attribute with a short key and a short string value, printed without spaces. Returns false,
   * and consumes nothing, for other attributes.
   */
  #shortAttribute(number: number): boolean {
    const { out, view } = this;
    const keyFrom = this.after(ATTRIBUTE.key, this.at);
    const keyTo = this.plainEnd(keyFrom);
    const textFrom = this.after(ATTRIBUTE.value, keyTo);
    const textTo = this.plainEnd(textFrom);
    const end = this.after(ATTRIBUTE.end, textTo);
    const keySize = keyTo - keyFrom;
    const textSize = textTo - textFrom;
    const size = keySize + textSize + 6;
    if (end < 0 || size >= 0x80) return false;
    out.reserve(size + 2);
    const { view: target, length: at } = out;
    target.setUint32(at, tag(number, DELIMITED) | (size << 8) | (FIRST_FIELD << 16) | (keySize << 24), true);
    copyBytes(view, keyFrom, target, at + 4, keySize);
    target.setUint32(
      at + 4 + keySize,
      SECOND_FIELD | ((textSize + 2) << 8) | (FIRST_FIELD << 16) | (textSize << 24),
      true,
    );
    copyBytes(view, textFrom, target, at + 8 + keySize, textSize);
    out.length += size + 2;
    this.at = end;
    return true;
  }

  #field(field: Field, depth: number): void {
    const { out } = this;
    const { number, type } = field;
    if (typeof type !== "string") {
      const start = out.begin(number);
      this.message(type, depth + 1);
      out.end(start);
    } else if (type === "string") this.#string(number);
    else if (type === "id" || type === "bytes") {
      this.string();
      const text = this.text();
      const bytes = Buffer.from(text, type === "id" ? "hex" : "base64");
      if (type === "id" && bytes.length * 2 !== text.length) throw this.fault(`${field.name} is not hexadecimal`);
      out.bytes(number, bytes);
    } else {
      out.varint(tag(number, wireTypeOf(field)));
      this.#number(field);
    }
  }

  #string(number: number): void {
    const { out } = this;
    this.string();
    if (this.escaped) return out.string(number, this.text());
    const size = this.to - this.from;
    const start = out.begin(number);
    out.reserve(size);
    copyBytes(this.view, this.from, out.view, start, size);
    out.length += size;
    out.end(start);
  }

  /** Reads a number or a boolean, with or without quotes. */
  #number(field: Field): void {
    const { out } = this;
    const { type, name } = field;
    this.scalar();
    out.reserve(10);
    if ((type === "fixed64" || type === "sfixed64") && this.#writeDigits(type === "fixed64" ? 19 : 18)) return;
    const text = this.text();
    if (type === "double") {
      if (!DECIMAL.test(text) && !NOT_FINITE.test(text) && text !== "null") throw this.fault(`${name} is no number`);
      out.length = out.buffer.writeDoubleLE(Number(text), out.length);
    } else if (type === "bool") {
      if (text !== "true" && text !== "false") throw this.fault(`${name} is neither true nor false`);
      out.varint(Number(text === "true"));
    } else {
      const value = integerOf(ENUM_NAMES.get(text) ?? text);
      const [min, end] = RANGES[type as Scalar]!;
      if (value === undefined || value < min || value >= end)
        throw this.fault(`${name} is not a valid ${type as Scalar}`);
      this.#writeInteger(type === "sint32" ? (value << 1n) ^ (value >> 31n) : value, wireTypeOf(field));
    }
  }

  /**
   * The fast path for timestamps, which every point has. It reads plain digits as two halves, without making a string
   * or a bigint.
   */
  #writeDigits(maxDigits: number): boolean {
    const { bytes, from, to, out } = this;
    if (to === from || to - from > maxDigits) return false;
    let low = 0;
    let high = 0;
    for (let at = from; at < to; at++) {
      const digit = bytes[at]! - 0x30;
      if (digit < 0 || digit > 9) return false;
      const sum = low * 10 + digit;
      low = sum >>> 0;
      high = high * 10 + (sum - low) / 2 ** 32;
    }
    out.view.setUint32(out.length, low, true);
    out.view.setUint32(out.length + 4, high, true);
    out.length += 8;
    return true;
  }

  #writeInteger(value: bigint, wireType: number): void {
    const { out } = this;
    let bits = BigInt.asUintN(64, value);
    if (wireType === FIXED64) out.length = out.buffer.writeBigUInt64LE(bits, out.length);
    else if (wireType === FIXED32) out.length = out.buffer.writeUInt32LE(Number(bits), out.length);
    else if (wireType === VARINT) {
      for (; bits >= 0x80n; bits >>= 7n) out.buffer[out.length++] = Number(bits & 0x7fn) | 0x80;
      out.buffer[out.length++] = Number(bits);
    }
  }
}

function integerOf(text: string): bigint | undefined {
  if (/^-?\d{1,20}$/.test(text)) return BigInt(text);
  return DECIMAL.test(text) && Number.isInteger(Number(text)) ? BigInt(Number(text)) : undefined;
}
