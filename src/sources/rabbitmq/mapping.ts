import type { Labels, Metric } from "../../model/metric.js";
import {
  amqp,
  deadLetterSeries,
  described,
  labelled,
  SUMMED,
  type Quirk,
  type SeriesMapping,
} from "../amqp/mapping.js";
import { broker, gauge, unexported, type Mapping } from "../../catalog/broker.js";
import { queueCounters } from "../../catalog/ledger-inputs.js";
import { management, portOpen } from "../../catalog/management.js";

export const rabbitmqIdentity = gauge(
  "rabbitmq.identity",
  "",
  "1, with the node's Erlang name and its cluster's name.",
  {
    labels: ["node", "cluster_name"],
  },
);

/**
 * How far RabbitMQ's queue depths and counters can lag. This is the default of its `collect_statistics_interval`, since
 * the broker does not report the actual setting.
 */
export const STATISTICS_DELAY_SECONDS = 5;

export const perObjectMode: Metric = {
  ...gauge("rabbitmq.per_object", "", "1 if `/metrics` lists every object in place of the totals."),
  hidden: true,
};
export const staticShovelsUp: Metric = {
  ...gauge("rabbitmq.static_shovels.up", "", "1 if all the static shovels that the metrics count are running."),
  hidden: true,
};

/**
 * Which of RabbitMQ's per-queue metrics are added up to get each counter that the gateway uses to track a queue's
 * messages. In these names, `_ack` means manual acknowledgement.
 */
export const LEDGER_COUNTERS = {
  published: ["exchange_messages_published"],
  consumed: ["messages_acked", "messages_delivered", "get"],
  delivered: ["messages_delivered", "messages_delivered_ack", "get", "get_ack"],
  redelivered: ["messages_redelivered"],
  polls: ["get", "get_ack", "get_empty"],
} as const;

const withoutExchange = ({ vhost = "", queue = "" }: Labels): Labels => ({ vhost, queue });

/**
 * Made-up metric names for whether a node leads or follows a queue. Releases without `queue_info` show that only by
 * which series the node has for the queue, so `inferMemberships` adds a line with one of these names to the parsed
 * scrape. The names contain spaces, so no real metric has them.
 */
export const INFERRED = {
  quorumLeader: "depth and Raft series",
  quorumFollower: "Raft series alone",
  streamLeader: "depth of a listed stream",
  otherLeader: "depth series alone",
} as const;

const QUEUE_TYPE = /^rabbit_(\w+)_queue$/;

/**
 * RabbitMQ gives the membership `undefined` for a queue whose process is not running, and for a one-member queue after
 * a drain and a revive.
 */
function membershipOf({ membership }: Labels): Labels {
  return { membership: membership === "leader" || membership === "follower" ? membership : "unknown" };
}

function queueInfo(labels: Labels): Labels {
  const type = labels.queue_type?.replace(QUEUE_TYPE, "$1");
  return { ...labels, ...membershipOf(labels), ...(type === undefined ? {} : { queue_type: type }) };
}

function inferredSeries(from: string, part: Labels): SeriesMapping[] {
  return [
    { metric: broker.queueInfo, from, relabel: (labels) => ({ ...labels, ...part }) },
    { metric: amqp.queuesHosted, from, sum: true, relabel: labelled(membershipOf(part)), nodeTotal: true },
  ];
}

function global(metric: Metric, name: string): SeriesMapping {
  return {
    metric,
    from: `rabbitmq_global_messages_${name}_total`,
    note: "Added up over protocols and queue types.",
    ...SUMMED,
  };
}

function unroutable(outcome: string): SeriesMapping {
  return {
    ...global(broker.unroutable, `unroutable_${outcome}`),
    note: `\`${outcome}\`, but \`unsubscribed\` for MQTT, where a topic without subscribers is ordinary. Before 3.12, the two are told apart by the counts of single channels.`,
    relabel: ({ protocol = "" }) => ({ outcome: protocol.startsWith("mqtt") ? "unsubscribed" : outcome }),
  };
}

/**
 * Maps the deliveries and acknowledgements that no queue's own counters include, which are those of protocols other
 * than AMQP 0-9-1. Streams and MQTT's QoS 0 queues are left out, because they cannot be stuck.
 */
function uncounted(name: string): SeriesMapping {
  return {
    ...global(unexported.uncountedDepartures, name),
    relabel: ({ protocol, queue_type: type }) =>
      protocol === "amqp091" || type === "rabbit_stream_queue" || type === "rabbit_mqtt_qos0_queue" ? undefined : {},
  };
}

function alarm(name: string, kind: string): SeriesMapping {
  return { metric: broker.alarm, from: `rabbitmq_alarms_${name}`, note: `\`${kind}\`.`, relabel: labelled({ kind }) };
}

const printedSeries: readonly SeriesMapping[] = [
  {
    metric: rabbitmqIdentity,
    from: "rabbitmq_identity_info",
    relabel: (labels) => ({ node: labels.rabbitmq_node ?? "", cluster_name: labels.rabbitmq_cluster ?? "" }),
  },
  { metric: broker.uptime, from: "rabbitmq_erlang_uptime_seconds" },

  { metric: broker.ready, from: "rabbitmq_queue_messages_ready", note: "Of the queues that this node leads." },
  { metric: broker.unacked, from: "rabbitmq_queue_messages_unacked", note: "Of the queues that this node leads." },
  global(broker.published, "received"),
  global(broker.delivered, "delivered"),
  global(broker.redelivered, "redelivered"),
  global(broker.acknowledged, "acknowledged"),
  global(broker.confirmed, "confirmed"),
  unroutable("returned"),
  unroutable("dropped"),
  uncounted("delivered"),
  uncounted("acknowledged"),
  ...deadLetterSeries("rabbitmq"),

  { metric: broker.queueDepth, from: "rabbitmq_detailed_queue_messages" },
  { metric: broker.queueReady, from: "rabbitmq_detailed_queue_messages_ready" },
  { metric: broker.queueUnacked, from: "rabbitmq_detailed_queue_messages_unacked" },
  { metric: broker.queueConsumers, from: "rabbitmq_detailed_queue_consumers" },
  ...LEDGER_COUNTERS.delivered.map((way) => ({
    metric: broker.queueDelivered,
    from: `rabbitmq_detailed_queue_${way}_total`,
    note: "One of four ways to deliver, which are added up. Counted on the consumer's node.",
    sum: true,
  })),
  {
    metric: broker.queuePublished,
    from: "rabbitmq_detailed_queue_exchange_messages_published_total",
    note: "Added up over exchanges. Counted on the publisher's node, for AMQP 0-9-1 only, refused publishes included.",
    sum: true,
    relabel: withoutExchange,
  },
  { metric: broker.queueRedelivered, from: "rabbitmq_detailed_queue_messages_redelivered_total" },
  { metric: broker.queueAcknowledged, from: "rabbitmq_detailed_queue_messages_acked_total" },
  { metric: broker.streamLag, from: "rabbitmq_detailed_stream_consumer_max_offset_lag" },
  { metric: broker.queueInfo, from: "rabbitmq_detailed_queue_info", relabel: queueInfo },
  {
    metric: amqp.queuesHosted,
    from: "rabbitmq_detailed_queue_info",
    note: "Counted by membership.",
    sum: true,
    relabel: membershipOf,
    nodeTotal: true,
  },

  { metric: broker.connections, from: "rabbitmq_connections" },
  { metric: broker.channels, from: "rabbitmq_channels" },
  { metric: broker.consumers, from: "rabbitmq_consumers" },
  { metric: broker.queues, from: "rabbitmq_queues" },
  { metric: broker.connectionsOpened, from: "rabbitmq_connections_opened_total" },
  {
    metric: broker.connectionsClosed,
    from: "rabbitmq_connections_closed_total",
    note: "A bare TCP probe counts as closed, but not as opened.",
  },
  { metric: broker.channelsOpened, from: "rabbitmq_channels_opened_total" },
  { metric: broker.channelsClosed, from: "rabbitmq_channels_closed_total" },
  { metric: broker.queuesOpened, from: "rabbitmq_queues_created_total" },
  { metric: broker.queuesClosed, from: "rabbitmq_queues_deleted_total" },

  { metric: broker.diskAvailable, from: "rabbitmq_disk_space_available_bytes" },
  { metric: broker.diskFloor, from: "rabbitmq_disk_space_available_limit_bytes" },
  { metric: broker.memoryResident, from: "rabbitmq_process_resident_memory_bytes" },
  ...["erlang_vm_memory_bytes", "erlang_vm_memory_bytes_total"].map((from) => ({
    metric: broker.memoryHeap,
    from,
    note: "Processes plus system. A release prints one of the two names.",
    ...SUMMED,
    keepsOwnName: true,
  })),
  alarm("memory_used_watermark", "memory"),
  alarm("free_disk_space_watermark", "disk"),
  alarm("file_descriptor_limit", "file_descriptors"),
];

const ledgerSeries = Object.entries(LEDGER_COUNTERS).flatMap(([counter, names]) =>
  names.map((name): SeriesMapping => ({
    metric: queueCounters[counter as keyof typeof LEDGER_COUNTERS],
    from: `rabbitmq_detailed_queue_${name}_total`,
    sum: true,
    relabel: counter === "published" ? withoutExchange : undefined,
    keepsOwnName: true,
    ifAlone: true,
  })),
);

const defaultSeries: readonly SeriesMapping[] = [
  ...printedSeries,
  ...ledgerSeries,
  ...inferredSeries(INFERRED.quorumLeader, { queue_type: "quorum", membership: "leader" }),
  ...inferredSeries(INFERRED.quorumFollower, { queue_type: "quorum", membership: "follower" }),
  ...inferredSeries(INFERRED.streamLeader, { queue_type: "stream", membership: "leader" }),
  ...inferredSeries(INFERRED.otherLeader, { membership: "leader" }),
];

/** An operator who names `queue_exchange_metrics` in `families` gets its series by exchange as well as their sums. */
export function rabbitmqSeries(families: readonly string[] | undefined): readonly SeriesMapping[] {
  if (!families?.includes("queue_exchange_metrics")) return defaultSeries;
  return defaultSeries.map((row) => (row.metric === broker.queuePublished ? { ...row, keepsOwnName: true } : row));
}

export const rabbitmqQuirks: readonly Quirk[] = [
  { names: /^rabbitmq_unreachable_cluster_peers_count$/, note: "Exported as `broker.peers.unreachable`.", copy: true },
  {
    names: /^rabbitmq_(?:build_info|queue_messages|queue_consumers|channel_consumers|global_consumers)$/,
    note: "The same facts are in `broker.info`, in ready plus unacked, and in `broker.consumers`.",
    copy: true,
  },
  {
    names: /^rabbitmq_(?:channel|exchange|queue|queue_exchange)_(?:messages_\w+|get\w*)_total$/,
    note: "These repeat the `global_messages` counters, but only for the objects that still exist.",
    copy: true,
  },
  {
    names: /^rabbitmq_(?:detailed_)?queue_consumer_utilisation$/,
    note: "For a queue, the old name of `queue_consumer_capacity`. For the node, a sum of ratios.",
    copy: true,
  },
  {
    names:
      /^rabbitmq_detailed_(?:connections|channels|queues|process|disk|resident|erlang|io|schema_db|msg_store|queue_index|auth_attempts(?!_detailed))_/,
    note: "These repeat the node's series of `/metrics`.",
    copy: true,
  },
  { names: /^rabbitmq_detailed_raft_/, note: "RabbitMQ's own Raft members are in `/metrics`.", copyUnlessQueue: true },
  { names: /^rabbitmq_(?:alarms_|build_info$|identity_info$)/, note: "Declared without a type.", gauge: true },
  {
    names: /^rabbitmq_(?:(?:detailed_)?raft_\w+_index|raft_term_total)$/,
    note: "Declared as a counter, though an index can be -1 and the node's sum of terms falls.",
    gauge: true,
  },
  {
    names: /^rabbitmq_(?:channel|connection|exchange|queue(?!_index))_\w+_total$/,
    note: "The gateway keeps it from falling when a channel, connection, exchange or queue is deleted.",
    repaired: true,
  },
  {
    names: /^rabbitmq_(?:detailed_)?(?:io|msg_store|queue_index|schema_db)_\w+_total$/,
    note: "From 4.0, left out while it reads 0, since it may be stuck there.",
    stuck: { from: "4.0" },
    since: "process",
  },
  {
    names: /^erlang_vm_statistics_(?:runtime|wallclock_time)_seconds_total$/,
    note: "Converted where it holds milliseconds.",
    mayHoldMilliseconds: true,
  },
  { names: /^(?:rabbitmq_(?:detailed|raft)|erlang_vm_dist)_/, note: "Starts with its object.", since: "object" },
  { names: /^(?:rabbitmq|erlang|telemetry)_/, note: "Starts with the node.", since: "process" },
];

const WITHOUT_QUEUE_INFO =
  "On releases without `queue_info`: the node leads a queue that has a depth, and follows a queue that has only Raft series.";

export const rabbitmqMappings: readonly Mapping[] = [
  { metric: broker.info, from: "rabbitmq_build_info" },
  ...described(printedSeries, rabbitmqQuirks),
  { metric: broker.queueInfo, from: "rabbitmq_detailed_raft_term_total", note: WITHOUT_QUEUE_INFO },
  { metric: amqp.queuesHosted, from: "rabbitmq_detailed_raft_term_total", note: WITHOUT_QUEUE_INFO },
  {
    metric: broker.limitUtilization,
    from: "rabbitmq_process_open_fds",
    note: "`file_descriptors`: divided by `rabbitmq_process_max_fds`.",
  },
  {
    metric: broker.limitUtilization,
    from: "rabbitmq_process_resident_memory_bytes",
    note: "`memory_watermark`: divided by `rabbitmq_resident_memory_limit_bytes`.",
  },
  {
    metric: broker.exchangeUnroutable,
    from: "rabbitmq_detailed_exchange_messages_unroutable_dropped_total",
    note: "With `…_returned_total`. Counted on the publisher's node. Before 4.0, added up from the counts of open channels.",
  },
  { metric: broker.restarts, from: "rabbitmq_erlang_uptime_seconds" },
  ...[broker.peersUnreachable, broker.clusterSize, broker.clusterMajority].map((metric) => ({
    metric,
    from: "rabbitmq_unreachable_cluster_peers_count",
    note: "With `erlang_vm_dist_node_state`. If /api/nodes shows more nodes as stopped or partitioned, its count is used.",
  })),
];

export const rabbitmqManagementMappings: readonly Mapping[] = [
  {
    metric: broker.queueUnhealthy,
    from: "/api/queues: state, members, online",
    note: "`down` (also for a crashed or stopped queue) or `minority`, for the whole cluster.",
  },
  { metric: broker.queuesUnhealthy, from: "/api/queues: state, members, online", note: "For the whole cluster." },
  {
    metric: broker.queueInfo,
    from: "/api/queues: type",
    note: "On releases whose metrics lack the type: which of the queues that this node leads are streams.",
  },
  ...[broker.queuePublished, broker.queueDelivered, broker.queueRedelivered, broker.queueAcknowledged].map(
    (metric) => ({
      metric,
      from: "/api/queues: message_stats",
      note: "Before 4.0, and with `url: false`. Counted for the whole cluster, and reported by the node that leads the queue.",
    }),
  ),
  {
    metric: broker.limitUtilization,
    from: "/api/vhost-limits, /api/user-limits and /api/connections",
    note: "`vhost_connections`, `vhost_queues`, `user_connections` and `user_channels` for the whole cluster, and `connection_channels` for each user's fullest connection to this node.",
  },
  { metric: broker.streamLag, from: "/api/stream/consumers: offset_lag", note: "On releases whose metrics lack it." },
  {
    metric: broker.linkUp,
    from: "/api/shovels and /api/federation-links",
    note: "The links that run on this node. Without `management`, one series for each kind, whose `link` is `*`.",
  },
  { metric: broker.certificateRemaining, from: "/api/health/checks/certificate-expiration" },
  { metric: broker.connectionsThrottled, from: "/api/connections: state", note: "This node's connections." },
  {
    metric: broker.peerUnavailable,
    from: "/api/nodes: running, partitions, being_drained",
    note: "RabbitMQ 3.10 does not report maintenance.",
  },
  { metric: management.peerAlarm, from: "/api/health/checks/alarms" },
  {
    metric: broker.publishingBlocked,
    from: "this node's alarms, and /api/health/checks/alarms",
    note: "In a cluster, 0 needs the management API.",
  },
  portOpen,
];
