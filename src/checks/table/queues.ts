/** Checks on queues: their state, their consumers, how long their messages wait, and the direction of their depth. */
import { broker } from "../../catalog/broker.js";
import { derived } from "../../catalog/checks.js";
import { events } from "../../catalog/events.js";
import { ledgerMetrics } from "../../catalog/ledger.js";
import { internalQueues } from "../../catalog/solace.js";
import { GROWTH_SPAN_SECONDS } from "../../ledger/backlog.js";
import { CONCERNS } from "../../ledger/concerns.js";
import { Ledger } from "../../ledger/ledger.js";
import type { Queue } from "../../ledger/queue.js";
import { formatElapsed } from "../../model/format.js";
import type { Metric } from "../../model/metric.js";
import { globPattern } from "../../model/patterns.js";
import { BROKERS, MANAGEMENT, PASSIVE, type Check, type Tuning } from "../check.js";
import { above, eachAbove, unlessPresent, type Condition } from "../conditions.js";
import { aggregate, MINUTE } from "../promql.js";
import { eachQueue, NOT_APPLICABLE } from "../queue-condition.js";
import { readyByDesign, UNLESS_HOLDING, UNLESS_KEEPING } from "../queue-holding.js";
import { firstOf, level, minus } from "../readings.js";
import { Selector } from "../selector.js";
import { change } from "../trends.js";
import type { View } from "../view.js";
import { formatCount, nameOf } from "../wording.js";

const TREND_MS = 15 * MINUTE;
export const QUEUE = "Queue {queue}[ ({queue_type})] in vhost {vhost}";
export const COUNTERS = "each queue's counters, which `management` gives";
const DEPTHS = "the family `queue_coarse_metrics`";
const QUEUE_STATES = "`management` on LavinMQ; on Solace, an account that sees every VPN";
const REOPEN =
  "LavinMQ confirms and drops what is published to it. Read the cause at `Queue closed due to error` or " +
  "`closing message store` in the log, move away any damaged file that it names, then run `lavinmqctl restart_queue`.";
const KEEP_UP = "Consumers are not keeping up. Add some or raise their prefetch, and bound the queue by length or age.";

/**
 * Names that the queue checks skip: the empty name of the series that sums the queues beyond `queues.max`, and Solace's
 * replay, config-sync and partition queues, which hold no backlog of their own.
 */
const NO_QUEUES = ["", ...internalQueues.replay, ...internalQueues.configSync, ...internalQueues.partitions];
/** It is ordinary for an MQTT client to be away while its session keeps its messages. */
const MQTT_SESSIONS = ["mqtt-subscription-*", "amq.mqtt-*", "mqtt.*"];

const closedInLog = level(events.state, { by: ["queue", "vhost"], where: { event: "queue_closed" } });
/**
 * This metric is present when the management API reports queue states. The QueueClosed check then covers closed queues,
 * so the check based on the log is turned off.
 */
const polledStates = new Selector(broker.queuesUnhealthy);
const consumers = aggregate("max", new Selector(broker.queueConsumers).promql);
const ready = level(broker.ready);
const readyGrowth = change(firstOf(minus(ready, readyByDesign), ready), TREND_MS);
const unackedGrowth = change(level(broker.unacked), TREND_MS);

export function queuesOf(
  metric: Metric,
  { exclude }: Pick<Tuning, "exclude">,
  leftOut = NO_QUEUES,
  where = {},
): Selector {
  return new Selector(metric, { where, not: { queue: globPattern([...leftOut, ...exclude]) } });
}

/** Builds a Prometheus rule that compares the selected series with the threshold, followed by the PromQL in `terms`. */
function aboveAnd(threshold: number, ...terms: string[]): (selector: Selector) => string {
  return ({ promql }) => [`${aggregate("max", promql)} > ${threshold}`, ...terms].join(" ");
}

function inState(state: string): Check["condition"] {
  return (tuning) =>
    eachAbove(queuesOf(broker.queueUnhealthy, tuning, [""], { state }), 0, {
      whenAbsent: "false",
      canEvaluate: (view) => view.has(broker.queuesUnhealthy) || view.has(broker.queueUnhealthy),
    });
}

function withoutConsumers(tuning: Tuning): Condition {
  const leftOut = [...NO_QUEUES, ...MQTT_SESSIONS, ...internalQueues.unread];
  return eachQueue(queuesOf(broker.queueReady, tuning, leftOut), tuning.threshold, {
    concerns: CONCERNS.unattended,
    value(queue) {
      const { ready, consumers } = queue;
      return consumers > 0 || ready <= tuning.threshold || queue.holding ? 0 : ready + consumers;
    },
    needsFor: () => "the family `queue_consumer_count`",
    // After the gateway restarts, a queue whose poller or batch job is overdue looks as if it had only just begun to
    // wait. Its alert is therefore resolved only once a client has been seen to consume.
    isProven: (queue) => queue.wasServed || (queue.holding !== "polled" && queue.holding !== "batch"),
    remark({ usualConsumeGap: gap, usage }) {
      if (usage === "dead-letter") return "; it is a dead-letter queue, and is growing";
      return gap > 0 ? `; it usually waits at most ${formatElapsed(gap * 1000)}` : "";
    },
    promql: aboveAnd(tuning.threshold, `and ${consumers} == 0`, UNLESS_HOLDING),
  });
}

function stuck(tuning: Tuning): Condition {
  const { threshold } = tuning;
  return eachQueue(queuesOf(ledgerMetrics.stuckTime, tuning), threshold, {
    concerns: CONCERNS.still,
    value: (queue) => (queue.consumers === 0 || queue.keepsByDesign ? 0 : queue.stuckTime + 0 * queue.consumers),
    needsForAll: (ledger) => (ledger.readsCounters ? undefined : COUNTERS),
    needsFor: (queue) =>
      queue.timeWithoutFall > threshold ? "counters that show whether its consumers settle messages" : undefined,
    isProven: (queue) => queue.hasMoved || queue.consumers === 0,
    promql: aboveAnd(threshold, `and ${consumers} > 0`, UNLESS_KEEPING),
  });
}

function silent(tuning: Tuning): Condition {
  const isAdaptive = Number.isNaN(tuning.threshold);
  return eachQueue(queuesOf(derived.queueSilentTime, tuning), isAdaptive ? 0 : tuning.threshold, {
    concerns: isAdaptive ? CONCERNS.silent : undefined,
    canEvaluate: (ledger) => ledger.readsCounters,
    value(queue) {
      const { silentTime } = queue;
      if (!isAdaptive)
        return queue.settings.keeps === "standby" || queue.settings.keeps === "internal" ? 0 : silentTime;
      return silentTime > queue.silenceAllowance || Number.isNaN(silentTime) ? silentTime : 0;
    },
    isProven: (queue) => queue.hasSeenArrival && !(queue.silentTime > queue.watchedTime),
    remark: ({ usualArrivalGap: gap }) => (gap > 0 ? `; the longest usual gap is ${formatElapsed(gap * 1000)}` : ""),
  });
}

function namingGrowingQueue(condition: Condition): Condition {
  const gain = (queue: Queue): number => (queue.growthRate > 0 && !queue.keepsByDesign ? queue.growthRate : NaN);
  const remarkOf = (view: View): string => {
    const [queue] = Ledger.of(view.resource)?.top(1, gain, CONCERNS.backlog) ?? [];
    return queue ? `; ${nameOf(queue.labels)} gains ${formatCount(queue.growthRate * 60)} a minute` : "";
  };
  return {
    ...condition,
    evaluate: (view, open) => ({ ...condition.evaluate(view, open), remarkOf: () => remarkOf(view) }),
  };
}

const ofQueues = { exceptRoles: PASSIVE, perQueue: true, unit: "count" } as const;
const backlog = { ...ofQueues, kinds: BROKERS, severity: "warning" } as const;
const growth = {
  kinds: BROKERS,
  exceptRoles: PASSIVE,
  severity: "warning",
  forMs: 30 * MINUTE,
  fluctuates: true,
  unit: "count",
  threshold: 0,
  needs: "the node's totals",
} as const;

export const queueChecks: readonly Check[] = [
  {
    ...ofQueues,
    name: "QueueClosed",
    kinds: ["lavinmq", "solace"],
    settings: MANAGEMENT,
    severity: "critical",
    forMs: 0,
    atOnce: true,
    condition: inState("closed"),
    when: "a queue is `closed`; on Solace, its ingress is shut down",
    summary: `${QUEUE} is closed`,
    advice: "The queue takes no messages.",
    adviceFor: { lavinmq: REOPEN, solace: "What is published to it is refused until its ingress is enabled." },
    needs: QUEUE_STATES,
  },
  {
    name: "QueueClosedInLog",
    kinds: ["lavinmq"],
    optional: true,
    severity: "critical",
    forMs: 0,
    atOnce: true,
    unit: "count",
    condition: () => unlessPresent(polledStates, above(closedInLog, 0, events.lines)),
    when: "the log has said that a queue was closed, and `management` does not give queue states",
    summary: "The log says that a queue was closed[: {queue}][ in vhost {vhost}]",
    advice: REOPEN,
    needs: "`logs`",
  },
  {
    ...ofQueues,
    name: "QueueUnavailable",
    inhibitedInCluster: ["NodeInMaintenance"],
    kinds: ["rabbitmq"],
    settings: MANAGEMENT,
    clusterWide: true,
    severity: "critical",
    forMs: MINUTE,
    atOnce: true,
    condition: inState("down|minority"),
    when: "a queue is `down` or in a `minority`",
    summary: `${QUEUE} is unavailable ({state})`,
    advice: "Bring back the nodes that hold it. `rabbitmq-queues quorum_status` shows a quorum queue's members.",
    needs: "`management`",
  },
  {
    ...ofQueues,
    name: "QueuePaused",
    kinds: ["lavinmq", "solace"],
    settings: MANAGEMENT,
    severity: "warning",
    forMs: 15 * MINUTE,
    atOnce: true,
    condition: inState("paused"),
    when: "a queue is `paused`; on Solace, its egress is shut down",
    summary: `${QUEUE} is paused`,
    advice: "It takes messages and delivers none. Resume it once the reason has passed.",
    adviceFor: { lavinmq: "Run `lavinmqctl resume_queue`.", solace: "Enable its egress." },
    needs: QUEUE_STATES,
  },
  {
    ...backlog,
    name: "QueueWithoutConsumers",
    forMs: 5 * MINUTE,
    atOnce: true,
    threshold: 0,
    inhibitedBy: ["QueuePaused"],
    condition: withoutConsumers,
    when:
      "a queue has no consumer and more ready messages than the threshold. Left out are streams, delay queues, MQTT " +
      "sessions, dead-letter queues that are not growing, and queues that are polled or emptied in batches as usual",
    summary: `${QUEUE} has {value} ready and no consumer`,
    advice: "Its worker has stopped, cannot connect or was never started. If the queue is meant to wait, `exclude` it.",
    needs: "the families `queue_coarse_metrics` and `queue_consumer_count`",
  },
  {
    ...backlog,
    name: "QueueStuck",
    settings: MANAGEMENT,
    forMs: MINUTE,
    unit: "seconds",
    threshold: 15 * 60,
    valueIsAge: true,
    inhibitedBy: ["QueuePaused", "DeadLettering"],
    suspects: "unacked",
    exports: ledgerMetrics.stuckTime,
    condition: stuck,
    when: "a queue has messages and consumers, yet none has been consumed for longer than the threshold",
    summary: `${QUEUE} has consumers, yet nothing has been consumed from it for {value}`,
    advice:
      "Its consumers hold their prefetch and acknowledge nothing, or requeue the same messages. " +
      "Restart them, and set a consumer timeout and a delivery limit.",
    needs: COUNTERS,
  },
  {
    ...backlog,
    name: "QueueLate",
    settings: MANAGEMENT,
    forMs: MINUTE,
    unit: "seconds",
    threshold: "none",
    inhibitedBy: ["QueuePaused"],
    condition: (tuning) =>
      eachQueue(queuesOf(ledgerMetrics.waitTime, tuning), tuning.threshold, {
        concerns: CONCERNS.backlog,
        value: (queue) => (queue.keepsByDesign ? 0 : queue.waitTime),
        needsFor(queue) {
          if (Number.isNaN(queue.readingAge)) return COUNTERS;
          if (!(queue.backlogTime > tuning.threshold)) return undefined;
          return queue.recentCount("refused") > 0 ? "counters that tell refused publishes from a purge" : COUNTERS;
        },
        isProven: (queue) => !queue.mayHaveWaitedLonger,
        promql: aboveAnd(tuning.threshold, UNLESS_KEEPING),
      }),
    when: "the oldest ready message of a queue that is no stream or delay queue has waited longer than the threshold",
    summary: `${QUEUE} has a message that has waited for {value}`,
    advice: "Its consumers are too few or too slow for what arrives. Add some, or find out what slows them.",
    needs: COUNTERS,
  },
  {
    ...backlog,
    name: "QueueWillFill",
    settings: MANAGEMENT,
    forMs: 2 * MINUTE,
    fluctuates: true,
    unit: "seconds",
    threshold: 30 * 60,
    condition: (tuning) =>
      eachQueue(queuesOf(ledgerMetrics.fillTime, tuning), tuning.threshold, {
        concerns: CONCERNS.limited,
        below: true,
        canEvaluate: (ledger) => ledger.knowsSettings,
        value: (queue) => (queue.settings.keeps ? NOT_APPLICABLE : queue.fillTime),
        isProven: (queue) => queue.depth === 0 || queue.watchedTime >= 60,
      }),
    when: "a queue is still growing, and at that rate reaches its limit of length or bytes sooner than the threshold",
    summary: `${QUEUE} will be full in {value}`,
    advice: "It then refuses new messages or drops its oldest. Add consumers, or raise the limit.",
    needs: "each queue's limits, which `management` gives",
  },
  {
    ...backlog,
    name: "QueueSilent",
    settings: MANAGEMENT,
    forMs: MINUTE,
    unit: "seconds",
    threshold: "adaptive",
    valueIsAge: true,
    inhibitedBy: ["PublishersBlocked", "QueueClosed", "QueueRefusing"],
    exports: derived.queueSilentTime,
    condition: silent,
    when:
      "no message has arrived for longer than the threshold. By default that is ten times the queue's longest usual " +
      "gap and at least 10 minutes, for a queue that has consumers and has had regular arrivals",
    summary: `${QUEUE} has received nothing for {value}`,
    advice:
      "Its publisher has stopped, or a binding or subscription has been removed. " +
      "If such pauses are ordinary, `exclude` the queue.",
    needs: COUNTERS,
  },
  {
    ...backlog,
    name: "QueueDeep",
    forMs: MINUTE,
    atOnce: true,
    threshold: "none",
    suspects: "unacked",
    condition: (tuning) =>
      eachQueue(queuesOf(broker.queueDepth, tuning), tuning.threshold, {
        concerns: CONCERNS.backlog,
        value: (queue) => (queue.keepsByDesign ? 0 : queue.depth),
        promql: aboveAnd(tuning.threshold, UNLESS_KEEPING),
      }),
    when: "a queue that is no stream or delay queue holds more messages than the threshold",
    summary: `${QUEUE} holds {value} messages`,
    advice: KEEP_UP,
    needs: DEPTHS,
  },
  {
    ...ofQueues,
    name: "StreamLagging",
    kinds: ["rabbitmq"],
    optional: true,
    settings: { rabbitmq: "management" },
    severity: "warning",
    forMs: MINUTE,
    atOnce: true,
    threshold: "none",
    suspects: "lag",
    condition: (tuning) =>
      eachAbove(queuesOf(broker.streamLag, tuning), tuning.threshold, {
        canEvaluate: (view) => view.has(broker.streamLag),
      }),
    when: "a stream's slowest consumer is more messages behind than the threshold",
    summary: "A consumer of stream {queue} in vhost {vhost} is {value} messages behind",
    advice: "It loses what retention removes before it gets there. Speed it up, or keep the stream's messages longer.",
    needs: "`management`",
  },
  {
    ...growth,
    ...ofQueues,
    name: "QueueFallingBehind",
    threshold: 100,
    inhibitedBy: ["QueuePaused", "QueueWithoutConsumers", "QueueStuck"],
    exports: derived.queueGrowth,
    condition: (tuning) =>
      eachQueue(queuesOf(derived.queueGrowth, tuning, [...NO_QUEUES, ...MQTT_SESSIONS]), tuning.threshold, {
        concerns: CONCERNS.grown,
        canEvaluate(ledger) {
          const waitMs = (GROWTH_SPAN_SECONDS - ledger.trendTime) * 1000;
          return !(waitMs > 0) || { lacks: "history", waitMs };
        },
        value: (queue) => (queue.holding ? 0 : queue.backlogGrowth || 0),
        isProven: (queue) => !Number.isNaN(queue.backlogGrowth) || queue.watchedTime > GROWTH_SPAN_SECONDS,
        promql: aboveAnd(tuning.threshold, UNLESS_KEEPING),
      }),
    when: "even a queue's lowest depth is higher by more than the threshold than its depth 15 minutes earlier",
    summary: `${QUEUE} grew by {value} in 15 minutes`,
    advice: KEEP_UP,
    needs: DEPTHS,
  },
  {
    ...growth,
    name: "QueueGrowing",
    condition: ({ threshold }) => namingGrowingQueue(above(readyGrowth, threshold)),
    when: "the node's ready messages, less those of streams and delay queues, grew by more than the threshold in 15 minutes",
    summary: "Ready messages grew by {value} in 15 minutes",
    advice: KEEP_UP,
  },
  {
    ...growth,
    name: "UnackedGrowing",
    suspects: "unacked",
    condition: ({ threshold }) => above(unackedGrowth, threshold),
    when: "the node's unacknowledged messages grew by more than the threshold in 15 minutes",
    summary: "Unacknowledged messages grew by {value} in 15 minutes",
    advice: "Consumers take messages and do not acknowledge them. Bound their prefetch, and set a consumer timeout.",
  },
];
