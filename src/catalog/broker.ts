import type { Metric } from "../model/metric.js";

type Extras = Pick<Metric, "labels" | "since">;

export function gauge(name: string, unit: string, help: string, extras: Extras = {}): Metric {
  return { name, kind: "gauge", unit, help, ...extras };
}

/** Unless `since` says otherwise, the counter starts when the node begins to serve clients. */
export function counter(name: string, unit: string, help: string, extras: Extras = {}): Metric {
  return { name, kind: "counter", unit, help, since: "service", ...extras };
}

const MESSAGES = "{message}";
const QUEUE = { labels: ["vhost", "queue"] };
const QUEUE_COUNTER = { ...QUEUE, since: "object" } as const;

/** The metrics that have the same name and meaning for all three brokers. */
export const broker = {
  up: gauge("broker.up", "", "1 if the broker answered its latest collection."),
  info: gauge("broker.info", "", "1, with the broker's kind and version.", {
    labels: ["broker.system", "broker.version"],
  }),
  uptime: gauge("broker.uptime", "s", "Time since the broker's process started."),
  restarts: counter("broker.restarts", "{restart}", "Starts of the broker's process that the gateway has seen.", {
    since: undefined,
  }),
  linkUp: gauge("broker.link.up", "", "1 while a link to another broker or service works. None if it is turned off.", {
    labels: ["kind", "link", "vhost"],
  }),
  certificateRemaining: gauge("broker.certificate.remaining", "s", "Time until a listener's certificate expires.", {
    labels: ["listener"],
  }),

  ready: gauge("broker.messages.ready", MESSAGES, "Messages waiting for a consumer, in all queues of the node."),
  unacked: gauge(
    "broker.messages.unacked",
    MESSAGES,
    "Messages delivered and not yet acknowledged, in all queues of the node.",
  ),
  published: counter("broker.messages.published", MESSAGES, "Messages received from publishers."),
  delivered: counter("broker.messages.delivered", MESSAGES, "Messages sent to consumers, redeliveries included."),
  redelivered: counter("broker.messages.redelivered", MESSAGES, "Deliveries of a message that was delivered before."),
  acknowledged: counter("broker.messages.acknowledged", MESSAGES, "Messages that consumers acknowledged."),
  confirmed: counter("broker.messages.confirmed", MESSAGES, "Messages confirmed to publishers."),
  unroutable: counter(
    "broker.messages.unroutable",
    MESSAGES,
    "Messages that matched no queue or subscription, and were `returned` or `dropped`; `unsubscribed` for MQTT.",
    { labels: ["outcome"] },
  ),
  deadLettered: counter(
    "broker.messages.dead_lettered",
    MESSAGES,
    "Messages moved to a dead-letter exchange or queue: `expired`, `maxlen`, `rejected` or `delivery_limit`.",
    { labels: ["reason"] },
  ),
  discarded: counter("broker.messages.discarded", MESSAGES, "Messages that the broker dropped for good.", {
    labels: ["reason", "direction"],
  }),

  queueDepth: gauge("broker.queue.depth", MESSAGES, "Messages in the queue: ready plus unacked.", QUEUE),
  queueReady: gauge("broker.queue.messages.ready", MESSAGES, "Messages waiting for a consumer.", QUEUE),
  queueUnacked: gauge("broker.queue.messages.unacked", MESSAGES, "Messages delivered and not yet acknowledged.", QUEUE),
  queueConsumers: gauge("broker.queue.consumers", "{consumer}", "Consumers of the queue.", QUEUE),
  queuePublished: counter("broker.queue.messages.published", MESSAGES, "Messages put into the queue.", QUEUE_COUNTER),
  queueDelivered: counter(
    "broker.queue.messages.delivered",
    MESSAGES,
    "Messages sent to the queue's consumers.",
    QUEUE_COUNTER,
  ),
  queueRedelivered: counter(
    "broker.queue.messages.redelivered",
    MESSAGES,
    "Deliveries of a message that was delivered before.",
    QUEUE_COUNTER,
  ),
  queueAcknowledged: counter(
    "broker.queue.messages.acknowledged",
    MESSAGES,
    "Messages that the queue's consumers acknowledged.",
    QUEUE_COUNTER,
  ),
  exchangeUnroutable: counter(
    "broker.exchange.messages.unroutable",
    MESSAGES,
    "Messages published to the exchange that matched no queue. An exchange has a series only once it has had one. The default exchange is `amq.default`.",
    { labels: ["vhost", "exchange", "outcome"], since: "object" },
  ),
  loginsRefused: counter(
    "broker.logins.refused",
    "{login}",
    "Logins that the broker refused. At most 100 users have a series of their own.",
    { labels: ["user"], since: undefined },
  ),
  queueInfo: gauge(
    "broker.queue.info",
    "",
    "1, with the queue's type (`classic`, `quorum`, `stream`) and this node's part in it (`leader`, `follower`).",
    { labels: ["vhost", "queue", "queue_type", "membership"] },
  ),
  queueHolding: gauge(
    "broker.queue.holding",
    "",
    "1 for each queue whose backlog is as it should be: `internal`, `standby`, a `delay`, a `dead-letter` queue that is not growing, or one that is `polled` or emptied in a `batch` and is not overdue.",
    { labels: ["vhost", "queue", "kind"] },
  ),
  queueFull: gauge(
    "broker.queue.full",
    "",
    "1 for each queue that is within 5% of its limit of length or bytes.",
    QUEUE,
  ),
  streamLag: gauge(
    "broker.stream.lag",
    MESSAGES,
    "How far the stream's slowest consumer on this node is behind. Combine nodes with `max`.",
    QUEUE,
  ),
  queueUnhealthy: gauge(
    "broker.queue.unhealthy",
    "",
    "1 for each queue that is `closed`, `paused`, `down` or in a `minority`. Combine nodes with `max`.",
    { labels: ["vhost", "queue", "state"] },
  ),
  queuesUnhealthy: gauge(
    "broker.queues.unhealthy",
    "{queue}",
    "How many queues are unhealthy; absent where that cannot be known. Combine nodes with `max`.",
  ),

  connections: gauge("broker.connections", "{connection}", "Open client connections."),
  channels: gauge("broker.channels", "{channel}", "Open channels."),
  consumers: gauge("broker.consumers", "{consumer}", "Consumers."),
  queues: gauge("broker.queues", "{queue}", "Queues that this node holds or leads."),
  connectionsOpened: counter("broker.connections.opened", "{connection}", "Connections opened."),
  connectionsClosed: counter("broker.connections.closed", "{connection}", "Connections closed."),
  channelsOpened: counter("broker.channels.opened", "{channel}", "Channels opened."),
  channelsClosed: counter("broker.channels.closed", "{channel}", "Channels closed."),
  consumersOpened: counter("broker.consumers.opened", "{consumer}", "Consumers added."),
  consumersClosed: counter("broker.consumers.closed", "{consumer}", "Consumers removed."),
  queuesOpened: counter("broker.queues.opened", "{queue}", "Queues created."),
  queuesClosed: counter("broker.queues.closed", "{queue}", "Queues deleted."),
  connectionsThrottled: gauge(
    "broker.connections.throttled",
    "{connection}",
    "This node's connections that are `blocked`, `blocking` or in `flow`.",
    { labels: ["state"] },
  ),

  diskAvailable: gauge("broker.disk.available", "By", "Free space for the broker's data, as the broker sees it."),
  diskFloor: gauge("broker.disk.floor", "By", "The free space below which the broker stops publishers."),
  memoryResident: gauge("broker.memory.resident", "By", "Resident memory of the broker's process."),
  memoryHeap: gauge("broker.memory.heap", "By", "Memory that the broker itself has allocated."),
  limitUtilization: gauge(
    "broker.limit.utilization",
    "1",
    "The used share of an enforced limit: `file_descriptors`, `memory_maps`, `memory_watermark`, `memory`, `memory_heap`, `vhost_connections`, `vhost_queues`, `user_connections`, `user_channels`, `connection_channels`, or one of Solace's.",
    { labels: ["limit", "vhost", "queue", "user"] },
  ),
  limitThreshold: gauge(
    "broker.limit.threshold",
    "1",
    "The utilization at which the broker raises (`set`) and withdraws (`clear`) its own warning.",
    { labels: ["limit", "level", "vhost", "queue"] },
  ),
  alarm: gauge("broker.alarm", "", "1 while this node's own alarm is on: `memory`, `disk` or `file_descriptors`.", {
    labels: ["kind"],
  }),
  publishingBlocked: gauge(
    "broker.publishing.blocked",
    "",
    "1 while publishers are refused or blocked, whichever node or cause is behind it.",
  ),

  replicasConnected: gauge("broker.replicas.connected", "{node}", "Followers that are connected to this leader."),
  replicasInSync: gauge("broker.replicas.in_sync", "{node}", "Nodes that could take over, the leader included."),
  replicasExpected: gauge("broker.replicas.expected", "{node}", "Nodes that should be in sync, the leader included."),
  replicaLag: gauge("broker.replica.lag", "By", "Bytes sent to a follower and not yet acknowledged.", {
    labels: ["replica"],
  }),
  clusterSize: gauge("broker.cluster.size", "{node}", "Members of the cluster, this node and stopped ones included."),
  clusterMajority: gauge("broker.cluster.majority", "", "1 while this node reaches more than half of the members."),
  clusterLeader: gauge("broker.cluster.leader", "", "1 while the cluster has a leader, as far as this node can tell."),
  etcdQuorum: gauge("broker.etcd.quorum", "", "1 while the cluster's etcd has a quorum."),
  peersUnreachable: gauge(
    "broker.peers.unreachable",
    "{node}",
    "Cluster peers that this node cannot reach. Combine nodes with `max`.",
  ),
  peerUnavailable: gauge(
    "broker.peer.unavailable",
    "",
    "1 for each peer that is `unreachable` or in `maintenance`. Combine nodes with `max`.",
    { labels: ["peer", "state"] },
  ),

  spoolMessages: gauge("broker.spool.messages", MESSAGES, "Messages in the spool, from the node that owns it."),
  spoolUsage: gauge("broker.spool.usage", "By", "Bytes in the spool, from the node that owns it."),

  events: counter("broker.events", "{event}", "Events that the broker logged.", {
    labels: ["event"],
    since: undefined,
  }),
  alert: gauge("broker.alert", "", "1 while a check fires.", { labels: ["alert", "severity"] }),

  dataDiskLatency: gauge(
    "broker.data_disk.latency",
    "s",
    "Time for one `read`, `write` or `flush` on the device under the data directory.",
    { labels: ["operation", "system.device"] },
  ),
  dataDiskBusy: gauge(
    "broker.data_disk.busy",
    "1",
    "The share of time that the device under the data directory is busy.",
    { labels: ["system.device"] },
  ),
  dataDiskAvailable: gauge(
    "broker.data_disk.available",
    "By",
    "Free space on the file system under the data directory.",
  ),
  dataDiskSize: gauge("broker.data_disk.size", "By", "Size of the file system under the data directory."),
} as const;

/** Metrics that are collected from brokers only for the gateway's own checks, and are not exported. */
export const unexported = {
  uncountedDepartures: {
    ...counter(
      "broker.departures.uncounted",
      MESSAGES,
      "Deliveries and acknowledgements by protocols that move no queue's own counters: MQTT and AMQP 1.0.",
    ),
    hidden: true,
  },
} as const satisfies Record<string, Metric>;

/**
 * One row of the reference table that says, for one broker, where the value of each of the gateway's metrics comes
 * from.
 */
export interface Mapping {
  readonly metric: Metric;
  /** The broker's own series, field or call. */
  readonly from: string;
  /** How the broker's value is converted, for the reference page. */
  readonly note?: string;
}
