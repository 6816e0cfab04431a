/** Decides which points of a collection an exporter gets. The choice is the same for every protocol. */
import type { Excerpt } from "../formats/plan.js";
import type { Labels, Metric } from "../model/metric.js";
import type { Matcher } from "../model/patterns.js";
import { prometheusName } from "../model/prometheus-names.js";
import type { Run } from "../store/listing.js";
import type { Points } from "../formats/points.js";
import type { Change, Resource } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";
import { metricFilter, type ExporterConfig } from "./config.js";
import { IdleSeries } from "./idle-series.js";

/** The series of one endpoint that an exporter is to send. */
export interface Portion {
  readonly table: SeriesTable;
  readonly points: Points;
  readonly runs: readonly Run[];
  readonly ended: boolean;
  readonly commonLabels: Labels;
}

/** The series of one resource that an exporter gets for one timestamp. */
export interface Selection {
  readonly resource: Resource;
  readonly head: Omit<Excerpt, "sections">;
  /** The points have their own timestamps, and do not use the time in `head`. */
  readonly stamped: boolean;
  readonly portions: Portion[];
  series: number;
}

/**
 * The points that an exporter gets from one update of a resource, in up to three sets that must reach the backend in
 * this order. Any set may be empty.
 */
export interface Selected {
  /** For each series that `idle_interval` left out and that has now changed, the value from just before the change. */
  readonly earlier: Selection;
  readonly current: Selection;
  readonly stamped: Selection;
}

export class Selector {
  /** Two selectors have the same key if they select the same series. */
  readonly key: string;
  readonly keeps: Matcher | undefined;
  readonly #kept = new WeakMap<Metric, boolean>();
  readonly #idle: IdleSeries | undefined;
  readonly #latest = new WeakMap<Resource, Selection["head"]>();

  constructor(
    config: ExporterConfig,
    name: string,
    readonly native: boolean,
  ) {
    const { metrics, idle_interval } = config;
    this.keeps = metricFilter(config);
    this.#idle = idle_interval === undefined ? undefined : new IdleSeries(idle_interval);
    // Which series are idle depends on what this exporter has already sent, so with `idle_interval` the key includes
    // the exporter's name.
    this.key = JSON.stringify([metrics, this.#idle && name]);
  }

  /**
   * Picks the points that the exporter sends for one update of a resource.
   * @param deltas Counters and histograms are sent as deltas, and no series gets a stale marker.
   */
  select({ resource, timeMs, ended, updated }: Change, deltas: boolean): Selected {
    const { attributes, identifyingAttributes } = resource;
    const namespace = attributes["service.namespace"];
    const hasTargetInfo = Object.keys(resource.reportedAttributes).length > 0;
    const commonLabels = resource.commonLabels();
    const head = { attributes, timeMs, native: this.native, gone: false, hasTargetInfo, commonLabels };
    const before = this.#latest.get(resource) ?? head;
    const selection = (own: Partial<Excerpt>, stamped = false): Selection => ({
      resource,
      head: { ...head, ...own },
      stamped,
      portions: [],
      series: 0,
    });
    // When an idle series changes, its previous value is sent with the time of the resource's previous export. The
    // previous collection of a slow endpoint may be older than that export, and with that older time Prometheus would
    // refuse the resource's `target_info` as out of order.
    const earlier = selection({ attributes: before.attributes, timeMs: before.timeMs });
    const current = selection({
      formerAttributes: before.attributes === attributes || before.hasTargetInfo ? undefined : before.attributes,
      gone: resource.tables.every(({ live }) => live.length === 0),
    });
    // Points with their own timestamps carry only the attributes that identify the resource. With any other attributes,
    // Prometheus would write a `target_info` at the points' time, and refuse it as out of order.
    const stamped = selection(
      { attributes: namespace ? { ...identifyingAttributes, "service.namespace": namespace } : identifyingAttributes },
      true,
    );
    this.#latest.set(resource, head);

    for (const { table, commonLabels } of ended) {
      if (!updated.includes(table)) this.#idle?.forget(table);
      // Backends that take deltas would store a stale marker as a zero, so they get no stale markers.
      const runs = deltas ? [] : table.ended.runs.filter((run) => this.#sends(run));
      if (runs.length > 0) add(current, { table, points: table.points(table.ended), runs, ended: true, commonLabels });
    }
    for (const table of updated) {
      const runs = table.live.runs.filter((run) => this.#sends(run));
      const { commonLabels } = table.last!;
      const all = { table, points: table.points(table.live), runs, ended: false, commonLabels };
      const apart = runs.some((run) => run.stamped);
      if (apart) add(stamped, { ...all, runs: runs.filter((run) => run.stamped) });
      const ours = apart ? { ...all, runs: runs.filter((run) => !run.stamped) } : all;
      const filtered = this.#idle?.filter(ours, deltas);
      if (filtered && before.timeMs < timeMs) add(earlier, { ...ours, ...filtered.resumed });
      add(current, filtered?.changed ? { ...ours, ...filtered.changed } : ours);
    }
    return { earlier, current, stamped };
  }

  #sends({ entry: { metric } }: Run): boolean {
    if (metric.hidden || !this.keeps) return !metric.hidden;
    if (!this.#kept.has(metric)) this.#kept.set(metric, this.keeps(prometheusName(metric)));
    return this.#kept.get(metric)!;
  }
}

function add(selection: Selection, portion: Portion): void {
  if (portion.runs.length > 0) selection.portions.push(portion);
  for (const { from, to } of portion.runs) selection.series += to - from;
}
