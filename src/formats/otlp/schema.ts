/** The types and JSON names of the fields of OTLP's requests, for validating protobuf and for converting JSON. */
import { viewOf } from "../../bytes/words.js";
import type { Signal } from "../payload.js";
import * as numbers from "./fields.js";

/** The types of scalar fields. `id` is a trace or span id, which JSON shows in hex. `uint32` also stands for enums. */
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

/** The fields of one message, indexed by field number. */
export type Message = (Field | undefined)[];

/** The type of each field of a message. `list` marks a repeated field. */
type Types<Numbers> = Record<keyof Numbers, Field["type"] | { list: Field["type"] }>;

const list = (type: Field["type"]): { list: Field["type"] } => ({ list: type });

/** @param fieldNumbers The number of each field, keyed by the field's name in JSON. */
function message<Numbers extends Record<string, number>>(
  fieldNumbers: Numbers,
  types: Types<Numbers>,
  into: Message = [],
): Message {
  for (const [name, number] of Object.entries(fieldNumbers)) {
    const given = types[name]!;
    const repeated = typeof given === "object" && "list" in given;
    const opening = viewOf(Buffer.from(`"${name}":${repeated ? "[" : ""}`));
    into[number] = { number, name, type: repeated ? given.list : given, repeated, opening };
  }
  return into;
}

const anyValue: Message = [];
export const keyValue = message(numbers.KEY_VALUE, { key: "string", value: anyValue });
message(
  numbers.ANY_VALUE,
  {
    stringValue: "string",
    boolValue: "bool",
    intValue: "int64",
    doubleValue: "double",
    arrayValue: message(numbers.VALUE_LIST, { values: list(anyValue) }),
    kvlistValue: message(numbers.VALUE_LIST, { values: list(keyValue) }),
    bytesValue: "bytes",
  },
  anyValue,
);

const attributes = list(keyValue);
const resource = message(numbers.RESOURCE, { attributes, droppedAttributesCount: "uint32" });
const scope = message(numbers.SCOPE, {
  name: "string",
  version: "string",
  attributes,
  droppedAttributesCount: "uint32",
});
const exemplars = list(
  message(numbers.EXEMPLAR, {
    timeUnixNano: "fixed64",
    asDouble: "double",
    spanId: "id",
    traceId: "id",
    asInt: "sfixed64",
    filteredAttributes: attributes,
  }),
);

const point = { startTimeUnixNano: "fixed64", timeUnixNano: "fixed64", attributes, flags: "uint32" } as const;
const distribution = { ...point, count: "fixed64", sum: "double" } as const;
const anyHistogram = { ...distribution, exemplars, min: "double", max: "double" } as const;

export const numberPoint = message(numbers.NUMBER_POINT, {
  ...point,
  asDouble: "double",
  asInt: "sfixed64",
  exemplars,
});
const histogramPoint = message(numbers.HISTOGRAM_POINT, {
  ...anyHistogram,
  bucketCounts: list("fixed64"),
  explicitBounds: list("double"),
});
const buckets = message(numbers.BUCKETS, { offset: "sint32", bucketCounts: list("uint64") });
const exponentialPoint = message(numbers.EXPONENTIAL_POINT, {
  ...anyHistogram,
  scale: "sint32",
  zeroCount: "fixed64",
  positive: buckets,
  negative: buckets,
  zeroThreshold: "double",
});
const summaryPoint = message(numbers.SUMMARY_POINT, {
  ...distribution,
  quantileValues: list(message(numbers.QUANTILE, { quantile: "double", value: "double" })),
});

const { dataPoints, aggregationTemporality } = numbers.DATA;
const pointsOnly = (type: Message): Message => message({ dataPoints }, { dataPoints: list(type) });
const withTemporality = (type: Message): Message =>
  message({ dataPoints, aggregationTemporality }, { dataPoints: list(type), aggregationTemporality: "uint32" });
const metric = message(numbers.METRIC, {
  name: "string",
  description: "string",
  unit: "string",
  gauge: pointsOnly(numberPoint),
  sum: message(numbers.DATA, { dataPoints: list(numberPoint), aggregationTemporality: "uint32", isMonotonic: "bool" }),
  histogram: withTemporality(histogramPoint),
  exponentialHistogram: withTemporality(exponentialPoint),
  summary: pointsOnly(summaryPoint),
  metadata: attributes,
});

const logRecord = message(numbers.LOG_RECORD, {
  timeUnixNano: "fixed64",
  severityNumber: "uint32",
  severityText: "string",
  body: anyValue,
  attributes,
  droppedAttributesCount: "uint32",
  flags: "fixed32",
  traceId: "id",
  spanId: "id",
  observedTimeUnixNano: "fixed64",
  eventName: "string",
});

/** Metrics and logs have the same three outer messages, whose lists differ only in their names. */
function request(plural: string, items: string, item: Message): Message {
  const { BY_SCOPE, BY_RESOURCE, REQUEST } = numbers;
  const [scopes, resources] = [`scope${plural}`, `resource${plural}`];
  const byScope = message(
    { scope: BY_SCOPE.scope, [items]: BY_SCOPE.items, schemaUrl: BY_SCOPE.schemaUrl },
    { scope, [items]: list(item), schemaUrl: "string" },
  );
  const byResource = message(
    { resource: BY_RESOURCE.resource, [scopes]: BY_RESOURCE.scopes, schemaUrl: BY_RESOURCE.schemaUrl },
    { resource, [scopes]: list(byScope), schemaUrl: "string" },
  );
  return message({ [resources]: REQUEST.resources }, { [resources]: list(byResource) });
}

export const REQUESTS: Record<Signal, Message> = {
  metrics: request("Metrics", "metrics", metric),
  logs: request("Logs", "logRecords", logRecord),
};
