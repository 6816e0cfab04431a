/** Maps the SEMP fields of bridges, replication, DMR links, REST delivery points and Kafka bridges to metrics. */
import { solace, type Posts } from "../../../catalog/solace.js";
import { byLabel, EGRESS, INGRESS, OWNER_ONLY, TRUE, UP, type Field, type Table } from "./fields.js";
import { countLimit } from "./node.js";
import { allClientDiscards, bothWays, receivedAndSent, sparse, trafficFields } from "./traffic.js";

const SENT = "stats/active-stats/";
const RECEIVED = "stats/standby-stats/";
const QUEUED = {
  queued_sync: "sync-msgs-queued-to-standby",
  queued_sync_as_async: "sync-msgs-queued-to-standby-as-async",
  queued_async: "async-msgs-queued-to-standby",
  queued_promoted: "promoted-msgs-queued-to-standby",
};
const FROM_ACTIVE = `${RECEIVED}message-processing/msgs-rx-from-active`;

function parts(part: string, up: string, configured: string): Field[] {
  return byLabel(solace.linkParts, "state", { up, configured }, { part });
}

function postFields({ requests, outstanding, outcomes, bytes }: Posts): Field[] {
  return [
    { metric: requests, path: "http-post-request-messages-sent" },
    { metric: outstanding, path: "http-post-request-messages-sent-outstanding" },
    ...byLabel(outcomes, "outcome", {
      success: "http-post-response-messages-received-successful",
      error: "http-post-response-messages-received-error",
      timeout: "http-post-request-messages-sent-timed-out",
      closed: "http-post-request-messages-sent-connection-closed",
    }),
    ...bothWays(bytes, "http-post-response-bytes-received", "http-post-request-bytes-sent"),
  ];
}

export const linkTables = {
  bridgeTotals: {
    command: "show bridge * detail",
    at: "bridges",
    fields: byLabel(solace.bridges, "kind", { local: "num-local-bridges", remote: "num-remote-bridges" }),
    limits: Object.entries({
      bridges: "num-total-bridges",
      local_bridges: "num-local-bridges",
      remote_bridges: "num-remote-bridges",
      bridge_subscriptions: "num-total-remote-bridge-subscriptions",
    }).map(([limit, used]) => countLimit(limit, used, `max-${used}`, limit)),
  },
  bridge: {
    command: "show bridge * detail",
    fields: [{ metric: solace.linkUptime, path: "connection-uptime-in-seconds" }],
  },
  bridgePeer: {
    command: "show bridge * detail",
    fields: [
      { metric: solace.linkPeerUp, path: "connection-state", is: UP, unless: ["admin-state", /^Disabled$/] },
      { metric: solace.linkPeerBound, path: "queue-bind-state", is: UP, unless: ["queue-name", /^$/] },
    ],
  },
  bridgeStats: {
    command: "show bridge * stats",
    at: "client",
    fields: [
      { metric: solace.linkSubscriptions, path: "num-subscriptions" },
      { metric: solace.linkSlow, path: "slow-subscriber", is: TRUE },
      ...trafficFields(solace.link),
      ...["persistent", "non-persistent", "direct"].flatMap((mode) =>
        receivedAndSent(solace.linkDataMessages, `client-${mode}-messages`).map((field) => ({
          ...field,
          labels: { ...field.labels, subject: mode.replace("-", "_") },
        })),
      ),
      ...sparse(allClientDiscards(solace.linkDiscards)),
    ],
  },

  replication: {
    command: "show message-vpn * replication detail",
    fields: [
      { metric: solace.replicationActive, path: "config-state", is: /^active$/ },
      { metric: solace.replicationSynchronous, path: "transaction-replication-mode", is: /^sync$/ },
    ],
  },
  replicationStats: {
    command: "show message-vpn * replication stats",
    fields: [
      { metric: solace.link.messages, path: FROM_ACTIVE, labels: INGRESS },
      {
        metric: solace.link.messages,
        path: Object.values(QUEUED).map((field) => `${SENT}message-processing/${field}`),
        labels: EGRESS,
      },
    ],
  },
  replicationTotals: {
    command: "show replication stats",
    note: OWNER_ONLY,
    fields: [
      {
        metric: solace.replicationBridgeUp,
        path: "config-sync/bridge/state",
        is: UP,
        unless: ["config-sync/bridge/admin-state", /^(?:Disabled)?$/],
      },
      ...byLabel(solace.replicationMessages, "operation", QUEUED, {}, `${SENT}message-processing/`),
      ...byLabel(solace.replicationMessages, "operation", {
        pruned: `${SENT}message-processing/pruned-locally-consumed-msgs`,
        ack_sent: `${SENT}ack-propagation/msgs-tx-to-standby`,
        reconcile_received: `${SENT}ack-propagation/rec-req-from-standby`,
        received: FROM_ACTIVE,
        ack_received: `${RECEIVED}ack-propagation/ack-prop-msgs-rx`,
        reconcile_sent: `${RECEIVED}ack-propagation/recon-req-tx`,
        ack_out_of_sequence: `${RECEIVED}ack-propagation/out-of-seq-rx`,
      }),
      { metric: solace.replicationFallbacks, path: `${SENT}sync-replication/transitions-to-ineligible` },
      ...["success", "fail"].flatMap((result) =>
        ["prepare", "commit", "rollback"].map((operation) => ({
          metric: solace.replicationTransactions,
          path: `${RECEIVED}transaction-replication/transaction-requests-${result}-${operation}`,
          labels: { operation, result },
        })),
      ),
    ],
  },

  dmr: {
    command: "show cluster * link *",
    fields: [
      { metric: solace.linkUptime, path: "oper-uptime-seconds" },
      ...parts("channels", "channel-up-count", "channel-count"),
    ],
  },
  dmrChannel: {
    command: "show client NAME stats",
    note: "For the client of each DMR channel.",
    fields: [...trafficFields(solace.link), ...sparse(allClientDiscards(solace.linkDiscards))],
  },

  rdp: {
    command: "show message-vpn * rest rest-delivery-point * detail",
    fields: [
      ...parts("consumers", "consumers-up", "consumers"),
      ...parts("connections", "consumer-out-connections-up", "consumer-out-connections"),
      ...parts("bindings", "queue-bindings-up", "queue-bindings"),
      { metric: solace.rdpBlocked, path: "blocked-conns-percent", scale: 0.01 },
    ],
  },
  rdpStats: {
    command: "show message-vpn * rest rest-delivery-point * stats",
    at: "stats",
    fields: postFields(solace.rdp),
  },
  restConsumer: { command: "show message-vpn * rest rest-consumer * stats", fields: postFields(solace.restConsumer) },

  kafkaReceiver: {
    command: "SEMP v2 kafkaReceivers",
    fields: [
      { metric: solace.linkUptime, path: "uptime" },
      { metric: solace.link.messages, path: "rxMsgCount", labels: INGRESS },
      { metric: solace.link.bytes, path: "rxMsgByteCount", labels: INGRESS },
      { metric: solace.link.discarded, path: "rejectedMsgCount", labels: INGRESS },
    ],
  },
  kafkaSender: {
    command: "SEMP v2 kafkaSenders",
    fields: [
      { metric: solace.linkUptime, path: "uptime" },
      { metric: solace.link.messages, path: "txMsgCount", labels: EGRESS },
      { metric: solace.link.bytes, path: "txMsgByteCount", labels: EGRESS },
    ],
  },
} as const satisfies Record<string, Table>;
