import { ProtobufReader, type ProtobufWriter } from "../bytes/protobuf.js";
import type { Labels } from "../model/metric.js";

/** The field of `attributes` in a number or summary point, which is the form that the store keeps label sets in. */
export const POINT_ATTRIBUTES = 7;

/** Writes one OTLP `KeyValue` with a string value. */
export function writeAttribute(writer: ProtobufWriter, field: number, key: string, value: string): void {
  const attribute = writer.begin(field);
  writer.string(1, key);
  const anyValue = writer.begin(2);
  writer.string(1, value);
  writer.end(anyValue);
  writer.end(attribute);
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
