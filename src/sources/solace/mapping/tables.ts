import { clientTables } from "./clients.js";
import { linkTables } from "./links.js";
import { nodeTables } from "./node.js";
import { trafficTables } from "./traffic.js";

/** Every table, under a name by which a worker finds it. */
export const tables = { ...nodeTables, ...trafficTables, ...clientTables, ...linkTables };
export type TableName = keyof typeof tables;
