import { bigVarint, ProtobufReader } from "../../../bytes/protobuf.js";
import type { Labels } from "../../../model/metric.js";
import { ANY_VALUE, KEY_VALUE, VALUE_LIST } from "../fields.js";

type Value = string | boolean | number | bigint | null | Value[] | { [key: string]: Value };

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
    if (fields.field === KEY_VALUE.key) entry[0] = fields.string();
    else if (fields.field === KEY_VALUE.value) entry[1] = valueOf(fields.message());
  }
  return entry;
}

function valueOf(fields: ProtobufReader): Value {
  const items = <T>(read: (item: ProtobufReader) => T): T[] => {
    const all = [];
    for (const list = fields.message(); list.next();)
      if (list.field === VALUE_LIST.values) all.push(read(list.message()));
    return all;
  };
  while (fields.next()) {
    if (fields.field === ANY_VALUE.stringValue) return fields.string();
    if (fields.field === ANY_VALUE.boolValue) return fields.value !== 0;
    if (fields.field === ANY_VALUE.intValue) return BigInt.asIntN(64, bigVarint(fields.payload()));
    if (fields.field === ANY_VALUE.doubleValue) return fields.buffer.readDoubleLE(fields.from);
    if (fields.field === ANY_VALUE.arrayValue) return items(valueOf);
    if (fields.field === ANY_VALUE.kvlistValue) return Object.fromEntries(items(entryOf));
    if (fields.field === ANY_VALUE.bytesValue) return fields.payload().toString("base64");
  }
  return null;
}
