import type { Culprit } from "../../model/culprit.js";
import type { Labels } from "../../model/metric.js";
import type { Severity } from "../../checks/result.js";

/** A check that holds for one subject of one source, as incidents and notifications see it. */
export interface Firing {
  /** See `firingId`. */
  readonly id: string;
  /** The resource's key. */
  readonly source: string;
  readonly alert: string;
  readonly severity: Severity;
  /** Only `firing` starts anything, but none of the three has ended. `interrupted` has lost its input. */
  readonly state: "firing" | "pending" | "interrupted";
  /** What it is about within the source, such as `vhost` and `queue`. */
  readonly subject: Labels;
  /** `alertname`, `severity`, the source's labels and the subject's, as Prometheus spells them. */
  readonly labels: Labels;
  /** Set for a fault that every node of this cluster sees alike. */
  readonly cluster?: string;
  readonly sinceMs: number;
  readonly summary: string;
  readonly advice: string;
  /** Further subjects that are not followed one by one. */
  readonly omitted?: number;
  readonly culprits?: Culprit[];
  /** The broker is about to name the culprits. */
  readonly awaitsCulprits?: boolean;
}

/** Saved and compared between gateways, so it must not depend on the order of the labels. */
export function subjectKey(subject: Labels): string {
  return JSON.stringify(Object.entries(subject).sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function firingId({ source, alert, subject }: Pick<Firing, "source" | "alert" | "subject">): string {
  return `${alert} ${source} ${subjectKey(subject)}`;
}

/** A check that fires again this soon after it ended is flapping. */
export const FLAP_MS = 10 * 60_000;

/** The node, cluster or host that an alert with these labels is about. */
export function placeOf({ broker_node: node, broker_cluster: cluster, instance = "" }: Labels): string {
  if (node === undefined) return cluster === undefined ? instance : `cluster ${cluster}`;
  return cluster === undefined ? node : `${node} (${cluster})`;
}

/** For text that is read in other time zones. */
export function utc(timeMs: number): string {
  return `${new Date(timeMs).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}
