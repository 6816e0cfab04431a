import { setImmediate } from "node:timers/promises";
import { append, SLACK_BYTES } from "../../bytes/append.js";
import { ByteWriter } from "../../bytes/byte-writer.js";
import { viewOf } from "../../bytes/words.js";
import { forEachChunkAsync } from "../../runtime/slices.js";
import { buffersDropped } from "../../runtime/v8-tuning.js";
import type { Run } from "../../store/listing.js";
import { jobOf } from "../../formats/attributes.js";
import { PointReader } from "../../formats/points.js";
import type { Labels, Part } from "../../model/metric.js";
import { BOUND_LABELS, formatBound, formatNumber, suffixOf } from "../../model/series-names.js";
import type { Resource } from "../../store/resource.js";
import type { SeriesTable } from "../../store/series-table.js";
import { groupFamilies } from "./families.js";
import { labelText, LabelTexts } from "./label-text.js";

export const CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8";

const CHUNK_BYTES = 1 << 18;
/** The longest that a value and a timestamp can be, with their spaces and the line feed. */
const VALUE_BYTES = 48;
const SLACK = " ".repeat(SLACK_BYTES);

/**
 * A copy of one table at the moment `/metrics` was requested. A slow client thus sees one whole collection, and does
 * not keep the table from being compacted.
 */
class Snapshot {
  readonly job: string;
  readonly runs: readonly Run[];
  readonly points: PointReader;
  readonly common: Labels;
  readonly labelSetCount: number;
  readonly texts: LabelTexts;

  constructor({ identity, attributes }: Resource, table: SeriesTable) {
    this.job = identity.service;
    this.runs = table.live.runs;
    this.points = new PointReader(table.copyOfLive());
    this.common = { ...table.last!.commonLabels, job: jobOf(attributes), instance: identity.instance };
    this.labelSetCount = table.labelSets.count;
    this.texts = LabelTexts.of(table);
  }
}

async function snapshotsOf(resources: readonly Resource[]): Promise<Snapshot[]> {
  const shown = resources.flatMap((resource) => resource.shown().map((table) => ({ resource, table })));
  const snapshots = shown.map(({ resource, table }) => new Snapshot(resource, table));
  for (const { table } of shown) table.pins++;
  try {
    for (const { texts, labelSetCount } of snapshots) {
      const known = texts.ends.length - 1;
      await forEachChunkAsync(labelSetCount - known, 2000, (_, to) => texts.extend(known + to));
    }
  } finally {
    for (const { table } of shown) table.pins--;
  }
  return snapshots;
}

/** The text of `/metrics`, in chunks, with a turn of the event loop between them. */
export async function* renderMetrics(resources: readonly Resource[]): AsyncGenerator<Buffer> {
  const snapshots = await snapshotsOf(resources);
  let chunk = new ByteWriter(CHUNK_BYTES + 4096);
  for (const { name, type, help, members } of groupFamilies(snapshots)) {
    if (help.trim()) chunk.text(`# HELP ${name} ${help.replace(/\\/g, "\\\\").replace(/\n/g, "\\n")}\n`);
    chunk.text(`# TYPE ${name} ${type}\n`);
    for (const { table: snapshot, run } of members) {
      const frames = new Frames(name, snapshot, run);
      for (let from = run.from; from < run.to;) {
        from = writeSamples(chunk, snapshot, frames, from, run);
        if (chunk.length < CHUNK_BYTES) continue;
        yield chunk.written();
        buffersDropped(chunk.length);
        chunk = new ByteWriter(CHUNK_BYTES + 4096);
        await setImmediate();
      }
    }
  }
  yield chunk.written();
}

/**
 * The text that surrounds a series' own labels in a sample line: the metric name before them, and the target's labels
 * after them. It is `undefined` for a counter's or histogram's creation time, which gets no line.
 */
type Frame = { text: DataView; labelsAt: number; end: number } | undefined;

/**
 * Caches the text around the series' own labels for each component of one metric, such as each bucket, the sum and the
 * count of a histogram.
 */
class Frames extends Map<Part, Frame> {
  constructor(
    private readonly name: string,
    private readonly snapshot: Snapshot,
    private readonly run: Run,
  ) {
    super();
  }

  of(part: Part): Frame {
    if (!this.has(part)) this.set(part, this.#frame(part));
    return this.get(part);
  }

  #frame(part: Part): Frame {
    if (part === "created") return undefined;
    const { metric } = this.run.entry;
    const { kind, scope, identity } = metric;
    const bound = typeof part === "number" ? { [BOUND_LABELS[kind]!]: formatBound(metric, part) } : {};
    const after = `${labelText({ ...scope, ...this.snapshot.common, ...identity, ...bound }).slice(0, -1)}} `;
    const before = `${this.name}${suffixOf(kind, part)}{`;
    const text = Buffer.from(before + after + SLACK);
    return { text: viewOf(text), labelsAt: Buffer.byteLength(before), end: text.length - SLACK_BYTES };
  }
}

/**
 * Writes sample lines of one metric from position `from`, until the metric has no more series or the output chunk is
 * full. Returns the next position.
 */
function writeSamples(chunk: ByteWriter, snapshot: Snapshot, frames: Frames, from: number, run: Run): number {
  const { points, texts } = snapshot;
  const { ends } = texts;
  const textView = texts.text.view;
  let frame = frames.of(points.part(from));
  let position = from;
  for (; position < run.to && chunk.length < CHUNK_BYTES; position++) {
    if (run.composite) frame = frames.of(points.part(position));
    if (!frame) continue;
    const labelSet = points.labelSet(position);
    const start = ends[labelSet]!;
    const stop = ends[labelSet + 1]!;
    const { text, labelsAt, end } = frame;
    const maxBytes = end + stop - start + VALUE_BYTES;
    if (chunk.length + maxBytes > chunk.buffer.length) chunk.reserve(maxBytes);
    const { view } = chunk;
    const at = append(textView, start, stop, view, append(text, 0, labelsAt, view, chunk.length));
    chunk.length = append(text, labelsAt, end, view, at);
    const value = points.value(position);
    if (!chunk.smallInteger(value)) chunk.text(formatNumber(value));
    if (run.stamped) chunk.text(` ${Math.round(points.timeMs(position))}`);
    chunk.buffer[chunk.length++] = 0x0a;
  }
  return position;
}
