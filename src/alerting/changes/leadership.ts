import * as z from "zod";
import type { SavedState } from "../../runtime/state/saved-state.js";

const DOCUMENT = "leaders";
const MAX_CLUSTERS = 5000;
/** Only the latest leader besides the new one matters. A third name shows that unnamed clusters cannot be told apart. */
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
    // With three unnamed leaders there is no predecessor to name, and their order would change in every round.
    if (nodes[0] === node || (cluster === undefined && (nodes.includes(node) || nodes.length === MAX_NODES))) return;
    this.#nodesByCluster.delete(key);
    this.#nodesByCluster.set(key, [node, ...nodes.filter((other) => other !== node)].slice(0, MAX_NODES));
    this.state.save(DOCUMENT, [...this.#nodesByCluster].slice(-MAX_CLUSTERS));
  }

  /** The node that led before one that has just been promoted. Call it before `note` for the promoted node. */
  predecessorOf(brokerType: string, cluster: string | undefined, node: string): string | undefined {
    const nodes = this.#nodesByCluster.get(`${brokerType} ${cluster ?? ""}`) ?? [];
    const others = nodes.filter((other) => other !== node);
    if (cluster === undefined) return others.length === 1 ? others[0] : undefined;
    return nodes[0] === node ? undefined : nodes[0];
  }
}
