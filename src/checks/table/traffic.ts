/** Checks on messages that are lost, refused or delivered again and again. */
import { broker } from "../../catalog/broker.js";
import { derived } from "../../catalog/checks.js";
import { watching } from "../../catalog/ledger-inputs.js";
import { ledgerMetrics } from "../../catalog/ledger.js";
import type { Terms } from "../../ledger/figures.js";
import { CONCERNS } from "../../ledger/concerns.js";
import { Ledger } from "../../ledger/ledger.js";
import type { Cause } from "../../ledger/node-losses.js";
import type { Queue } from "../../ledger/queue.js";
import { formatElapsed } from "../../model/format.js";
import type { Labels, Metric } from "../../model/metric.js";
import { globPattern } from "../../model/patterns.js";
import { BROKERS, MANAGEMENT, PASSIVE, type Check, type Tuning } from "../check.js";
import { above } from "../conditions.js";
import { MINUTE, onResource } from "../promql.js";
import { eachQueue, either, nodeFallback, NOT_APPLICABLE, type QueueTest } from "../queue-condition.js";
import { isAnyRising, risingFaster } from "../queue-rates.js";
import { eitherOrSum, rate, share } from "../readings.js";
import { Selector } from "../selector.js";
import type { Condition } from "../verdict.js";
import type { View } from "../view.js";
import { formatCount } from "../wording.js";
import { COUNTERS, QUEUE, queuesOf } from "./queues.js";

const IN_QUEUE = "[ in queue {queue}][ ({queue_type})][ in vhost {vhost}]";
const DELIVERY_LIMIT = { where: { reason: "delivery_limit" }, seldom: true };
/**
 * Discard reasons that the node-wide alert ignores, because an operator or a consumer asked for the drop, or another
 * check reports it.
 */
const INTENDED = "elided|deleted|expired|rejected|delivery_limit";
/** A ratio of lost or redelivered messages is ignored if it rests on fewer than this many such messages. */
const MIN_MESSAGES = 10;
/** A consumer may reject the odd bad message, and may ask for a retry through a dead-letter exchange. */
const MAX_REJECTED_SHARE = 0.25;
/**
 * Per-queue loss rates cover up to five minutes, so an alert is resolved only after the gateway has watched the queue
 * for this long.
 */
const PROOF_SECONDS = 300;

/** In MQTT it is ordinary to publish what nobody has subscribed to. */
const unroutable = rate(broker.unroutable, { by: ["outcome"], not: { outcome: "unsubscribed" } });
const unroutableByExchange = {
  metric: broker.exchangeUnroutable,
  by: ["vhost", "exchange", "outcome"],
  watching: watching.exchanges,
};
const discards = rate(broker.discarded, { by: ["reason", "direction"], not: { reason: INTENDED }, seldom: true });
const redeliveries = share(rate(broker.redelivered, { seldom: true }), rate(broker.delivered));
const exhausted = eitherOrSum(rate(broker.deadLettered, DELIVERY_LIMIT), rate(broker.discarded, DELIVERY_LIMIT));

const hasQueue = ({ queue }: Labels): boolean => queue !== undefined;
const hasReason =
  (wanted: string) =>
  ({ reason }: Labels): boolean =>
    reason === wanted;
const anyRising = (metric: Metric, where = {}): string => `rate(${new Selector(metric, { where }).promql}[10m]) > 0`;
/**
 * A queue's counter rises some collections after the node's, and `rate` shows nothing for a single burst that starts
 * the series. The rules therefore ask the gateway whether the queues account for the node's losses.
 */
const attributed = (where = {}): string =>
  `last_over_time(${new Selector(ledgerMetrics.lossesAttributed, { where }).promql}[10m]) == 1`;

const recentTrouble = {
  concerns: CONCERNS.trouble,
  canEvaluate: (ledger) => ledger.readsCounters,
  isProven: (queue) => queue.watchedTime >= PROOF_SECONDS,
} satisfies Partial<QueueTest>;

function countOf(term: keyof Terms): (queue: Queue) => string {
  return (queue) => {
    const count = queue.recentCount(term);
    return count > 0 ? ` (${formatCount(count)} in the last ${formatElapsed((1000 * count) / queue.rate(term))})` : "";
  };
}

/**
 * The share of a queue's recent messages that expired, were dead-lettered or were rejected, for a queue that has or had
 * consumers. The divisor is the larger of arrivals and departures, since messages may leave long after they arrived.
 */
function lostShare(term: "expired" | "deadLettered" | "rejected"): (queue: Queue) => number {
  return (queue) => {
    const lost = queue.recentCount(term);
    if (!queue.isMeantToBeConsumed || lost < MIN_MESSAGES) return NOT_APPLICABLE;
    return lost / Math.max(queue.recentCount("arrived") || 0, lost + (queue.recentCount("consumed") || 0));
  };
}

/**
 * Whether a check for lost messages can be evaluated. It can with per-queue counters, and also without them if the
 * node's totals show no recent loss from any of these causes.
 */
function canRuleOut(...causes: Cause[]): (ledger: Ledger) => boolean {
  return (ledger) => ledger.readsCounters || causes.every((cause) => ledger.node[cause].recentRise === 0);
}

function isAssigned(view: View, cause: Cause): boolean {
  return Ledger.of(view.resource)?.accountsFor(cause) ?? false;
}

function discarding(tuning: Tuning): Condition {
  const { threshold } = tuning;
  // The Prometheus rule generated for `overflowing` covers every discard reason, so the next two conditions generate no
  // rule of their own.
  const overflowing = eachQueue(queuesOf(derived.discardRate, tuning), threshold, {
    ...recentTrouble,
    labels: { reason: "maxlen" },
    value: (queue) => (queue.settings.deadLetterTarget === "present" ? 0 : queue.bookedRate("overflowed")),
    remark: countOf("overflowed"),
  });
  const withoutTarget = eachQueue(queuesOf(derived.discardRate, tuning), threshold, {
    ...recentTrouble,
    labels: { reason: "no_dead_letter_target" },
    value: (queue) =>
      queue.settings.deadLetterTarget === "missing" ? queue.bookedRate("expired") + queue.bookedRate("rejected") : 0,
    promql: () => "",
  });
  const rejecting = eachQueue(queuesOf(derived.discardRate, tuning), threshold, {
    ...recentTrouble,
    labels: { reason: "rejected" },
    value(queue) {
      const share = queue.settings.deadLetterTarget === "none" ? lostShare("rejected")(queue) : 0;
      return share <= MAX_REJECTED_SHARE ? 0 : queue.bookedRate("rejected");
    },
    remark: countOf("rejected"),
    promql: () => "",
  });
  const ofNode = nodeFallback(
    above(discards, threshold),
    (view, { reason }) => reason === "maxlen" && isAssigned(view, "overflowed"),
    `${onResource(["reason"])} (${anyRising(ledgerMetrics.discarded)} or ${attributed()})`,
  );
  return either(
    either(overflowing, either(rejecting, withoutTarget, hasReason("rejected")), hasReason("maxlen")),
    ofNode,
    hasQueue,
  );
}

function redelivering(tuning: Tuning): Condition {
  const ofQueue = eachQueue(queuesOf(derived.redeliveryRatio, tuning), tuning.threshold, {
    ...recentTrouble,
    value(queue) {
      const again = queue.recentCount("redelivered");
      if (again < MIN_MESSAGES) return 0;
      // Solace does not count a queue's deliveries.
      return again / Math.max(again, queue.recentCount("delivered") || again + queue.recentCount("consumed"));
    },
  });
  const hasRedelivering = (view: View): boolean =>
    Ledger.of(view.resource)?.top(1, (queue) => queue.recentCount("redelivered") || NaN, CONCERNS.trouble).length === 1;
  const unless = `${onResource([])} (${anyRising(broker.queueRedelivered)} or ${queuesOf(derived.redeliveryRatio, { exclude: [] }).promql})`;
  return either(ofQueue, nodeFallback(above(redeliveries, tuning.threshold), hasRedelivering, unless), hasQueue);
}

function exhausting(tuning: Tuning): Condition {
  const ofQueue = eachQueue(queuesOf(derived.exhaustedRate, tuning), tuning.threshold, {
    ...recentTrouble,
    value: (queue) => queue.bookedRate("exhausted"),
    remark: countOf("exhausted"),
  });
  const found = [
    ...[ledgerMetrics.discarded, ledgerMetrics.deadLettered].map((each) => anyRising(each, DELIVERY_LIMIT.where)),
    attributed(DELIVERY_LIMIT.where),
  ];
  const unless = `${onResource([])} (${[...found, queuesOf(derived.exhaustedRate, { exclude: [] }).promql].join(" or ")})`;
  const ofNode = nodeFallback(above(exhausted, tuning.threshold), (view) => isAssigned(view, "exhausted"), unless);
  return either(ofQueue, ofNode, hasQueue);
}

function misrouting({ threshold, exclude }: Tuning): Condition {
  const not = { outcome: "unsubscribed", ...(exclude.length > 0 && { exchange: globPattern(exclude) }) };
  const ofNode = nodeFallback(
    above(unroutable, threshold),
    (view) => isAnyRising(view, unroutableByExchange),
    `${onResource([])} ${anyRising(broker.exchangeUnroutable)}`,
  );
  return either(
    risingFaster(unroutableByExchange, { not }, threshold),
    ofNode,
    ({ exchange }) => exchange !== undefined,
  );
}

const traffic = { kinds: BROKERS, exceptRoles: PASSIVE, severity: "warning", perQueue: true } as const;
const withFallback = {
  ...traffic,
  needs: "each queue's counters, or a version of the broker that counts this for the node",
};
const ofQueues = { ...traffic, settings: MANAGEMENT, needs: COUNTERS };

export const trafficChecks: readonly Check[] = [
  {
    ...withFallback,
    name: "UnroutableMessages",
    forMs: MINUTE,
    unit: "count",
    threshold: 0,
    suspects: "unroutable",
    condition: misrouting,
    when: "more messages a second than the threshold match no queue or subscription, for an exchange or else for the node",
    summary:
      "{value} messages a second[ to exchange {exchange}][ in vhost {vhost}] match no queue or subscription[ and are {outcome}]",
    advice: "A binding or subscription is missing, or a publisher uses the wrong routing key or topic.",
    adviceFor: {
      lavinmq: "If the exchange may be without subscribers, `exclude` it.",
      rabbitmq: "If the exchange may be without subscribers, `exclude` it.",
      solace: "`brokerscope doctor` lists the topics.",
    },
    needs: "each exchange's counters, or a version of the broker that counts this for the node",
  },
  {
    ...ofQueues,
    name: "QueueRefusing",
    forMs: MINUTE,
    unit: "count",
    suspects: "publishing",
    inhibitedBy: ["QueueClosed", "LimitReached"],
    exports: derived.queueRefusing,
    condition: (tuning) =>
      eachQueue(queuesOf(derived.queueRefusing, tuning), 0, {
        concerns: CONCERNS.trouble | CONCERNS.limited,
        canEvaluate: (ledger) => ledger.knowsSettings || ledger.readsCounters,
        value: (queue) => (queue.isRefusing ? 1 : queue.hasStaleRefusals ? NaN : 0),
        isProven: recentTrouble.isProven,
        remark: countOf("refused"),
      }),
    when: "a queue refuses publishes, or is at a limit at which it would and the broker does not count refusals",
    summary: `${QUEUE} refuses publishes`,
    advice:
      "It is at its limit. A publisher that does not wait for confirmations loses these messages. " +
      "Add consumers, or raise the limit.",
    adviceFor: {
      solace: "`solace_queue_discards_total` gives the reason, which may also be a message that is too big.",
    },
  },
  {
    ...withFallback,
    name: "MessagesDiscarded",
    forMs: MINUTE,
    unit: "count",
    threshold: 0,
    suspects: "publishing",
    exports: derived.discardRate,
    condition: discarding,
    when:
      "a queue drops more messages a second than the threshold at its length limit, for lack of its dead-letter " +
      "target, or because consumers reject more than a quarter of them and it has no such target. For the node: any drop that no queue accounts for, other than by expiry, eliding, a consumer or an operator",
    summary: `{value} messages a second are discarded${IN_QUEUE}[ on {direction}] ({reason})`,
    advice:
      "At a length limit, add consumers, raise the limit, or give the queue a dead-letter target that exists. " +
      "If the queue is meant to keep only the latest messages, `exclude` it.",
    adviceFor: {
      solace: "`transmit_congestion` is a slow subscriber, and for `spool` the event log names the queue or quota.",
    },
  },
  {
    ...ofQueues,
    name: "MessagesExpiring",
    forMs: 2 * MINUTE,
    unit: "share",
    threshold: 0.1,
    exports: derived.expiredRatio,
    condition: (tuning) =>
      eachQueue(queuesOf(derived.expiredRatio, tuning), tuning.threshold, {
        ...recentTrouble,
        canEvaluate: canRuleOut("expired"),
        value: lostShare("expired"),
        remark: countOf("expired"),
      }),
    when: "a queue that has or had consumers loses more than this share of its messages to their TTL",
    summary: `${QUEUE} loses {value} of its messages to their TTL`,
    advice: "Its consumers are too slow or have stopped. Add some, or lengthen the TTL.",
  },
  {
    ...ofQueues,
    name: "DeadLettering",
    forMs: 2 * MINUTE,
    unit: "share",
    threshold: MAX_REJECTED_SHARE,
    inhibitedBy: ["MessagesExpiring", "RetriesExhausted"],
    exports: derived.deadLetteredRatio,
    condition: (tuning) =>
      eachQueue(queuesOf(derived.deadLetteredRatio, tuning), tuning.threshold, {
        ...recentTrouble,
        canEvaluate: canRuleOut("expired", "overflowed", "rejected", "exhausted"),
        value: lostShare("deadLettered"),
        remark: (queue) => `, most of them ${mainCauseOf(queue)}`,
      }),
    when: "a queue that has or had consumers dead-letters more than this share of its messages",
    summary: `${QUEUE} dead-letters {value} of its messages`,
    advice: "Read a few of them in the dead-letter queue, and the consumers' logs, to see why they fail.",
  },
  {
    ...withFallback,
    name: "RedeliveryHigh",
    forMs: 15 * MINUTE,
    unit: "share",
    threshold: 0.1,
    suspects: "redelivering",
    exports: derived.redeliveryRatio,
    condition: redelivering,
    when: "more than this share of a queue's deliveries are redeliveries, or else of the node's",
    summary: `{value} of deliveries are redeliveries${IN_QUEUE}`,
    advice:
      "A consumer rejects in a loop. Set a delivery limit with a dead-letter target, or back off before rejecting.",
  },
  {
    ...withFallback,
    name: "RetriesExhausted",
    forMs: MINUTE,
    unit: "count",
    threshold: 0,
    suspects: "redelivering",
    exports: derived.exhaustedRate,
    condition: exhausting,
    when: "more messages a second than the threshold reach their delivery limit, in a queue or else on the node",
    summary: `{value} messages a second reach their delivery limit${IN_QUEUE}`,
    advice: "They are dead-lettered, or dropped if the queue has no target. Find out why consumers fail on them.",
  },
];

const CAUSE_WORDS: Record<Cause, string> = {
  rejected: "rejected by a consumer",
  expired: "at their TTL",
  overflowed: "at its length limit",
  exhausted: "at the delivery limit",
};

function mainCauseOf(queue: Queue): string {
  const causes = Object.keys(CAUSE_WORDS) as Cause[];
  return CAUSE_WORDS[causes.reduce((a, b) => ((queue.recentCount(b) || 0) > (queue.recentCount(a) || 0) ? b : a))];
}
