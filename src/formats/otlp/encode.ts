import { ProtobufWriter } from "../../bytes/protobuf.js";
import { buffersDropped } from "../../runtime/v8-tuning.js";
import { jobOf, POINT_ATTRIBUTES, writeAttribute, writeAttributes } from "../attributes.js";
import { PointReader } from "../points.js";
import type { Labels, Metric, MetricKind } from "../../model/metric.js";
import { interleavedBlocksOf } from "../interleave.js";
import type { Payload } from "../payload.js";
import type { EncodeTask, Excerpt, Span } from "../plan.js";
import { writeCompositePoints } from "./composite-points.js";
import type { Encoding } from "./encoding.js";
import { BY_RESOURCE, BY_SCOPE, DATA, METRIC, REQUEST, RESOURCE, TEMPORALITY } from "./fields.js";
import { NumberPoints, type OpenSection } from "./number-points.js";
import { pack } from "./pack.js";
import { writeScope } from "./scope.js";

const DATA_FIELDS: Record<MetricKind, number> = {
  gauge: METRIC.gauge,
  counter: METRIC.sum,
  updown: METRIC.sum,
  histogram: METRIC.histogram,
  summary: METRIC.summary,
};

const writer = new ProtobufWriter(1 << 16);

const scratch = new ProtobufWriter();
const resourceFields = cached((attributes: Labels) => writeAttributes(scratch, RESOURCE.attributes, attributes));
/**
 * With `naming: native` or `both`, `job` and `instance` are added as resource attributes. VictoriaMetrics turns each
 * resource attribute into a label, and does not derive `job` and `instance` itself.
 */
const scrapedResourceFields = cached((attributes: Labels) => {
  const [job, instance] = [jobOf(attributes), attributes["service.instance.id"]!];
  writeAttributes(scratch, RESOURCE.attributes, { ...attributes, job, instance });
});
const commonFields = cached((labels: Labels) => writeAttributes(scratch, POINT_ATTRIBUTES, labels));
const metricFields = cached(({ name, help, unit, prometheusType }: Metric) => {
  scratch.string(METRIC.name, name);
  if (help) scratch.string(METRIC.description, help);
  if (unit) scratch.string(METRIC.unit, unit);
  if (prometheusType !== undefined) writeAttribute(scratch, METRIC.metadata, "prometheus.type", prometheusType);
});

/**
 * Encodes and compresses one ExportMetricsServiceRequest for each list of series in `plans`. It runs on any thread, and
 * only reads the series store.
 */
export function encodeAll({ plans, options }: EncodeTask<Encoding>): Payload[] {
  return plans.flatMap(({ excerpts }) => {
    writer.length = 0;
    const numbers = new NumberPoints(writer);
    const points = excerpts.reduce((sum, excerpt) => sum + writeResource(excerpt, options, numbers), 0);
    buffersDropped(writer.length / 2);
    return points === 0 ? [] : pack(writer.written(), points, "metrics", options);
  });
}

/** Caches the encoding of each object, since the same objects come with every collection. */
function cached<Key extends object>(write: (key: Key) => void): (key: Key) => Uint8Array {
  const encoded = new WeakMap<Key, Uint8Array>();
  return (key) => {
    let bytes = encoded.get(key);
    if (!bytes) {
      write(key);
      encoded.set(key, (bytes = scratch.take()));
    }
    return bytes;
  };
}

function writeResource(excerpt: Excerpt, encoding: Encoding, numbers: NumberPoints): number {
  const before = writer.length;
  let points = 0;
  const resourceMetrics = writer.beginLong(REQUEST.resources);
  writer.bytes(BY_RESOURCE.resource, (excerpt.native ? scrapedResourceFields : resourceFields)(excerpt.attributes));
  for (const spans of scopesOf(excerpt)) {
    const scopeMetrics = writer.beginLong(BY_RESOURCE.scopes);
    writeScope(writer, spans[0]!.span.metric.scope);
    for (const { section, span } of spans) points += writeMetric(encoding, excerpt.native, section, span, numbers);
    writer.endLong(scopeMetrics);
  }
  writer.endLong(resourceMetrics);
  if (points === 0) writer.length = before;
  return points;
}

/**
 * Groups a resource's series into ScopeMetrics messages. Large metrics are written in several interleaved blocks to
 * help compression, and each block gets its own message, so that no message has the same metric twice.
 */
function scopesOf({ sections, timeMs }: Excerpt): Iterable<{ section: OpenSection; span: Span }[]> {
  const groups = new Map<string | number, { section: OpenSection; span: Span }[]>();
  for (const planned of sections) {
    const { points, commonLabels, ended, previousMs } = planned;
    const section = { reader: new PointReader(points), common: commonFields(commonLabels), ended, timeMs, previousMs };
    interleavedBlocksOf(planned, section.reader).forEach((spans, block) => {
      for (const span of spans) {
        const key = span.metric.scope ? block + JSON.stringify(span.metric.scope) : block;
        if (!groups.has(key)) groups.set(key, []);
        groups.get(key)!.push({ section, span });
      }
    });
  }
  return groups.values();
}

/**
 * Whether a backend would rename this counter. Backends add `_total` to a monotonic sum's name or move it to the end,
 * but leave a gauge's name alone.
 */
function isRenamedAsSum({ kind, name, prometheusType }: Metric): boolean {
  return kind === "counter" && prometheusType !== undefined && (!name.endsWith("_total") || name.includes("_total_"));
}

function writeMetric(
  { temporality }: Encoding,
  native: boolean,
  section: OpenSection,
  span: Span,
  numbers: NumberPoints,
): number {
  if (span.metric.notInOtlp) return 0;
  const delta = temporality === "delta" && (span.metric.kind === "counter" || span.metric.kind === "histogram");
  const kind = native && !delta && isRenamedAsSum(span.metric) ? "gauge" : span.metric.kind;

  const before = writer.length;
  const metric = writer.beginLong(BY_SCOPE.items);
  writer.raw(metricFields(span.metric));
  const data = writer.beginLong(DATA_FIELDS[kind]);
  const plain = !span.composite && !span.stamped && !section.reader.hasExemplars;
  const points = plain ? numbers.write(section, span, delta) : writeCompositePoints(writer, section, span, delta);
  if (kind !== "gauge" && kind !== "summary") {
    writer.uint32(DATA.aggregationTemporality, delta ? TEMPORALITY.delta : TEMPORALITY.cumulative);
  }
  if (kind === "counter") writer.uint32(DATA.isMonotonic, 1);
  writer.endLong(data);
  writer.endLong(metric);
  if (points === 0) writer.length = before;
  return points;
}
