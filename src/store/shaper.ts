import type { Problem } from "../model/errors.js";
import type { SeriesTable } from "./series-table.js";

/** The points of one table that relabel rules could not keep. */
export interface Loss {
  /** The number of points dropped since the gateway started. */
  readonly droppedPoints: number;
  /** The warnings about the latest collection. */
  readonly warnings: readonly Problem[];
}

/**
 * Keeps a relabelled copy of each table of a resource. `/metrics` and the exporters read the copy in place of the
 * collected table.
 */
export interface Shaper {
  shapedOf(table: SeriesTable): SeriesTable;
  /**
   * Applies the rules to the latest commit of `table`, and commits the result to its copy. The promise must not reject.
   */
  shape(table: SeriesTable): Promise<void>;
  lossOf(table: SeriesTable): Loss;
}
