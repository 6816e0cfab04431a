/** An alarm on any node blocks publishers on all nodes, but a node's `/metrics` shows only its own alarms. */
import { broker, gauge } from "../../catalog/broker.js";
import { explain } from "../../catalog/reasons.js";
import type { Metric } from "../../model/metric.js";
import type { Collection } from "../../store/collection.js";
import type { Resource } from "../../store/resource.js";
import { currentSamples, currentValue } from "../shared/committed.js";
import { rabbitmqIdentity } from "./mapping.js";

/** The alarms that block publishers. An alarm on file descriptors only refuses new connections. */
export const BLOCKING_KINDS = ["memory", "disk"];

/**
 * An internal metric for the cluster's memory and disk alarms. Its series without labels is the number of alarms, and
 * each alarm also has a series with the labels `node` and `kind`.
 */
export const clusterAlarms: Metric = {
  ...gauge("rabbitmq.cluster.alarms", "", "The blocking alarms that the management API reports."),
  hidden: true,
};

/**
 * Reports whether a memory or disk alarm blocks publishers. It uses only values that are already collected, so that
 * this node's own alarm shows even while the management API hangs.
 * @param isAlone Whether the node has no cluster, so that its own alarms are the only ones.
 */
export function reportBlocked(out: Collection, resource: Resource, isAlone: boolean): void {
  const own = BLOCKING_KINDS.map((kind) => currentValue(resource, broker.alarm, { kind }));
  const inCluster = currentValue(resource, clusterAlarms);
  if (own.includes(1) || inCluster) {
    const node = resource.samples(rabbitmqIdentity)[0]?.labels.node ?? "a node";
    const alarms = inCluster
      ? currentSamples(resource, clusterAlarms).flatMap(({ labels: { node, kind } }) => (kind ? [{ node, kind }] : []))
      : BLOCKING_KINDS.filter((_, at) => own[at] === 1).map((kind) => ({ node, kind }));
    out.add(broker.publishingBlocked, 1);
    explain(out, broker.publishingBlocked, alarms.map((one) => `the ${one.kind} alarm on ${one.node}`).join(", "));
  } else if (inCluster === 0 || (isAlone && own.every((alarm) => alarm === 0))) {
    out.add(broker.publishingBlocked, 0);
  }
}
