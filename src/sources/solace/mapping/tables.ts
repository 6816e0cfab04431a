import { clientTables } from "./clients.js";
import { linkTables } from "./links.js";
import { nodeTables } from "./node.js";
import { trafficTables } from "./traffic.js";

/** All the mapping tables. A worker task refers to a table by its key here. */
export const tables = { ...nodeTables, ...trafficTables, ...clientTables, ...linkTables };
export type TableName = keyof typeof tables;
