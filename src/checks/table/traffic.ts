/** Checks on what clients do: messages that go nowhere or go round, and connections that do not last. */
import { broker } from "../../catalog/broker.js";
import { AMQP, BROKERS, PASSIVE, type Check } from "../check.js";
import { above } from "../conditions.js";
import { HOUR, MINUTE } from "../promql.js";
import { eitherOrSum, rate, scaled, share } from "../readings.js";
import { mean } from "../trends.js";

const DELIVERY_LIMIT = { where: { reason: "delivery_limit" }, seldom: true };

/** What the operator or a consumer asked for, or what RetriesExhausted reports. */
const INTENDED = "elided|deleted|expired|rejected|delivery_limit";

/** In MQTT it is ordinary to publish what nobody has subscribed to. */
const unroutable = rate(broker.unroutable, { by: ["outcome"], not: { outcome: "unsubscribed" } });
const discards = rate(broker.discarded, { by: ["reason", "direction"], not: { reason: INTENDED }, seldom: true });
const redeliveries = share(rate(broker.redelivered, { seldom: true }), rate(broker.delivered));
const exhausted = eitherOrSum(rate(broker.deadLettered, DELIVERY_LIMIT), rate(broker.discarded, DELIVERY_LIMIT));
const opened = rate(broker.connectionsOpened);
/** The upper bound catches churn that has lasted long enough to become the baseline. */
const wellAboveBaseline = scaled(mean(opened, 6 * HOUR), 5, 1, 20);

const traffic = {
  exceptRoles: PASSIVE,
  severity: "warning",
  needs: "a version of the broker that counts this",
} as const;

export const trafficChecks: readonly Check[] = [
  {
    ...traffic,
    name: "UnroutableMessages",
    kinds: BROKERS,
    forMs: MINUTE,
    unit: "count",
    threshold: 0,
    condition: ({ threshold }) => above(unroutable, threshold),
    when: "more messages a second than the threshold match no queue or subscription (Solace's unmatched topics)",
    summary: "{value} messages a second match no queue or subscription and are {outcome}",
    advice:
      "A binding or subscription is missing, or a publisher uses the wrong routing key or topic. " +
      "For Solace, `brokerscope doctor` lists the topics.",
  },
  {
    ...traffic,
    name: "MessagesDiscarded",
    kinds: BROKERS,
    forMs: MINUTE,
    unit: "count",
    threshold: 0,
    suspects: "publishing",
    explainedBy: broker.discarded,
    condition: ({ threshold }) => above(discards, threshold),
    when: "more messages a second than the threshold are dropped, other than by expiry, eliding, a consumer or an operator",
    summary: "{value} messages a second are discarded[ on {direction}] ({reason})",
    advice:
      "`maxlen` is a queue at its length limit: add consumers, raise the limit, or give it a dead-letter exchange. " +
      "On Solace, `transmit_congestion` is a slow subscriber, and for `spool` the event log names the queue or quota.",
  },
  {
    ...traffic,
    name: "RedeliveryHigh",
    kinds: BROKERS,
    forMs: 15 * MINUTE,
    unit: "share",
    threshold: 0.1,
    condition: ({ threshold }) => above(redeliveries, threshold),
    when: "more than this share of deliveries are redeliveries",
    summary: "{value} of deliveries are redeliveries",
    advice:
      "A consumer rejects in a loop. Set a delivery limit with a dead-letter target, or back off before rejecting.",
  },
  {
    ...traffic,
    name: "RetriesExhausted",
    kinds: BROKERS,
    forMs: MINUTE,
    unit: "count",
    threshold: 0,
    condition: ({ threshold }) => above(exhausted, threshold),
    when: "more messages a second than the threshold reach their delivery limit",
    summary: "{value} messages a second reach their delivery limit",
    advice: "They are dead-lettered, or dropped if the queue has no target. Find out why consumers fail on them.",
  },
  {
    ...traffic,
    name: "ConnectionChurn",
    kinds: AMQP,
    forMs: 10 * MINUTE,
    unit: "count",
    threshold: "adaptive",
    suspects: "connections",
    condition: ({ threshold }) => above(opened, Number.isNaN(threshold) ? wellAboveBaseline : threshold),
    when:
      "more connections a second than the threshold are opened. By default that is five times the mean of " +
      "the last 6 hours, but from 1 to 20",
    summary: "{value} connections a second are opened",
    advice: "A client reconnects in a loop or connects for each message. Reuse connections, or put a proxy in front.",
  },
];
