/** The brokers, hosts and scrapes of this gateway and of its peers, as one list. */
import type { CheckResult } from "../../checks/result.js";
import type { PageStatus } from "../page-api/status.js";

type PeerStatus = PageStatus["peers"][number];

const PRODUCT_NAMES: Record<string, string> = { lavinmq: "LavinMQ", rabbitmq: "RabbitMQ", solace: "Solace" };
const BUILT_IN_NAMES: Record<string, string> = { host: "Host", gateway: "Gateway" };

export interface Resource extends Omit<PeerStatus["resources"][number], "checks"> {
  /** Without the checks that pass. */
  readonly checks: readonly CheckResult[];
  /** The other gateway that watches this resource. Absent for this gateway's own resources. */
  readonly peer?: PeerStatus;
}

/** A broker that two gateways watch is listed once. A silent peer's resources have no checks, since those are unknown. */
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

/** Whether the broker does not answer, or the gateway that watches it does not. */
export function isSilent(resource: Resource): boolean {
  return resource.peer?.ok === false || (isBroker(resource) && resource.endpoints[0]?.ok === false);
}
