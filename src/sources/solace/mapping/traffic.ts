/** The mapping tables for message traffic: clients, VPNs, queues and topic endpoints. */
import type { Labels, Metric } from "../../../model/metric.js";
import { broker } from "../../../catalog/broker.js";
import { queueCounters, queueReading } from "../../../catalog/ledger-inputs.js";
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
import { byLabel, EGRESS, INGRESS, MB, OWNER_ONLY, TRUE, UP, type Field, type Quantity, type Table } from "./fields.js";

const TOPIC_ENDPOINTS = 'Topic endpoints too, with `queue_type="topic_endpoint"`.';

function byReason(metric: Metric, reasons: Reasons, labels?: Labels, parent?: string): Field[] {
  return byLabel(metric, "reason", reasons, labels, parent);
}

export function sparse(fields: Field[]): Field[] {
  return fields.map((field) => ({ ...field, sparse: true }));
}

export function bothWays(metric: Metric, ingress: string, egress: string): Field[] {
  return [
    { metric, path: ingress, labels: INGRESS },
    { metric, path: egress, labels: EGRESS },
  ];
}

/** The `per-minute` fields are per-second rates averaged over a minute, so nothing is divided by 60. */
function rateFields(rates: Rates, parent: string): Field[] {
  const fields = (metric: Metric, window: string, rest: string): Field[] =>
    bothWays(metric, `${parent}/${window}-ingress-${rest}`, `${parent}/${window}-egress-${rest}`);
  return [
    ...fields(rates.messages, "current", "rate-per-second"),
    ...fields(rates.bytes, "current", "byte-rate-per-second"),
    ...fields(rates.averageMessages, "average", "rate-per-minute"),
    ...fields(rates.averageBytes, "average", "byte-rate-per-minute"),
  ];
}

export function receivedAndSent(metric: Metric, stem: string): Field[] {
  return bothWays(metric, `stats/${stem}-received`, `stats/${stem}-sent`);
}

export function trafficFields({ rates, messages, bytes, dataBytes, discarded }: Traffic): Field[] {
  return [
    ...rateFields(rates, "stats"),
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

function clientDiscards(metric: Metric, ingress: Reasons = {}, egress: Reasons = {}): Field[] {
  return [
    ...byReason(metric, { ...ingress, ...CLIENT_INGRESS }, INGRESS, "stats/ingress-discards/"),
    ...byReason(metric, { ...egress, ...CLIENT_EGRESS }, EGRESS, "stats/egress-discards/"),
  ];
}

/**
 * The discard counters of one client or VPN. They include two reasons, `no_subscription` and the egress reason `spool`,
 * that for the whole broker are reported under other metrics.
 */
export function allClientDiscards(metric: Metric): Field[] {
  return clientDiscards(metric, { no_subscription: "no-subscription-match" }, { spool: "msg-spool-egress-discards" });
}

/**
 * Reads a spool size from its field in bytes. Older brokers have only the field that is rounded to MB, which is then
 * used instead.
 */
function spooled(stem: string, unitBytes = 1): Quantity {
  return { path: `${stem}-bytes`, scale: 1 / unitBytes, or: { path: `${stem}-mb`, scale: MB / unitBytes } };
}

const outcomes = (reason: string): string[] => [
  SPOOL_EGRESS[reason]!,
  SPOOL_EGRESS[`${reason}_dmq_failed`]!,
  DEAD_LETTERED[reason]!,
];

/**
 * The per-queue counters from which the gateway works out how messages entered and left each queue. Solace does not
 * count a queue's acknowledgements, so they are derived from these counters and the change in depth.
 */
const LEDGER_FIELDS: Field[] = [
  { metric: queueCounters.published, path: "total-messages-spooled" },
  // These ids change exactly when a consumer acknowledges a message.
  { metric: queueReading.uncountedProgress, path: ["high-message-id-ack-received", "low-message-id-ack-received"] },
  ...sparse([
    { metric: queueCounters.redelivered, path: "messages-redelivered" },
    { metric: queueCounters.refused, path: Object.values(QUEUE_REFUSED) },
    { metric: queueCounters.expired, path: outcomes("expired") },
    { metric: queueCounters.exhausted, path: outcomes("delivery_limit") },
    { metric: queueCounters.deleted, path: SPOOL_EGRESS.deleted! },
    { metric: queueCounters.deadLettered, path: Object.values(DEAD_LETTERED) },
  ]),
];

export const trafficTables = {
  allClients: {
    command: "show stats client",
    fields: [
      { metric: broker.connections, path: "stats/total-clients-connected" },
      { metric: broker.published, path: "stats/client-data-messages-received" },
      { metric: broker.delivered, path: "stats/client-data-messages-sent" },
      {
        metric: broker.unroutable,
        path: "stats/ingress-discards/no-subscription-match",
        labels: { outcome: "dropped" },
      },
      ...clientDiscards(broker.discarded),
      ...trafficFields(solace.allClients),
      { metric: solace.spoolDiscarded, path: "stats/egress-discards/msg-spool-egress-discards" },
    ],
  },
  spoolStats: {
    command: "show message-spool stats",
    note: OWNER_ONLY,
    fields: [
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
    fields: [
      ...bothWays(solace.vpnSpoolTraffic, "ingress-messages", "egress-messages"),
      ...byReason(solace.vpnSpoolDiscards, SPOOL_EGRESS),
    ],
  },
  allEndpointRates: {
    command: "show message-spool rates",
    note: OWNER_ONLY,
    fields: rateFields(solace.allEndpointRates, "qendpt-data-rates"),
  },
  vpnEndpointRates: {
    command: "show message-spool rates",
    note: OWNER_ONLY,
    fields: rateFields(solace.vpnEndpointRates, "qendpt-data-rates"),
  },

  vpn: {
    command: "show message-vpn * stats, show message-vpn * detail",
    fields: [
      { metric: solace.vpnEnabled, path: "enabled", is: TRUE },
      { metric: solace.vpnConnections, path: "connections" },
      { metric: solace.vpnSubscriptions, path: "total-local-unique-subscriptions", labels: { kind: "local" } },
      { metric: solace.vpnSubscriptions, path: "total-remote-unique-subscriptions", labels: { kind: "remote" } },
      ...trafficFields(solace.vpnClients),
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
    fields: [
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
    at: "info",
    note: TOPIC_ENDPOINTS,
    fields: [
      { metric: broker.queueDepth, path: "num-messages-spooled" },
      { metric: broker.queueReady, path: "num-messages-spooled", minus: "total-delivered-unacked-msgs" },
      { metric: broker.queueUnacked, path: "total-delivered-unacked-msgs" },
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
    at: "stats/message-spool-stats",
    note: TOPIC_ENDPOINTS,
    fields: [
      { metric: broker.queuePublished, path: "total-messages-spooled" },
      { metric: broker.queueRedelivered, path: "messages-redelivered" },
      { metric: solace.queueSpooled, path: "total-bytes-spooled" },
      { metric: solace.queueDiscarded, path: [...Object.values(QUEUE_REFUSED), ...Object.values(SPOOL_EGRESS)] },
      ...sparse(byReason(solace.queueDiscards, QUEUE_REFUSED, INGRESS)),
      ...sparse(byReason(solace.queueDiscards, SPOOL_EGRESS, EGRESS)),
      ...byReason(solace.queueDeadLettered, DEAD_LETTERED),
      ...LEDGER_FIELDS,
    ],
  },
  queueRates: {
    command: "show queue * rates",
    at: "rates",
    note: TOPIC_ENDPOINTS,
    fields: rateFields(solace.queueRates, "qendpt-data-rates"),
  },

  replayLog: {
    command: "show replay-log *",
    note: OWNER_ONLY,
    fields: [
      { metric: solace.replayMessages, path: "messages-logged" },
      { metric: solace.replayUsage, ...spooled("log-usage") },
      { metric: solace.replayQuota, path: "quota-mb", scale: MB },
      ...bothWays(solace.replayEnabled, "ingress-config-status", "egress-config-status").map((field) => ({
        ...field,
        is: UP,
      })),
    ],
  },
} as const satisfies Record<string, Table>;
