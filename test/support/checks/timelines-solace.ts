/** Solace's part of the stories in timelines.ts. */
import { broker } from "../../../src/catalog/broker.js";
import { events } from "../../../src/catalog/events.js";
import { solace } from "../../../src/catalog/solace.js";
import { brokerSeries, ORDERS } from "./broker-series.js";

export const SOLACE_HEALTHY = {
  ...{ spoolUp: 1, queueSpool: 0.1, congested: 0, elided: 0, mateLink: 1, blade: 1, applianceAlarms: 0, lagWhole: 1 },
  ...{ vpnUp: 1, bridgeBound: 1, tableInSync: 1, lostSilently: 0, neighbourDown: 0, spoolHigh: 0 },
  ...{ flowsExceeded: 0, clientExceeded: 0 },
};

/** By check: what is changed for the near miss, and for the fault. */
export const SOLACE_STORIES = {
  SpoolDown: [{}, { spoolUp: 0 }],
  LimitReached: [{ queueSpool: 0.97 }, { queueSpool: 1 }],
  // The queue's own thresholds are 25% and 18%, so 20% neither starts the alert nor ends it.
  LimitHigh: [{ queueSpool: 0.2 }, { queueSpool: (minute, since) => (since < 15 ? 0.25 : 0.2) }],
  RedundancyDown: [{}, { mateLink: 0 }],
  HardwareFault: [{}, { blade: 0 }],
  ApplianceAlarm: [{}, { applianceAlarms: 2 }],
  InterfaceDown: [{}, { lagWhole: 0 }],
  VpnDown: [{}, { vpnUp: 0 }],
  LinkDegraded: [{ bridgeBound: (minute) => Math.sign(minute % 4) }, { bridgeBound: 0 }],
  ConfigOutOfSync: [{ tableInSync: (minute) => Number(minute % 8 === 0) }, { tableInSync: 0 }],
  QueueDropsSilently: [{}, { lostSilently: 60 }],
  EventRaised: [{ spoolHigh: 1 }, { neighbourDown: 1 }],
  EventLogged: [{ clientExceeded: 1 }, { flowsExceeded: 1 }],
};

export const solaceSeries = (now, sum) => [
  ...brokerSeries(now, sum),
  [solace.spoolUp, now.spoolUp],
  [solace.redundancyEnabled, 1],
  [solace.redundancyUp, 1],
  [solace.mateLinkUp, now.mateLink, { signal: "link" }],
  [solace.mateLinkUp, 1, { signal: "hello" }],
  [solace.bladeUp, now.blade, { slot: "1/3", blade: "ADB" }],
  [solace.alarms, now.applianceAlarms],
  [solace.interfaceUp, 1, { port: "1/6/lag1" }],
  [solace.interfaceUp, 1, { port: "eth1" }],
  [solace.interfaceComplete, now.lagWhole, { port: "1/6/lag1" }],
  [solace.vpnUp, now.vpnUp, { vhost: "/" }],
  [solace.linkComplete, now.bridgeBound, { kind: "bridge", link: "east", vhost: "/", part: "queue" }],
  [solace.tableInSync, 1],
  [solace.tableInSync, now.tableInSync, { vhost: "/" }],
  [solace.queueLost, sum.lostSilently, ORDERS],
  [events.state, now.neighbourDown, { event: "SYSTEM_ROUTING_CSPF_NBR_DOWN", subject: "192.0.2.1:55555" }],
  [events.state, now.spoolHigh, { event: "SYSTEM_AD_MSG_SPOOL_HIGH" }],
  [events.lines, 0],
  [broker.events, sum.flowsExceeded, { event: "VPN_AD_MAX_INGRESS_FLOWS_EXCEEDED" }],
  [broker.events, sum.clientExceeded, { event: "CLIENT_AD_MAX_INGRESS_FLOWS_EXCEEDED" }],
  [solace.spoolOnDiskArray, 0],
  [solace.diskPathUp, 0, { slot: "1/4", port: "1" }],
  [broker.limitUtilization, 0.7, { limit: "spool" }],
  [broker.limitUtilization, now.queueSpool, { limit: "queue_spool", ...ORDERS }],
  [broker.limitThreshold, 0.25, { limit: "queue_spool", level: "set", ...ORDERS }],
  [broker.limitThreshold, 0.18, { limit: "queue_spool", level: "clear", ...ORDERS }],
  [broker.discarded, sum.congested, { reason: "transmit_congestion", direction: "egress" }],
  [broker.discarded, sum.elided, { reason: "elided", direction: "egress" }],
];
