/** The fields of OTLP's metrics and logs requests, by number and by their names in OTLP/JSON. */
import { viewOf } from "../../bytes/words.js";
import type { Signal } from "../payload.js";

/** `id` is bytes that JSON shows in hex, and `uint32` also stands for enums. */
export type Scalar =
  | "string"
  | "bytes"
  | "id"
  | "bool"
  | "uint32"
  | "sint32"
  | "uint64"
  | "int64"
  | "fixed32"
  | "fixed64"
  | "sfixed64"
  | "double";

export interface Field {
  readonly number: number;
  readonly name: string;
  readonly type: Scalar | Message;
  /** Repeated scalars are packed. */
  readonly repeated: boolean;
  /** The JSON that opens the field: its name, a colon, and a bracket if it is repeated. */
  readonly opening: DataView;
}

/** Indexed by field number. */
export type Message = (Field | undefined)[];

/** A name that ends in `[]` is repeated. */
function message(fields: Record<number, [name: string, type: Field["type"]]>, into: Message = []): Message {
  for (const [key, [spelled, type]] of Object.entries(fields)) {
    const name = spelled.replace("[]", "");
    const repeated = name !== spelled;
    const opening = viewOf(Buffer.from(`"${name}":${repeated ? "[" : ""}`));
    into[Number(key)] = { number: Number(key), name, type, repeated, opening };
  }
  return into;
}

const anyValue: Message = [];
export const keyValue = message({ 1: ["key", "string"], 2: ["value", anyValue] });
message(
  {
    1: ["stringValue", "string"],
    2: ["boolValue", "bool"],
    3: ["intValue", "int64"],
    4: ["doubleValue", "double"],
    5: ["arrayValue", message({ 1: ["values[]", anyValue] })],
    6: ["kvlistValue", message({ 1: ["values[]", keyValue] })],
    7: ["bytesValue", "bytes"],
  },
  anyValue,
);

const resource = message({ 1: ["attributes[]", keyValue], 2: ["droppedAttributesCount", "uint32"] });
const scope = message({
  1: ["name", "string"],
  2: ["version", "string"],
  3: ["attributes[]", keyValue],
  4: ["droppedAttributesCount", "uint32"],
});

const exemplar = message({
  2: ["timeUnixNano", "fixed64"],
  3: ["asDouble", "double"],
  4: ["spanId", "id"],
  5: ["traceId", "id"],
  6: ["asInt", "sfixed64"],
  7: ["filteredAttributes[]", keyValue],
});

function point(fields: Parameters<typeof message>[0]): Message {
  return message({ 2: ["startTimeUnixNano", "fixed64"], 3: ["timeUnixNano", "fixed64"], ...fields });
}

export const numberPoint = point({
  4: ["asDouble", "double"],
  5: ["exemplars[]", exemplar],
  6: ["asInt", "sfixed64"],
  7: ["attributes[]", keyValue],
  8: ["flags", "uint32"],
});
const histogramPoint = point({
  4: ["count", "fixed64"],
  5: ["sum", "double"],
  6: ["bucketCounts[]", "fixed64"],
  7: ["explicitBounds[]", "double"],
  8: ["exemplars[]", exemplar],
  9: ["attributes[]", keyValue],
  10: ["flags", "uint32"],
  11: ["min", "double"],
  12: ["max", "double"],
});
const buckets = message({ 1: ["offset", "sint32"], 2: ["bucketCounts[]", "uint64"] });
const exponentialPoint = point({
  1: ["attributes[]", keyValue],
  4: ["count", "fixed64"],
  5: ["sum", "double"],
  6: ["scale", "sint32"],
  7: ["zeroCount", "fixed64"],
  8: ["positive", buckets],
  9: ["negative", buckets],
  10: ["flags", "uint32"],
  11: ["exemplars[]", exemplar],
  12: ["min", "double"],
  13: ["max", "double"],
  14: ["zeroThreshold", "double"],
});
const summaryPoint = point({
  4: ["count", "fixed64"],
  5: ["sum", "double"],
  6: ["quantileValues[]", message({ 1: ["quantile", "double"], 2: ["value", "double"] })],
  7: ["attributes[]", keyValue],
  8: ["flags", "uint32"],
});

const temporality: [string, Scalar] = ["aggregationTemporality", "uint32"];
const metric = message({
  1: ["name", "string"],
  2: ["description", "string"],
  3: ["unit", "string"],
  5: ["gauge", message({ 1: ["dataPoints[]", numberPoint] })],
  7: ["sum", message({ 1: ["dataPoints[]", numberPoint], 2: temporality, 3: ["isMonotonic", "bool"] })],
  9: ["histogram", message({ 1: ["dataPoints[]", histogramPoint], 2: temporality })],
  10: ["exponentialHistogram", message({ 1: ["dataPoints[]", exponentialPoint], 2: temporality })],
  11: ["summary", message({ 1: ["dataPoints[]", summaryPoint] })],
  12: ["metadata[]", keyValue],
});

const logRecord = message({
  1: ["timeUnixNano", "fixed64"],
  2: ["severityNumber", "uint32"],
  3: ["severityText", "string"],
  5: ["body", anyValue],
  6: ["attributes[]", keyValue],
  7: ["droppedAttributesCount", "uint32"],
  8: ["flags", "fixed32"],
  9: ["traceId", "id"],
  10: ["spanId", "id"],
  11: ["observedTimeUnixNano", "fixed64"],
  12: ["eventName", "string"],
});

function request(plural: string, items: string, item: Message): Message {
  const scoped = message({ 1: ["scope", scope], 2: [`${items}[]`, item], 3: ["schemaUrl", "string"] });
  const all = message({ 1: ["resource", resource], 2: [`scope${plural}[]`, scoped], 3: ["schemaUrl", "string"] });
  return message({ 1: [`resource${plural}[]`, all] });
}

export const REQUESTS: Record<Signal, Message> = {
  metrics: request("Metrics", "metrics", metric),
  logs: request("Logs", "logRecords", logRecord),
};
