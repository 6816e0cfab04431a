import { DELIMITED, ProtobufReader, tag, type ProtobufWriter } from "../bytes/protobuf.js";
import type { Labels } from "../model/metric.js";
import { ANY_VALUE, KEY_VALUE, NUMBER_POINT } from "./otlp/fields.js";

/** The store keeps each label set as the `attributes` of a number point, so that encoding OTLP is a copy. */
export const POINT_ATTRIBUTES = NUMBER_POINT.attributes;

/** The tags in an attribute whose value is a string. Hot loops recognise or write such an attribute byte by byte. */
export const SHORT_ATTRIBUTE = {
  keyTag: tag(KEY_VALUE.key, DELIMITED),
  valueTag: tag(KEY_VALUE.value, DELIMITED),
  stringTag: tag(ANY_VALUE.stringValue, DELIMITED),
};
const { keyTag, valueTag, stringTag } = SHORT_ATTRIBUTE;

/** The resource attributes that become `job` and `instance`. The others become labels of `target_info`. */
export const IDENTIFYING_ATTRIBUTES = new Set(["service.namespace", "service.name", "service.instance.id"]);

/** The `job` label of a resource, by OpenTelemetry's rule for Prometheus. */
export function jobOf({ "service.namespace": namespace, "service.name": name = "" }: Labels): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** Writes one OTLP `KeyValue` with a string value. */
export function writeAttribute(writer: ProtobufWriter, field: number, key: string, value: string): void {
  if (writeShortAscii(writer, field, key, value)) return;
  const attribute = writer.begin(field);
  writer.string(KEY_VALUE.key, key);
  const anyValue = writer.begin(KEY_VALUE.value);
  writer.string(ANY_VALUE.stringValue, value);
  writer.end(anyValue);
  writer.end(attribute);
}

/**
 * The fast path for a short ASCII attribute, whose lengths are known in advance. Returns false, and writes nothing, for
 * a long or non-ASCII attribute.
 */
function writeShortAscii(writer: ProtobufWriter, field: number, key: string, value: string): boolean {
  const size = key.length + value.length + 6;
  if (size >= 0x80 || field >= 16) return false;
  writer.reserve(size + 2);
  const { buffer } = writer;
  let at = writer.length;
  let seen = 0;
  buffer[at++] = tag(field, DELIMITED);
  buffer[at++] = size;
  buffer[at++] = keyTag;
  buffer[at++] = key.length;
  for (let index = 0; index < key.length; index++) seen |= buffer[at++] = key.charCodeAt(index);
  buffer[at++] = valueTag;
  buffer[at++] = value.length + 2;
  buffer[at++] = stringTag;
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
