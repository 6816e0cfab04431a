import { REQUEST_LIMITS } from "../formats/payload.js";
import type { Excerpt, Plan, Section, Span } from "../formats/plan.js";
import type { Labels, Metric } from "../model/metric.js";
import type { Run } from "../store/listing.js";
import { PointReader } from "../store/points.js";
import type { Resource } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";
import type { Codec } from "./protocol.js";
import type { Selection } from "./selection.js";

/** A request is planned to stay a little under its limits. The codec splits one that still passes them. */
const HEADROOM = 0.9;
/** A point's times, value and framing. */
const POINT_BYTES = 30;
const LABEL_BYTES = 8;
const METRIC_BYTES = 60;
const BUNDLE = { leastSeries: 500, mostRuns: 16 };

/** Cuts selections into requests, which small ones share. */
export function planRequests(selections: readonly Selection[], codec: Codec): Plan[] {
  const plans: Plan[] = [];
  const room = { series: 0, bytes: 0 };

  for (const { resource, head, stamped, portions } of selections) {
    let excerpt: Excerpt | undefined;
    for (const { table, points, runs, ended, commonLabels } of portions) {
      const pointBytes = table.labelSets.byteLength / table.labelSets.count + bytesOf(commonLabels) + POINT_BYTES;
      const previousMs = table.beforeLast?.timeMs ?? 0;
      const note = codec.annotate?.(table);
      let section: Section | undefined;
      for (const bundle of bundled(runs)) {
        const first = bundle[0]!;
        const stepBytes = (first.composite ? pointBytes / first.entry.parts.size + 16 : pointBytes) * bundle.length;
        for (let at = first.from; at < first.to;) {
          if (room.series < bundle.length || room.bytes < stepBytes) {
            plans.push({ excerpts: [], series: 0 });
            room.series = REQUEST_LIMITS.points;
            room.bytes = Math.max(codec.plannedBytes * HEADROOM, stepBytes);
            excerpt = section = undefined;
          }
          const plan = plans.at(-1)!;
          if (!excerpt) plan.excerpts.push((excerpt = { ...head, sections: [] }));
          if (!section) excerpt.sections.push((section = { spans: [], points, ended, commonLabels, previousMs, note }));
          let end = Math.min(first.to, at + Math.floor(Math.min(room.series / bundle.length, room.bytes / stepBytes)));
          if (first.composite) end = new PointReader(points).pointEnd(end - 1, first.to);
          for (const { entry, from: start, composite } of bundle) {
            const { metric } = entry;
            const { startMs, fromZero } = startOf(resource, table, metric);
            const shift = start - first.from;
            section.spans.push({ metric, from: at + shift, to: end + shift, composite, stamped, startMs, fromZero });
            room.bytes -= METRIC_BYTES + metric.name.length + metric.help.length;
          }
          plan.series += (end - at) * bundle.length;
          room.series -= (end - at) * bundle.length;
          room.bytes -= (end - at) * stepBytes;
          at = end;
        }
      }
    }
  }
  return plans;
}

function bytesOf(labels: Labels): number {
  let bytes = 0;
  for (const key in labels) bytes += LABEL_BYTES + key.length + labels[key]!.length;
  return bytes;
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

function startOf(
  resource: Resource,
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
