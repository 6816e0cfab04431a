/** The metrics of a valid request, with their points left as bytes. */
import { ProtobufReader } from "../../../bytes/protobuf.js";
import type { Labels, Metric } from "../../../model/metric.js";
import { attributeTexts, payloadOf } from "./attributes.js";

/** The fields of a Metric that may hold its points, by number, and where such a point has its own fields. */
export const POINT_TYPES = {
  5: { name: "gauge", attributes: 7, flags: 8, exemplars: 5 },
  7: { name: "sum", attributes: 7, flags: 8, exemplars: 5 },
  9: { name: "histogram", attributes: 9, flags: 10, exemplars: 8 },
  10: { name: "exponential", attributes: 1, flags: 10, exemplars: 11 },
  11: { name: "summary", attributes: 7, flags: 8, exemplars: 0 },
} as const;
export const TEMPORALITY = { delta: 1, cumulative: 2 };

type DataField = keyof typeof POINT_TYPES;
export type PointType = (typeof POINT_TYPES)[DataField];

/** Each head is the fields of a message, without the list that leads on to the points. */
export interface ReceivedMetric {
  /** Metrics of one resource, or of one scope, share the object. */
  readonly resourceHead: Buffer;
  readonly scopeHead: Buffer;
  readonly metricHead: Buffer;
  readonly dataHead: Buffer;
  readonly dataField: DataField;
  readonly type: PointType;
  /** Its points are field 1. */
  readonly data: Buffer;
}

const NOTHING: Buffer = Buffer.alloc(0);

export function* metricsOf(request: Buffer): Generator<ReceivedMetric> {
  for (const resource of payloadsIn(request, 1)) {
    const resourceHead = fieldsWithout(resource, (field) => field === 2);
    for (const scope of payloadsIn(resource, 2)) {
      const scopeHead = fieldsWithout(scope, (field) => field === 2);
      for (const metric of payloadsIn(scope, 2)) {
        let dataField: DataField | undefined;
        let data = NOTHING;
        for (const fields = new ProtobufReader(metric); fields.next();) {
          if (fields.field in POINT_TYPES) [dataField, data] = [fields.field as DataField, payloadOf(fields)];
        }
        if (dataField === undefined) continue;
        const metricHead = fieldsWithout(metric, (field) => field in POINT_TYPES);
        const dataHead = fieldsWithout(data, (field) => field === 1);
        yield { resourceHead, scopeHead, metricHead, dataHead, dataField, type: POINT_TYPES[dataField], data };
      }
    }
  }
}

export function* payloadsIn(message: Buffer, field: number): Generator<Buffer> {
  for (const fields = new ProtobufReader(message); fields.next();) if (fields.field === field) yield payloadOf(fields);
}

export function fieldsWithout(message: Buffer, isLeftOut: (field: number) => boolean): Buffer {
  const stretches = [];
  let from = 0;
  for (let fields = new ProtobufReader(message), start = 0; fields.next(); start = fields.to) {
    if (!isLeftOut(fields.field)) continue;
    if (start > from) stretches.push(message.subarray(from, start));
    from = fields.to;
  }
  if (from < message.length) stretches.push(message.subarray(from));
  return stretches.length === 1 ? stretches[0]! : Buffer.concat(stretches);
}

/** The field of that number, if the message has it. */
export function fieldIn(message: Buffer, field: number): ProtobufReader | undefined {
  for (const fields = new ProtobufReader(message); fields.next();) if (fields.field === field) return fields;
  return undefined;
}

export function doubleIn(message: Buffer, field: number): number {
  const found = fieldIn(message, field);
  return found ? message.readDoubleLE(found.from) : 0;
}

function messageIn(message: Buffer, field: number): Buffer {
  const found = fieldIn(message, field);
  return found ? payloadOf(found) : NOTHING;
}

/** Gauges and summaries have none, and count as cumulative. */
export function temporalityOf({ type, dataHead }: ReceivedMetric): number {
  return type.name === "gauge" || type.name === "summary" ? TEMPORALITY.cumulative : (fieldIn(dataHead, 2)?.value ?? 0);
}

/** In the gateway's own terms, from which its name on `/metrics` follows. */
export function describe({ type, metricHead, dataHead }: ReceivedMetric): Metric {
  const text = (field: number): string => fieldIn(metricHead, field)?.string() ?? "";
  const sumKind = type.name === "sum" && fieldIn(dataHead, 3)?.value ? "counter" : "updown";
  return {
    name: text(1),
    help: text(2),
    unit: text(3),
    kind: type.name === "sum" ? sumKind : type.name === "exponential" ? "histogram" : type.name,
    prometheusType: attributeTexts(metricHead, 12)["prometheus.type"],
  };
}

/** `service` and `instance` are the `job` and `instance` of its series, and may be empty. */
export function resourceOf({ resourceHead }: ReceivedMetric): { service: string; instance: string; rest: Labels } {
  const {
    "service.name": name = "",
    "service.namespace": namespace,
    "service.instance.id": instance = "",
    ...rest
  } = attributeTexts(messageIn(resourceHead, 1), 1);
  return { service: namespace ? `${namespace}/${name}` : name, instance, rest };
}

/** The `otel_scope_*` labels of its series. A gateway's own scope gives none, as on its `/metrics`. */
export function scopeOf({ scopeHead }: ReceivedMetric): Labels {
  const scope = messageIn(scopeHead, 1);
  const name = fieldIn(scope, 1)?.string() ?? "";
  const all = {
    ...attributeTexts(scope, 3),
    name: name === "brokerscope" ? "" : name,
    version: fieldIn(scope, 2)?.string() ?? "",
    schema_url: fieldIn(scopeHead, 3)?.string() ?? "",
  };
  return Object.fromEntries(Object.entries(all).flatMap(([key, text]) => (text ? [[`otel_scope_${key}`, text]] : [])));
}
