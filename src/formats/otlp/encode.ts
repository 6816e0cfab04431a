import { ProtobufWriter } from "../../bytes/protobuf.js";
import { buffersDropped } from "../../runtime/v8-tuning.js";
import { writeAttribute } from "../../store/attributes.js";
import type { MetricKind } from "../../model/metric.js";
import { writeCompositePoints } from "./composite-points.js";
import type { OtlpRequest } from "./encoding.js";
import { NumberPoints } from "./number-points.js";
import { pack } from "./pack.js";
import { writeScope } from "./scope.js";
import type { EncodeTask, Section, Span } from "./task.js";

const METRIC = { name: 1, description: 2, unit: 3, metadata: 12 };
const DATA_FIELDS: Record<MetricKind, number> = { gauge: 5, counter: 7, updown: 7, histogram: 9, summary: 11 };
const AGGREGATION = { temporality: 2, isMonotonic: 3, delta: 1, cumulative: 2 };

const writer = new ProtobufWriter(1 << 16);

/** Runs on any thread and only reads the store. */
export function encodeAll(tasks: readonly EncodeTask[]): OtlpRequest[] {
  return tasks.flatMap(encode);
}

/** Writes one ExportMetricsServiceRequest and packs it. */
function encode(task: EncodeTask): OtlpRequest[] {
  writer.length = 0;
  const numbers = new NumberPoints(writer, task.timeMs);
  let points = 0;
  const resourceMetrics = writer.beginLong(1);
  writer.bytes(1, task.resource);
  for (const [scope, spans] of byScope(task.sections)) {
    const scopeMetrics = writer.beginLong(2);
    writeScope(writer, scope === "" ? undefined : spans[0]!.span.metric.scope);
    for (const { section, span } of spans) points += writeMetric(task, section, span, numbers);
    writer.endLong(scopeMetrics);
  }
  writer.endLong(resourceMetrics);
  buffersDropped(writer.length / 2);
  return points === 0 ? [] : pack(writer.written(), points, "metrics", task.encoding);
}

function byScope(sections: readonly Section[]): Map<string, { section: Section; span: Span }[]> {
  const groups = new Map<string, { section: Section; span: Span }[]>();
  for (const section of sections) {
    for (const span of section.spans) {
      const scope = span.metric.scope ? JSON.stringify(span.metric.scope) : "";
      if (!groups.has(scope)) groups.set(scope, []);
      groups.get(scope)!.push({ section, span });
    }
  }
  return groups;
}

function writeMetric({ encoding, timeMs }: EncodeTask, section: Section, span: Span, numbers: NumberPoints): number {
  const { name, help, unit, kind, prometheusType } = span.metric;
  const delta = encoding.temporality === "delta" && (kind === "counter" || kind === "histogram");
  // A delta stream ends by falling silent. Backends would store a marker as a zero.
  if (delta && section.ended) return 0;

  const before = writer.length;
  const metric = writer.beginLong(2);
  writer.string(METRIC.name, name);
  if (help) writer.string(METRIC.description, help);
  if (unit) writer.string(METRIC.unit, unit);
  const data = writer.beginLong(DATA_FIELDS[kind]);
  const plain = !span.composite && !span.stamped && !section.details?.exemplars.size;
  const points = plain
    ? numbers.write(section, span, delta)
    : writeCompositePoints(writer, section, span, timeMs, delta);
  if (kind !== "gauge" && kind !== "summary") {
    writer.uint32(AGGREGATION.temporality, delta ? AGGREGATION.delta : AGGREGATION.cumulative);
  }
  if (kind === "counter") writer.uint32(AGGREGATION.isMonotonic, 1);
  writer.endLong(data);
  if (prometheusType !== undefined) writeAttribute(writer, METRIC.metadata, "prometheus.type", prometheusType);
  writer.endLong(metric);
  if (points === 0) writer.length = before;
  return points;
}
