/** The identities of a table's live series, as JSON, so that another process can end them. */
import * as z from "zod";
import { bufferOf } from "../bytes/words.js";
import type { Part } from "../model/metric.js";
import { inSlices } from "../runtime/slices.js";
import { readAttributes } from "./attributes.js";
import { PointReader } from "./points.js";
import { SeriesTable } from "./series-table.js";

const SLICE_LABEL_SETS = 2000;

const labels = z.record(z.string(), z.string());
const metric = z.object({
  name: z.string(),
  kind: z.enum(["gauge", "counter", "updown", "histogram", "summary"]),
  unit: z.string(),
  help: z.string(),
  prometheusType: z.string().optional(),
  scope: labels.optional(),
});

export const inventory = z.array(
  z.object({
    commonLabels: labels,
    /** Base64: the label sets as OTLP attributes, one after another, and where each ends as 32-bit numbers. */
    attributes: z.string(),
    ends: z.string(),
    /** `part` is text because JSON has no infinity. `labelSets` is base64 of 32-bit numbers. */
    series: z.array(z.object({ metric, part: z.string(), labelSets: z.string() })),
  }),
);

export type Inventory = z.output<typeof inventory>;

function packed(numbers: readonly number[]): string {
  return bufferOf(Int32Array.from(numbers)).toString("base64");
}

function unpacked(text: string): Int32Array {
  return new Int32Array(new Uint8Array(Buffer.from(text, "base64")).buffer);
}

/** Leaves out the series that get no end marker: hidden ones, and those with their own timestamps. */
export function inventoryOf(table: SeriesTable): Inventory[number] {
  const reader = new PointReader(table.points(table.live));
  const series = table.live.runs.flatMap(({ entry, from, to, stamped }) => {
    if (stamped || entry.metric.hidden) return [];
    const byPart = new Map<Part, number[]>([...entry.parts.keys()].map((part) => [part, []]));
    for (let at = from; at < to; at++) byPart.get(reader.part(at))!.push(reader.labelSet(at));
    const { name, kind, unit, prometheusType, scope } = entry.metric;
    const metric = { name, kind, unit, help: "", prometheusType, scope };
    return [...byPart].map(([part, ids]) => ({ metric, part: String(part), labelSets: packed(ids) }));
  });
  const attributes = Buffer.allocUnsafe(table.labelSets.byteLength);
  const view = new DataView(attributes.buffer, attributes.byteOffset);
  const ends: number[] = [];
  for (let id = 0, end = 0; id < table.labelSets.count; id++) {
    reader.copyAttributes(id, view, end);
    ends.push((end += reader.attributesSize(id)));
  }
  return {
    commonLabels: table.last!.commonLabels,
    attributes: attributes.toString("base64"),
    ends: packed(ends),
    series,
  };
}

/** A table whose `ended` listing has the series of an inventory, but for those that go on in one of `current`. */
export async function endedTable(saved: Inventory[number], current: readonly SeriesTable[]): Promise<SeriesTable> {
  const table = new SeriesTable([]);
  const [attributes, ends] = [Buffer.from(saved.attributes, "base64"), unpacked(saved.ends)];
  const ids: number[] = [];
  await inSlices(ends.length, SLICE_LABEL_SETS, (from, to) => {
    for (let id = from; id < to; id++) {
      const entries = readAttributes(attributes.subarray(ends[id - 1] ?? 0, ends[id]));
      ids.push(table.labelSets.idOf(Object.fromEntries(entries)));
    }
  });
  const common = JSON.stringify(saved.commonLabels);
  const alike = current.filter(({ last }) => JSON.stringify(last?.commonLabels) === common);
  for (const { metric, part: written, labelSets } of saved.series) {
    const part = Number.isNaN(Number(written)) ? (written as Part) : Number(written);
    for (const id of unpacked(labelSets)) {
      if (alike.some((other) => other.has(metric, table.labelSets.labels(ids[id]!)))) continue;
      table.staging.stage(table.staging.seriesOf(metric, part, ids[id]!), 0, false);
    }
  }
  table.commit({ timeMs: 0, commonLabels: saved.commonLabels, starts: {} });
  table.endAll();
  return table;
}
