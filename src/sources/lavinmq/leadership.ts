/** Whether a LavinMQ cluster has a leader. A follower's own metrics look the same with and without one. */
import { broker, gauge } from "../../catalog/broker.js";
import { explain, reasonFor } from "../../catalog/reasons.js";
import type { Metric } from "../../model/metric.js";
import type { Collection } from "../../store/collection.js";
import type { Resource } from "../../store/resource.js";
import { currentValue } from "../shared/committed.js";
import { isServing } from "./role.js";

const finding = (name: string, help: string): Metric => ({ ...gauge(`lavinmq.${name}`, "", help), hidden: true });

export const quorumInHealth = finding("etcd.quorum", "1 if etcd's health check shows a quorum.");
export const leaderInEtcd = finding("leader.in_etcd", "1 if a node stands for election in etcd.");
export const leaderByRelay = finding("leader.by_relay", "1 if this follower relays management requests.");

/**
 * Reports a health gauge as 1 if `fault` is undefined, and otherwise as 0, with `fault` as the explanation that alerts
 * show.
 */
export function writeFinding(out: Collection, metric: Metric, fault: string | undefined): void {
  out.add(metric, Number(fault === undefined));
  explain(out, metric, fault);
}

export function reportLeadership(out: Collection, resource: Resource): void {
  const read = (metric: Metric): { fault?: string } | undefined => {
    const value = currentValue(resource, metric);
    return value === undefined ? undefined : { fault: value ? undefined : (reasonFor(resource, metric) ?? "") };
  };
  const inEtcd = read(leaderInEtcd);
  // If a proxy blocks etcd's `/health`, a successful read of a key proves that etcd has a quorum.
  const quorum = read(quorumInHealth) ?? (inEtcd && {});
  if (quorum) writeFinding(out, broker.etcdQuorum, quorum.fault);

  const leads = resource.role === "leader" && isServing(resource);
  const leader =
    quorum?.fault !== undefined
      ? { fault: `etcd has no quorum: ${quorum.fault}` }
      : leads
        ? {}
        : (inEtcd ?? read(leaderByRelay));
  if (leader) writeFinding(out, broker.clusterLeader, leader.fault);
}
