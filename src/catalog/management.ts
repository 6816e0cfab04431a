/** What LavinMQ and RabbitMQ tell through their management APIs and etcd, and what is derived from that. */
import { broker, gauge, type Mapping } from "./broker.js";

export const management = {
  peerAlarm: gauge(
    "broker.peer.alarm",
    "",
    "1 for each `memory` or `disk` alarm on another node, which blocks publishers here too. Combine nodes with `max`.",
    { labels: ["peer", "kind"] },
  ),
  replicasStale: gauge(
    "broker.replicas.stale",
    "{node}",
    "Nodes that etcd still lists as in sync although they are gone. They do not count as in sync.",
  ),
  aliveness: gauge("broker.aliveness", "", "1 if a test message went through a queue and came back.", {
    labels: ["vhost"],
  }),
  portOpen: gauge("broker.port.open", "", "1 if the port in `tcp_check` accepted a connection."),
} as const;

const portOpen: Mapping = { metric: management.portOpen, from: "a TCP connection", note: "Only with `tcp_check`." };

export const lavinmqManagementMappings: readonly Mapping[] = [
  { metric: broker.queueUnhealthy, from: "/api/queues: state", note: "`closed` or `paused`, from the leader." },
  { metric: broker.queuesUnhealthy, from: "/api/queues: state", note: "From the leader." },
  { metric: broker.queueInfo, from: "/api/queues: arguments", note: "Streams only." },
  { metric: broker.diskFloor, from: "the configuration", note: "`free_disk_min`, and three segments at least." },
  {
    metric: broker.alarm,
    from: "lavinmq_disk_space_available_bytes",
    note: "`disk`: free space is under the floor, or the log says that flow has stopped.",
  },
  { metric: broker.publishingBlocked, from: "lavinmq_disk_space_available_bytes", note: "The same as the disk alarm." },
  { metric: broker.replicasInSync, from: "etcd: PREFIX/isr", note: "From the leader. Less the nodes that are gone." },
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
    note: "Before 4.1: which of the queues that this node leads are streams.",
  },
  { metric: broker.connectionsThrottled, from: "/api/connections: state", note: "This node's connections." },
  {
    metric: broker.peerUnavailable,
    from: "/api/nodes: running, partitions, being_drained",
    note: "3.10 does not tell maintenance.",
  },
  { metric: broker.peersUnreachable, from: "/api/nodes: running, partitions", note: "Where `/metrics` lacks it." },
  { metric: management.peerAlarm, from: "/api/health/checks/alarms" },
  {
    metric: broker.publishingBlocked,
    from: "this node's alarms, and /api/health/checks/alarms",
    note: "In a cluster, 0 needs the management API.",
  },
  portOpen,
];
