/** Rows for what flows through the broker: clients, VPNs, queues and topic endpoints. */
import type { Labels, Metric } from "../../../model/metric.js";
import { broker } from "../../../catalog/broker.js";
import { solace, type Rates, type Traffic } from "../../../catalog/solace.js";
import { countLimit, rateLimit } from "./node.js";
import {
  CLIENT_EGRESS,
  CLIENT_INGRESS,
  DEAD_LETTERED,
  QUEUE_REFUSED,
  SPOOL_EGRESS,
  SPOOL_REFUSED,
  type Reasons,
} from "./reasons.js";
import { EGRESS, INGRESS, MB, OWNER_ONLY, TRUE, UP, type Quantity, type Row, type Table } from "./rows.js";

/** The unit of a client's egress buffers. */
const WORK_UNIT_BYTES = 2048;
const TOPIC_ENDPOINTS = 'Topic endpoints too, with `queue_type="topic_endpoint"`.';

function byReason(metric: Metric, reasons: Reasons, labels: Labels = {}, parent = ""): Row[] {
  return Object.entries(reasons).map(([reason, field]) => ({
    metric,
    path: parent + field,
    labels: { ...labels, reason },
  }));
}

function sparse(rows: Row[]): Row[] {
  return rows.map((row) => ({ ...row, sparse: true }));
}

function bothWays(metric: Metric, ingress: string, egress: string): Row[] {
  return [
    { metric, path: ingress, labels: INGRESS },
    { metric, path: egress, labels: EGRESS },
  ];
}

/** The `per-minute` fields are per-second rates averaged over a minute, so nothing is divided by 60. */
function rateRows(rates: Rates, parent: string): Row[] {
  const rows = (metric: Metric, window: string, rest: string): Row[] =>
    bothWays(metric, `${parent}/${window}-ingress-${rest}`, `${parent}/${window}-egress-${rest}`);
  return [
    ...rows(rates.messages, "current", "rate-per-second"),
    ...rows(rates.bytes, "current", "byte-rate-per-second"),
    ...rows(rates.averageMessages, "average", "rate-per-minute"),
    ...rows(rates.averageBytes, "average", "byte-rate-per-minute"),
  ];
}

function receivedAndSent(metric: Metric, stem: string): Row[] {
  return bothWays(metric, `stats/${stem}-received`, `stats/${stem}-sent`);
}

function trafficRows({ rates, messages, bytes, dataBytes, discarded }: Traffic): Row[] {
  return [
    ...rateRows(rates, "stats"),
    ...receivedAndSent(messages, "total-client-messages"),
    ...receivedAndSent(bytes, "total-client-bytes"),
    ...receivedAndSent(dataBytes, "client-data-bytes"),
    ...bothWays(
      discarded,
      "stats/ingress-discards/total-ingress-discards",
      "stats/egress-discards/total-egress-discards",
    ),
  ];
}

function clientDiscards(metric: Metric, ingress: Reasons = {}, egress: Reasons = {}): Row[] {
  return [
    ...byReason(metric, { ...ingress, ...CLIENT_INGRESS }, INGRESS, "stats/ingress-discards/"),
    ...byReason(metric, { ...egress, ...CLIENT_EGRESS }, EGRESS, "stats/egress-discards/"),
  ];
}

/** Broker-wide, these two have names of their own: `unroutable`, and the spool's own egress reasons. */
function allClientDiscards(metric: Metric): Row[] {
  return clientDiscards(metric, { no_subscription: "no-subscription-match" }, { spool: "msg-spool-egress-discards" });
}

/** Older brokers have only the rounded figure in MB. */
function spooled(stem: string, unitBytes = 1): Quantity {
  return { path: `${stem}-bytes`, scale: 1 / unitBytes, or: { path: `${stem}-mb`, scale: MB / unitBytes } };
}

export const QUEUE_READY: Quantity = { path: "num-messages-spooled", minus: "total-delivered-unacked-msgs" };
export const QUEUE_UNACKED: Quantity = { path: "total-delivered-unacked-msgs" };

export const trafficTables = {
  allClients: {
    command: "show stats client",
    rows: [
      { metric: broker.connections, path: "stats/total-clients-connected" },
      { metric: broker.published, path: "stats/client-data-messages-received" },
      { metric: broker.delivered, path: "stats/client-data-messages-sent" },
      {
        metric: broker.unroutable,
        path: "stats/ingress-discards/no-subscription-match",
        labels: { outcome: "dropped" },
      },
      ...clientDiscards(broker.discarded),
      ...trafficRows(solace.allClients),
      { metric: solace.spoolDiscarded, path: "stats/egress-discards/msg-spool-egress-discards" },
    ],
  },
  spoolStats: {
    command: "show message-spool stats",
    note: OWNER_ONLY,
    rows: [
      { metric: broker.redelivered, path: "egress-messages-redelivered" },
      { metric: broker.acknowledged, path: "confirmed-delivered" },
      ...byReason(broker.deadLettered, DEAD_LETTERED),
      ...byReason(broker.discarded, SPOOL_EGRESS, EGRESS),
      ...byReason(solace.spoolRefused, SPOOL_REFUSED),
      ...bothWays(solace.spoolTraffic, "ingress-messages", "egress-messages"),
    ],
  },
  vpnSpoolStats: {
    command: "show message-spool message-vpn NAME stats",
    note: OWNER_ONLY,
    rows: [
      ...bothWays(solace.vpnSpoolTraffic, "ingress-messages", "egress-messages"),
      ...byReason(solace.vpnSpoolDiscards, SPOOL_EGRESS),
    ],
  },
  allEndpointRates: {
    command: "show message-spool rates",
    note: OWNER_ONLY,
    rows: rateRows(solace.allEndpointRates, "qendpt-data-rates"),
  },
  vpnEndpointRates: {
    command: "show message-spool rates",
    note: OWNER_ONLY,
    rows: rateRows(solace.vpnEndpointRates, "qendpt-data-rates"),
  },

  vpn: {
    command: "show message-vpn * stats, show message-vpn * detail",
    rows: [
      { metric: solace.vpnEnabled, path: "enabled", is: TRUE },
      { metric: solace.vpnUp, path: "local-status", is: UP, unless: ["enabled", /^false$/] },
      { metric: solace.vpnConnections, path: "connections" },
      ...trafficRows(solace.vpnClients),
      ...receivedAndSent(solace.vpnDataMessages, "client-data-messages"),
      ...allClientDiscards(solace.vpnDiscards),
    ],
    thresholds: "event-configuration/event-thresholds",
    limits: [
      countLimit("vpn_connections", "connections", "max-connections", "connections"),
      countLimit("vpn_subscriptions", "total-unique-subscriptions", "max-subscriptions", "subscriptions"),
      rateLimit("vpn_ingress_message_rate", "ingress"),
      rateLimit("vpn_egress_message_rate", "egress"),
    ],
  },
  vpnSpool: {
    command: "show message-spool message-vpn * detail",
    note: OWNER_ONLY,
    rows: [
      { metric: solace.vpnSpoolMessages, path: "current-messages-spooled" },
      { metric: solace.vpnSpoolUsage, ...spooled("current-spool-usage") },
      { metric: solace.vpnSpoolQuota, path: "maximum-spool-usage-mb", scale: MB },
    ],
    thresholds: "event-configuration/event-thresholds",
    limits: [
      {
        limit: "vpn_spool",
        used: spooled("current-spool-usage", MB),
        max: { path: "maximum-spool-usage-mb" },
        threshold: "spool-usage",
      },
      countLimit("vpn_ingress_flows", "current-ingress-flows", "maximum-ingress-flows", "ingress-flows"),
      countLimit("vpn_egress_flows", "current-egress-flows", "maximum-egress-flows", "egress-flows"),
      countLimit(
        "vpn_endpoints",
        "current-queues-and-topic-endpoints",
        "maximum-queues-and-topic-endpoints",
        "endpoints",
      ),
    ],
  },

  queue: {
    command: "show queue * detail",
    note: TOPIC_ENDPOINTS,
    rows: [
      { metric: broker.queueDepth, path: "num-messages-spooled" },
      { metric: broker.queueReady, ...QUEUE_READY },
      { metric: broker.queueUnacked, ...QUEUE_UNACKED },
      { metric: broker.queueConsumers, path: "bind-count" },
      { metric: solace.queueUsage, ...spooled("current-spool-usage-in") },
      { metric: solace.queuePeak, ...spooled("high-water-mark-in") },
      { metric: solace.queueQuota, path: "quota", scale: MB },
    ],
    thresholds: "event/event-thresholds",
    limits: [
      {
        limit: "queue_spool",
        used: spooled("current-spool-usage-in", MB),
        max: { path: "quota" },
        threshold: "spool-usage",
      },
      {
        limit: "queue_low_priority",
        used: { path: "num-messages-spooled" },
        max: { path: "reject-low-priority-msg-limit", unless: ["reject-low-priority-msg", /^No$/] },
        threshold: "reject-low-priority-msg-limit",
      },
    ],
  },
  queueStats: {
    command: "show queue * stats",
    note: TOPIC_ENDPOINTS,
    rows: [
      { metric: broker.queuePublished, path: "total-messages-spooled" },
      { metric: broker.queueRedelivered, path: "messages-redelivered" },
      { metric: solace.queueSpooled, path: "total-bytes-spooled" },
      { metric: solace.queueDiscarded, path: [...Object.values(QUEUE_REFUSED), ...Object.values(SPOOL_EGRESS)] },
      ...sparse(byReason(solace.queueDiscards, QUEUE_REFUSED, INGRESS)),
      ...sparse(byReason(solace.queueDiscards, SPOOL_EGRESS, EGRESS)),
      ...byReason(solace.queueDeadLettered, DEAD_LETTERED),
    ],
  },
  queueRates: {
    command: "show queue * rates",
    note: TOPIC_ENDPOINTS,
    rows: rateRows(solace.queueRates, "qendpt-data-rates"),
  },

  client: {
    command: "show client * stats",
    note: "Up to `clients.max` clients.",
    rows: [
      { metric: solace.clientSlow, path: "slow-subscriber", is: TRUE },
      ...trafficRows(solace.client),
      ...receivedAndSent(solace.clientDataMessages, "client-data-messages"),
      ...sparse(allClientDiscards(solace.clientDiscards)),
    ],
  },
  clientBuffer: {
    command: "show client * stats queues",
    note: "Up to `clients.max` clients. A work unit is 2048 bytes.",
    rows: [
      { metric: solace.bufferMessages, path: "length-msgs" },
      { metric: solace.bufferUsage, path: "length-work", scale: WORK_UNIT_BYTES },
      { metric: solace.bufferPeak, path: "high-water-mark-work", scale: WORK_UNIT_BYTES },
      { metric: solace.bufferSize, path: "max-work", scale: WORK_UNIT_BYTES },
      { metric: solace.bufferDiscarded, path: "discards-msgs" },
      { metric: solace.bufferDelivered, path: "delivered-msgs" },
    ],
  },
} as const satisfies Record<string, Table>;
