/** Solace's part of the stories in timelines.ts. */
import { broker } from "../../../src/catalog/broker.js";
import { solace } from "../../../src/catalog/solace.js";
import { brokerSeries, ORDERS } from "./broker-series.js";

export const SOLACE_HEALTHY = { spoolUp: 1, queueSpool: 0.1, congested: 0, elided: 0, mateLink: 1, blade: 1 };

/** By check: what is changed for the near miss, and for the fault. */
export const SOLACE_STORIES = {
  SpoolDown: [{}, { spoolUp: 0 }],
  LimitReached: [{ queueSpool: 0.97 }, { queueSpool: 1 }],
  // The queue's own thresholds are 25% and 18%, so 20% neither starts the alert nor ends it.
  LimitHigh: [{ queueSpool: 0.2 }, { queueSpool: (minute, since) => (since < 15 ? 0.25 : 0.2) }],
  MessagesDiscarded: [{ elided: 60 }, { congested: 60 }],
  RedundancyDown: [{}, { mateLink: 0 }],
  HardwareFault: [{}, { blade: 0 }],
};

export const solaceSeries = (now, sum) => [
  ...brokerSeries(now, sum),
  [solace.spoolUp, now.spoolUp],
  [solace.redundancyEnabled, 1],
  [solace.redundancyUp, 1],
  [solace.mateLinkUp, now.mateLink, { signal: "link" }],
  [solace.mateLinkUp, 1, { signal: "hello" }],
  [solace.bladeUp, now.blade, { slot: "1/3", blade: "ADB" }],
  [solace.spoolOnDiskArray, 0],
  [solace.diskPathUp, 0, { slot: "1/4", port: "1" }],
  [broker.limitUtilization, 0.7, { limit: "spool" }],
  [broker.limitUtilization, now.queueSpool, { limit: "queue_spool", ...ORDERS }],
  [broker.limitThreshold, 0.25, { limit: "queue_spool", level: "set", ...ORDERS }],
  [broker.limitThreshold, 0.18, { limit: "queue_spool", level: "clear", ...ORDERS }],
  [broker.discarded, sum.congested, { reason: "transmit_congestion", direction: "egress" }],
  [broker.discarded, sum.elided, { reason: "elided", direction: "egress" }],
];
