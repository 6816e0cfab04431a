import { positionAt } from "../formats/interleave.js";
import { REQUEST_LIMITS } from "../formats/payload.js";
import type { Excerpt, Plan, Section, Span } from "../formats/plan.js";
import type { Labels, Metric } from "../model/metric.js";
import type { Run } from "../store/listing.js";
import { PointReader } from "../formats/points.js";
import type { Resource } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";
import type { Codec } from "./protocol.js";
import type { Selection } from "./selection.js";
import { splitByIdentity } from "./split-by-identity.js";

/**
 * Each request is filled to only this share of its size limit, because sizes are estimated. If a request still exceeds
 * the limit, the encoder splits it.
 */
const HEADROOM = 0.9;
/** The encoded size of a point without its labels: its times, its value and its framing. */
const POINT_BYTES = 30;
const LABEL_BYTES = 8;
const METRIC_BYTES = 60;
/**
 * The series of one endpoint are never spread over several requests if they fill no more than this share of one
 * request.
 */
const SMALL_SHARE = 0.1;
const BUNDLE = { minSeries: 500, maxRuns: 16, tolerance: 0.1 };

/**
 * Decides which series go into which export request. A resource with many series is split over several requests, and
 * small resources share a request.
 */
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
      const series = seriesIn(runs);
      const isSmall =
        series * pointBytes <= codec.plannedBytes * SMALL_SHARE && series <= REQUEST_LIMITS.points * SMALL_SHARE;
      for (const bundle of isSmall ? [runs] : bundled(runs)) {
        const first = bundle[0]!;
        // This group of metrics is divided among requests in `steps` equal slices. Each slice has one series of the
        // first metric and a proportional share of the series of every other metric. A small table is a single slice.
        const steps = isSmall ? 1 : lengthOf(first);
        const hasParts = !isSmall && first.composite;
        const stepSeries = seriesIn(bundle) / steps;
        const rounding = isSmall ? 0 : bundle.filter((run) => lengthOf(run) !== steps).length;
        const stepBytes = (hasParts ? pointBytes / first.entry.partCount + 16 : pointBytes) * stepSeries;
        for (let at = 0; at < steps;) {
          if (room.series - rounding < stepSeries || room.bytes < stepBytes) {
            plans.push({ excerpts: [], series: 0 });
            room.series = REQUEST_LIMITS.points;
            room.bytes = Math.max(codec.plannedBytes * HEADROOM, stepBytes);
            excerpt = section = undefined;
          }
          const plan = plans.at(-1)!;
          if (!excerpt) plan.excerpts.push((excerpt = { ...head, sections: [] }));
          if (!section) excerpt.sections.push((section = { spans: [], points, ended, commonLabels, previousMs, note }));
          const fitting = Math.floor(Math.min((room.series - rounding) / stepSeries, room.bytes / stepBytes));
          let end = Math.min(steps, at + fitting);
          if (hasParts) end = new PointReader(points).pointEnd(first.from + end - 1, first.to) - first.from;
          for (const run of bundle) {
            const from = positionAt(run, at / steps);
            const to = positionAt(run, end / steps);
            if (from === to) continue;
            const { metric } = run.entry;
            const { startMs, fromZero } = startOf(resource, table, metric);
            section.spans.push({ metric, from, to, composite: run.composite, stamped, startMs, fromZero });
            plan.series += to - from;
            room.series -= to - from;
            room.bytes -= METRIC_BYTES + metric.name.length + metric.help.length;
          }
          room.bytes -= (end - at) * stepBytes;
          at = end;
        }
      }
    }
  }
  return plans.map(({ excerpts, series }) => ({ excerpts: excerpts.flatMap(splitByIdentity), series }));
}

function bytesOf(labels: Labels): number {
  let bytes = 0;
  for (const key in labels) bytes += LABEL_BYTES + key.length + labels[key]!.length;
  return bytes;
}

function lengthOf({ from, to }: Run): number {
  return to - from;
}

function seriesIn(runs: readonly Run[]): number {
  return runs.reduce((sum, run) => sum + lengthOf(run), 0);
}

/**
 * Groups the metrics that have many series, and about the same number of them, since they most likely describe the same
 * queues. Each request takes the same share of every metric in a group, so that the labels of those queues are encoded
 * and compressed only once.
 */
function bundled(runs: readonly Run[]): Run[][] {
  const bundles: Run[][] = [];
  const open: Run[][] = [];
  for (const run of runs) {
    const length = lengthOf(run);
    const mayJoin = !run.composite && length >= BUNDLE.minSeries;
    const suits = (bundle: Run[]): boolean =>
      bundle.length < BUNDLE.maxRuns && Math.abs(lengthOf(bundle[0]!) - length) <= length * BUNDLE.tolerance;
    const bundle = mayJoin ? open.findLast(suits) : undefined;
    if (bundle) bundle.push(run);
    else {
      bundles.push([run]);
      if (mayJoin) open.push(bundles.at(-1)!);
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
  const sawRestart =
    beforeLast !== undefined && beforeLast.starts[clock] !== startMs && startMs >= resource.createdAtMs;
  return {
    startMs: since === "object" ? 0 : startMs,
    fromZero: !sawRestart ? "none" : startMs > beforeLast.timeMs ? "all" : "new",
  };
}
