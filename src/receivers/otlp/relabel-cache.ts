import { hash } from "node:crypto";
import { ByteSet } from "../../bytes/byte-set.js";
import { PairSet } from "../../bytes/pair-set.js";
import { ProtobufReader, ProtobufWriter } from "../../bytes/protobuf.js";
import { grown, sharedArray } from "../../bytes/shared-array.js";
import { viewOf } from "../../bytes/words.js";
import { writeAttribute } from "../../formats/attributes.js";
import { HISTOGRAM_POINT, METRIC, QUANTILE, SUMMARY_POINT, TEMPORALITY } from "../../formats/otlp/fields.js";
import { attributeText, attributeTexts } from "../../formats/otlp/read/attributes.js";
import { doubleIn, fieldsWithout, payloadsIn } from "../../formats/otlp/read/message.js";
import { describe, resourceOf, scopeOf, temporalityOf, type ReceivedMetric } from "../../formats/otlp/read/metrics.js";
import type { PointCursor } from "../../formats/otlp/read/point.js";
import { writeScope } from "../../formats/otlp/scope.js";
import type { Labels, Metric, Part } from "../../model/metric.js";
import { prometheusName } from "../../model/prometheus-names.js";
import { addsUp } from "../../process/folding.js";
import type { Rule } from "../../process/relabel/config.js";
import { Shaping } from "../../process/shaping.js";
import { sortedLabels } from "./series-state.js";

/**
 * How the series of a metric are added up when relabel rules make them identical. With `none`, only one of the series
 * is kept.
 */
export type Aggregation = "counter" | "gauge" | "delta" | "none";

/** One metric of one scope of one resource. */
export interface MetricEntry {
  readonly id: number;
  readonly metric: Metric;
  readonly aggregation: Aggregation;
  /** The number of the field that holds a point's attributes. */
  readonly attributesField: number;
  readonly resource: { readonly service: string; readonly instance: string; readonly digest: string };
}

/**
 * What the relabel rules change in a series besides its attributes: the metric's name, the scope, or which buckets are
 * kept. Series that are changed alike share one object.
 */
export interface Variant {
  readonly heads: Partial<Pick<ReceivedMetric, "metricHead" | "scopeHead">> | undefined;
  /** The buckets, quantiles or sum that the rules drop. */
  readonly dropped: ReadonlySet<Part> | undefined;
}

/** The result of relabelling a series that the rules keep. */
export interface NewSeries {
  /** A text that is equal for all the series that the relabel rules make identical. */
  readonly identity: string;
  /** The rules remove or change the series' name or one of its labels, so other series may become identical to it. */
  readonly losesLabel: boolean;
}

/** Values in `RelabelCache.attributes` that are not the id of new attributes. */
export const RESULT = { unchanged: -1, filtered: -2, nameless: -3 };
/** Estimates of the memory of one entry, including its share of the hash tables. */
const BYTES = { series: 120, labelSet: 24, metric: 1000, variant: 500 };
const NAME_FIELDS: readonly number[] = [METRIC.name, METRIC.unit, METRIC.metadata];
const scratch = new ProtobufWriter();

/**
 * Caches the result of the relabel rules for each received series, so that the rules run only once for it. A series is
 * identified by its metric and by the bytes of its attributes, and keeps its id until `clear` is called.
 */
export class RelabelCache {
  /**
   * The encoded attributes of series, before and after relabelling. Series with the same attributes share an entry,
   * even across metrics.
   */
  readonly labelSets = new ByteSet();
  /** By series id: the id in `labelSets` of the series' attributes after relabelling, or a `RESULT`. */
  attributes: Int32Array = sharedArray(Int32Array, 0);
  /** By series id: the index in `#variants` of what else the rules change in the series. */
  #variantIds: Int32Array = sharedArray(Int32Array, 0);
  readonly #series = new PairSet();
  readonly #heads = new ByteSet();
  readonly #metrics: MetricEntry[] = [];
  readonly #metricsByHeads = new Map<string, MetricEntry>();
  readonly #variants: Variant[] = [{ heads: undefined, dropped: undefined }];
  readonly #variantsByKey = new Map<string, number>();
  /** The total length of the strings in `#metrics` and `#variants`, for the memory estimate. */
  #textBytes = 0;
  /**
   * The resource of the series that is being relabelled. The object is overwritten for each series, because the
   * compiled rules refer to it and compiling them again is costly.
   */
  readonly #origin = { service: "", instance: "" };
  readonly #shaping: Shaping;
  /** Senders repeat their series in the same order, so the series after the latest is tried first. */
  #latestSeries = -1;

  constructor(rules: readonly Rule[]) {
    this.#shaping = new Shaping({ rules, owners: [] }, this.#origin);
  }

  /** The number of series. A series is new if its id equals the count from before `idOf` was called. */
  get count(): number {
    return this.#series.count;
  }

  /** An estimate of the memory in use, including what the `Relabeller` keeps for each series. */
  get bytes(): number {
    const labelBytes = this.labelSets.byteLength + this.labelSets.count * BYTES.labelSet;
    const metricBytes = this.#heads.byteLength + this.#textBytes + this.#metrics.length * BYTES.metric;
    return labelBytes + metricBytes + this.count * BYTES.series + this.#variants.length * BYTES.variant;
  }

  clear(): void {
    for (const set of [this.labelSets, this.#series, this.#heads]) set.truncate(0);
    this.#metrics.length = this.#textBytes = 0;
    this.#variants.length = 1;
    this.#metricsByHeads.clear();
    this.#variantsByKey.clear();
    this.#shaping.forget();
  }

  metricOf(received: ReceivedMetric): MetricEntry {
    const { resourceHead, scopeHead, metricHead, dataHead, dataField } = received;
    const ids = [resourceHead, scopeHead, metricHead, dataHead].map((head) =>
      this.#heads.intern(viewOf(head), 0, head.length),
    );
    const key = `${ids.join()} ${dataField}`;
    let entry = this.#metricsByHeads.get(key);
    if (entry) return entry;
    this.#metricsByHeads.set(key, (entry = entryOf(received, this.#metrics.length)));
    this.#metrics.push(entry);
    this.#textBytes +=
      scopeHead.length + metricHead.length + entry.resource.service.length + entry.resource.instance.length;
    return entry;
  }

  /** The id of the point's series. If the series is new, call `relabel` next. */
  idOf(entry: MetricEntry, point: PointCursor): number {
    const { labelSets } = this;
    // Rules can drop a bucket by its bound, so a histogram's bounds are part of its key.
    if (point.scattered || point.metric.type.name === "histogram") {
      const bounds = point.metric.type.name === "histogram" ? HISTOGRAM_POINT.explicitBounds : undefined;
      const key = fieldsWithout(point.bytes, (field) => field !== entry.attributesField && field !== bounds);
      return this.#series.intern(entry.id, labelSets.intern(viewOf(key), 0, key.length));
    }
    const { first, second, count } = this.#series.data;
    const next = this.#latestSeries + 1;
    const guess = next < count && first[next] === entry.id ? second[next] : undefined;
    const labelSet = labelSets.intern(point.view, point.attributesFrom, point.attributesTo, guess);
    return (this.#latestSeries = labelSet === guess ? next : this.#series.intern(entry.id, labelSet));
  }

  variantOf(id: number): Variant {
    return this.#variants[this.#variantIds[id]!]!;
  }

  /** A text that uniquely identifies a series as it was received, before relabelling. */
  identityOf(id: number): string {
    const entry = this.#metrics[this.#series.data.first[id]!]!;
    const labels = attributeTexts(this.labelSets.bytes(this.#series.data.second[id]!), entry.attributesField);
    return this.#identity(entry, entry.metric, labels);
  }

  /**
   * Runs the relabel rules on a new series. Returns `undefined` if they drop it or leave it without a name. A histogram
   * or a summary stays one point, with the name and labels of the first of its count, sum, buckets or quantiles that
   * the rules keep.
   */
  relabel(id: number, entry: MetricEntry, point: PointCursor): NewSeries | undefined {
    const { metric, resource } = entry;
    this.attributes = grown(this.attributes, id + 1);
    this.#variantIds = grown(this.#variantIds, id + 1);
    this.#origin.service = resource.service;
    this.#origin.instance = resource.instance;
    const labels = attributeTexts(point.bytes, entry.attributesField);
    const parts = partsOf(point);
    const results = parts.map((part) => this.#shaping.relabel({ metric, part, labels }));
    const after = results.find((series) => series?.metric.kind === metric.kind) ?? results.find(Boolean);
    if (!after?.metric.name) {
      this.attributes[id] = after ? RESULT.nameless : RESULT.filtered;
      return undefined;
    }
    const keepsLabels = Object.entries(labels).every(([name, value]) => (after.labels[name] ?? "") === value);
    const isUnchanged = keepsLabels && Object.keys(after.labels).every((name) => Object.hasOwn(labels, name));
    this.attributes[id] = isUnchanged ? RESULT.unchanged : this.#internAttributes(point, after.labels);
    const dropped = parts.filter((_, index) => !results[index]);
    this.#variantIds[id] = this.#variantId(entry, point.metric, after.metric, dropped);
    return {
      identity: this.#identity(entry, after.metric, after.labels),
      losesLabel: !keepsLabels || after.metric !== metric,
    };
  }

  /** A text that identifies a series. Hashes of these texts are saved on disk, so the format must not change. */
  #identity({ resource }: MetricEntry, metric: Metric, labels: Labels): string {
    return JSON.stringify([
      resource.digest,
      this.#shaping.nameOf(metric),
      sortedLabels(metric.scope ?? {}),
      sortedLabels(labels),
    ]);
  }

  /**
   * Encodes a point's labels after relabelling, and returns their id in `labelSets`. An attribute that the rules have
   * left alone keeps its OTLP type.
   */
  #internAttributes(point: PointCursor, labels: Labels): number {
    const field = point.metric.type.attributes;
    const left = new Map(Object.entries(labels));
    scratch.length = 0;
    for (const fields = new ProtobufReader(point.bytes); fields.next();) {
      if (fields.field !== field) continue;
      const [key, text] = attributeText(fields.message());
      if (left.get(key) === text && left.delete(key)) scratch.bytes(field, fields.payload());
    }
    for (const [key, text] of left) writeAttribute(scratch, field, key, text);
    return this.labelSets.intern(scratch.view, 0, scratch.length);
  }

  #variantId(entry: MetricEntry, received: ReceivedMetric, after: Metric, dropped: readonly Part[]): number {
    if (after === entry.metric && dropped.length === 0) return 0;
    const key = JSON.stringify([entry.id, after.name, after.scope, dropped.join()]);
    if (!this.#variantsByKey.has(key)) {
      const heads = after === entry.metric ? undefined : headsOf(received, entry.metric, after);
      this.#variantsByKey.set(
        key,
        this.#variants.push({ heads, dropped: dropped.length > 0 ? new Set(dropped) : undefined }) - 1,
      );
      this.#textBytes += 3 * key.length + received.metricHead.length;
    }
    return this.#variantsByKey.get(key)!;
  }
}

function entryOf(received: ReceivedMetric, id: number): MetricEntry {
  const { type } = received;
  const scope = scopeOf(received);
  const metric = { ...describe(received), scope: Object.keys(scope).length > 0 ? scope : undefined };
  // Prometheus shows a native histogram as one series under the bare name, so that is what the rules see.
  const asOneSeries = { name: prometheusName(metric), kind: "gauge", prometheusType: "histogram" } as const;
  const { service, instance } = resourceOf(received);
  return {
    id,
    metric: type.name === "exponential" ? { ...metric, ...asOneSeries } : metric,
    aggregation: aggregationOf(received, metric),
    attributesField: type.attributes,
    resource: { service, instance, digest: hash("sha256", received.resourceHead, "base64") },
  };
}

function aggregationOf(received: ReceivedMetric, metric: Metric): Aggregation {
  if (received.type.name === "exponential" || received.type.name === "summary" || !addsUp(metric)) return "none";
  if (temporalityOf(received) === TEMPORALITY.delta) return "delta";
  return metric.kind === "counter" || metric.kind === "histogram" ? "counter" : "gauge";
}

function partsOf(point: PointCursor): Part[] {
  const { name } = point.metric.type;
  if (name === "histogram") return ["count", "sum", ...point.list(HISTOGRAM_POINT.explicitBounds, "double"), Infinity];
  if (name !== "summary") return ["value"];
  const pairs = payloadsIn(point.bytes, SUMMARY_POINT.quantileValues);
  return ["count", "sum", ...Array.from(pairs, (pair) => doubleIn(pair, QUANTILE.quantile))];
}

/**
 * Encodes the new metric description if the relabel rules have renamed a metric, and the new scope if they have changed
 * its scope.
 */
function headsOf({ metricHead }: ReceivedMetric, before: Metric, after: Metric): Variant["heads"] {
  const heads: { metricHead?: Buffer; scopeHead?: Buffer } = {};
  scratch.length = 0;
  if (after.name !== before.name) {
    scratch.raw(fieldsWithout(metricHead, (field) => NAME_FIELDS.includes(field)));
    scratch.string(METRIC.name, after.name);
    if (after.unit) scratch.string(METRIC.unit, after.unit);
    writeAttribute(scratch, METRIC.metadata, "prometheus.type", after.prometheusType!);
    heads.metricHead = Buffer.from(scratch.take());
  }
  if (String(sortedLabels(after.scope ?? {})) !== String(sortedLabels(before.scope ?? {}))) {
    writeScope(scratch, after.scope);
    heads.scopeHead = Buffer.from(scratch.take());
  }
  return heads;
}
