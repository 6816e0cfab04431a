import type { Problem } from "../model/errors.js";
import type { SeriesTable } from "./series-table.js";

/** What shaping has cost one table. */
export interface Loss {
  /** Since the gateway started. */
  readonly droppedPoints: number;
  /** Of the latest collection. */
  readonly warnings: readonly Problem[];
}

/** Keeps, for each table of a resource, another that `/metrics` and the exporters see in its place. */
export interface Shaper {
  shapedOf(table: SeriesTable): SeriesTable;
  /** Commits to the shaped table what has just been committed to this one. Must not reject. */
  shape(table: SeriesTable): Promise<void>;
  lossOf(table: SeriesTable): Loss;
}
