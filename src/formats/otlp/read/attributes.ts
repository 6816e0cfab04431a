import { ProtobufReader } from "../../../bytes/protobuf.js";
import type { Labels } from "../../../model/metric.js";

const ANY_VALUE = { string: 1, bool: 2, int: 3, double: 4, array: 5, map: 6, bytes: 7 };

type Value = string | boolean | number | bigint | null | Value[] | { [key: string]: Value };

export function payloadOf({ buffer, from, to }: ProtobufReader): Buffer {
  return buffer.subarray(from, to);
}

/** One `KeyValue`, with its value as a label shows it: a list or a map becomes JSON, and bytes become base64. */
export function attributeText(attribute: ProtobufReader): [key: string, text: string] {
  const [key, value] = entryOf(attribute);
  if (typeof value !== "object") return [key, String(value)];
  const plain = (_: string, item: Value): unknown => (typeof item === "bigint" ? Number(item) : item);
  return [key, value === null ? "" : JSON.stringify(value, plain)];
}

/** The attributes in `field` of a valid message. */
export function attributeTexts(message: Buffer, field: number): Labels {
  const entries = [];
  for (const fields = new ProtobufReader(message); fields.next();) {
    if (fields.field === field) entries.push(attributeText(fields.message()));
  }
  return Object.fromEntries(entries);
}

function entryOf(fields: ProtobufReader): [string, Value] {
  const entry: [string, Value] = ["", null];
  while (fields.next()) {
    if (fields.field === 1) entry[0] = fields.string();
    else if (fields.field === 2) entry[1] = valueOf(fields.message());
  }
  return entry;
}

function valueOf(fields: ProtobufReader): Value {
  const items = <T>(read: (item: ProtobufReader) => T): T[] => {
    const all = [];
    for (const list = fields.message(); list.next();) if (list.field === 1) all.push(read(list.message()));
    return all;
  };
  while (fields.next()) {
    if (fields.field === ANY_VALUE.string) return fields.string();
    if (fields.field === ANY_VALUE.bool) return fields.value !== 0;
    if (fields.field === ANY_VALUE.int) return int64Of(payloadOf(fields));
    if (fields.field === ANY_VALUE.double) return fields.buffer.readDoubleLE(fields.from);
    if (fields.field === ANY_VALUE.array) return items(valueOf);
    if (fields.field === ANY_VALUE.map) return Object.fromEntries(items(entryOf));
    if (fields.field === ANY_VALUE.bytes) return payloadOf(fields).toString("base64");
  }
  return null;
}

function int64Of(varint: Buffer): bigint {
  return BigInt.asIntN(
    64,
    varint.reduceRight((sum, byte) => (sum << 7n) | BigInt(byte & 0x7f), 0n),
  );
}
