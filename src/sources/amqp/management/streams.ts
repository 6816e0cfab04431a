/**
 * Before 4.1, RabbitMQ's metrics do not tell a stream from a classic queue. The management API does, and its word joins
 * the `broker.queue.info` that the next reply of metrics gives, so that a stream has one such series.
 */
import type { AmqpConfig } from "../config.js";
import { broker } from "../../../catalog/broker.js";
import type { Metric } from "../../../model/metric.js";
import type { Resource } from "../../../store/resource.js";
import type { QueueName } from "./queue-names.js";

/** The checks see it at once, and no exporter does. */
const listed: Metric = { ...broker.queueInfo, hidden: true };

/** What to mark a stream with: the metric itself only where the broker's metrics give no `broker.queue.info`. */
export function streamMark({ type, families }: AmqpConfig): Metric {
  return type === "rabbitmq" && (families?.includes("ra_metrics") ?? true) ? listed : broker.queueInfo;
}

export function listedStreams({ tables }: Resource): QueueName[] {
  return tables.flatMap(({ live, labelSets, series }) =>
    live.runs
      .filter(({ entry }) => entry.metric === listed)
      .flatMap(({ from, to }) => [...live.order.subarray(from, to)])
      .map((id) => labelSets.labels(series.data.second[id]!))
      .map(({ vhost = "", queue = "" }) => ({ vhost, name: queue })),
  );
}
