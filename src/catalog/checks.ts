import type { Labels, Metric } from "../model/metric.js";
import type { Collection } from "../store/collection.js";
import { broker, gauge, type Mapping } from "./broker.js";

const QUEUE = { labels: ["vhost", "queue"] };

/** The metrics that the checks export in addition to `broker.alert`. */
export const derived = {
  alertSubject: gauge("broker.alert.subject", "", "1 for each queue, limit or other part that a check fires for.", {
    labels: [
      ...[
        "alert",
        "severity",
        "vhost",
        "queue",
        "queue_type",
        "state",
        "limit",
        "disk",
        "kind",
        "part",
        "exchange",
        "user",
      ],
      ...[
        "reason",
        "direction",
        "outcome",
        "source",
        "endpoint",
        "exporter",
        "link",
        "listener",
        "event",
        "peer",
        "notifier",
      ],
    ],
  }),
  alertUnjudged: gauge("broker.alert.unjudged", "", "1 for each check that lacks its input or its history.", {
    labels: ["alert", "severity"],
  }),
  queueGrowth: gauge(
    "broker.queue.growth",
    "{message}",
    "How much the queue's lowest depth has risen in 15 minutes.",
    QUEUE,
  ),
  queueSilentTime: gauge("broker.queue.silent_time", "s", "How long no message has arrived in the queue.", QUEUE),
  queueRefusing: gauge("broker.queue.refusing", "", "1 while the queue refuses publishes.", QUEUE),
  expiredRatio: gauge("broker.queue.expired_share", "1", "The share of the queue's messages that expire.", QUEUE),
  deadLetteredRatio: gauge(
    "broker.queue.dead_lettered_share",
    "1",
    "The share of the queue's messages that it dead-letters.",
    QUEUE,
  ),
  redeliveryRatio: gauge(
    "broker.queue.redelivered_share",
    "1",
    "The share of the queue's deliveries that are redeliveries.",
    QUEUE,
  ),
  discardRate: gauge("broker.queue.discard_rate", "{message}/s", "Messages a second that the queue drops.", {
    labels: ["vhost", "queue", "reason"],
  }),
  exhaustedRate: gauge(
    "broker.queue.exhausted_rate",
    "{message}/s",
    "Messages a second that reach the queue's delivery limit.",
    QUEUE,
  ),
  consumerStuckTime: gauge(
    "broker.consumer.stuck_time",
    "s",
    "How long one of the queue's consumers has held messages and acknowledged none.",
    QUEUE,
  ),
  clientLeaked: gauge("broker.client.leaked", "", "How many of `kind` a client that keeps opening them has open.", {
    labels: ["kind", "user", "vhost"],
  }),
} as const;

export const checkMappings: readonly Mapping[] = [
  {
    metric: broker.alert,
    from: "the checks",
    note: "0 while passing or pending; absent while unjudged, unless an alert is open",
  },
  { metric: derived.alertSubject, from: "the checks", note: "at most 50 for each check and team" },
  { metric: derived.alertUnjudged, from: "the checks" },
  ...Object.entries({
    QueueFallingBehind: derived.queueGrowth,
    QueueSilent: derived.queueSilentTime,
    QueueRefusing: derived.queueRefusing,
    MessagesDiscarded: derived.discardRate,
    MessagesExpiring: derived.expiredRatio,
    DeadLettering: derived.deadLetteredRatio,
    RedeliveryHigh: derived.redeliveryRatio,
    RetriesExhausted: derived.exhaustedRate,
    ConsumerStuck: derived.consumerStuckTime,
    ClientLeaking: derived.clientLeaked,
  }).map(([check, metric]) => ({ metric, from: "the ledger", note: `only while \`${check}\` is pending or firing` })),
];

/** The internal metric that `markIncomplete` writes for the checks to read. It is never exported. */
export const incomplete: Metric = {
  ...gauge("broker.incomplete", "", "1 for each metric of which a successful collection lacks some series."),
  hidden: true,
};

/**
 * Tells the checks that a collection which succeeds lacks some or all series of `metric`. An alert whose series is
 * missing then stays open instead of ending as "deleted", and a check that cannot be evaluated shows `needs`.
 * @param metric `undefined` stands for every metric of the endpoint that makes the collection.
 * @param needs What is missing, worded to follow "needs": "a user with the `policymaker` tag, to list shovels".
 * @param subject If given, only the series with these labels is incomplete. Even if that series has a value, the
 * value then resolves no alert.
 */
export function markIncomplete(out: Collection, metric: Metric | undefined, needs: string, subject: Labels = {}): void {
  out.add(incomplete, 1, { ...subject, ...(metric && { metric: metric.name }), needs });
}
