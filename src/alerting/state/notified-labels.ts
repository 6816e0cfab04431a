import type { Labels } from "../../model/metric.js";
import type { Alert } from "./alert.js";

const clusterLabels = new WeakMap<Labels, Labels>();

/**
 * The labels that notifications carry. A fault of the whole cluster has no `broker_node`, so that every node gives it
 * the same labels and Alertmanager takes the reports as one alert. The result is cached, and so keeps its identity.
 */
export function notifiedLabels({ labels, cluster }: Pick<Alert, "labels" | "cluster">): Labels {
  if (cluster === undefined) return labels;
  let shared = clusterLabels.get(labels);
  if (shared?.broker_cluster !== cluster) {
    const kept = Object.entries(labels).filter(([name]) => name !== "broker_node" && name !== "instance");
    clusterLabels.set(labels, (shared = { ...Object.fromEntries(kept), broker_cluster: cluster }));
  }
  return shared;
}
