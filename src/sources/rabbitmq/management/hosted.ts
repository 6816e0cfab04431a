/** The figures of a cluster that offers only its management port, under the names that its metrics would have. */
import * as z from "zod";
import { broker } from "../../../catalog/broker.js";
import type { Labels, Metric } from "../../../model/metric.js";
import type { Collection } from "../../../store/collection.js";
import { utilization } from "../../amqp/dialect.js";
import { getObject, listItems, numberAt, textAt, type Ask } from "../../amqp/management/api.js";
import type { Item } from "../../shared/json-list.js";
import type { Queue } from "../../amqp/management/queue-listing.js";
import type { CounterRepair } from "../../shared/counter-repair.js";
import type { RabbitmqConfig } from "../config.js";
import { mixesDrops, type MqttDrops } from "../mqtt-drops.js";
import { listChannelDrops, mqttPorts } from "./channel-drops.js";

type Field = readonly [Metric, string, Labels?];

const MESSAGE_STATS: readonly Field[] = [
  [broker.published, "publish"],
  [broker.delivered, "deliver_get"],
  [broker.redelivered, "redeliver"],
  [broker.acknowledged, "ack"],
  [broker.confirmed, "confirm"],
  [broker.unroutable, "return_unroutable", { outcome: "returned" }],
  [broker.unroutable, "drop_unroutable", { outcome: "dropped" }],
];
/** By section of `/api/overview`. */
export const OVERVIEW: Readonly<Record<string, readonly Field[]>> = {
  message_stats: MESSAGE_STATS,
  queue_totals: [
    [broker.ready, "messages_ready"],
    [broker.unacked, "messages_unacknowledged"],
  ],
  object_totals: [
    [broker.connections, "connections"],
    [broker.channels, "channels"],
    [broker.consumers, "consumers"],
    [broker.queues, "queues"],
  ],
  churn_rates: [
    [broker.connectionsOpened, "connection_created"],
    [broker.connectionsClosed, "connection_closed"],
    [broker.channelsOpened, "channel_created"],
    [broker.channelsClosed, "channel_closed"],
    [broker.queuesOpened, "queue_created"],
    [broker.queuesClosed, "queue_deleted"],
  ],
};
const COUNTERS = new Set(
  Object.values(OVERVIEW)
    .flatMap((fields) => fields.map(([metric]) => metric))
    .filter(({ kind }) => kind === "counter"),
);
const QUEUE_GAUGES: readonly Field[] = [
  [broker.queueDepth, "messages"],
  [broker.queueReady, "messages_ready"],
  [broker.queueUnacked, "messages_unacknowledged"],
  [broker.queueConsumers, "consumers"],
];
const QUEUE_COUNTERS: readonly Field[] = [
  [broker.queueDelivered, "deliver_get"],
  [broker.queueRedelivered, "redeliver"],
  [broker.queueAcknowledged, "ack"],
];
const NODE_COLUMNS =
  "name,running,uptime,mem_used,mem_limit,mem_alarm,fd_used,fd_total,disk_free,disk_free_limit,disk_free_alarm";
export const FIGURE_COLUMNS = `${QUEUE_GAUGES.map(([, key]) => key).join(",")},message_stats`;

const overview = z.looseObject({ rabbitmq_version: z.string(), disable_stats: z.boolean().optional() });

/** The totals are sums over the nodes that are running, so they have no start, and each fall adds zero. */
export function askTotals({ type, cluster }: RabbitmqConfig, repair: CounterRepair, drops: MqttDrops): Ask {
  let isCluster = cluster !== undefined;
  return async (call, out) => {
    const body = await getObject(call, "/api/overview", overview);
    // A user without the tag `monitoring` may not list them.
    const nodes = await listItems(call, `/api/nodes?columns=${NODE_COLUMNS}`, [401, 403]);
    isCluster ||= (nodes?.length ?? 0) > 1;
    out.role = isCluster ? "peer" : "standalone";
    out.add(broker.info, 1, { "broker.system": type, "broker.version": body.rabbitmq_version });
    for (const [section, fields] of Object.entries(OVERVIEW)) {
      // With statistics on, what has not happened yet is left out of its section.
      const unsaid = body.disable_stats || body[section] === undefined ? undefined : 0;
      for (const [metric, key, labels] of fields) out.add(metric, numberAt(body, section, key) ?? unsaid, labels);
    }
    repair.apply(out, COUNTERS, undefined);
    if (mixesDrops(body.rabbitmq_version)) {
      const ports = mqttPorts(body.listeners);
      drops.split(out, broker.unroutable, ports.length > 0, undefined);
      await drops.settle(out, () => listChannelDrops(call, ports));
    }
    reportWorstNode(out, nodes?.filter(({ running }) => running !== false) ?? []);
  };
}

/** One node that runs short blocks all, so each figure is that of the node where it is worst. */
function reportWorstNode(out: Collection, nodes: readonly Item[]): void {
  const highest = (figure: (node: Item) => number | undefined): number | undefined => {
    const known = nodes.flatMap((node) => figure(node) ?? []);
    return known.length > 0 ? Math.max(...known) : undefined;
  };
  const used = (limit: string, part: string, whole: string): void =>
    out.add(
      broker.limitUtilization,
      highest((node) => utilization(numberAt(node, part), numberAt(node, whole))),
      { limit },
    );
  used("memory_watermark", "mem_used", "mem_limit");
  used("file_descriptors", "fd_used", "fd_total");
  out.add(
    broker.memoryResident,
    highest((node) => numberAt(node, "mem_used")),
  );
  const oldestMs = highest((node) => numberAt(node, "uptime"));
  out.add(broker.uptime, oldestMs && oldestMs / 1000);
  for (const [kind, key] of Object.entries({ memory: "mem_alarm", disk: "disk_free_alarm" })) {
    out.add(
      broker.alarm,
      highest((node) => (typeof node[key] === "boolean" ? Number(node[key]) : undefined)),
      { kind },
    );
  }
  const headroom = (node: Item): number =>
    (numberAt(node, "disk_free") ?? NaN) - (numberAt(node, "disk_free_limit") ?? 0);
  const [fullest] = nodes.filter((node) => !Number.isNaN(headroom(node))).sort((a, b) => headroom(a) - headroom(b));
  out.add(broker.diskAvailable, numberAt(fullest, "disk_free"));
  out.add(broker.diskFloor, numberAt(fullest, "disk_free_limit"));
}

/** All that is kept of a queue, in the order of the tables above. */
export interface QueueFigures {
  readonly labels: Labels;
  readonly type: string | undefined;
  readonly values: readonly (number | undefined)[];
}

export function figuresOf(queue: Queue): QueueFigures {
  const gauges = QUEUE_GAUGES.map(([, key]) => numberAt(queue, key));
  const counters = QUEUE_COUNTERS.map(([, key]) => numberAt(queue, "message_stats", key));
  return {
    labels: { vhost: queue.vhost, queue: queue.name },
    type: textAt(queue, "type"),
    values: [...gauges, ...counters],
  };
}

const QUEUE_METRICS = [...QUEUE_GAUGES, ...QUEUE_COUNTERS].map(([metric]) => metric);

export function reportQueue(out: Collection, { labels, type, values }: QueueFigures): void {
  const labelSet = out.labelSet(labels);
  QUEUE_METRICS.forEach((metric, at) => out.add(metric, values[at], labelSet));
  if (type) out.add(broker.queueInfo, 1, { ...labels, queue_type: type });
}
