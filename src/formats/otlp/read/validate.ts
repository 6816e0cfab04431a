/** Checks received protobuf against OTLP's schema, so that the code that reads it afterwards needs no checks. */
import { isUtf8 } from "node:buffer";
import { DELIMITED, FIXED32, FIXED64, ProtobufReader, VARINT } from "../../../bytes/protobuf.js";
import { viewOf } from "../../../bytes/words.js";
import { GatewayError } from "../../../model/errors.js";
import { SHORT_ATTRIBUTE } from "../../attributes.js";
import { keyValue, type Field, type Message } from "../schema.js";

/** A point's attribute is 7 messages deep, and each list or map inside it adds two or three. */
export const MAX_DEPTH = 64;
export const ID_BYTES: Record<string, number> = { traceId: 16, spanId: 8 };
const { keyTag, valueTag, stringTag } = SHORT_ATTRIBUTE;

export function notOtlp(fault: string, at: number): GatewayError {
  return new GatewayError("NOT_OTLP", {
    message: `the body is not an OTLP metrics request: ${fault}, at byte ${at}`,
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

/**
 * Throws `NOT_OTLP` unless the bytes are a valid message of that type. Unknown fields are allowed, since they may
 * belong to a later version of OTLP.
 */
export function validate(bytes: Buffer, type: Message): void {
  const validator = new Validator(bytes);
  try {
    validator.message(type, 0, bytes.length, 1);
  } catch (error) {
    throw error instanceof RangeError ? notOtlp(error.message, validator.fields.to) : error;
  }
}

class Validator {
  /** One reader is shared by all levels of nesting, so `message` repositions it before each field. */
  readonly fields: ProtobufReader;
  readonly #view: DataView;

  constructor(private readonly bytes: Buffer) {
    this.fields = new ProtobufReader(bytes);
    this.#view = viewOf(bytes);
  }

  message(type: Message, from: number, to: number, depth: number): void {
    if (depth > MAX_DEPTH) throw tooDeep(from);
    const { fields } = this;
    let seen = 0;
    for (let at = from; at < to;) {
      fields.to = at;
      fields.end = to;
      fields.next();
      const { field: number, wireType, from: start } = fields;
      at = fields.to;

      const field = number < type.length ? type[number] : undefined;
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
      const { fields } = this;
      for (fields.to = from, fields.end = to; !fields.isDone;) fields.varint();
    } else if (type !== "bytes" && !(field.repeated && (to - from) % 8 === 0)) {
      throw notOtlp(`${name} has the wrong type`, from);
    }
  }

  /** Whether an attribute is a short key with a short string, all in ASCII, as nearly all are. */
  #isShortText(from: number, to: number): boolean {
    const { bytes } = this;
    if (to - from < 6 || bytes[from] !== keyTag) return false;
    const keyEnd = from + 2 + bytes[from + 1]!;
    if (keyEnd + 4 > to || bytes[keyEnd] !== valueTag || bytes[keyEnd + 2] !== stringTag) return false;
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
}
