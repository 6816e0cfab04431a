/**
 * Works out which members of its cluster a RabbitMQ node can reach. The Prometheus metrics know only which Erlang nodes
 * are connected, but keep answering while a member is frozen. The management API also knows of members that are stopped
 * or partitioned. The gateway exports whichever view has more unreachable members.
 */
import { broker, gauge } from "../../catalog/broker.js";
import { explain, reasonFor } from "../../catalog/reasons.js";
import type { Metric } from "../../model/metric.js";
import type { Collection } from "../../store/collection.js";
import type { Resource } from "../../store/resource.js";
import type { Reply } from "../prometheus/reply.js";
import { currentSamples, currentValue } from "../shared/committed.js";

/** Matches the Erlang nodes of command-line tools and shells, which connect to the cluster but are not members. */
const TOOL_NODE = /^(?:rabbitmq(?:cli|ctl)|rabbit\w{0,40}prelaunch|rem(?:sh)?[-_\d])/;
const CONNECTED = 3;

const memberCount: Metric = { ...gauge("rabbitmq.members", "{node}", "Members, by `source`."), hidden: true };
const unreachableCount: Metric = {
  ...gauge("rabbitmq.members.unreachable", "{node}", "Unreachable members, by `source`."),
  hidden: true,
};

export interface Members {
  /**
   * Where the counts come from. `tables` is an estimate from Mnesia's table metrics, for releases before 3.12.5, whose
   * metrics do not count unreachable members.
   */
  readonly source: "api" | "metrics" | "tables";
  /** The number of nodes in the cluster, including this node. */
  readonly size: number;
  readonly unreachable: number;
}

/** @param names The unreachable members whose names are known. */
export function writeMembers(out: Collection, { source, size, unreachable }: Members, names: readonly string[]): void {
  const labelSet = out.labelSet({ source });
  out.add(memberCount, size, labelSet);
  out.add(unreachableCount, unreachable, labelSet);
  explain(out, unreachableCount, names.join(", "), { source });
}

/**
 * The cluster's size and its unreachable members according to the management API, or according to the Prometheus
 * metrics if those count more unreachable members.
 */
export function membersOf(resource: Resource): Members | undefined {
  const views = currentSamples(resource, memberCount).map(({ labels, value: size }) => ({
    source: labels.source as Members["source"],
    size,
    unreachable: currentValue(resource, unreachableCount, labels)!,
  }));
  const api = views.find(({ source }) => source === "api");
  const metrics = views.find(({ source }) => source !== "api");
  return api && !(metrics?.source === "metrics" && metrics.unreachable > api.unreachable) ? api : metrics;
}

export function reportCluster(out: Collection, resource: Resource, { source, size, unreachable }: Members): void {
  out.add(broker.clusterSize, size);
  if (source !== "tables" || unreachable > 0) out.add(broker.peersUnreachable, unreachable);
  if (size > 1) out.add(broker.clusterMajority, Number(unreachable * 2 < size));
  if (unreachable === 0) return;
  const names = reasonFor(resource, unreachableCount, { source });
  for (const metric of [broker.peersUnreachable, broker.clusterMajority]) explain(out, metric, names);
}

/**
 * Reads the cluster's members from successive scrapes of `/metrics`, and remembers the names of the members that have
 * disconnected.
 */
export class MembersInMetrics {
  #latest: { members: Members; names: string[] } | undefined;
  readonly #seen = new Set<string>();
  #tables: { connected: number; nodes: number } | undefined;

  /** Returns whether the reply shows that the node belongs to a cluster. */
  read(reply: Reply): boolean {
    const peers = reply.samples("erlang_vm_dist_node_state").filter(({ labels }) => !TOOL_NODE.test(labels.peer ?? ""));
    const connected = peers.filter(({ value }) => value === CONNECTED).map(({ labels }) => labels.peer ?? "");
    const counted = reply.value("rabbitmq_unreachable_cluster_peers_count");
    const unreachable = counted ?? this.#nodesWithTables(reply, connected.length) - connected.length - 1;
    if (unreachable === 0) this.#seen.clear();
    for (const name of connected) this.#seen.add(name);
    const source = counted === undefined ? "tables" : "metrics";
    const members: Members = { source, size: connected.length + 1 + unreachable, unreachable };
    const names = [...this.#seen].filter((name) => !connected.includes(name));
    this.#latest = unreachable >= 0 ? { members, names } : undefined;
    return peers.length > 0 || unreachable > 0;
  }

  /** Writes what the last call of `read` found. */
  write(out: Collection): void {
    if (this.#latest) writeMembers(out, this.#latest.members, this.#latest.names);
  }

  /**
   * Counts the cluster's nodes, including dead ones, by the Mnesia table that RabbitMQ keeps for each node. Up to 3.10,
   * the metrics have no other trace of a dead member.
   */
  #nodesWithTables(reply: Reply, connected: number): number {
    if (this.#tables?.connected !== connected || this.#tables.nodes !== connected + 1) {
      const tables = reply.samples("erlang_mnesia_tablewise_size");
      const nodes = tables.filter(({ labels }) => labels.table?.startsWith("tracked_connection_on_node_")).length;
      this.#tables = { connected, nodes };
    }
    return this.#tables.nodes;
  }
}
