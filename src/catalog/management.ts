/** Metrics that come from the management APIs of LavinMQ and RabbitMQ, from etcd, and from the TCP check. */
import { gauge, type Mapping } from "./broker.js";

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
  etcdAlarm: gauge(
    "broker.etcd.alarm",
    "",
    "1 while the cluster's etcd has an alarm, as when its database is full. It then refuses every write.",
  ),
  aliveness: gauge("broker.aliveness", "", "1 if a test message went through a queue and came back.", {
    labels: ["vhost"],
  }),
  portOpen: gauge("broker.port.open", "", "1 if the port in `tcp_check` accepted a connection."),
} as const;

export const portOpen: Mapping = {
  metric: management.portOpen,
  from: "a TCP connection",
  note: "Only with `tcp_check`.",
};
