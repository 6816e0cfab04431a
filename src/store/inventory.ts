/**
 * Writes the names and labels of a table's currently exported series as JSON. After a restart, the gateway reads this
 * list (the inventory) and sends stale markers for the series that no longer exist.
 */
import { setImmediate } from "node:timers/promises";
import * as z from "zod";
import { bufferOf } from "../bytes/words.js";
import type { Part } from "../model/metric.js";
import { yieldEachChunk } from "../bytes/chunks.js";
import { runYielding } from "../runtime/yielding.js";
import { readAttributes } from "../formats/attributes.js";
import { SeriesTable } from "./series-table.js";

/**
 * The saved list of series is split into chunks of about this many label sets. A chunk of this size takes a few
 * milliseconds to make, save or read.
 */
const CHUNK_LABEL_SETS = 2000;

const labels = z.record(z.string(), z.string());
const metric = z.object({
  name: z.string(),
  kind: z.enum(["gauge", "counter", "updown", "histogram", "summary"]),
  unit: z.string(),
  help: z.string(),
  prometheusType: z.string().optional(),
  scope: labels.optional(),
  notInOtlp: z.boolean().optional(),
  identity: z.object({ job: z.string(), instance: z.string() }).optional(),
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
    /**
     * `part` is a word such as `sum`, or a bucket bound. It is stored as text because JSON cannot represent the bound
     * +Inf. `labelSets` is base64 of 32-bit numbers.
     */
    series: z.array(z.object({ metric, part: z.string(), labelSets: z.string() })),
  }),
);

/** One chunk of the saved list of exported series. It can be read without the other chunks. */
export type Inventory = z.output<typeof inventory>;

function packed(numbers: readonly number[]): string {
  return bufferOf(Int32Array.from(numbers)).toString("base64");
}

function unpacked(text: string): Int32Array {
  return new Int32Array(new Uint8Array(Buffer.from(text, "base64")).buffer);
}

/**
 * The not yet saved series of one metric component (a value, or one bucket, sum or count) whose label sets fall into
 * one chunk of the saved list.
 */
interface PartSeries {
  readonly id: number;
  readonly labelSets: number[];
}

/**
 * Yields, in chunks, the exported series that are not yet in the list on disk, and flags them as saved. The event loop
 * runs between chunks, and the tables must not change meanwhile.
 */
export async function* unsavedSeries(
  tables: readonly SeriesTable[],
): AsyncGenerator<{ chunk: Inventory; count: number }> {
  let [chunk, count, labelSets]: [Inventory, number, number] = [[], 0, 0];
  for (const table of tables) {
    for (const parts of await runYielding(unsavedByChunk(table))) {
      if (!parts) continue;
      const entry = entryOf(table, [...parts.values()]);
      chunk.push(entry.saved);
      for (const part of parts.values()) count += part.labelSets.length;
      if ((labelSets += entry.labelSets) < CHUNK_LABEL_SETS / 2) continue;
      yield { chunk, count };
      [chunk, count, labelSets] = [[], 0, 0];
      await setImmediate();
    }
  }
  if (chunk.length > 0) yield { chunk, count };
}

/**
 * Groups the series that are not yet saved by ranges of label set ids, and then by metric component (a value, or one
 * bucket, sum or count). Internal series that are never exported, and series with their own timestamps, are left out,
 * since they get no stale marker.
 */
function* unsavedByChunk(table: SeriesTable): Generator<void, (Map<number, PartSeries> | undefined)[]> {
  const { staging } = table;
  const chunks: (Map<number, PartSeries> | undefined)[] = [];
  const add = (id: number): void => {
    const [labelSet, partId] = [staging.labelSetOf(id), staging.partIdOf(id)];
    const parts = (chunks[Math.floor(labelSet / CHUNK_LABEL_SETS)] ??= new Map<number, PartSeries>());
    if (!parts.get(partId)?.labelSets.push(labelSet)) parts.set(partId, { id, labelSets: [labelSet] });
  };
  for (const run of table.live.runs) {
    if (run.stamped || run.entry.metric.hidden) continue;
    yield* yieldEachChunk(run.to - run.from, (from, to) =>
      table.takeUnsaved({ ...run, from: run.from + from, to: run.from + to }, add),
    );
  }
  return chunks;
}

function entryOf(table: SeriesTable, parts: readonly PartSeries[]): { saved: Inventory[number]; labelSets: number } {
  // Maps a label set id to its position in the saved entry, plus one. The ids in one entry differ by less than
  // `CHUNK_LABEL_SETS`, so the id modulo that number is a unique index.
  const positions = new Int32Array(CHUNK_LABEL_SETS);
  const labelSets: Buffer[] = [];
  const positionOf = (id: number): number =>
    (positions[id % CHUNK_LABEL_SETS] ||= labelSets.push(table.labelSets.bytes(id))) - 1;
  const series = parts.map((part) => {
    const { name, kind, unit, prometheusType, scope, identity, notInOtlp } = table.staging.metricOf(part.id);
    return {
      metric: { name, kind, unit, help: "", prometheusType, scope, identity, notInOtlp },
      part: String(table.staging.partOf(part.id)),
      labelSets: packed(part.labelSets.map(positionOf)),
    };
  });
  let end = 0;
  const saved = {
    commonLabels: table.last!.commonLabels,
    attributes: Buffer.concat(labelSets).toString("base64"),
    ends: packed(labelSets.map(({ length }) => (end += length))),
    series,
  };
  return { saved, labelSets: labelSets.length };
}

/**
 * Builds a table of the series that need a stale marker after a restart: the series that the previous run saved, except
 * those that one of the `current` tables still exports. They are in the table's `ended` list.
 */
export function endedTable(saved: Inventory[number], current: readonly SeriesTable[]): SeriesTable {
  const table = new SeriesTable([]);
  const [attributes, ends] = [Buffer.from(saved.attributes, "base64"), unpacked(saved.ends)];
  const ids = Array.from(ends, (end, id) =>
    table.labelSets.idOf(Object.fromEntries(readAttributes(attributes.subarray(ends[id - 1] ?? 0, end)))),
  );
  const common = JSON.stringify(saved.commonLabels);
  const alike = current.filter(({ last }) => JSON.stringify(last?.commonLabels) === common);
  const idsInAlike = alike.map((other) => ids.map((id) => other.labelSets.idFrom(table.labelSets, id, false)));
  for (const { metric, part: written, labelSets } of saved.series) {
    const part = Number.isNaN(Number(written)) ? (written as Part) : Number(written);
    const tests = alike.map((other) => other.liveTest(metric));
    for (const id of unpacked(labelSets)) {
      if (tests.some((isLive, at) => isLive(idsInAlike[at]![id]!))) continue;
      table.staging.stage(table.staging.seriesOf(metric, part, ids[id]!), 0, false);
    }
  }
  table.commit({ timeMs: 0, commonLabels: saved.commonLabels, starts: {} });
  table.endAll();
  return table;
}
