import { ByteWriter } from "../../bytes/byte-writer.js";
import type { Labels, Metric } from "../../model/metric.js";
import { BOUND_LABELS } from "../../model/series-names.js";
import { IDENTIFYING_ATTRIBUTES, jobOf, POINT_ATTRIBUTES } from "../attributes.js";
import { PointReader } from "../points.js";
import { interleavedBlocksOf } from "../interleave.js";
import type { Payload } from "../payload.js";
import type { EncodeTask, Excerpt, Section, Span } from "../plan.js";
import type { Options } from "./fields.js";
import { Frames, writeTargetInfo } from "./frames.js";
import { SeriesLabels } from "./labels.js";
import { requestWriter, type RequestWriter } from "./request.js";

/**
 * The size of the cache of encoded label sets. It exceeds the series of a request, so that label sets with nearby ids
 * do not share a slot.
 */
const SLOTS = 1 << 14;
const BATCH = 1024;
/**
 * Three numbers for each cache slot: the `StoredLabels` instance that last used the slot, the label set's id in the
 * store, and the index of the encoded label set in the request's `marks` array.
 */
const cache = new Int32Array(SLOTS * 3);
const batch = { labels: new Int32Array(BATCH), values: new Float64Array(BATCH) };
const attributes = new ByteWriter();
let latestUser = 0;

/**
 * Encodes one remote write request for each list of series in `plans`. It runs on any thread, and only reads the series
 * store.
 */
export function encodeAll({ plans, options }: EncodeTask<Options>): Payload[] {
  return plans.flatMap(({ excerpts }) => {
    const request = requestWriter(options.version);
    for (const excerpt of excerpts) writeResource(request, excerpt, options);
    return request.points > 0 ? request.finish() : [];
  });
}

function writeResource(request: RequestWriter, excerpt: Excerpt, { targetInfo }: Options): void {
  const { timeMs, sections } = excerpt;
  const identity = { job: jobOf(excerpt.attributes), instance: excerpt.attributes["service.instance.id"]! };
  for (const section of sections) writeSection(request, section, identity, timeMs);
  // Mimir deduplicates a high-availability pair by these two labels, and would store a `target_info` without them from
  // both replicas.
  const { __replica__, cluster = "" } = excerpt.commonLabels ?? {};
  const haLabels: Labels = __replica__ === undefined ? {} : { __replica__, cluster };
  const describe = (all: Labels, ended: boolean): void => {
    const others = Object.entries(all).filter(([key]) => !IDENTIFYING_ATTRIBUTES.has(key));
    if (others.length > 0)
      writeTargetInfo(request, {
        identity: { ...haLabels, ...identity },
        attributes: Object.fromEntries(others),
        timeMs,
        ended,
      });
  };
  if (!targetInfo) return;
  if (!excerpt.hasTargetInfo) describe(excerpt.attributes, excerpt.gone);
  if (excerpt.formerAttributes) describe(excerpt.formerAttributes, true);
}

function writeSection(request: RequestWriter, section: Section, identity: Labels, timeMs: number): void {
  const reader = new PointReader(section.points);
  const known = new Map<string | undefined, StoredLabels>();
  const framesOf = new Map<Metric, Frames>();
  for (const span of interleavedBlocksOf(section, reader).flat()) {
    const { scope, kind } = span.metric;
    const bound = BOUND_LABELS[kind];
    const key = scope ? `${bound}${JSON.stringify(scope)}` : bound;
    let labels = known.get(key);
    if (!labels) {
      const shared = { ...scope, ...section.commonLabels, ...identity };
      known.set(key, (labels = new StoredLabels(reader, new SeriesLabels(request, shared, bound))));
    }
    let frames = framesOf.get(span.metric);
    if (!frames) framesOf.set(span.metric, (frames = new Frames(request, span.metric)));
    request.setTime(timeMs, span.startMs);
    if (span.composite || span.stamped || section.ended || reader.hasExemplars)
      writeParts(request, section, span, labels, frames, timeMs);
    else writeNumbers(request, span, labels, frames);
  }
}

function writeNumbers(request: RequestWriter, span: Span, labels: StoredLabels, frames: Frames): void {
  const frame = frames.of("value");
  for (let from = span.from; from < span.to; from += BATCH) {
    const count = Math.min(BATCH, span.to - from);
    gather(labels, from, count);
    request.samples(batch.labels, frame, batch.values, count);
  }
}

function gather(stored: StoredLabels, from: number, count: number): void {
  const { labels, values } = batch;
  for (let index = 0; index < count; index++) {
    labels[index] = stored.at(from + index);
    values[index] = stored.reader.value(from + index);
  }
}

/**
 * Writes each value, bucket, quantile, sum and count as a series of its own, as on `/metrics`. A point's `_created`
 * time becomes the start time of all that point's series.
 */
function writeParts(
  request: RequestWriter,
  { ended }: Section,
  span: Span,
  labels: StoredLabels,
  frames: Frames,
  timeMs: number,
): void {
  const { reader } = labels;
  for (let at = span.from; at < span.to;) {
    const end = span.composite ? reader.pointEnd(at, span.to) : at + 1;
    const startMs = reader.part(end - 1) === "created" ? reader.value(end - 1) * 1000 : span.startMs;
    for (; at < end; at++) {
      const part = reader.part(at);
      if (part === "created") continue;
      request.setTime(span.stamped ? reader.timeMs(at) : timeMs, startMs);
      request.sample(labels.at(at), frames.of(part), reader.value(at), ended, ended ? undefined : reader.exemplar(at));
    }
  }
}

/** The metrics of a request are mostly about the same queues, so each label set is encoded once for all of them. */
class StoredLabels {
  readonly #user = (latestUser = (latestUser + 1) | 0);

  constructor(
    readonly reader: PointReader,
    private readonly labels: SeriesLabels,
  ) {}

  at(position: number): number {
    const labelSet = this.reader.labelSet(position);
    const slot = (labelSet & (SLOTS - 1)) * 3;
    if (cache[slot] === this.#user && cache[slot + 1] === labelSet) return cache[slot + 2]!;
    return this.#add(labelSet, slot);
  }

  #add(labelSet: number, slot: number): number {
    const size = this.reader.attributesSize(labelSet);
    attributes.reserve(size);
    this.reader.copyAttributes(labelSet, attributes.view, 0);
    cache[slot] = this.#user;
    cache[slot + 1] = labelSet;
    return (cache[slot + 2] = this.labels.add(attributes.view, 0, size, POINT_ATTRIBUTES));
  }
}
