/** Maps the SEMP fields of individual clients, and of client profiles, to metrics. */
import { solace } from "../../../catalog/solace.js";
import { byLabel, EGRESS, INGRESS, TRUE, YES, type Table } from "./fields.js";
import { FLOW_REFUSED } from "./reasons.js";
import { allClientDiscards, bothWays, receivedAndSent, sparse, trafficFields } from "./traffic.js";

/** The unit of a client's egress buffers. */
const WORK_UNIT_BYTES = 2048;
const ON_REQUEST = "Off unless `intervals` turns it on. Up to `clients.max` clients.";

export const clientTables = {
  client: {
    command: "show client * stats",
    note: "Up to `clients.max` clients.",
    fields: [
      { metric: solace.clientSlow, path: "slow-subscriber", is: TRUE },
      { metric: solace.clientSubscriptions, path: "num-subscriptions" },
      ...trafficFields(solace.client),
      ...receivedAndSent(solace.clientDataMessages, "client-data-messages"),
      ...sparse(allClientDiscards(solace.clientDiscards)),
    ],
  },
  clientBuffer: {
    command: "show client * stats queues",
    note: "Up to `clients.max` clients. A work unit is 2048 bytes.",
    fields: [
      { metric: solace.bufferMessages, path: "length-msgs" },
      { metric: solace.bufferUsage, path: "length-work", scale: WORK_UNIT_BYTES },
      { metric: solace.bufferPeak, path: "high-water-mark-work", scale: WORK_UNIT_BYTES },
      { metric: solace.bufferSize, path: "max-work", scale: WORK_UNIT_BYTES },
      { metric: solace.bufferDiscarded, path: "discards-msgs" },
      { metric: solace.bufferDelivered, path: "delivered-msgs" },
    ],
  },
  clientConnection: {
    command: "show client * connections",
    note: ON_REQUEST,
    fields: [
      ...bothWays(solace.connectionQueued, "receive-queue-bytes", "send-queue-bytes"),
      { metric: solace.connectionRoundTrip, path: "round-trip-time-smooth-us", scale: 1e-6 },
      { metric: solace.connectionOutOfOrder, path: "segments-received-out-of-order" },
      ...byLabel(solace.connectionRetransmits, "kind", { fast: "fast-retransmits", timed: "timed-retransmits" }),
      ...byLabel(solace.connectionWindow, "kind", {
        advertised: "advertised-window-size",
        transmit: "transmit-window-size",
        congestion: "congestion-window-size",
      }),
    ],
  },
  clientFlow: {
    command: "show client * message-spool-stats",
    note: ON_REQUEST,
    fields: [
      ...bothWays(solace.flowMessages, "guaranteed-messages", "message-confirmed-delivered"),
      { metric: solace.flowWindow, path: "window-size", unless: ["used-window", /./], labels: INGRESS },
      { metric: solace.flowWindow, path: "window-size", unless: ["guaranteed-messages", /./], labels: EGRESS },
      { metric: solace.flowWindowUsed, path: "used-window" },
      { metric: solace.flowWindowClosed, path: "window-closed" },
      { metric: solace.flowUnacked, path: "unacked-messages" },
      { metric: solace.flowRedelivered, path: "message-redelivered" },
      { metric: solace.flowRetransmitted, path: "message-transport-retransmit" },
      ...sparse(byLabel(solace.flowRefused, "reason", FLOW_REFUSED)),
    ],
  },
  clientBinding: {
    command: "show client * message-spool egress",
    note: ON_REQUEST,
    fields: [{ metric: solace.clientBound, path: "bind-time-seconds" }],
  },
  mqttSession: {
    command: "show message-vpn * mqtt mqtt-session *",
    note: ON_REQUEST,
    fields: [
      { metric: solace.mqttEnabled, path: "enabled", is: YES },
      { metric: solace.mqttClean, path: "clean", is: YES },
      { metric: solace.mqttDurable, path: "durable", is: TRUE },
      { metric: solace.mqttSubscriptions, path: "num-subscriptions" },
      { metric: solace.mqttUptime, path: "uptime/total-secs" },
    ],
  },
  clientProfile: {
    command: "show client-profile * detail",
    fields: [
      { metric: solace.profileUsers, path: "num-users" },
      ...byLabel(solace.profileMaximum, "limit", {
        connections: "max-connections-per-client-username",
        endpoints: "maximum-endpoints-per-client-username-effective",
        egress_flows: "maximum-egress-flows-effective",
        ingress_flows: "maximum-ingress-flows-effective",
        transacted_sessions: "maximum-transacted-sessions-effective",
        subscriptions: "max-subscriptions-effective",
      }),
    ],
  },
} as const satisfies Record<string, Table>;
