import { ProtobufWriter } from "../../bytes/protobuf.js";
import { POINT_ATTRIBUTES, writeAttributes } from "../../store/attributes.js";
import type { Listing, Run } from "../../store/listing.js";
import type { Labels, Metric } from "../../model/metric.js";
import type { Change } from "../../store/resource.js";
import type { SeriesTable } from "../../store/series-table.js";
import { REQUEST_LIMITS, type Encoding } from "./encoding.js";
import type { EncodeTask, Section, Span } from "./task.js";

/** A request is planned to stay a little under its limits. `pack` splits one that still passes them. */
const HEADROOM = 0.9;
const JSON_GROWTH = 2.6;
/** A point's times, value and framing. */
const POINT_BYTES = 30;
const METRIC_BYTES = 60;
const BUNDLE = { leastSeries: 500, mostRuns: 16 };

const scratch = new ProtobufWriter();

export function encodeAttributes(field: number, labels: Labels): Uint8Array {
  writeAttributes(scratch, field, labels);
  return scratch.take();
}

/**
 * Cuts a change into requests. Points that bring their own timestamps are planned apart, with `stamped`. Their
 * resource has only its identity, or Prometheus would write a `target_info` at their time and find it out of order.
 */
export function planRequests(change: Change, encoding: Encoding, stamped: boolean): EncodeTask[] {
  const plainBytes = encoding.compression === "none" ? REQUEST_LIMITS.sentBytes : REQUEST_LIMITS.unpackedBytes;
  const maxBytes = (plainBytes * HEADROOM) / (encoding.protocol === "http/json" ? JSON_GROWTH : 1);
  const tasks: EncodeTask[] = [];
  let resource: Uint8Array | undefined;
  let room = { series: 0, bytes: 0 };

  const add = (table: SeriesTable, listing: Listing, commonLabels: Labels): void => {
    const runs = listing.runs.filter((run) => run.stamped === stamped && !run.entry.metric.hidden);
    if (runs.length === 0) return;
    const columns = columnsOf(table, listing, commonLabels);
    const pointBytes = table.labelSets.byteLength / table.labelSets.count + columns.common.length + POINT_BYTES;
    let section: Section | undefined;
    for (const bundle of bundled(runs)) {
      const first = bundle[0]!;
      const rowBytes = (first.composite ? pointBytes / first.entry.parts.size + 16 : pointBytes) * bundle.length;
      for (let done = 0; done < first.to - first.from;) {
        if (room.series < bundle.length || room.bytes < rowBytes) {
          resource ??= encodeAttributes(
            1,
            stamped ? change.resource.identifyingAttributes : change.resource.attributes,
          );
          tasks.push({ encoding, resource, timeMs: change.timeMs, sections: [] });
          room = { series: REQUEST_LIMITS.points, bytes: Math.max(maxBytes, rowBytes) };
          section = undefined;
        }
        if (!section) tasks.at(-1)!.sections.push((section = { ...columns, spans: [] }));
        const fit = Math.floor(Math.min(room.series / bundle.length, room.bytes / rowBytes));
        const rows = pointEnd(columns, first, first.from + done + fit) - first.from - done;
        for (const { entry, from: start, composite } of bundle) {
          const { metric } = entry;
          const from = start + done;
          section.spans.push({ metric, from, to: from + rows, composite, stamped, ...startOf(change, table, metric) });
          room.bytes -= METRIC_BYTES + metric.name.length + metric.help.length;
        }
        room.series -= rows * bundle.length;
        room.bytes -= rows * rowBytes;
        done += rows;
      }
    }
  };
  for (const { table, commonLabels } of change.ended) add(table, table.ended, commonLabels);
  for (const table of change.updated) add(table, table.live, table.last!.commonLabels);
  return tasks;
}

/**
 * Long runs of one length are most likely metrics of the same queues. A request takes the same stretch of each, so
 * that the encoder can write those queues' labels once and copy them.
 */
function bundled(runs: readonly Run[]): Run[][] {
  const bundles: Run[][] = [];
  const open = new Map<number, Run[]>();
  for (const run of runs) {
    const length = run.to - run.from;
    const mayJoin = !run.composite && length >= BUNDLE.leastSeries;
    const bundle = mayJoin ? open.get(length) : undefined;
    if (bundle && bundle.length < BUNDLE.mostRuns) bundle.push(run);
    else {
      bundles.push([run]);
      if (mayJoin) open.set(length, bundles.at(-1)!);
    }
  }
  return bundles;
}

function columnsOf(table: SeriesTable, listing: Listing, commonLabels: Labels): Omit<Section, "spans"> {
  const { arena, offsets } = table.labelSets.data;
  const simple = table.exemplars.size === 0 && listing.runs.every((run) => !run.composite && !run.stamped);
  return {
    ended: listing === table.ended,
    common: encodeAttributes(POINT_ATTRIBUTES, commonLabels),
    previousMs: table.beforeLast?.timeMs ?? 0,
    order: listing.order,
    labelSets: { arena, offsets },
    labelSetOf: table.series.data.second,
    values: table.values,
    previous: table.previous,
    details: simple
      ? undefined
      : {
          channelOf: table.series.data.first,
          parts: table.channels.all.map((channel) => channel.part),
          times: table.times,
          previousTimes: table.previousTimes,
          exemplars: table.exemplars,
        },
  };
}

/** The first position from `at` on that does not cut a point in two. */
function pointEnd({ order, labelSetOf }: Omit<Section, "spans">, run: Run, at: number): number {
  let end = Math.min(at, run.to);
  while (run.composite && end < run.to && labelSetOf[order[end]!] === labelSetOf[order[end - 1]!]) end++;
  return end;
}

function startOf(
  { resource }: Change,
  { last, beforeLast }: SeriesTable,
  { since }: Metric,
): Pick<Span, "startMs" | "fromZero"> {
  const clock = since === "process" ? "process" : "service";
  const startMs = since === undefined ? undefined : last?.starts[clock];
  if (startMs === undefined) return { startMs: 0, fromZero: "none" };
  const witnessed = beforeLast !== undefined && beforeLast.starts[clock] !== startMs && startMs >= resource.createdAtMs;
  return {
    startMs: since === "object" ? 0 : startMs,
    fromZero: !witnessed ? "none" : startMs > beforeLast.timeMs ? "all" : "new",
  };
}
