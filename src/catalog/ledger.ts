/**
 * The per-queue metrics that the gateway computes itself, such as waiting time and lost messages. Only the node that
 * reports a queue's depth has these series for the queue.
 */
import { broker, counter, gauge, type Mapping } from "./broker.js";

const MESSAGES = "{message}";
const QUEUE = { labels: ["vhost", "queue"] };
/** The counters of lost messages start when the gateway first sees the queue, and not when the broker starts. */
const LOSS = { ...QUEUE, since: undefined };
const LOSS_BY_REASON = { labels: ["vhost", "queue", "reason"], since: undefined };

export const ledgerMetrics = {
  waitTime: gauge(
    "broker.queue.wait_time",
    "s",
    "How long the oldest ready message has waited, at least. A queue has a series only while that is more than two intervals.",
    QUEUE,
  ),
  fillTime: gauge("broker.queue.fill_time", "s", "Time until a growing queue reaches its own limit.", QUEUE),
  drainTime: gauge(
    "broker.queue.drain_time",
    "s",
    "Time until the queue is empty at the rate of the last few minutes; absent unless it is shrinking.",
    QUEUE,
  ),
  stuckTime: gauge(
    "broker.queue.stuck_time",
    "s",
    "How long the queue has been seen to hold messages with none consumed.",
    QUEUE,
  ),
  expired: counter("broker.queue.messages.expired", MESSAGES, "Messages that were dropped at their TTL.", LOSS),
  discarded: counter(
    "broker.queue.messages.discarded",
    MESSAGES,
    "Messages that were dropped for another reason: `maxlen`, `rejected` or `delivery_limit`.",
    LOSS_BY_REASON,
  ),
  deadLettered: counter(
    "broker.queue.messages.dead_lettered",
    MESSAGES,
    "Messages that went to the queue's dead-letter target: `expired`, `maxlen`, `rejected` or `delivery_limit`.",
    LOSS_BY_REASON,
  ),
  refused: counter("broker.queue.messages.refused", MESSAGES, "Publishes that the queue refused.", LOSS),
  lossesAttributed: gauge(
    "broker.losses.attributed",
    "",
    "1 if the gateway has found, or is still finding, the queues behind the node's recent losses for `maxlen` or `delivery_limit`. 0 if it cannot.",
    { labels: ["reason"] },
  ),
} as const;

const BALANCE = "the queue's balance";
const ONCE_RISEN = "A series appears with its first message.";

export const ledgerMappings: readonly Mapping[] = [
  { metric: ledgerMetrics.waitTime, from: "the queue's arrivals and depth" },
  { metric: ledgerMetrics.fillTime, from: "the queue's depth and limits" },
  { metric: ledgerMetrics.drainTime, from: "the queue's depth", note: "The 50 deepest queues." },
  {
    metric: ledgerMetrics.stuckTime,
    from: "the queue's depth and counters",
    note: "The 50 deepest queues, and those that `QueueStuck` holds for.",
  },
  { metric: ledgerMetrics.expired, from: BALANCE, note: ONCE_RISEN },
  { metric: ledgerMetrics.discarded, from: BALANCE, note: ONCE_RISEN },
  { metric: ledgerMetrics.deadLettered, from: BALANCE, note: ONCE_RISEN },
  { metric: ledgerMetrics.refused, from: BALANCE, note: ONCE_RISEN },
  {
    metric: ledgerMetrics.lossesAttributed,
    from: "the node's totals and the queues' balances",
    note: "Present for 5 to 10 minutes after a loss.",
  },
  { metric: broker.queueFull, from: "the queue's depth and limits" },
  { metric: broker.queueHolding, from: "the queue's settings and what is usual for it" },
];
