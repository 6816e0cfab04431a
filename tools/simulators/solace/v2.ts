/** Synthetic replies of SEMP v2's monitor API, built to its specification of version 2.46. */
import { linksOf } from "./link-replies.js";
import { ownsSpool, sum } from "./node-replies.js";
import { endpointsOf } from "./object-replies.js";
import { endpointCounters } from "./object-replies.js";
import type { Client, Link, Queue, State, Traffic, Vpn } from "./state.js";

type Json = Record<string, unknown>;

const rates = ({
  rates: { ingress, egress, ingressBytes, egressBytes, average = {} },
}: Pick<Traffic, "rates">): Json => ({
  ...{ rxMsgRate: ingress, txMsgRate: egress, rxByteRate: ingressBytes, txByteRate: egressBytes },
  ...{ averageRxMsgRate: average.ingress ?? ingress, averageTxMsgRate: average.egress ?? egress },
  ...{ averageRxByteRate: average.ingressBytes ?? ingressBytes, averageTxByteRate: average.egressBytes ?? egressBytes },
});

const traffic = (of: Traffic): Json => ({
  ...rates(of),
  ...{ rxMsgCount: of.received, txMsgCount: of.sent, rxByteCount: of.receivedBytes, txByteCount: of.sentBytes },
  ...{
    dataRxMsgCount: of.received,
    dataTxMsgCount: of.sent,
    dataRxByteCount: of.receivedBytes,
    dataTxByteCount: of.sentBytes,
  },
});

/** The field of SEMP v1's `stats` for each counter of an endpoint. */
const COUNTERS = {
  spooledMsgCount: "total-messages-spooled",
  spooledByteCount: "total-bytes-spooled",
  redeliveredMsgCount: "messages-redelivered",
  highestAckedMsgId: "high-message-id-ack-received",
  lowestAckedMsgId: "low-message-id-ack-received",
  deletedMsgCount: "total-deleted-messages",
  maxMsgSpoolUsageExceededDiscardedMsgCount: "spool-usage-exceeded",
  maxMsgSizeExceededDiscardedMsgCount: "max-message-size-exceeded",
  disabledDiscardedMsgCount: "spool-shutdown-discard",
  clientProfileDeniedDiscardedMsgCount: "user-profile-deny-guaranteed",
  noLocalDeliveryDiscardedMsgCount: "no-local-delivery-discard",
  destinationGroupErrorDiscardedMsgCount: "destination-group-error",
  lowPriorityMsgCongestionDiscardedMsgCount: "low-priority-msg-congestion-discard",
  maxTtlExceededDiscardedMsgCount: "total-ttl-exceeded-discard-messages",
  maxTtlExpiredDiscardedMsgCount: "total-ttl-expired-discard-messages",
  maxTtlExpiredToDmqMsgCount: "total-ttl-expired-to-dmq-messages",
  maxTtlExpiredToDmqFailedMsgCount: "total-ttl-expired-to-dmq-failures",
  maxRedeliveryExceededDiscardedMsgCount: "max-redelivery-exceeded-discard-messages",
  maxRedeliveryExceededToDmqMsgCount: "max-redelivery-exceeded-to-dmq-messages",
  maxRedeliveryExceededToDmqFailedMsgCount: "max-redelivery-exceeded-to-dmq-failures",
};

/** Whether an object meets all the conditions of a `where` parameter. Only `==` and `>` on numbers are simulated. */
function meets(object: Json, where: string | null): boolean {
  return (where?.split(",") ?? []).every((condition) => {
    const [name, operator, value] = condition.split(/(==|>)/);
    return operator === ">" ? Number(object[name!]) > Number(value) : object[name!] === Number(value);
  });
}

function selected(object: Json, select: string | null): Json {
  const names = select?.split(",") ?? ["*"];
  return names.includes("*") ? object : Object.fromEntries(names.map((name) => [name, object[name]]));
}

function endpoint({ thresholds }: State, queue: Queue, isQueue: boolean): Json {
  const { name, quotaMb, info } = queue;
  const counters = endpointCounters(queue);
  const threshold = { setPercent: thresholds.set, clearPercent: thresholds.clear };
  return {
    ...(isQueue
      ? { queueName: name, maxMsgSpoolUsage: quotaMb, eventMsgSpoolUsageThreshold: threshold }
      : { topicEndpointName: name, maxSpoolUsage: quotaMb, eventSpoolUsageThreshold: threshold }),
    ingressEnabled: info["ingress-config-status"] !== "Down",
    egressEnabled: info["egress-config-status"] !== "Down",
    rejectMsgToSenderOnDiscardBehavior: info["reject-msg-to-sender-on-discard"] === "No" ? "never" : "always",
    ...{ txUnackedMsgCount: queue.unacked, msgSpoolUsage: queue.bytes },
    ...Object.fromEntries(Object.entries(COUNTERS).map(([attribute, field]) => [attribute, counters[field]])),
    ...rates(queue),
  };
}

function vpnObject(state: State, vpn: Vpn): Json {
  const { role, up = false, eligible = true } = vpn.replication ?? {};
  return {
    enabled: vpn.enabled,
    state: !vpn.enabled || !vpn.up ? "down" : role === "standby" ? "standby" : "up",
    failureReason: vpn.up ? "" : "Synthetic fault",
    msgSpoolMsgCount: sum(endpointsOf(state, vpn.name), ({ depth }) => depth),
    msgSpoolUsage: sum(endpointsOf(state, vpn.name), ({ bytes }) => bytes),
    maxMsgSpoolUsage: vpn.quotaMb,
    ...{
      replicationEnabled: role !== undefined,
      replicationRole: role ?? "standby",
      replicationSyncEligible: eligible,
    },
    ...{ replicationBridgeUp: up && role === "standby", replicationBridgeBoundToQueue: up && role === "standby" },
    ...{ replicationRemoteBridgeUp: up && role === "active", replicationQueueBound: up && role === "active" },
    ...traffic(vpn),
  };
}

const clientObject = (client: Client): Json => ({
  ...{ clientName: client.name, clientUsername: client.username, clientAddress: client.address },
  rxDiscardedMsgCount: sum(Object.values(client.ingressDiscards), Number),
  ...{ slowSubscriber: client.slow, uptime: client.uptimeSeconds, ...traffic(client) },
});

const kafka = ({ kind, name, enabled, up, reason, received, sent }: Link): Json => ({
  [`${kind}Name`]: name,
  ...{
    enabled,
    up: enabled && up,
    failureReason: enabled ? reason : "Shutdown",
    rxMsgCount: received,
    txMsgCount: sent,
  },
});

/** The objects at a path under one VPN. Queues and topic endpoints are returned as they are, since they can be many. */
function underVpn(
  state: State,
  vpn: Vpn,
  [collection, name, part]: string[],
): { all: Json[] } | { endpoints: Queue[] } | Json | undefined {
  const own = <Item extends { vpn: string }>(items: Item[]): Item[] => items.filter((item) => item.vpn === vpn.name);
  const links = (kind: Link["kind"], render: (link: Link) => Json) => ({ all: own(linksOf(state, kind)).map(render) });
  switch (collection) {
    case undefined:
      return vpnObject(state, vpn);
    case "queues":
    case "topicEndpoints": {
      const all = own(state[collection]);
      if (part === undefined) return { endpoints: all };
      const found = all.find((one) => one.name === name);
      const idle = Array.from({ length: found?.consumers ?? 0 }, () => ({ client: "idle", unacked: 0 }));
      const flows: Queue["flows"] = found?.flows.length ? found.flows : idle;
      const flow = ({ client, unacked, acked = 0 }: Queue["flows"][number], flowId: number): Json => ({
        ...{ flowId, clientName: client, unackedMsgCount: unacked, ackedMsgCount: acked },
      });
      return found && { all: flows.map(flow) };
    }
    case "clients": {
      const all = own(state.clients).map(clientObject);
      return name === undefined ? { all } : all.find(({ clientName }) => clientName === name);
    }
    case "bridges":
      return links("bridge", (link) => ({
        ...{ bridgeName: link.name, bridgeVirtualRouter: "auto", enabled: link.enabled, boundToQueue: link.whole },
        inboundState: !link.enabled ? "disabled" : link.up ? "ready-in-sync" : "not-ready-wait-next",
        ...{ inboundFailureReason: link.reason, ...traffic(link) },
      }));
    case "dmrBridges":
      return links("dmr", ({ name, up, reason }) => ({ remoteNodeName: name, up, failureReason: reason }));
    case "restDeliveryPoints":
      return links("rdp", ({ name, enabled, up, reason }) => ({
        restDeliveryPointName: name,
        enabled,
        up,
        lastFailureReason: reason,
      }));
    case "replayLogs":
      return {
        all: own(state.replayLogs).map(({ name, bytes, quotaMb }) => ({
          ...{
            replayLogName: name,
            msgSpoolUsage: bytes,
            maxSpoolUsage: quotaMb,
            ingressEnabled: true,
            egressEnabled: true,
          },
        })),
      };
    default: {
      const kind = collection === "kafkaSenders" ? "kafkaSender" : "kafkaReceiver";
      const found = own(linksOf(state, kind)).find((link) => link.name === name);
      return part === undefined ? links(kind, kafka) : found && { all: [{ enabled: true, up: found.whole }] };
    }
  }
}

/** Writes a reply as a broker lays it out, so that it is as long: indented by four spaces, with none after a colon. */
export function toJson(json: Json): string {
  return JSON.stringify(json, undefined, 4).replace(/^( *"\w+":) /gm, "$1");
}

/** @param target The path and query under the monitor API. */
export function answerV2(state: State, target: string): { status: number; json: Json } {
  const [path = "", search] = target.split("?");
  const query = new URLSearchParams(search);
  const request = { method: "GET", uri: `http://broker.invalid/SEMP/v2/monitor${target}` };
  const refuse = (code: number, status: string, description: string) => ({
    status: 400,
    json: { meta: { error: { code, description, status }, request, responseCode: 400 } },
  });
  const reply = (body: Json, meta: Json = {}) => ({
    status: 200,
    json: { ...body, meta: { ...meta, request, responseCode: 200 } },
  });
  /** Renders only the items from the cursor to the end of the page, so that reading all pages takes linear time. */
  const paged = <Item extends object>(items: Item[], render: (item: Item) => Json) => {
    const [where, select, count] = [query.get("where"), query.get("select"), Number(query.get("count") ?? 10)];
    const [data, depths]: [Json[], Json[]] = [[], []];
    let at = Number(query.get("cursor")?.slice(4) ?? 0);
    for (; at < items.length && data.length < count; at++) {
      const item = items[at]!;
      const object = render(item);
      if (!meets(object, where)) continue;
      data.push(selected(object, select));
      if ("depth" in item) depths.push({ msgs: { count: item.depth } });
    }
    const paging =
      at < items.length ? { cursorQuery: `<at>${at}`, nextPageUri: "http://broker.invalid/next" } : undefined;
    const collections = select?.includes("msgs.count") ? depths : undefined;
    return reply({ data, collections }, { count: where ? undefined : items.length, paging });
  };

  const [top, vpnName, ...rest] = path.split("/").slice(1).map(decodeURIComponent);
  const visible = state.vpns.filter(({ name }) => state.visibleVpns?.includes(name) ?? true);
  if (top === "about") return paged(visible, ({ name }) => ({ msgVpnName: name, accessLevel: "read-only" }));
  if (vpnName === undefined) return paged(visible, ({ name }) => ({ msgVpnName: name }));
  if (state.visibleVpns?.includes(vpnName) === false) return refuse(72, "UNAUTHORIZED", "No access to this VPN");
  if (rest[0]?.startsWith("kafka") && state.lacks.includes("kafka")) return refuse(535, "INVALID_PATH", "No such path");
  if (rest[0] === "queues" && !ownsSpool(state)) return refuse(412, "MESSAGE_SPOOL_DATA_NOT_AVAILABLE", "No spool");
  const vpn = visible.find(({ name }) => name === vpnName);
  const found = vpn && underVpn(state, vpn, rest);
  if (!found) return refuse(6, "NOT_FOUND", "No such object");
  const named = (object: Json): Json => ({ ...object, msgVpnName: vpnName });
  const { all, endpoints } = found as { all?: Json[]; endpoints?: Queue[] };
  if (endpoints) return paged(endpoints, (one) => named(endpoint(state, one, rest[0] === "queues")));
  return all ? paged(all, named) : reply({ data: named(found) });
}
