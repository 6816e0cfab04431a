/** What relabel rules make of each received series. The rules run once for it, and the answer is remembered. */
import { hash } from "node:crypto";
import { ProtobufReader, ProtobufWriter } from "../../bytes/protobuf.js";
import { addsUp } from "../../process/folding.js";
import { attributeText, attributeTexts, payloadOf } from "../../formats/otlp/read/attributes.js";
import { describe, doubleIn, fieldsWithout, payloadsIn, resourceOf, scopeOf } from "../../formats/otlp/read/metrics.js";
import { temporalityOf, type ReceivedMetric } from "../../formats/otlp/read/metrics.js";
import { POINT, type PointCursor } from "../../formats/otlp/read/point.js";
import { writeScope } from "../../formats/otlp/scope.js";
import type { Labels, Metric, Part } from "../../model/metric.js";
import { prometheusName } from "../../model/prometheus-names.js";
import type { Rule } from "../../process/relabel/config.js";
import { Shaping } from "../../process/shaping.js";
import { writeAttribute } from "../../formats/attributes.js";
import type { Lineage } from "./lineage.js";
import { addingOf, type Adding, type Member } from "./merging.js";

export type Heads = Partial<Pick<ReceivedMetric, "metricHead" | "scopeHead">>;

/** What differs from the received point. */
export interface Kept {
  readonly member: Member;
  readonly heads: Heads | undefined;
  /** Their bytes as Latin-1, which takes a fraction of the memory of a buffer. */
  readonly attributes: string | undefined;
  /** Buckets, quantiles or a sum that the rules drop. */
  readonly dropped: ReadonlySet<Part> | undefined;
}

export type Fate = Kept | "filtered" | "nameless";

/** One metric of one resource. */
export interface Group {
  readonly metric: Metric;
  /** `undefined` if its series do not add up. */
  readonly adding: Adding | undefined;
  /** By the bytes of a point's attributes and bounds. */
  readonly fates: Map<string, Fate>;
}

const METRIC = { name: 1, unit: 3, metadata: 12 };
const scratch = new ProtobufWriter();

export class Fates {
  /** How many are remembered. */
  count = 0;
  readonly #groups = new Map<string, Group>();
  readonly #heads = new WeakMap<Metric, Heads>();
  /** That of the series at hand. One for all, since rules are costly to compile. */
  readonly #origin = { service: "", instance: "" };
  readonly #shaping: Shaping;
  #resource: { head: Buffer; digest: string } | undefined;

  constructor(
    rules: readonly Rule[],
    private readonly lineage: Lineage,
  ) {
    this.#shaping = new Shaping({ rules, owners: [] }, this.#origin);
  }

  forget(): void {
    this.#groups.clear();
    this.count = 0;
  }

  groupOf(received: ReceivedMetric): Group {
    const { resourceHead, scopeHead, metricHead, dataHead, dataField, type } = received;
    const key = dataField + hash("sha256", Buffer.concat([resourceHead, scopeHead, metricHead, dataHead]), "base64");
    let group = this.#groups.get(key);
    if (group) return group;
    const scope = scopeOf(received);
    const metric = { ...describe(received), scope: Object.keys(scope).length > 0 ? scope : undefined };
    const adds = type.name !== "exponential" && type.name !== "summary" && addsUp(metric);
    const monotonic = metric.kind === "counter" || metric.kind === "histogram";
    // Prometheus shows a native histogram as one series under the bare name.
    const asOne = { name: prometheusName(metric), kind: "gauge", prometheusType: "histogram" } as const;
    group = {
      metric: type.name === "exponential" ? { ...metric, ...asOne } : metric,
      adding: adds ? addingOf(monotonic, temporalityOf(received)) : undefined,
      fates: new Map(),
    };
    this.#groups.set(key, group);
    return group;
  }

  of(group: Group, point: PointCursor): Fate {
    const key = keyOf(point);
    let fate = group.fates.get(key);
    if (fate) return fate;
    group.fates.set(key, (fate = this.#decide(group, point)));
    this.count++;
    return fate;
  }

  /** A histogram or summary stays one point, with the name and labels of the first part that the rules keep. */
  #decide({ metric, adding }: Group, point: PointCursor): Fate {
    const received = point.metric;
    if (this.#resource?.head !== received.resourceHead) {
      const { service, instance } = resourceOf(received);
      Object.assign(this.#origin, { service, instance });
      this.#resource = { head: received.resourceHead, digest: hash("sha256", received.resourceHead, "base64") };
    }
    const labels = attributeTexts(point.bytes, received.type.attributes);
    const parts = partsOf(point);
    const outcomes = parts.map((part) => this.#shaping.relabel({ metric, part, labels }));
    const after = outcomes.find((series) => series?.metric.kind === metric.kind) ?? outcomes.find(Boolean);
    if (!after) return "filtered";
    if (after.metric.name === "") return "nameless";

    const dropped = parts.filter((_, index) => !outcomes[index]);
    const identityOf = (of: Metric, own: Labels): string =>
      JSON.stringify([this.#resource!.digest, this.#shaping.nameOf(of), sorted(of.scope ?? {}), sorted(own)]);
    const [came, leaves] = [identityOf(metric, labels), identityOf(after.metric, after.labels)];
    const keepsAll = after.metric === metric && sorted(labels).every(([name, value]) => after.labels[name] === value);
    return {
      member: this.lineage.memberOf(came, leaves, adding === "total" && !keepsAll),
      heads: after.metric === metric ? undefined : this.#headsOf(received, metric, after.metric),
      attributes: came === leaves ? undefined : attributesOf(point, after.labels),
      dropped: dropped.length > 0 ? new Set(dropped) : undefined,
    };
  }

  #headsOf({ metricHead }: ReceivedMetric, before: Metric, after: Metric): Heads {
    let heads = this.#heads.get(after);
    if (heads) return heads;
    heads = {};
    if (after.name !== before.name) {
      scratch.raw(fieldsWithout(metricHead, (field) => Object.values(METRIC).includes(field)));
      scratch.string(METRIC.name, after.name);
      if (after.unit) scratch.string(METRIC.unit, after.unit);
      writeAttribute(scratch, METRIC.metadata, "prometheus.type", after.prometheusType!);
      heads = { metricHead: Buffer.from(scratch.take()) };
    }
    if (String(sorted(after.scope ?? {})) !== String(sorted(before.scope ?? {}))) {
      writeScope(scratch, after.scope);
      heads = { ...heads, scopeHead: Buffer.from(scratch.take()) };
    }
    this.#heads.set(after, heads);
    return heads;
  }
}

function sorted(labels: Labels): [string, string][] {
  return Object.entries(labels)
    .filter(([, value]) => value !== "")
    .sort(([a], [b]) => (a < b ? -1 : 1));
}

function keyOf(point: PointCursor): string {
  const { data, type } = point.metric;
  if (!point.scattered && type.name !== "histogram")
    return data.toString("latin1", point.attributesFrom, point.attributesTo);
  const bounds = type.name === "histogram" ? POINT.explicitBounds : undefined;
  return fieldsWithout(point.bytes, (field) => field !== type.attributes && field !== bounds).toString("latin1");
}

function partsOf(point: PointCursor): Part[] {
  const { name } = point.metric.type;
  if (name === "histogram") return ["count", "sum", ...point.list(POINT.explicitBounds, "double"), Infinity];
  if (name !== "summary") return ["value"];
  return ["count", "sum", ...Array.from(payloadsIn(point.bytes, POINT.quantileValues), (pair) => doubleIn(pair, 1))];
}

/** An attribute that the rules have left alone keeps its type. */
function attributesOf(point: PointCursor, labels: Labels): string {
  const field = point.metric.type.attributes;
  const left = new Map(Object.entries(labels));
  for (const fields = new ProtobufReader(point.bytes); fields.next();) {
    if (fields.field !== field) continue;
    const [key, text] = attributeText(fields.message());
    if (left.get(key) === text && left.delete(key)) scratch.bytes(field, payloadOf(fields));
  }
  for (const [key, text] of left) writeAttribute(scratch, field, key, text);
  return Buffer.from(scratch.take()).toString("latin1");
}
