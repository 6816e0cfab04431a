/** Checks on queues: their state, their consumers and the direction of their depth. */
import { derived } from "../../catalog/checks.js";
import { broker } from "../../catalog/broker.js";
import type { Metric } from "../../model/metric.js";
import { BROKERS, PASSIVE, type Check, type Tuning } from "../check.js";
import { above, eachAbove, unlessPresent } from "../conditions.js";
import { globPattern } from "../../model/patterns.js";
import { MINUTE } from "../promql.js";
import { NO_QUEUES, seesDepartures } from "../queue-watch.js";
import { change, firstOf, level, minus, rate, readyInStreams } from "../readings.js";
import { Selector } from "../selector.js";
import type { View } from "../view.js";

const TREND_MS = 15 * MINUTE;
const QUEUE = "Queue {queue}[ ({queue_type})] in vhost {vhost}";
const QUEUE_STATES = "`management` on LavinMQ; on Solace, an account that sees every VPN";
const REOPEN =
  "LavinMQ confirms and drops what is published to it. Read the cause at `Queue closed due to error` in the log, " +
  "then run `lavinmqctl restart_queue`.";

const closings = rate(broker.events, { where: { event: "queue_closed" } });
/** A user name can forge a line of LavinMQ's log, so the log counts only while queue states are not polled. */
const polledStates = new Selector(broker.queuesUnhealthy);
const ready = level(broker.ready);
const readyGrowth = change(firstOf(minus(ready, readyInStreams), ready), TREND_MS);
const unackedGrowth = change(level(broker.unacked), TREND_MS);

function queuesOf(metric: Metric, { exclude }: Tuning, where = {}): Selector {
  return new Selector(metric, { where, not: { queue: globPattern([...NO_QUEUES, ...exclude]) } });
}

function inState(state: string): Check["condition"] {
  return (tuning) =>
    eachAbove(queuesOf(broker.queueUnhealthy, tuning, { state }), 0, {
      judged: (view) => view.has(broker.queuesUnhealthy) || view.has(broker.queueUnhealthy),
    });
}

function holdsNothing({ resource }: View): boolean {
  return resource.total(broker.ready) === 0 && resource.total(broker.unacked) === 0;
}

const eachQueue = { exceptRoles: PASSIVE, perQueue: true, unit: "count" } as const;
const growth = {
  kinds: BROKERS,
  exceptRoles: PASSIVE,
  severity: "warning",
  forMs: 30 * MINUTE,
  unit: "count",
  threshold: 0,
  needs: "the node's totals",
} as const;

export const queueChecks: readonly Check[] = [
  {
    ...eachQueue,
    name: "QueueClosed",
    kinds: ["lavinmq", "solace"],
    severity: "critical",
    forMs: 0,
    atOnce: true,
    condition: inState("closed"),
    when: "a queue is `closed`; on Solace, its ingress is shut down",
    summary: `${QUEUE} is closed`,
    advice: `${REOPEN} Solace refuses it, until the queue's ingress is enabled.`,
    needs: QUEUE_STATES,
  },
  {
    name: "QueueClosedInLog",
    kinds: ["lavinmq"],
    optional: true,
    severity: "critical",
    forMs: 0,
    unit: "count",
    condition: () => unlessPresent(polledStates, above(closings, 0)),
    when: "the log said in the last five minutes that a queue was closed, and `management` does not give queue states",
    summary: "The log says that a queue was closed",
    advice: REOPEN,
    needs: "`logs`",
  },
  {
    ...eachQueue,
    name: "QueueUnavailable",
    kinds: ["rabbitmq"],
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
    ...eachQueue,
    name: "QueuePaused",
    kinds: ["lavinmq", "solace"],
    severity: "warning",
    forMs: 15 * MINUTE,
    atOnce: true,
    condition: inState("paused"),
    when: "a queue is `paused`; on Solace, its egress is shut down",
    summary: `${QUEUE} is paused`,
    advice:
      "It takes messages and delivers none. Once the reason has passed, run `lavinmqctl resume_queue`, " +
      "or on Solace enable its egress.",
    needs: QUEUE_STATES,
  },
  {
    ...eachQueue,
    name: "QueueWithoutConsumers",
    kinds: BROKERS,
    severity: "warning",
    forMs: 5 * MINUTE,
    atOnce: true,
    threshold: 0,
    condition: (tuning) =>
      eachAbove(queuesOf(broker.queueReady, tuning), tuning.threshold, {
        consumers: "none",
        judged: (view) => (view.has(broker.queueReady) && view.has(broker.queueConsumers)) || holdsNothing(view),
      }),
    when: "a queue that is no stream has no consumer, and more ready messages than the threshold",
    summary: `${QUEUE} has {value} ready and no consumer`,
    advice: "Its worker has died or cannot connect. If it is meant to wait, as a dead-letter queue is, `exclude` it.",
    needs: "the families `queue_coarse_metrics` and `queue_consumer_count`",
  },
  {
    ...eachQueue,
    name: "QueueStuck",
    kinds: BROKERS,
    exceptRoles: [...PASSIVE, "peer"],
    severity: "warning",
    forMs: MINUTE,
    unit: "seconds",
    threshold: 15 * 60,
    condition: (tuning) =>
      eachAbove(queuesOf(derived.queueStuckTime, tuning), tuning.threshold, {
        consumers: "some",
        judged: (view) =>
          (!view.isRoleNew && seesDepartures(view) && view.has(broker.queueConsumers)) || holdsNothing(view),
      }),
    when: "one of the 50 deepest queues has consumers, yet no message has left it for longer than the threshold",
    summary: `${QUEUE} has consumers, yet nothing has left it for {value}`,
    advice: "Its consumers hold their prefetch and acknowledge nothing. Restart them, and set a consumer timeout.",
    needs: "each queue's consumers and counters (on RabbitMQ the family `queue_delivery_metrics`)",
  },
  {
    ...growth,
    name: "QueueGrowing",
    namesGrowingQueue: true,
    condition: ({ threshold }) => above(readyGrowth, threshold),
    when: "the node's ready messages, less those of known streams, grew by more than the threshold in 15 minutes",
    summary: "Ready messages grew by {value} in 15 minutes",
    advice: "Consumers are not keeping up. Add some or raise their prefetch, and bound the queue by length or age.",
  },
  {
    ...growth,
    name: "UnackedGrowing",
    condition: ({ threshold }) => above(unackedGrowth, threshold),
    when: "the node's unacknowledged messages grew by more than the threshold in 15 minutes",
    summary: "Unacknowledged messages grew by {value} in 15 minutes",
    advice: "Consumers take messages and do not acknowledge them. Bound their prefetch, and set a consumer timeout.",
  },
];
