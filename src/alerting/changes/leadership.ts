import * as z from "zod";
import type { SavedState } from "../../runtime/state/saved-state.js";

const DOCUMENT = "leaders";
const MAX_CLUSTERS = 5000;
/**
 * How many recent leaders are remembered for each cluster. Two would be enough to name the previous leader after a
 * failover. Brokers without a cluster name share one list, and a third node there shows that they may belong to
 * different clusters.
 */
const MAX_NODES = 3;

export function isLeading(role: string | undefined): boolean {
  return role === "leader" || role === "active";
}

/** Remembers which nodes have led each cluster, among this gateway's brokers and those of its peers. */
export class Leadership {
  /** The latest leader comes first. */
  readonly #nodesByCluster: Map<string, string[]>;

  constructor(private readonly state: SavedState) {
    this.#nodesByCluster = new Map(state.load(DOCUMENT, z.array(z.tuple([z.string(), z.array(z.string())]))));
  }

  /** Notes that a node leads at present. */
  note(brokerType: string, cluster: string | undefined, node: string): void {
    const key = `${brokerType} ${cluster ?? ""}`;
    const nodes = this.#nodesByCluster.get(key) ?? [];
    // Brokers without a cluster name share one list and may all be leaders at once. That list is never reordered, and
    // stops growing at three nodes, because it would otherwise be rewritten at every collection.
    if (nodes[0] === node || (cluster === undefined && (nodes.includes(node) || nodes.length === MAX_NODES))) return;
    this.#nodesByCluster.delete(key);
    this.#nodesByCluster.set(key, [node, ...nodes.filter((other) => other !== node)].slice(0, MAX_NODES));
    this.state.save(DOCUMENT, [...this.#nodesByCluster].slice(-MAX_CLUSTERS));
  }

  /**
   * Returns the node that was the leader before `node` was promoted. Call it before calling `note` for the promoted
   * node.
   */
  predecessorOf(brokerType: string, cluster: string | undefined, node: string): string | undefined {
    const nodes = this.#nodesByCluster.get(`${brokerType} ${cluster ?? ""}`) ?? [];
    const others = nodes.filter((other) => other !== node);
    if (cluster === undefined) return others.length === 1 ? others[0] : undefined;
    return nodes[0] === node ? undefined : nodes[0];
  }
}
