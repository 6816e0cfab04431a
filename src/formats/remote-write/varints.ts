import { tag, VARINT, type ProtobufWriter } from "../../bytes/protobuf.js";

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

export function varintBytes(value: number): number {
  return value < 0x80 ? 1 : Math.floor((31 - Math.clz32(value)) / 7) + 1;
}
