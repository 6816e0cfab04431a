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
import { broker, counter, gauge, type Mapping } from "../../catalog/broker.js";
import { management, portOpen } from "../../catalog/management.js";

/**
 * An internal metric with the broker's host name from `/metrics`. The gateway compares it with the name that the
 * management API gives, to check that both urls lead to the same node.
 */
export const lavinmqIdentity: Metric = { ...gauge("lavinmq.identity", "", "1, with the host's name."), hidden: true };
/**
 * An internal metric for a node-wide message counter that LavinMQ reports in several places. The label `of` names the
 * counter, and `by` says where the value is from: the sum over `queues`, the sum over `vhosts`, or the API's
 * `overview`.
 */
export const totalReading: Metric = {
  ...counter("lavinmq.witnessed", "{message}", "A figure for a total."),
  hidden: true,
};

const byQueues = (metric: Metric, name: string): SeriesMapping => ({
  metric: totalReading,
  from: `lavinmq_global_messages_${name}_total`,
  relabel: labelled({ of: metric.name, by: "queues" }),
});

const replica = ({ id = "" }: Labels): Labels => ({ replica: id });
const cpuTime = (mode: string): SeriesMapping => ({
  metric: amqp.cpuTime,
  from: `lavinmq_cpu_${mode}_time_total`,
  note: "Converted from milliseconds.",
  scale: 0.001,
  relabel: labelled({ "cpu.mode": mode }),
});

export const lavinmqSeries: readonly SeriesMapping[] = [
  { metric: lavinmqIdentity, from: "lavinmq_identity_info", relabel: ({ lavinmq_cluster: node = "" }) => ({ node }) },
  { metric: broker.uptime, from: "lavinmq_uptime" },
  cpuTime("user"),
  cpuTime("system"),

  { metric: broker.ready, from: "lavinmq_queue_messages_ready" },
  { metric: broker.unacked, from: "lavinmq_queue_messages_unacked" },
  {
    metric: broker.published,
    from: "lavinmq_detailed_vhost_messages_published_total",
    note: "Added up over all vhosts. Needs the family `vhost_message_stats`.",
    ...SUMMED,
    nodeTotal: true,
    keepsOwnName: true,
  },
  {
    metric: totalReading,
    from: "lavinmq_detailed_vhost_messages_delivered_total",
    sum: true,
    relabel: labelled({ of: broker.delivered.name, by: "vhosts" }),
    nodeTotal: true,
    keepsOwnName: true,
  },
  byQueues(broker.delivered, "delivered"),
  byQueues(broker.redelivered, "redelivered"),
  byQueues(broker.acknowledged, "acknowledged"),
  byQueues(broker.confirmed, "confirmed"),
  {
    metric: broker.unroutable,
    from: "lavinmq_global_messages_unroutable_returned_total",
    note: "LavinMQ's metrics do not count the unroutable messages that it drops.",
    sum: true,
    relabel: labelled({ outcome: "returned" }),
  },
  ...deadLetterSeries("lavinmq"),

  { metric: broker.queueDepth, from: "lavinmq_detailed_queue_messages" },
  { metric: broker.queueReady, from: "lavinmq_detailed_queue_messages_ready" },
  { metric: broker.queueUnacked, from: "lavinmq_detailed_queue_messages_unacked" },
  { metric: broker.queueConsumers, from: "lavinmq_detailed_queue_consumers" },
  { metric: broker.queueDelivered, from: "lavinmq_detailed_queue_messages_delivered_total" },
  { metric: broker.queueAcknowledged, from: "lavinmq_detailed_queue_messages_acked_total" },

  { metric: broker.connections, from: "lavinmq_connections" },
  { metric: broker.channels, from: "lavinmq_channels" },
  { metric: broker.consumers, from: "lavinmq_consumers" },
  { metric: broker.queues, from: "lavinmq_queues", note: "MQTT sessions included." },
  { metric: broker.connectionsOpened, from: "lavinmq_connections_opened_total" },
  { metric: broker.connectionsClosed, from: "lavinmq_connections_closed_total" },
  { metric: broker.channelsOpened, from: "lavinmq_channels_opened_total" },
  { metric: broker.channelsClosed, from: "lavinmq_channels_closed_total" },
  { metric: broker.queuesOpened, from: "lavinmq_queues_declared_total" },
  { metric: broker.queuesClosed, from: "lavinmq_queues_deleted_total" },
  { metric: broker.consumersOpened, from: "lavinmq_detailed_consumers_added_total", nodeTotal: true },
  { metric: broker.consumersClosed, from: "lavinmq_detailed_consumers_removed_total", nodeTotal: true },

  { metric: broker.diskAvailable, from: "lavinmq_disk_space_available_bytes" },
  {
    metric: broker.memoryResident,
    from: "lavinmq_process_resident_memory_bytes",
    note: "Includes mapped message files, which the kernel can take back.",
  },
  { metric: broker.memoryHeap, from: "lavinmq_gc_heap_size_bytes", note: "Followers have it too." },

  { metric: broker.replicaLag, from: "lavinmq_follower_lag_in_bytes", relabel: replica },
  { metric: amqp.replicaSent, from: "lavinmq_follower_bytes_sent_total", relabel: replica },
  { metric: amqp.replicaAcknowledged, from: "lavinmq_follower_bytes_acked_total", relabel: replica },
  { metric: amqp.replicationReceived, from: "lavinmq_cluster_received_bytes_total" },
];

export const lavinmqQuirks: readonly Quirk[] = [
  {
    names: /^lavinmq_(?:total_connected_followers|queue_messages)$/,
    note: "The same facts are in `broker.replicas.connected`, and in ready plus unacked.",
    copy: true,
  },
  {
    names: /^lavinmq_detailed_(?:connections|channels|queues)_\w+_total$/,
    note: "These repeat the churn counters of `/metrics`.",
    copy: true,
  },
  {
    names: /^lavinmq_(?:uptime|gc_since_recent_collection_explicitly_freed_bytes|detailed_connection_channels)$/,
    note: "Declared as a counter.",
    gauge: true,
  },
  {
    names: /^lavinmq_(?:detailed_)?(?:connections|channels|queues|consumers|global_messages|vhost_messages)_\w+_total$/,
    note: "The gateway keeps it from falling when a queue or vhost is deleted.",
    repaired: true,
    since: "service",
  },
  {
    names: /^lavinmq_global_messages_confirmed_total$/,
    note: "Before 2.11, left out while it reads 0, since it may be stuck there.",
    stuck: { before: "2.11" },
  },
  { names: /^lavinmq_(?:gc|cpu)_/, note: "Goes on through a promotion.", since: "process" },
  { names: /^lavinmq_(?:detailed|follower|cluster)_/, note: "Starts with its object.", since: "object" },
];

export const lavinmqMappings: readonly Mapping[] = [
  { metric: broker.info, from: "lavinmq_identity_info", note: "On a follower, from the `LavinMQ-Version` header." },
  ...described(lavinmqSeries, lavinmqQuirks),
  { metric: broker.replicasConnected, from: "lavinmq_total_connected_followers", note: "On a leader only." },
  {
    metric: broker.limitUtilization,
    from: "lavinmq_process_open_fds",
    note: "`file_descriptors`: divided by `lavinmq_process_max_fds`.",
  },
  {
    metric: broker.limitUtilization,
    from: "lavinmq_mfile_count",
    note: "`memory_maps`: divided by the host's `vm.max_map_count`, for a broker on this host.",
  },
  {
    metric: broker.limitUtilization,
    from: "lavinmq_resident_memory_limit_bytes",
    note: "`memory` and `memory_heap`: resident memory and the heap, divided by this limit of the cgroup or the host.",
  },
  {
    metric: broker.restarts,
    from: "lavinmq_uptime",
    note: "A follower reports no uptime, so its restarts are not counted.",
  },
  ...[broker.delivered, broker.redelivered, broker.acknowledged, broker.confirmed].map((metric) => ({
    metric,
    from: `lavinmq_global_messages_${metric.name.split(".").at(-1)}_total`,
    note: "It never falls. The counts of deleted queues come from the vhosts' counters or from /api/overview. Deliveries include redeliveries.",
  })),
];

export const lavinmqManagementMappings: readonly Mapping[] = [
  { metric: broker.queueUnhealthy, from: "/api/queues: state", note: "`closed` or `paused`, from the leader." },
  { metric: broker.queuesUnhealthy, from: "/api/queues: state", note: "From the leader." },
  { metric: broker.queueInfo, from: "/api/queues: arguments", note: "Streams only." },
  {
    metric: broker.queueConsumers,
    from: "/api/queues: consumers",
    note: "For MQTT sessions, which the metrics leave out.",
  },
  ...[broker.queuePublished, broker.queueRedelivered, broker.queueDelivered, broker.queueAcknowledged].map(
    (metric) => ({
      metric,
      from: "/api/queues: message_stats",
      note: "Where the metrics lack it, on a broker with up to 5,000 queues.",
    }),
  ),
  {
    metric: broker.exchangeUnroutable,
    from: "/api/exchanges: message_stats",
    note: "Always `dropped`, because an exchange counts returned messages in the same figure.",
  },
  {
    metric: broker.limitUtilization,
    from: "/api/vhost-limits and /api/connections",
    note: "`vhost_connections`, `vhost_queues`, and `connection_channels` for each user's fullest connection.",
  },
  {
    metric: broker.linkUp,
    from: "/api/shovels and /api/federation-links",
    note: "Shovels need the tag `policymaker`.",
  },
  { metric: broker.certificateRemaining, from: "a TLS connection", note: "To `management.url`, if that is https." },
  { metric: broker.diskFloor, from: "the configuration", note: "`free_disk_min`, and three segments at least." },
  {
    metric: broker.alarm,
    from: "lavinmq_disk_space_available_bytes",
    note: "`disk`: free space is under the floor, connections are in `flow`, or the log says that flow has stopped.",
  },
  { metric: broker.publishingBlocked, from: "lavinmq_disk_space_available_bytes", note: "The same as the disk alarm." },
  {
    metric: broker.clusterLeader,
    from: "etcd: PREFIX/leader/",
    note: "Without etcd: whether a follower still relays management requests.",
  },
  { metric: broker.etcdQuorum, from: "etcd: /health", note: "From every node." },
  { metric: management.etcdAlarm, from: "etcd: /health", note: "From every node." },
  {
    metric: broker.replicasInSync,
    from: "etcd: PREFIX/isr",
    note: "From the leader. Nodes that are gone are not counted.",
  },
  {
    metric: management.replicasStale,
    from: "etcd: PREFIX/isr and PREFIX/leader/",
    note: "Listed nodes that no longer stand for election, or are not connected to the leader.",
  },
  { metric: broker.replicasExpected, from: "etcd: the member list", note: "Or `etcd.expected_replicas`." },
  {
    metric: management.aliveness,
    from: "/api/aliveness-test: status",
    note: "Only with `management.aliveness_vhost`, from the leader.",
  },
  portOpen,
];
