/** Checks on queues: their state, their consumers and the direction of their depth. */
import { broker, unexported } from "../../catalog/broker.js";
import { derived } from "../../catalog/checks.js";
import { events } from "../../catalog/events.js";
import type { Metric } from "../../model/metric.js";
import { globPattern } from "../../model/patterns.js";
import { BROKERS, MANAGEMENT, PASSIVE, type Check, type Tuning } from "../check.js";
import { above, eachAbove, unlessPresent, type Condition } from "../conditions.js";
import { MINUTE } from "../promql.js";
import { growth as queueGrowth, NO_QUEUES, QueueWatch, stood } from "../queue-watch.js";
import { firstOf, level, minus } from "../readings.js";
import { Selector } from "../selector.js";
import { change } from "../trends.js";
import { NO_HISTORY } from "../verdict.js";
import type { View } from "../view.js";
import { readyByDesign } from "../waiting.js";
import { formatCount, nameOf } from "../wording.js";
import { SOLACE_UNREAD } from "./solace-queues.js";
import { unlessInDoubt } from "./unless-in-doubt.js";

const TREND_MS = 15 * MINUTE;
const QUEUE = "Queue {queue}[ ({queue_type})] in vhost {vhost}";
const QUEUE_STATES = "`management` on LavinMQ; on Solace, an account that sees every VPN";
const REOPEN =
  "LavinMQ confirms and drops what is published to it. Read the cause at `Queue closed due to error` or " +
  "`closing message store` in the log, move away any damaged file that it names, then run `lavinmqctl restart_queue`.";
const KEEP_UP = "Consumers are not keeping up. Add some or raise their prefetch, and bound the queue by length or age.";
/** It is ordinary for an MQTT client to be away while its session keeps its messages. */
const MQTT_SESSIONS = ["mqtt-subscription-*", "amq.mqtt-*", "mqtt.*"];

const closedInLog = level(events.state, { by: ["queue", "vhost"], where: { event: "queue_closed" } });
/** Where queue states are polled, QueueClosed has the last word. */
const polledStates = new Selector(broker.queuesUnhealthy);
const ready = level(broker.ready);
const readyGrowth = change(firstOf(minus(ready, readyByDesign), ready), TREND_MS);
const unackedGrowth = change(level(broker.unacked), TREND_MS);

function queuesOf(metric: Metric, { exclude }: Tuning, leftOut = NO_QUEUES, where = {}): Selector {
  return new Selector(metric, { where, not: { queue: globPattern([...leftOut, ...exclude]) } });
}

function inState(state: string): Check["condition"] {
  return (tuning) =>
    eachAbove(queuesOf(broker.queueUnhealthy, tuning, [""], { state }), 0, {
      whenAbsent: "false",
      canEvaluate: (view) => view.has(broker.queuesUnhealthy) || view.has(broker.queueUnhealthy),
    });
}

function namingGrowingQueue(condition: Condition): Condition {
  const remarkOf = (view: View): string => {
    const queue = QueueWatch.of(view).fastestGrowing(view);
    return queue ? `; ${nameOf(queue.labels)} gains ${formatCount(queue.perSecond * 60)} a minute` : "";
  };
  return {
    ...condition,
    evaluate: (view, open) => ({ ...condition.evaluate(view, open), remarkOf: () => remarkOf(view) }),
  };
}

function holdsNothing(view: View): boolean {
  return view.value(broker.ready) === 0 && view.value(broker.unacked) === 0;
}

const eachQueue = { exceptRoles: PASSIVE, perQueue: true, unit: "count" } as const;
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
    ...eachQueue,
    name: "QueueClosed",
    kinds: ["lavinmq", "solace"],
    settings: MANAGEMENT,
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
    atOnce: true,
    unit: "count",
    condition: () => unlessPresent(polledStates, above(closedInLog, 0, events.lines)),
    when: "the log has said that a queue was closed, and `management` does not give queue states",
    summary: "The log says that a queue was closed[: {queue}][ in vhost {vhost}]",
    advice: REOPEN,
    needs: "`logs`",
  },
  {
    ...eachQueue,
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
    ...eachQueue,
    name: "QueuePaused",
    kinds: ["lavinmq", "solace"],
    settings: MANAGEMENT,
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
      eachAbove(
        queuesOf(broker.queueReady, tuning, [...NO_QUEUES, ...MQTT_SESSIONS, ...SOLACE_UNREAD]),
        tuning.threshold,
        {
          consumers: "none",
          canEvaluate: (view) => (view.has(broker.queueReady) && view.has(broker.queueConsumers)) || holdsNothing(view),
        },
      ),
    when: "a queue has no consumer and more ready messages than the threshold, and is no stream, delay queue or MQTT session",
    summary: `${QUEUE} has {value} ready and no consumer`,
    advice: "Its worker has died or cannot connect. If it is meant to wait, as a dead-letter queue is, `exclude` it.",
    needs: "the families `queue_coarse_metrics` and `queue_consumer_count`",
  },
  {
    ...eachQueue,
    name: "QueueStuck",
    kinds: BROKERS,
    settings: MANAGEMENT,
    severity: "warning",
    forMs: MINUTE,
    unit: "seconds",
    threshold: 15 * 60,
    valueIsAge: true,
    inhibitedBy: ["QueuePaused"],
    suspects: "unacked",
    exports: derived.queueStuckTime,
    condition: (tuning: Tuning): Condition => {
      const stuck = eachAbove(queuesOf(derived.queueStuckTime, tuning), tuning.threshold, {
        consumers: "some",
        measure: stood,
        canEvaluate: (view) =>
          holdsNothing(view) || (view.has(broker.queueConsumers) && QueueWatch.of(view).canSeeDepartures),
      });
      return unlessInDoubt(stuck, queuesOf(unexported.queueDoubted, tuning), tuning.threshold);
    },
    when: "a queue has consumers, yet no message has left it for longer than the threshold",
    summary: `${QUEUE} has consumers, yet nothing has left it for {value}`,
    advice: "Its consumers hold their prefetch and acknowledge nothing. Restart them, and set a consumer timeout.",
    needs: "`management`, or on a single node each queue's counters",
  },
  {
    ...eachQueue,
    name: "QueueDeep",
    kinds: BROKERS,
    severity: "warning",
    forMs: MINUTE,
    atOnce: true,
    threshold: "none",
    suspects: "unacked",
    condition: (tuning) =>
      eachAbove(queuesOf(broker.queueDepth, tuning), tuning.threshold, {
        exceptWaiting: true,
        canEvaluate: (view) => view.has(broker.queueDepth) || holdsNothing(view),
      }),
    when: "a queue that is no stream or delay queue holds more messages than the threshold",
    summary: `${QUEUE} holds {value} messages`,
    advice: KEEP_UP,
    needs: "the family `queue_coarse_metrics`",
  },
  {
    ...eachQueue,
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
    ...eachQueue,
    name: "QueueFallingBehind",
    threshold: 100,
    exports: derived.queueGrowth,
    condition: (tuning) =>
      eachAbove(queuesOf(derived.queueGrowth, tuning, [...NO_QUEUES, ...MQTT_SESSIONS]), tuning.threshold, {
        measure: queueGrowth,
        exceptWaiting: true,
        canEvaluate: (view) =>
          holdsNothing(view) || (view.has(broker.queueDepth) && (QueueWatch.of(view).knowsGrowth || NO_HISTORY)),
      }),
    when: "even a queue's lowest depth is higher by more than the threshold than its depth 15 minutes earlier",
    summary: `${QUEUE} grew by {value} in 15 minutes`,
    advice: KEEP_UP,
    needs: "the family `queue_coarse_metrics`",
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
