/** Merges the brokers, hosts and scrape targets of this gateway and of the other gateways in `peers` into one list. */
import type { CheckResult } from "../../checks/result.js";
import type { PageStatus } from "../page-api/status.js";

type PeerStatus = PageStatus["peers"][number];

const PRODUCT_NAMES: Record<string, string> = { lavinmq: "LavinMQ", rabbitmq: "RabbitMQ", solace: "Solace" };
const BUILT_IN_NAMES: Record<string, string> = { host: "Host", gateway: "Gateway" };

export interface Resource extends Omit<PeerStatus["resources"][number], "checks"> {
  /** The open alerts of this broker, host or scrape target. */
  readonly checks: readonly CheckResult[];
  /** The other gateway that collects from this broker, host or scrape target. Absent if this gateway does so itself. */
  readonly peer?: PeerStatus;
}

/**
 * Lists the brokers, hosts and scrape targets of all gateways, each once even if two gateways watch it. If another
 * gateway does not answer, its entries are listed without check results, because the last results may be out of date.
 */
export function resourcesOf({ resources, peers }: PageStatus): Resource[] {
  const silentLast = peers.toSorted((a, b) => Number(b.ok ?? 0) - Number(a.ok ?? 0));
  const ofPeers = silentLast.flatMap((peer) =>
    peer.resources.map((resource) => ({ ...resource, peer, checks: peer.ok ? resource.checks : [] })),
  );
  const byKey = new Map<string, Resource>();
  for (const resource of [...resources, ...ofPeers]) if (!byKey.has(resource.key)) byKey.set(resource.key, resource);
  return [...byKey.values()];
}

export function isBroker({ kind, role }: Resource): boolean {
  return role !== undefined && kind !== "host";
}

/** The name or id that the gateway knows the broker's cluster by. A standalone broker has none. */
export function clusterOf({ cluster, clusterId, role }: Resource): string | undefined {
  return cluster ?? (role === "standalone" ? undefined : clusterId);
}

export function productOf({ kind }: Resource): string {
  return PRODUCT_NAMES[kind] ?? BUILT_IN_NAMES[kind] ?? kind;
}

export function nameOf(resource: Resource): string {
  if (isBroker(resource)) return resource.node!;
  const builtIn = BUILT_IN_NAMES[resource.kind];
  return builtIn === undefined ? resource.service : resource.peer ? `${builtIn} ${resource.instance}` : builtIn;
}

/** True if the broker does not answer its gateway, or if that gateway does not answer this one. */
export function isSilent(resource: Resource): boolean {
  return resource.peer?.ok === false || (isBroker(resource) && resource.endpoints[0]?.ok === false);
}
