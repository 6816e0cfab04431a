/**
 * Writes the names and labels of a table's live series as JSON, so that the gateway's next run can mark as stale those
 * that have gone.
 */
import { setImmediate } from "node:timers/promises";
import * as z from "zod";
import { bufferOf } from "../bytes/words.js";
import type { Part } from "../model/metric.js";
import { forEachChunkAsync } from "../runtime/slices.js";
import { readAttributes } from "../formats/attributes.js";
import { PointReader } from "../formats/points.js";
import { SeriesTable } from "./series-table.js";

/** The label sets in one chunk. A chunk of this size takes a few milliseconds to make, save or read. */
const CHUNK_LABEL_SETS = 2000;
const SERIES_PER_YIELD = 50_000;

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
    /**
     * `attributes` is base64 of the label sets, encoded as OTLP attributes one after another. `ends` is base64 of their
     * end offsets, as 32-bit numbers.
     */
    attributes: z.string(),
    ends: z.string(),
    /** `part` is text because JSON has no infinity. `labelSets` is base64 of 32-bit numbers. */
    series: z.array(z.object({ metric, part: z.string(), labelSets: z.string() })),
  }),
);

/** One chunk of an inventory. It can be read without the other chunks. */
export type Inventory = z.output<typeof inventory>;

function packed(numbers: readonly number[]): string {
  return bufferOf(Int32Array.from(numbers)).toString("base64");
}

function unpacked(text: string): Int32Array {
  return new Int32Array(new Uint8Array(Buffer.from(text, "base64")).buffer);
}

/** Yields the live series of some tables in chunks, and lets the event loop run between chunks. */
export async function* inventoryOf(tables: readonly SeriesTable[]): AsyncGenerator<Inventory> {
  let chunk: Inventory = [];
  let remaining = CHUNK_LABEL_SETS;
  for (const table of tables) {
    if (table.live.length === 0) continue;
    table.pins++;
    try {
      const { commonLabels } = table.last!;
      const { count } = table.labelSets;
      for (const [index, series] of await seriesByChunk(table)) {
        const [from, to] = [index * CHUNK_LABEL_SETS, Math.min(count, (index + 1) * CHUNK_LABEL_SETS)];
        chunk.push({ commonLabels, ...labelSetsOf(table, from, to), series });
        if ((remaining -= to - from) > 0) continue;
        yield chunk;
        [chunk, remaining] = [[], CHUNK_LABEL_SETS];
        await setImmediate();
      }
    } finally {
      table.pins--;
    }
  }
  if (chunk.length > 0) yield chunk;
}

/**
 * Groups the live series by chunk. Hidden series and those with their own timestamps are left out, since they get no
 * stale marker.
 */
async function seriesByChunk(table: SeriesTable): Promise<Map<number, Inventory[number]["series"]>> {
  const points = new PointReader(table.copyOfLive());
  const chunks = new Map<number, Inventory[number]["series"]>();
  for (const { entry, from, to, stamped } of table.live.runs) {
    if (stamped || entry.metric.hidden) continue;
    const { name, kind, unit, prometheusType, scope } = entry.metric;
    const metric = { name, kind, unit, help: "", prometheusType, scope };
    const byChunk: Map<Part, number[]>[] = [];
    if (to - from > CHUNK_LABEL_SETS) await setImmediate();
    await forEachChunkAsync(to - from, SERIES_PER_YIELD, (start, end) => {
      for (let at = from + start; at < from + end; at++) {
        const id = points.labelSet(at) % CHUNK_LABEL_SETS;
        const byPart = (byChunk[(points.labelSet(at) - id) / CHUNK_LABEL_SETS] ??= new Map<Part, number[]>());
        if (!byPart.get(points.part(at))?.push(id)) byPart.set(points.part(at), [id]);
      }
    });
    byChunk.forEach((byPart, index) => {
      if (!chunks.has(index)) chunks.set(index, []);
      for (const [part, ids] of byPart) chunks.get(index)!.push({ metric, part: String(part), labelSets: packed(ids) });
    });
  }
  return chunks;
}

function labelSetsOf({ labelSets }: SeriesTable, from: number, to: number): { attributes: string; ends: string } {
  const each = Array.from({ length: to - from }, (_, index) => labelSets.bytes(from + index));
  let end = 0;
  return {
    attributes: Buffer.concat(each).toString("base64"),
    ends: packed(each.map(({ length }) => (end += length))),
  };
}

/** A table whose `ended` listing has the series of an inventory, but for those that go on in one of `current`. */
export function endedTable(saved: Inventory[number], current: readonly SeriesTable[]): SeriesTable {
  const table = new SeriesTable([]);
  const [attributes, ends] = [Buffer.from(saved.attributes, "base64"), unpacked(saved.ends)];
  const ids = Array.from(ends, (end, id) =>
    table.labelSets.idOf(Object.fromEntries(readAttributes(attributes.subarray(ends[id - 1] ?? 0, end)))),
  );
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
