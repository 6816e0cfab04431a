import { DELIMITED, ProtobufReader, tag, type ProtobufWriter } from "../bytes/protobuf.js";
import type { Labels } from "../model/metric.js";

/** The field of `attributes` in a number or summary point, which is the form that the store keeps label sets in. */
export const POINT_ATTRIBUTES = 7;

const FIRST_FIELD = tag(1, DELIMITED);
const SECOND_FIELD = tag(2, DELIMITED);

/** Writes one OTLP `KeyValue` with a string value. */
export function writeAttribute(writer: ProtobufWriter, field: number, key: string, value: string): void {
  if (writeShortAscii(writer, field, key, value)) return;
  const attribute = writer.begin(field);
  writer.string(1, key);
  const anyValue = writer.begin(2);
  writer.string(1, value);
  writer.end(anyValue);
  writer.end(attribute);
}

/** Nearly every label is one whose lengths are known beforehand and take a byte each. Returns false for any other. */
function writeShortAscii(writer: ProtobufWriter, field: number, key: string, value: string): boolean {
  const size = key.length + value.length + 6;
  if (size >= 0x80 || field >= 16) return false;
  writer.reserve(size + 2);
  const { buffer } = writer;
  let at = writer.length;
  let seen = 0;
  buffer[at++] = tag(field, DELIMITED);
  buffer[at++] = size;
  buffer[at++] = FIRST_FIELD;
  buffer[at++] = key.length;
  for (let index = 0; index < key.length; index++) seen |= buffer[at++] = key.charCodeAt(index);
  buffer[at++] = SECOND_FIELD;
  buffer[at++] = value.length + 2;
  buffer[at++] = FIRST_FIELD;
  buffer[at++] = value.length;
  for (let index = 0; index < value.length; index++) seen |= buffer[at++] = value.charCodeAt(index);
  if (seen < 0x80) writer.length = at;
  return seen < 0x80;
}

export function writeAttributes(writer: ProtobufWriter, field: number, labels: Labels): void {
  for (const [key, value] of Object.entries(labels)) writeAttribute(writer, field, key, value);
}

/** The inverse of `writeAttributes`. */
export function readAttributes(bytes: Buffer): [key: string, value: string][] {
  const entries: [string, string][] = [];
  for (const attributes = new ProtobufReader(bytes); attributes.next();) {
    const attribute = attributes.message();
    attribute.next();
    const key = attribute.string();
    attribute.next();
    const anyValue = attribute.message();
    anyValue.next();
    entries.push([key, anyValue.string()]);
  }
  return entries;
}
