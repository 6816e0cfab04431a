/** The resources of this gateway and of its peers, as one list. */
import type { PeerResource } from "../../alerting/peers/brief.js";
import type { PeerStatus } from "../../alerting/peers/peer.js";
import type { PageStatus } from "../page-data.js";

const KINDS: Record<string, string> = { lavinmq: "LavinMQ", rabbitmq: "RabbitMQ", solace: "Solace" };
const OWN_KINDS: Record<string, string> = { host: "Host", gateway: "Gateway" };

export interface Place extends PeerResource {
  /** Set if another gateway watches it. */
  readonly peer?: PeerStatus;
}

/** What a silent peer last said of its checks is no longer known. A broker that two gateways watch is here once. */
export function placesOf({ resources, peers }: PageStatus): Place[] {
  const silentLast = peers.toSorted((a, b) => Number(b.ok ?? 0) - Number(a.ok ?? 0));
  const theirs = silentLast.flatMap((peer) =>
    peer.resources.map((resource) => ({ ...resource, peer, checks: peer.ok ? resource.checks : [] })),
  );
  const places = new Map<string, Place>();
  for (const place of [...resources, ...theirs]) if (!places.has(place.key)) places.set(place.key, place);
  return [...places.values()];
}

export function isBroker({ kind, role }: Place): boolean {
  return role !== undefined && kind !== "host";
}

export function kindOf({ kind }: Place): string {
  return KINDS[kind] ?? OWN_KINDS[kind] ?? kind;
}

export function nameOf(place: Place): string {
  if (isBroker(place)) return place.node!;
  const own = OWN_KINDS[place.kind];
  return own === undefined ? place.service : place.peer ? `${own} ${place.instance}` : own;
}

/** Its figures cannot be had: the broker does not answer, or the gateway that watches it does not. */
export function isSilent(place: Place): boolean {
  return place.peer?.ok === false || (isBroker(place) && place.endpoints[0]?.ok === false);
}
