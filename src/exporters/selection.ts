import type { Labels } from "../model/metric.js";
import type { Listing, Run } from "../store/listing.js";
import type { Points } from "../store/points.js";
import type { Change, Resource } from "../store/resource.js";
import type { SeriesTable } from "../store/series-table.js";

/** Series of one table. */
export interface Portion {
  readonly table: SeriesTable;
  readonly points: Points;
  readonly runs: readonly Run[];
  readonly ended: boolean;
  readonly commonLabels: Labels;
}

/** What an exporter is to get of one resource at one time. */
export interface Selection {
  readonly resource: Resource;
  readonly timeMs: number;
  /** Its points bring their own timestamps. */
  readonly stamped: boolean;
  readonly portions: readonly Portion[];
  readonly series: number;
}

/** The points of a change that bring their own timestamps, or all the others. */
export function select({ resource, timeMs, ended, updated }: Change, stamped: boolean): Selection {
  const portions: Portion[] = [];
  let series = 0;
  const add = (table: SeriesTable, listing: Listing, commonLabels: Labels): void => {
    const runs = listing.runs.filter((run) => run.stamped === stamped && !run.entry.metric.hidden);
    if (runs.length === 0) return;
    portions.push({ table, points: table.points(listing), runs, ended: listing === table.ended, commonLabels });
    for (const { from, to } of runs) series += to - from;
  };
  for (const { table, commonLabels } of ended) add(table, table.ended, commonLabels);
  for (const table of updated) add(table, table.live, table.last!.commonLabels);
  return { resource, timeMs, stamped, portions, series };
}
