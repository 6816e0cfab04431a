/** Points that need more than a label set and a value: histograms, summaries, and those with times or exemplars. */
import { DELIMITED, FIXED64, nanoseconds, ProtobufReader, tag, type ProtobufWriter } from "../../bytes/protobuf.js";
import { copyBytes, viewOf } from "../../bytes/words.js";
import { writeAttribute } from "../attributes.js";
import type { Exemplar } from "../../model/metric.js";
import type { Span } from "../plan.js";
import {
  DATA,
  EXEMPLAR,
  HISTOGRAM_POINT,
  NO_RECORDED_VALUE,
  NUMBER_POINT,
  POINT,
  QUANTILE,
  SUMMARY_POINT,
} from "./fields.js";
import { deltaOf, type OpenSection } from "./number-points.js";

const EXEMPLAR_IDS = new Map([
  ["trace_id", { field: EXEMPLAR.traceId, form: /^[0-9a-f]{32}$/i }],
  ["span_id", { field: EXEMPLAR.spanId, form: /^[0-9a-f]{16}$/i }],
]);

/**
 * The positions of the series that make up one data point, such as a histogram's buckets, sum and count. The buckets or
 * quantiles are at the positions from `from` to `boundsEnd`.
 */
interface Point {
  from: number;
  boundsEnd: number;
  to: number;
  value: number | undefined;
  sum: number | undefined;
  count: number | undefined;
  created: number | undefined;
}

export function writeCompositePoints(writer: ProtobufWriter, section: OpenSection, span: Span, delta: boolean): number {
  const { reader, timeMs, ended } = section;
  const { kind } = span.metric;
  const common = viewOf(section.common);
  const time = nanoseconds(timeMs);
  let points = 0;

  for (let from = span.from; from < span.to;) {
    const point = pointAt(section, from, span.to);
    from = point.to;
    const main = kind === "histogram" || kind === "summary" ? point.count : point.value;
    if (main === undefined) continue;

    const pointMs = span.stamped ? reader.timeMs(main) : timeMs;
    const previousMs = span.stamped ? reader.previousTimeMs(main) : section.previousMs;
    // A sample whose timestamp has not advanced was already counted in an earlier delta.
    if (delta && span.stamped && pointMs <= previousMs) continue;
    const createdMs = point.created === undefined ? 0 : reader.value(point.created) * 1000;
    // A counter that was created or recreated since the previous collection counts from zero.
    const fromZero = previousMs > 0 && createdMs > previousMs ? "all" : span.fromZero;
    const [value, previous] = [reader.value(main), reader.previous(main)];
    const whole = !delta || Number.isNaN(previous) || fromZero === "all" || value < previous;
    if (delta && Number.isNaN(deltaOf(value, previous, fromZero))) continue;
    const read = (at: number): number => (ended ? 0 : reader.value(at) - (whole ? 0 : reader.previous(at) || 0));

    const start = writer.begin(DATA.dataPoints);
    writeLabels(writer, section, reader.labelSet(main), common, kind === "histogram");
    const startMs = Math.min(Math.max(createdMs || span.startMs, delta ? previousMs : 0), pointMs);
    if (startMs > 0 && !ended) writer.fixed64(POINT.startTimeUnixNano, nanoseconds(startMs));
    writer.fixed64(POINT.timeUnixNano, span.stamped ? nanoseconds(pointMs) : time);

    if (kind === "histogram") writeHistogram(writer, section, point, read);
    else if (kind === "summary") writeSummary(writer, section, point, read);
    else if (ended) writer.uint32(NUMBER_POINT.flags, NO_RECORDED_VALUE);
    else writer.double(NUMBER_POINT.asDouble, read(main));
    for (let at = point.from; at < point.to && kind !== "summary" && !ended && reader.hasExemplars; at++) {
      const exemplar = reader.exemplar(at);
      if (exemplar)
        writeExemplar(writer, (kind === "histogram" ? HISTOGRAM_POINT : NUMBER_POINT).exemplars, exemplar, pointMs);
    }
    writer.end(start);
    points++;
  }
  return points;
}

function pointAt({ reader }: OpenSection, from: number, end: number): Point {
  const point: Point = {
    from,
    boundsEnd: from,
    to: reader.pointEnd(from, end),
    value: undefined,
    sum: undefined,
    count: undefined,
    created: undefined,
  };
  for (let at = from; at < point.to; at++) {
    const part = reader.part(at);
    if (typeof part === "number") point.boundsEnd++;
    else point[part] = at;
  }
  return point;
}

function writeLabels(
  writer: ProtobufWriter,
  { reader }: OpenSection,
  labelSet: number,
  common: DataView,
  histogram: boolean,
): void {
  const size = reader.attributesSize(labelSet);
  writer.reserve(size + common.byteLength);
  const start = writer.length;
  reader.copyAttributes(labelSet, writer.view, start);
  copyBytes(common, 0, writer.view, start + size, common.byteLength);
  writer.length += size + common.byteLength;
  if (!histogram) return;
  const attributes = new ProtobufReader(writer.buffer, start, writer.length);
  for (let at = start; attributes.next(); at = attributes.to)
    writer.buffer[at] = tag(HISTOGRAM_POINT.attributes, DELIMITED);
}

function writeCount(writer: ProtobufWriter, count: number): void {
  const whole = count > 0 && count < 2 ** 64 ? Math.round(count) : 0;
  writer.reserve(8);
  writer.view.setUint32(writer.length, whole % 2 ** 32, true);
  writer.view.setUint32(writer.length + 4, whole / 2 ** 32, true);
  writer.length += 8;
}

/**
 * Writes a histogram's count, sum and buckets. A stale histogram keeps its bounds, since a backend marks only the
 * listed buckets as stale.
 */
function writeHistogram(
  writer: ProtobufWriter,
  section: OpenSection,
  point: Point,
  read: (at: number) => number,
): void {
  const boundAt = (at: number): number => section.reader.part(at) as number;
  const finiteEnd =
    point.boundsEnd > point.from && boundAt(point.boundsEnd - 1) === Infinity ? point.boundsEnd - 1 : point.boundsEnd;
  const count = read(point.count!);
  writer.varint(tag(HISTOGRAM_POINT.count, FIXED64));
  writeCount(writer, count);
  if (point.sum !== undefined) writer.double(HISTOGRAM_POINT.sum, read(point.sum));

  const counts = writer.begin(HISTOGRAM_POINT.bucketCounts);
  let below = 0;
  for (let at = point.from; at < finiteEnd; at++) {
    // A target that is scraped while it updates a histogram can report a cumulative bucket that is smaller than the
    // previous bucket, or larger than the total count.
    const upTo = Math.min(Math.max(read(at) || 0, below), count);
    writeCount(writer, upTo - below);
    below = upTo;
  }
  writeCount(writer, count - below);
  writer.end(counts);

  const bounds = writer.begin(HISTOGRAM_POINT.explicitBounds);
  writer.reserve((finiteEnd - point.from) * 8);
  for (let at = point.from; at < finiteEnd; at++, writer.length += 8)
    writer.view.setFloat64(writer.length, boundAt(at), true);
  writer.end(bounds);
  if (section.ended) writer.uint32(HISTOGRAM_POINT.flags, NO_RECORDED_VALUE);
}

function writeSummary(writer: ProtobufWriter, section: OpenSection, point: Point, read: (at: number) => number): void {
  writer.varint(tag(SUMMARY_POINT.count, FIXED64));
  writeCount(writer, read(point.count!));
  writer.double(SUMMARY_POINT.sum, point.sum === undefined ? 0 : read(point.sum));
  for (let at = point.from; at < point.boundsEnd; at++) {
    const quantile = writer.begin(SUMMARY_POINT.quantileValues);
    writer.double(QUANTILE.quantile, section.reader.part(at) as number);
    writer.double(QUANTILE.value, read(at));
    writer.end(quantile);
  }
  if (section.ended) writer.uint32(SUMMARY_POINT.flags, NO_RECORDED_VALUE);
}

function writeExemplar(writer: ProtobufWriter, field: number, exemplar: Exemplar, pointMs: number): void {
  const start = writer.begin(field);
  writer.fixed64(EXEMPLAR.timeUnixNano, nanoseconds(exemplar.timeMs ?? pointMs));
  writer.double(EXEMPLAR.asDouble, exemplar.value);
  for (const [key, value] of Object.entries(exemplar.labels)) {
    const id = EXEMPLAR_IDS.get(key);
    if (id?.form.test(value)) writer.bytes(id.field, Buffer.from(value, "hex"));
    else writeAttribute(writer, EXEMPLAR.filteredAttributes, key, value);
  }
  writer.end(start);
}
