/**
 * The internal metrics from which src/ledger/ works out each queue's waiting time and lost messages, in addition to
 * `broker.queue.depth`, `.messages.ready`, `.messages.unacked`, `.consumers`, `.unhealthy` and `.info`. The code for
 * each broker reports the broker's own numbers and infers nothing. A value that the broker does not provide is left
 * out, and is treated as unknown.
 *
 * None of these metrics is exported. A series about a queue has exactly the labels of that queue's
 * `broker.queue.depth`, and is ignored unless this node reports that depth.
 */
import type { Metric } from "../model/metric.js";

function input(name: string, unit: string, help: string): Metric {
  // Even the counters are declared as gauges, so that the gateway does not compensate for their resets. The code that
  // reads a counter must see it fall to know that it was reset.
  return { name: `ledger.${name}`, kind: "gauge", unit, help, hidden: true };
}

const MESSAGES = "{message}";

/**
 * The counters of one queue, each for the whole queue across all nodes of its cluster. A counter may start at any value
 * and may be reset. All the counters of a queue must be reported together. If two endpoints of the broker report the
 * same queue, the endpoint that also gives `queueReading.depth` is used.
 */
export const queueCounters = {
  published: input(
    "published",
    MESSAGES,
    "Messages put into the queue. It may miss some, as RabbitMQ misses those that arrive by dead-lettering or MQTT.",
  ),
  consumed: input(
    "consumed",
    MESSAGES,
    "Messages acknowledged, plus those delivered or fetched without acknowledgement. Rejections do not count.",
  ),
  delivered: input("delivered", MESSAGES, "Every delivery and every successful `basic.get`, redeliveries included."),
  redelivered: input("redelivered", MESSAGES, "Deliveries of a message that was delivered before."),
  polls: input("polls", "{request}", "Calls of `basic.get`, with those that found nothing if the broker counts them."),
  rejected: input("rejected", MESSAGES, "Rejections by consumers, with or without requeueing."),
  expired: input("expired", MESSAGES, "Messages that reached their TTL, whether dropped or dead-lettered."),
  exhausted: input(
    "exhausted",
    MESSAGES,
    "Messages that reached the delivery limit, whether dropped or dead-lettered.",
  ),
  overflowed: input(
    "overflowed",
    MESSAGES,
    "Messages pushed out by the length limit, whether dropped or dead-lettered.",
  ),
  deleted: input("deleted", MESSAGES, "Messages that an operator deleted."),
  deadLettered: input(
    "dead_lettered",
    MESSAGES,
    "Messages moved to a dead-letter target, for any reason. They also count as expired, exhausted and so on.",
  ),
  refused: input("refused", MESSAGES, "Publishes that the queue refused. They are not part of `published`."),
} as const;

export type QueueCounter = keyof typeof queueCounters;

/**
 * Values that accompany one sample of a queue's counters, such as the queue's depth at that moment. They must be
 * reported together with the counters.
 */
export const queueReading = {
  depth: input(
    "reading.depth",
    MESSAGES,
    "Ready plus unacked messages, from the same reply as the counters. Without it, the latest `broker.queue.depth` is used.",
  ),
  unacked: input("reading.unacked", MESSAGES, "Unacked messages, from the same reply as the counters."),
  time: input(
    "reading.time",
    "ms",
    "`clock.monotonic()` when the counters were read. Needed only by a source that repeats an earlier reading.",
  ),
  uncountedConsumers: input(
    "reading.uncounted_consumers",
    "{consumer}",
    "Consumers that move none of the queue's counters, such as those of MQTT and AMQP 1.0 on RabbitMQ. Absent means 0.",
  ),
  uncountedProgress: input(
    "reading.uncounted_progress",
    "",
    "Any figure that changes when those consumers settle a message, and is constant while they settle none.",
  ),
} as const;

/**
 * Metrics that describe how a broker counts, for example how old its statistics may be. They have no queue labels, and
 * must be reported together with the queue counters that they describe.
 */
export const counting = {
  zeroIfAbsent: input(
    "counting.zero_if_absent",
    "",
    "1 for each `counter` (a key of `queueCounters`) that is 0, not unknown, for a queue that was read and has no series of it.",
  ),
  everyQueue: input(
    "counting.every_queue",
    "",
    "1 if every queue was read. Otherwise a queue was read only if it has a counter or a `queueReading.depth`.",
  ),
  delay: input(
    "counting.delay",
    "s",
    "How far the broker's counters and depths may lag behind the truth: RabbitMQ's `collect_statistics_interval`. Absent means 0.",
  ),
  publishedIncludesRefused: input(
    "counting.published_includes_refused",
    "",
    "1 if `published` also counts the publishes that a full queue refused, as RabbitMQ's does.",
  ),
} as const;

/**
 * The settings that are in effect for a queue, from its arguments and policies. A queue has a series only for the
 * settings that it has. Any endpoint may report them, at any interval.
 */
export const queueSettings = {
  maxLength: input("settings.max_length", MESSAGES, "The most ready messages that the queue holds."),
  maxBytes: input("settings.max_bytes", "By", "The most bytes that the queue holds; on Solace, its quota."),
  bytes: input("settings.bytes", "By", "The bytes that count against `maxBytes` now. Needed only beside `maxBytes`."),
  refusesWhenFull: input(
    "settings.refuses_when_full",
    "",
    "1 if the queue refuses publishes at its limit. Absent if it drops its oldest message.",
  ),
  messageTtl: input("settings.message_ttl", "s", "The TTL that the queue gives its messages."),
  deliveryLimit: input(
    "settings.delivery_limit",
    "{delivery}",
    "The most redeliveries of a message, defaults included.",
  ),
  deadLetters: input(
    "settings.dead_letters",
    "",
    "1 if the queue has a dead-letter exchange or queue. 0 if it names one that is known to be missing or to route nowhere.",
  ),
  deadLetterRoute: input(
    "settings.dead_letter_route",
    "",
    "1 for each queue of the same vhost, in the extra label `target`, that this queue's dead letters can reach. Report these for the queues of all nodes.",
  ),
  internal: input("settings.internal", "", "1 for a queue of the broker's own whose messages wait by design."),
  standby: input("settings.standby", "", "1 for a replica that clients cannot use, as in a standby Message VPN."),
  oldestAge: input(
    "settings.oldest_age",
    "s",
    "The age of the oldest ready message when the collection was committed, where the broker tells it.",
  ),
  /** Unlike the other settings, this metric has one series for the whole broker, without labels. */
  listedTime: input(
    "settings.listed_time",
    "ms",
    "`clock.monotonic()` when the settings of every queue were last listed. Absent while some vhost is hidden.",
  ),
} as const;

/**
 * The labels that identify a client. `id` is unique to the client. `name`, `user` and `address` are set where they are
 * known, and are shown when an alert names the clients that caused it.
 */
export const CLIENT_LABELS = ["id", "name", "user", "address"] as const;

/**
 * Metrics with a series for each consumer, channel or Solace flow that holds unacked messages of a queue on this node.
 * The labels are those of the queue, plus `CLIENT_LABELS`. A channel whose unacked messages cannot be tied to a single
 * queue must be left out.
 */
export const holders = {
  unacked: input("holder.unacked", MESSAGES, "Messages that it holds."),
  settled: input(
    "holder.settled",
    "",
    "Any figure that changes when it acknowledges a message, and is constant while it acknowledges none.",
  ),
  /** This metric has one series for the whole node, without labels. */
  listedTime: input(
    "holder.listed_time",
    "ms",
    "`clock.monotonic()` when the holders were last listed. Report it also when there are none.",
  ),
} as const;

/**
 * Metrics about the clients of this node that have the most connections, channels or queues open. About twenty clients
 * for each of the three are enough.
 */
export const clients = {
  /**
   * The labels are `kind` (`connections`, `channels` or `queues`), `CLIENT_LABELS`, and `vhost` where there is one. For
   * `connections`, a client is all the connections of one user from one host. Otherwise it is one connection.
   */
  open: input("client.open", "", "How many of `kind` the client has open."),
  /** This metric has one series for the whole node, without labels. */
  listedTime: input(
    "client.listed_time",
    "ms",
    "`clock.monotonic()` when the clients were last listed. Report it also when there are none.",
  ),
} as const;

/**
 * Some counters have a series only once they have risen. Each of these unlabelled gauges says that one such counter is
 * being collected, so that a missing series means 0 and not unknown.
 */
export const watching = {
  exchanges: input("watching.exchanges", "", "1 while `broker.exchange.messages.unroutable` covers every exchange."),
  logins: input("watching.logins", "", "1 while `broker.logins.refused` covers every refused login."),
} as const;
