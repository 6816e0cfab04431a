import { setImmediate } from "node:timers/promises";
import { ByteWriter } from "../../../bytes/byte-writer.js";
import { copyBytes, viewOf } from "../../../bytes/words.js";
import { inSlices } from "../../../runtime/slices.js";
import type { Run } from "../../../store/listing.js";
import type { Labels, Part } from "../../../model/metric.js";
import type { Resource } from "../../../store/resource.js";
import type { SeriesTable } from "../../../store/series-table.js";
import { groupFamilies } from "./families.js";
import { labelText, LabelTexts } from "./label-text.js";

export const CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8";

const CHUNK_BYTES = 1 << 18;
/** A number and a timestamp, with the blanks and the line feed. */
const VALUE_BYTES = 48;

/** One table as it was when the page was asked for, so that a slow reader sees one whole collection. */
class Snapshot {
  readonly job: string;
  readonly runs: readonly Run[];
  readonly order: Int32Array;
  readonly values: Float64Array;
  readonly times: Float64Array;
  readonly common: Labels;
  readonly labelSetCount: number;
  readonly texts: LabelTexts;

  constructor(
    { identity }: Resource,
    readonly table: SeriesTable,
  ) {
    this.job = identity.service;
    this.runs = table.live.runs;
    this.order = table.live.order.slice(0, table.live.length);
    this.values = table.values.slice(0, table.series.count);
    this.times = table.times.slice();
    this.common = { ...table.last!.commonLabels, job: identity.service, instance: identity.instance };
    this.labelSetCount = table.labelSets.count;
    this.texts = LabelTexts.of(table);
  }
}

/** The page for `/metrics`, in chunks, with a turn of the event loop between them. Failing endpoints are left out. */
export async function* renderMetrics(resources: readonly Resource[]): AsyncGenerator<Buffer> {
  const snapshots = resources.flatMap((resource) =>
    resource.tables
      .filter((table) => table.live.length > 0 && !table.failing)
      .map((table) => new Snapshot(resource, table)),
  );
  for (const { table } of snapshots) table.pins++;
  try {
    for (const { texts, labelSetCount } of snapshots) {
      const known = texts.ends.length - 1;
      await inSlices(labelSetCount - known, 2000, (_, to) => texts.extend(known + to));
    }
    let page = new ByteWriter(CHUNK_BYTES + 4096);
    for (const { name, type, help, members } of groupFamilies(snapshots)) {
      if (help.trim()) page.text(`# HELP ${name} ${help.replace(/\\/g, "\\\\").replace(/\n/g, "\\n")}\n`);
      page.text(`# TYPE ${name} ${type}\n`);
      for (const { table: snapshot, run } of members) {
        const frames = new Frames(name, snapshot, run);
        for (let from = run.from; from < run.to;) {
          from = writeSamples(page, snapshot, frames, from, run);
          if (page.length < CHUNK_BYTES) continue;
          yield page.written();
          page = new ByteWriter(CHUNK_BYTES + 4096);
          await setImmediate();
        }
      }
    }
    yield page.written();
  } finally {
    for (const { table } of snapshots) table.pins--;
  }
}

/** What stands before and after the labels of a series. `undefined` for a part that the text format does not show. */
type Frame = { before: DataView; after: DataView } | undefined;

/** The frames of one run, by channel. */
class Frames extends Map<number, Frame> {
  constructor(
    private readonly name: string,
    private readonly snapshot: Snapshot,
    private readonly run: Run,
  ) {
    super();
  }

  of(channel: number): Frame {
    if (!this.has(channel)) this.set(channel, this.#frame(this.snapshot.table.channels.all[channel]!.part));
    return this.get(channel);
  }

  #frame(part: Part): Frame {
    if (part === "created") return undefined;
    const { kind, scope } = this.run.entry.metric;
    const isBound = typeof part === "number";
    const suffix = isBound ? (kind === "histogram" ? "_bucket" : "") : part === "value" ? "" : `_${part}`;
    const bound = isBound ? { [kind === "histogram" ? "le" : "quantile"]: formatNumber(part) } : {};
    const after = `${labelText({ ...scope, ...this.snapshot.common, ...bound }).slice(0, -1)}} `;
    return { before: viewOf(Buffer.from(`${this.name}${suffix}{`)), after: viewOf(Buffer.from(after)) };
  }
}

function formatNumber(value: number): string {
  return value === Infinity ? "+Inf" : value === -Infinity ? "-Inf" : String(value);
}

/** Writes samples from position `from` until the run ends or the page is full. Returns the next position. */
function writeSamples(page: ByteWriter, snapshot: Snapshot, frames: Frames, from: number, run: Run): number {
  const { order, values, texts } = snapshot;
  const { first: channelOf, second: labelSetOf } = snapshot.table.series.data;
  const { ends } = texts;
  const textView = texts.text.view;
  let channel = -1;
  let frame: Frame;
  let beforeLength = 0;
  let afterLength = 0;
  let position = from;
  for (; position < run.to && page.length < CHUNK_BYTES; position++) {
    const id = order[position]!;
    if (channelOf[id] !== channel) {
      frame = frames.of((channel = channelOf[id]!));
      beforeLength = frame?.before.byteLength ?? 0;
      afterLength = frame?.after.byteLength ?? 0;
    }
    if (!frame) continue;
    const start = ends[labelSetOf[id]!]!;
    const labelsLength = ends[labelSetOf[id]! + 1]! - start;
    page.reserve(beforeLength + labelsLength + afterLength + VALUE_BYTES);
    const { view, length: at } = page;
    copyBytes(frame.before, 0, view, at, beforeLength);
    copyBytes(textView, start, view, at + beforeLength, labelsLength);
    copyBytes(frame.after, 0, view, at + beforeLength + labelsLength, afterLength);
    page.length = at + beforeLength + labelsLength + afterLength;
    if (!page.smallInteger(values[id]!)) page.text(formatNumber(values[id]!));
    if (run.stamped) page.text(` ${Math.round(snapshot.times[id]!)}`);
    page.buffer[page.length++] = 0x0a;
  }
  return position;
}
