import type { ColumnReader } from "./column-reader.js";
import type { SeriesTable } from "./series-table.js";

/** The current series of one gauge or counter in one table. */
export type Column = ColumnReader<SeriesTable>;
