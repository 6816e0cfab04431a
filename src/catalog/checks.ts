import type { Labels, Metric } from "../model/metric.js";
import type { Collection } from "../store/collection.js";
import { broker, gauge, type Mapping } from "./broker.js";

const QUEUE = { labels: ["vhost", "queue"] };

/** What the checks report beside `broker.alert`. */
export const derived = {
  alertSubject: gauge("broker.alert.subject", "", "1 for each queue, limit or other part that a check fires for.", {
    labels: [
      ...["alert", "severity", "vhost", "queue", "queue_type", "state", "limit", "disk", "kind", "part"],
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
  queueStuckTime: gauge(
    "broker.queue.stuck_time",
    "s",
    "How long the queue has been seen to hold messages with none leaving.",
    QUEUE,
  ),
  queueDrainTime: gauge(
    "broker.queue.drain_time",
    "s",
    "Time until the queue is empty at the pace of the last few minutes; absent unless it is shrinking.",
    QUEUE,
  ),
  queueGrowth: gauge(
    "broker.queue.growth",
    "{message}",
    "How much the queue's lowest depth has risen in 15 minutes.",
    QUEUE,
  ),
} as const;

export const checkMappings: readonly Mapping[] = [
  {
    metric: broker.alert,
    from: "the checks",
    note: "0 while passing or pending; absent while unjudged, unless an alert is open",
  },
  { metric: derived.alertSubject, from: "the checks", note: "at most 50 for each check and team" },
  { metric: derived.alertUnjudged, from: "the checks" },
  {
    metric: derived.queueStuckTime,
    from: "the queue's depth and counters",
    note: "the 50 deepest queues, and those that `QueueStuck` holds for",
  },
  { metric: derived.queueDrainTime, from: "the queue's depth", note: "the 50 deepest queues" },
  { metric: derived.queueGrowth, from: "the queue's depth", note: "the queues that `QueueFallingBehind` holds for" },
];

/** The hidden series that `markIncomplete` writes. */
export const incomplete: Metric = {
  ...gauge("broker.incomplete", "", "1 for each metric of which a successful collection lacks some series."),
  hidden: true,
};

/**
 * Tells the checks that a collection which succeeds lacks some or all series of `metric`. An alert whose series is
 * missing then stays open instead of ending as "deleted", and an unjudged check gives this cause.
 * @param metric `undefined` stands for every metric of the endpoint that makes the collection.
 * @param needs Words that follow "needs", such as "a user with the `policymaker` tag, to list shovels".
 * @param subject Limits the mark to the series with these labels. Its value then ends no alert, even if it has one.
 */
export function markIncomplete(out: Collection, metric: Metric | undefined, needs: string, subject: Labels = {}): void {
  out.add(incomplete, 1, { ...subject, ...(metric && { metric: metric.name }), needs });
}
