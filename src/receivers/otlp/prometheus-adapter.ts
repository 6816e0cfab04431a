import { ProtobufReader, ProtobufWriter } from "../../bytes/protobuf.js";
import { bufferOf } from "../../bytes/words.js";
import { writeAttribute } from "../../formats/attributes.js";
import { BY_RESOURCE, DATA, KEY_VALUE, RESOURCE, TEMPORALITY } from "../../formats/otlp/fields.js";
import { attributeTexts } from "../../formats/otlp/read/attributes.js";
import { RequestBuilder, type Received } from "../../formats/otlp/read/builder.js";
import { fieldsWithout, messageIn, stringIn } from "../../formats/otlp/read/message.js";
import { describe, metricsOf, resourceOf, scopeOf, temporalityOf } from "../../formats/otlp/read/metrics.js";
import type { ReceivedMetric } from "../../formats/otlp/read/metrics.js";
import { PointCursor } from "../../formats/otlp/read/point.js";
import type { Problem } from "../../model/errors.js";
import { prometheusName } from "../../model/prometheus-names.js";
import type { ReceiverContext } from "../receiver.js";
import { DeltaTotals } from "./delta-totals.js";
import { fingerprintOf, Instances, type ResourceIdentity } from "./instances.js";
import type { Rejections } from "./rejections.js";
import { digest, sortedLabels, type StateBudget } from "./series-state.js";

const INSTANCE_ID = "service.instance.id";
const scratch = new ProtobufWriter();

/** Rewrites received OTLP so that remote write can carry it: deltas become totals, and resources get distinct instances. */
export class PrometheusAdapter {
  readonly #instances: Instances;
  /**
   * The running totals of delta series. Loading them reads a file, so that is put off until the first delta arrives.
   */
  #totals: DeltaTotals | undefined;

  constructor(
    private readonly context: ReceiverContext,
    private readonly budget: StateBudget,
    warn: (problem: Problem) => void,
  ) {
    this.#instances = new Instances(context, warn);
  }

  /**
   * Makes deltas cumulative, and gives each resource a distinct `instance`.
   * @param pieces The requests that the relabel rules have made of `original`. They are returned if nothing needs
   * changing.
   * @param original The request before relabelling. Its hash is used to recognise a client's retry.
   */
  apply(pieces: readonly Received[], original: Received, rejections: Rejections): readonly Received[] {
    const metrics = pieces.flatMap(({ protobuf }) => [...metricsOf(bufferOf(protobuf))]);
    const resources = this.#resourcesOf(metrics);
    const hasDeltas = metrics.some(isDelta);
    this.#totals?.cleanUp();
    if (!hasDeltas && [...resources].every(([received, { head }]) => head === received)) return pieces;

    const totals = hasDeltas ? (this.#totals ??= new DeltaTotals(this.context, this.budget)) : undefined;
    const builder = new RequestBuilder();
    totals?.begin(digest(original.protobuf));
    for (const received of metrics) {
      const { head, identity } = resources.get(received.resourceHead)!;
      const metric = { ...received, resourceHead: head };
      if (isDelta(received)) addTotals(totals!, metric, identity, builder, rejections);
      else
        for (const point = new PointCursor(metric); point.next();)
          builder.add(metric, point.view, point.from, point.to);
    }
    totals?.commit();
    return builder.finish();
  }

  async close(): Promise<void> {
    await this.#totals?.close();
  }

  /**
   * Maps the encoded bytes of each received resource to its identity, and to the bytes to export. Those are the same
   * buffer unless the resource's `instance` had to change.
   */
  #resourcesOf(metrics: readonly ReceivedMetric[]): Map<Buffer, { head: Buffer; identity: ResourceIdentity }> {
    const resources = new Map<Buffer, { head: Buffer; identity: ResourceIdentity }>();
    for (const metric of metrics) {
      if (resources.has(metric.resourceHead)) continue;
      const [identity, point] = [resourceOf(metric), new PointCursor(metric)];
      if (point.next()) this.#instances.observe(identity, point.timeMs);
      resources.set(metric.resourceHead, { head: metric.resourceHead, identity });
    }
    for (const resource of resources.values()) {
      const instance = this.#instances.instanceOf(resource.identity);
      if (instance !== resource.identity.instance) resource.head = withInstance(resource.head, instance);
    }
    return resources;
  }
}

function isDelta(metric: ReceivedMetric): boolean {
  return temporalityOf(metric) === TEMPORALITY.delta;
}

function addTotals(
  totals: DeltaTotals,
  deltas: ReceivedMetric,
  { service, instance, rest }: ResourceIdentity,
  builder: RequestBuilder,
  rejections: Rejections,
): void {
  const described = describe(deltas);
  const ofMetric = digest(
    JSON.stringify([service, instance, fingerprintOf(rest), sortedLabels(scopeOf(deltas)), prometheusName(described)]),
  );
  scratch.raw(fieldsWithout(deltas.dataHead, (field) => field === DATA.aggregationTemporality));
  scratch.uint32(DATA.aggregationTemporality, TEMPORALITY.cumulative);
  const cumulative = { ...deltas, dataHead: bufferOf(scratch.take()) };
  for (const point = new PointCursor(deltas); point.next();) {
    const key = digest(ofMetric + JSON.stringify(sortedLabels(attributeTexts(point.bytes, deltas.type.attributes))));
    const falls = described.kind === "counter" && point.value < 0;
    const reason = falls ? "invalid" : totals.add(key, point, cumulative, builder);
    if (reason === "over_limit") rejections.add(reason, described.name);
    else if (reason) rejections.add(reason, `a delta is negative or not finite, in the metric "${described.name}"`);
  }
}

function withInstance(resourceHead: Buffer, instance: string): Buffer {
  const resource = scratch.begin(BY_RESOURCE.resource);
  for (const fields = new ProtobufReader(messageIn(resourceHead, BY_RESOURCE.resource)); fields.next();) {
    const isKept = fields.field === RESOURCE.attributes && stringIn(fields.payload(), KEY_VALUE.key) !== INSTANCE_ID;
    if (isKept) scratch.bytes(RESOURCE.attributes, fields.payload());
  }
  writeAttribute(scratch, RESOURCE.attributes, INSTANCE_ID, instance);
  scratch.end(resource);
  return bufferOf(scratch.take());
}
