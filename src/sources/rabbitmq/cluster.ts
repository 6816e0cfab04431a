import { broker } from "../../catalog/broker.js";
import { explain } from "../../catalog/reasons.js";
import type { Reply } from "../prometheus/reply.js";
import type { Collection } from "../../store/collection.js";

/** Command-line tools and shells join the Erlang cluster too. */
const VISITOR = /^(?:rabbitmq(?:cli|ctl)|rabbit\w{0,40}prelaunch|rem(?:sh)?[-_\d])/;
const CONNECTED = 3;

export interface Members {
  /** This node included. */
  readonly size: number;
  readonly unreachable: number;
  /** Those of the unreachable ones whose names are known. */
  readonly names: readonly string[];
}

/**
 * Which members this node reaches. The metrics know only whose Erlang node is connected, and go on answering while a
 * peer is frozen. The management API also knows a peer that is stopped or partitioned. The worse of the two counts.
 */
export class Cluster {
  /** `undefined` without the management API, and while it fails. */
  fromApi: Members | undefined;
  #fromMetrics: Members | undefined;
  /** Before 3.12.5, no metric counts the unreachable peers. */
  #isCounted = false;
  readonly #seen = new Set<string>();
  #tables: { connected: number; nodes: number } | undefined;

  get worst(): Members | undefined {
    const [api, metrics] = [this.fromApi, this.#fromMetrics];
    return api && !(this.#isCounted && metrics!.unreachable > api.unreachable) ? api : metrics;
  }

  /** Returns whether the reply holds a sign of a cluster. */
  readMetrics(reply: Reply): boolean {
    const peers = reply.samples("erlang_vm_dist_node_state").filter(({ labels }) => !VISITOR.test(labels.peer ?? ""));
    const connected = peers.filter(({ value }) => value === CONNECTED).map(({ labels }) => labels.peer ?? "");
    const counted = reply.value("rabbitmq_unreachable_cluster_peers_count");
    const unreachable = counted ?? this.#nodesWithTables(reply, connected.length) - connected.length - 1;
    if (unreachable === 0) this.#seen.clear();
    for (const name of connected) this.#seen.add(name);
    const names = [...this.#seen].filter((name) => !connected.includes(name));
    this.#isCounted = counted !== undefined;
    this.#fromMetrics = unreachable >= 0 ? { size: connected.length + 1 + unreachable, unreachable, names } : undefined;
    return peers.length > 0 || unreachable > 0;
  }

  report(out: Collection): void {
    if (!this.worst) return;
    const { size, unreachable, names } = this.worst;
    out.add(broker.clusterSize, size);
    if (this.fromApi || this.#isCounted || unreachable > 0) out.add(broker.peersUnreachable, unreachable);
    if (size > 1) out.add(broker.clusterMajority, Number(unreachable * 2 < size));
    if (unreachable === 0) return;
    for (const metric of [broker.peersUnreachable, broker.clusterMajority]) explain(out, metric, names.join(", "));
  }

  /** Up to 3.10, the only trace of a dead peer is the tables that are kept for each node. */
  #nodesWithTables(reply: Reply, connected: number): number {
    if (this.#tables?.connected !== connected || this.#tables.nodes !== connected + 1) {
      const tables = reply.samples("erlang_mnesia_tablewise_size");
      const nodes = tables.filter(({ labels }) => labels.table?.startsWith("tracked_connection_on_node_")).length;
      this.#tables = { connected, nodes };
    }
    return this.#tables.nodes;
  }
}
