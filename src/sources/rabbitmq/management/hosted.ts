/** Reads a cluster's totals from the management API, for a cluster whose metrics port cannot be reached. */
import * as z from "zod";
import { broker } from "../../../catalog/broker.js";
import type { Labels, Metric } from "../../../model/metric.js";
import type { Collection } from "../../../store/collection.js";
import { utilization } from "../../amqp/dialect.js";
import type { Call } from "../../shared/json-api.js";
import type { Collect } from "../../amqp/management/source.js";
import type { CounterRepair } from "../../shared/counter-repair.js";
import { numberAt, textAt } from "../../shared/json-fields.js";
import type { Item } from "../../shared/json-list.js";
import type { RequestBudget } from "../../shared/request-budget.js";
import type { SourceContext } from "../../source.js";
import type { RabbitmqConfig } from "../config.js";
import { mixesDrops, UnroutableByChannel, type ChannelCount } from "../unroutable.js";
import { warnOfMissingTag } from "./connections.js";
import { NodeList } from "./nodes.js";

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
/** The fields of `/api/overview` that are exported, by section. */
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
const NODE_COLUMNS =
  "name,running,uptime,mem_used,mem_limit,mem_alarm,fd_used,fd_total,disk_free,disk_free_limit,disk_free_alarm";
/** A channel's name is `CLIENT -> ADDRESS:PORT (NUMBER)`. */
const LISTENER_PORT = /:(\d+) \(\d+\)$/;

const overview = z.looseObject({ rabbitmq_version: z.string(), disable_stats: z.boolean().optional() });

/**
 * Collects the cluster's totals from `/api/overview`. Its counters are sums over the nodes that are running, so they
 * have no start time, and the gateway keeps them from falling when a node stops.
 */
export function totalsCollector(
  { type, cluster }: RabbitmqConfig,
  repair: CounterRepair,
  budget: RequestBudget,
  context: SourceContext,
): Collect {
  const nodeList = new NodeList(context.clock, NODE_COLUMNS);
  const unroutable = new UnroutableByChannel(context, budget);
  let isCluster = cluster !== undefined;
  return async (call, out) => {
    const body = await call.object("/api/overview", overview);
    const nodes = await nodeList.read(call);
    if (!nodes) warnOfMissingTag(out, "memory and disk are not watched", broker.limitUtilization, broker.diskAvailable);
    isCluster ||= (nodes?.length ?? 0) > 1;
    out.role = isCluster ? "peer" : "standalone";
    out.add(broker.info, 1, { "broker.system": type, "broker.version": body.rabbitmq_version });
    for (const [section, fields] of Object.entries(OVERVIEW)) {
      // While statistics are on, RabbitMQ leaves out a counter that is still zero.
      const unsaid = body.disable_stats || body[section] === undefined ? undefined : 0;
      for (const [metric, key, labels] of fields) out.add(metric, numberAt(body, section, key) ?? unsaid, labels);
    }
    repair.apply(out, COUNTERS, undefined);
    if (mixesDrops(body.rabbitmq_version)) {
      const ports = mqttPorts(body.listeners);
      let dropped = 0;
      out.rewrite(broker.unroutable, (total, { outcome }) => (outcome === "dropped" ? (dropped = total) : total));
      unroutable.split(out, broker.unroutable, {
        serviceMs: undefined,
        dropped,
        returned: 0,
        mixesMqtt: ports.length > 0,
      });
      if (unroutable.isSplitting)
        await unroutable.update(out, (account) => channelDrops(call.chargedTo(account), ports));
    }
    reportWorstNode(out, nodes?.filter(({ running }) => running !== false) ?? []);
  };
}

/**
 * Reports each memory, disk and file descriptor metric for the node where it is worst, because one node that runs out
 * of memory or disk blocks all publishers.
 */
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

/** The ports on which the cluster accepts MQTT, from the `listeners` field of `/api/overview`. */
function mqttPorts(listeners: unknown): number[] {
  const all: unknown[] = Array.isArray(listeners) ? listeners : [];
  return all.flatMap((one) => (textAt(one, "protocol")?.includes("mqtt") ? (numberAt(one, "port") ?? []) : []));
}

/**
 * Lists each channel's dropped unroutable messages. A channel counts as MQTT if its client connected to an MQTT port.
 */
async function channelDrops(call: Call, ports: readonly number[]): Promise<Map<string, ChannelCount>> {
  const counts = new Map<string, ChannelCount>();
  await call.forEach("/api/channels?columns=name,message_stats.drop_unroutable", (channel) => {
    const [name = "", count] = [textAt(channel, "name"), numberAt(channel, "message_stats", "drop_unroutable")];
    if (count)
      counts.set(name, { count, outcome: "dropped", isMqtt: ports.includes(Number(LISTENER_PORT.exec(name)?.[1])) });
  });
  return counts;
}
