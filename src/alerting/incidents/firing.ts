import type { Labels } from "../../model/metric.js";

/** A check that fires again this soon after it ended is flapping. */
export const FLAP_MS = 10 * 60_000;

/** Names the node, cluster or host that an alert with these labels is about. */
export function placeOf({ broker_node: node, broker_cluster: cluster, job, instance = "" }: Labels): string {
  if (node === undefined)
    return cluster === undefined ? (job ? `${job} (${instance})` : instance) : `cluster ${cluster}`;
  return cluster === undefined ? node : `${node} (${cluster})`;
}

/** Writes a time in UTC, since notifications and reports are read in several time zones. */
export function utc(timeMs: number): string {
  return `${new Date(timeMs).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}
