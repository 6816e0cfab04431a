import { setImmediate } from "node:timers/promises";
import { append } from "../../bytes/append.js";
import { borrowBuffer } from "../../bytes/buffer-pool.js";
import { ByteWriter } from "../../bytes/byte-writer.js";
import { forEachChunkAsync } from "../../runtime/slices.js";
import type { Run } from "../../store/listing.js";
import { PointReader } from "../../formats/points.js";
import { formatNumber } from "../../model/series-names.js";
import type { Resource } from "../../store/resource.js";
import type { SeriesTable } from "../../store/series-table.js";
import { groupFamilies } from "./families.js";
import { framer, LinePrefixes, LineSuffixes, type Framer } from "./frames.js";
import { LabelTexts } from "./label-text.js";

export const CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8";

const BUFFER_BYTES = 1 << 18;
/** A chunk ends with the line that passes this size, which usually still fits in the buffer. */
const CHUNK_BYTES = BUFFER_BYTES - 4096;
/** The longest that a value and a timestamp can be, with their spaces and the line feed. */
const VALUE_BYTES = 48;

/**
 * A copy of one table at the moment `/metrics` was requested. A slow client thus sees one whole collection, and does
 * not keep the table from being compacted.
 */
class Snapshot {
  readonly job: string;
  readonly runs: readonly Run[];
  readonly points: PointReader;
  readonly suffixes: LineSuffixes;
  readonly labelSetCount: number;
  readonly texts: LabelTexts;

  constructor(resource: Resource, table: SeriesTable) {
    this.job = resource.identity.service;
    this.runs = table.live.runs;
    this.points = new PointReader(table.copyOfLive());
    this.suffixes = new LineSuffixes(resource, table.last!.commonLabels);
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

/**
 * The text of `/metrics`, in chunks, with a turn of the event loop between them. The caller may pass a chunk that it has
 * finished with to `returnBuffer`.
 */
export async function* renderMetrics(resources: readonly Resource[]): AsyncGenerator<Buffer> {
  const snapshots = await snapshotsOf(resources);
  let chunk = new ByteWriter(borrowBuffer(BUFFER_BYTES));
  for (const { name, type, help, members } of groupFamilies(snapshots)) {
    if (help.trim()) chunk.text(`# HELP ${name} ${help.replace(/\\/g, "\\\\").replace(/\n/g, "\\n")}\n`);
    chunk.text(`# TYPE ${name} ${type}\n`);
    const prefixes = new LinePrefixes(name);
    for (const { table: snapshot, run } of members) {
      const frameOf = framer(run, prefixes, snapshot.suffixes);
      for (let from = run.from; from < run.to;) {
        from = writeSamples(chunk, snapshot, frameOf, from, run);
        if (chunk.length < CHUNK_BYTES) continue;
        yield chunk.written();
        chunk = new ByteWriter(borrowBuffer(BUFFER_BYTES));
        await setImmediate();
      }
    }
  }
  yield chunk.written();
}

/**
 * Writes sample lines of one metric from position `from`, until the metric has no more series or the output chunk is
 * full. Returns the next position.
 */
function writeSamples(chunk: ByteWriter, snapshot: Snapshot, frameOf: Framer, from: number, run: Run): number {
  const { points, texts } = snapshot;
  const { ends } = texts;
  const textView = texts.text.view;
  let frame = frameOf(points.part(from));
  let position = from;
  for (; position < run.to && chunk.length < CHUNK_BYTES; position++) {
    if (run.composite) frame = frameOf(points.part(position));
    if (!frame) continue;
    const labelSet = points.labelSet(position);
    const start = ends[labelSet]!;
    const stop = ends[labelSet + 1]!;
    const { prefix, suffix } = frame;
    const maxBytes = prefix.length + stop - start + suffix.length + VALUE_BYTES;
    if (chunk.length + maxBytes > chunk.buffer.length) chunk.reserve(maxBytes);
    const { view } = chunk;
    const at = append(textView, start, stop, view, append(prefix.view, 0, prefix.length, view, chunk.length));
    chunk.length = append(suffix.view, 0, suffix.length, view, at);
    const value = points.value(position);
    if (!chunk.smallInteger(value)) chunk.text(formatNumber(value));
    if (run.stamped) chunk.text(` ${Math.round(points.timeMs(position))}`);
    chunk.buffer[chunk.length++] = 0x0a;
  }
  return position;
}
