/** Holds a stranger's protobuf against the schema, so that all that reads it afterwards may trust it. */
import { isUtf8 } from "node:buffer";
import { DELIMITED, FIXED32, FIXED64, tag, VARINT } from "../../../bytes/protobuf.js";
import { viewOf } from "../../../bytes/words.js";
import { GatewayError } from "../../../model/errors.js";
import { keyValue, type Field, type Message } from "../json-schema.js";

/** A point's attribute is 7 messages deep, and each list or map inside it adds two or three. */
export const MAX_DEPTH = 64;
export const ID_BYTES: Record<string, number> = { traceId: 16, spanId: 8 };
const [FIRST_FIELD, SECOND_FIELD] = [tag(1, DELIMITED), tag(2, DELIMITED)];

export function notOtlp(fault: string, at: number): GatewayError {
  return new GatewayError("NOT_OTLP", {
    message: `the body is no OTLP metrics request: ${fault}, at byte ${at}`,
    hint: "check that the sender's protocol and compression agree with its headers",
  });
}

export function tooDeep(at: number): GatewayError {
  return notOtlp(`it is nested more than ${MAX_DEPTH} deep`, at);
}

export function wireTypeOf({ type }: Field): number {
  if (typeof type !== "string" || type === "string" || type === "bytes" || type === "id") return DELIMITED;
  if (type === "double" || type === "fixed64" || type === "sfixed64") return FIXED64;
  return type === "fixed32" ? FIXED32 : VARINT;
}

/** Throws `NOT_OTLP`. Fields that the schema lacks may be of a later OTLP, and pass. */
export function validate(bytes: Buffer, type: Message): void {
  new Validator(bytes).message(type, 0, bytes.length, 1);
}

class Validator {
  readonly #view: DataView;
  /** Where the latest varint ended. */
  #at = 0;

  constructor(private readonly bytes: Buffer) {
    this.#view = viewOf(bytes);
  }

  message(type: Message, from: number, to: number, depth: number): void {
    if (depth > MAX_DEPTH) throw tooDeep(from);
    let seen = 0;
    for (let at = from; at < to;) {
      const key = this.#length(at, to);
      const wireType = key & 7;
      let start = this.#at;
      if (wireType === DELIMITED) at = this.#length(start, to) + (start = this.#at);
      else if (wireType === VARINT) at = this.#varintEnd(start, to);
      else if (wireType === FIXED64 || wireType === FIXED32) at = start + (wireType === FIXED64 ? 8 : 4);
      else throw notOtlp(`a field has the wire type ${wireType}`, start);
      if (at > to) throw notOtlp("a field runs past the end of its message", start);
      if (key < 8) throw notOtlp("a field has the number 0", start);

      const field = key >> 3 < type.length ? type[key >> 3] : undefined;
      if (!field) continue;
      if (!field.repeated && seen === (seen |= 1 << field.number)) throw notOtlp(`${field.name} comes twice`, start);
      if (wireType === DELIMITED && field.type === keyValue && this.#isShortText(start, at)) continue;
      if (wireType === DELIMITED) this.#delimited(field, start, at, depth);
      else if (wireType !== wireTypeOf(field)) throw notOtlp(`${field.name} has the wrong type`, start);
    }
  }

  #delimited(field: Field, from: number, to: number, depth: number): void {
    const { type, name } = field;
    if (typeof type !== "string") this.message(type, from, to, depth + 1);
    else if (type === "string") {
      if (!this.#isAscii(from, to) && !isUtf8(this.bytes.subarray(from, to)))
        throw notOtlp(`${name} is not UTF-8`, from);
    } else if (type === "id") {
      if (to > from && to - from !== ID_BYTES[name]) throw notOtlp(`${name} has the wrong length`, from);
    } else if (field.repeated && wireTypeOf(field) === VARINT) {
      for (let at = from; at < to;) at = this.#varintEnd(at, to);
    } else if (type !== "bytes" && !(field.repeated && (to - from) % 8 === 0)) {
      throw notOtlp(`${name} has the wrong type`, from);
    }
  }

  /** Whether an attribute is a short key with a short string, all in ASCII, as nearly all are. */
  #isShortText(from: number, to: number): boolean {
    const { bytes } = this;
    if (to - from < 6 || bytes[from] !== FIRST_FIELD) return false;
    const keyEnd = from + 2 + bytes[from + 1]!;
    if (keyEnd + 4 > to || bytes[keyEnd] !== SECOND_FIELD || bytes[keyEnd + 2] !== FIRST_FIELD) return false;
    return bytes[keyEnd + 1] === to - keyEnd - 2 && bytes[keyEnd + 3] === to - keyEnd - 4 && this.#isAscii(from, to);
  }

  #isAscii(from: number, to: number): boolean {
    const view = this.#view;
    let bits = 0;
    let at = from;
    for (; at + 4 <= to; at += 4) bits |= view.getInt32(at, true);
    for (; at < to; at++) bits |= view.getUint8(at);
    return (bits & 0x80808080) === 0;
  }

  /** A field's key or length. */
  #length(from: number, to: number): number {
    const { bytes } = this;
    if (from < to && bytes[from]! < 0x80) {
      this.#at = from + 1;
      return bytes[from]!;
    }
    const end = (this.#at = this.#varintEnd(from, to));
    let value = 0;
    for (let at = end - 1; at >= from; at--) value = value * 0x80 + (bytes[at]! & 0x7f);
    if (end - from > 5 || value >= 2 ** 31) throw notOtlp("a field's number or length is too large", from);
    return value | 0;
  }

  #varintEnd(from: number, to: number): number {
    for (let at = from; at < to && at < from + 10; at++) if (this.bytes[at]! < 0x80) return at + 1;
    throw notOtlp("a number does not end", from);
  }
}
