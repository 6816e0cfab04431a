/** Walks the metrics of a valid request, and leaves their points as bytes. */
import { ProtobufReader } from "../../../bytes/protobuf.js";
import type { Labels, Metric } from "../../../model/metric.js";
import { IDENTIFYING_ATTRIBUTES, jobOf } from "../../attributes.js";
import { BY_RESOURCE, BY_SCOPE, DATA, EXPONENTIAL_POINT, HISTOGRAM_POINT, METRIC, NUMBER_POINT } from "../fields.js";
import { REQUEST, RESOURCE, SCOPE, SUMMARY_POINT, TEMPORALITY } from "../fields.js";
import { attributeTexts } from "./attributes.js";
import { fieldIn, fieldsWithout, messageIn, payloadsIn, stringIn } from "./message.js";

/**
 * A kind of OTLP data point, with the field numbers of its attributes, flags and exemplars, which differ between kinds.
 */
export interface PointType {
  readonly name: "gauge" | "sum" | "histogram" | "exponential" | "summary";
  readonly attributes: number;
  readonly flags: number;
  /** The field number of the exemplars. Zero for a summary, which has no exemplars. */
  readonly exemplars: number;
}

function pointType(
  name: PointType["name"],
  fields: { attributes: number; flags: number; exemplars?: number },
): PointType {
  return { name, attributes: fields.attributes, flags: fields.flags, exemplars: fields.exemplars ?? 0 };
}

/** The kinds of data point, by the number of the Metric field that holds them. */
export const POINT_TYPES: Record<number, PointType | undefined> = {
  [METRIC.gauge]: pointType("gauge", NUMBER_POINT),
  [METRIC.sum]: pointType("sum", NUMBER_POINT),
  [METRIC.histogram]: pointType("histogram", HISTOGRAM_POINT),
  [METRIC.exponentialHistogram]: pointType("exponential", EXPONENTIAL_POINT),
  [METRIC.summary]: pointType("summary", SUMMARY_POINT),
};

/**
 * One metric of a received request. Each `…Head` is the encoded bytes of an enclosing message without its list of
 * children. For example, `resourceHead` is the ResourceMetrics without its ScopeMetrics.
 */
export interface ReceivedMetric {
  /**
   * All metrics of one resource share the same `resourceHead` object, and all metrics of one scope the same
   * `scopeHead`.
   */
  readonly resourceHead: Buffer;
  readonly scopeHead: Buffer;
  readonly metricHead: Buffer;
  readonly dataHead: Buffer;
  readonly dataField: number;
  readonly type: PointType;
  /** The message that holds the points. */
  readonly data: Buffer;
}

export function* metricsOf(request: Buffer): Generator<ReceivedMetric> {
  for (const resource of payloadsIn(request, REQUEST.resources)) {
    const resourceHead = fieldsWithout(resource, (field) => field === BY_RESOURCE.scopes);
    for (const scope of payloadsIn(resource, BY_RESOURCE.scopes)) {
      const scopeHead = fieldsWithout(scope, (field) => field === BY_SCOPE.items);
      for (const metric of payloadsIn(scope, BY_SCOPE.items)) {
        let dataField = 0;
        let data: Buffer | undefined;
        for (const fields = new ProtobufReader(metric); fields.next();) {
          if (fields.field in POINT_TYPES) [dataField, data] = [fields.field, fields.payload()];
        }
        if (!data) continue;
        const metricHead = fieldsWithout(metric, (field) => field in POINT_TYPES);
        const dataHead = fieldsWithout(data, (field) => field === DATA.dataPoints);
        yield { resourceHead, scopeHead, metricHead, dataHead, dataField, type: POINT_TYPES[dataField]!, data };
      }
    }
  }
}

/** Gauges and summaries have no temporality, and count as cumulative. */
export function temporalityOf({ type, dataHead }: ReceivedMetric): number {
  if (type.name === "gauge" || type.name === "summary") return TEMPORALITY.cumulative;
  return fieldIn(dataHead, DATA.aggregationTemporality)?.value ?? 0;
}

/** The metric in the gateway's own model, from which its Prometheus name is derived. */
export function describe({ type, metricHead, dataHead }: ReceivedMetric): Metric {
  const sumKind = type.name === "sum" && fieldIn(dataHead, DATA.isMonotonic)?.value ? "counter" : "updown";
  return {
    name: stringIn(metricHead, METRIC.name),
    help: stringIn(metricHead, METRIC.description),
    unit: stringIn(metricHead, METRIC.unit),
    kind: type.name === "sum" ? sumKind : type.name === "exponential" ? "histogram" : type.name,
    prometheusType: attributeTexts(metricHead, METRIC.metadata)["prometheus.type"],
  };
}

/**
 * Reads a metric's resource. `service` and `instance` become the `job` and `instance` labels, and may be empty. `rest`
 * has the other attributes.
 */
export function resourceOf({ resourceHead }: ReceivedMetric): { service: string; instance: string; rest: Labels } {
  const all = attributeTexts(messageIn(resourceHead, BY_RESOURCE.resource), RESOURCE.attributes);
  const rest = Object.fromEntries(Object.entries(all).filter(([key]) => !IDENTIFYING_ATTRIBUTES.has(key)));
  return { service: jobOf(all), instance: all["service.instance.id"] ?? "", rest };
}

/**
 * The `otel_scope_*` labels of a metric's series. Metrics from another Brokerscope get no scope name, so that they have
 * the same labels as on that gateway's `/metrics`.
 */
export function scopeOf({ scopeHead }: ReceivedMetric): Labels {
  const scope = messageIn(scopeHead, BY_SCOPE.scope);
  const name = stringIn(scope, SCOPE.name);
  const all = {
    ...attributeTexts(scope, SCOPE.attributes),
    name: name === "brokerscope" ? "" : name,
    version: stringIn(scope, SCOPE.version),
    schema_url: stringIn(scopeHead, BY_SCOPE.schemaUrl),
  };
  return Object.fromEntries(Object.entries(all).flatMap(([key, text]) => (text ? [[`otel_scope_${key}`, text]] : [])));
}
