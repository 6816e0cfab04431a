/** A synthetic RabbitMQ 4 node with classic queues, with the names and label order of the real one. */
import { columnsOf, families, family, inVhosts, serveRoutes, Traffic } from "./broker.js";

const MIB = 2 ** 20;
const PROTOCOL = 'protocol="amqp091"';
const CLASSIC = 'queue_type="rabbit_classic_queue"';

/** Runs until `t` ends, and returns the node, whose fields may be changed at any time. `node.config` is its entry under `brokers`. */
export async function startRabbitmqSimulator(t, { queues, ...given } = {}) {
  const node = {
    name: "rabbit-1",
    traffic: new Traffic(queues),
    /** The other nodes of its cluster, as `{ name, running }`. */
    peers: [],
    /** `memory` or `disk`. Either blocks every connection. */
    alarm: undefined,
    down: false,
    connections: 8,
    expired: 0,
    now: Date.now,
    startedMs: Date.now() - 3_600_000,
    ...given,
  };
  const url = await serveRoutes(t, node, {
    "/metrics": () => totals(node),
    "/metrics/detailed": (query) => detailed(node, query),
  });
  const managementUrl = await serveRoutes(t, node, managementRoutes(node));
  const management = { url: managementUrl, username: "guest", password: "guest" };
  return Object.assign(node, { url, managementUrl, config: { type: "rabbitmq", url, node: node.name, management } });
}

const erlangName = ({ name }) => `rabbit@${name}`;
const escaped = (text) => text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n");

function identity(node, endpoint) {
  const cluster = 'rabbitmq_cluster="simulated",rabbitmq_cluster_permanent_id="rabbitmq-cluster-id-simulated"';
  return (
    family("rabbitmq_build_info", "untyped", [['rabbitmq_version="4.3.6",erlang_version="29.1.2"', 1]]) +
    family("rabbitmq_identity_info", "untyped", [
      [`rabbitmq_node="${erlangName(node)}",${cluster},rabbitmq_endpoint="${endpoint}"`, 1],
    ])
  );
}

function totals(node) {
  const { traffic, connections, alarm, peers } = node;
  const running = peers.filter((peer) => peer.running);
  const messages = (name, labels, value) =>
    family(`rabbitmq_global_messages_${name}_total`, "counter", [[labels, value]]);
  return [
    families("rabbitmq_", "counter", {
      connections_opened_total: connections,
      connections_closed_total: 0,
      channels_opened_total: connections,
      channels_closed_total: 0,
      queues_declared_total: traffic.queues.length,
      queues_created_total: traffic.queues.length,
      queues_deleted_total: 0,
    }),
    families("rabbitmq_", "gauge", {
      process_open_fds: 47 + connections,
      process_resident_memory_bytes: (alarm === "memory" ? 2500 : 180) * MIB,
      disk_space_available_bytes: (alarm === "disk" ? 40 : 120_000) * MIB,
      process_max_fds: 65_536,
      resident_memory_limit_bytes: 2400 * MIB,
      disk_space_available_limit_bytes: 50_000_000,
      erlang_uptime_seconds: (node.now() - node.startedMs) / 1000,
      queue_messages_ready: traffic.sum("ready"),
      queue_messages_unacked: traffic.sum("unacked"),
      queue_messages: traffic.sum("ready") + traffic.sum("unacked"),
      connections,
      channels: connections,
      consumers: traffic.sum("consumers"),
      queues: traffic.queues.length,
    }),
    identity(node, "aggregated"),
    messages("acknowledged", `${PROTOCOL},${CLASSIC}`, traffic.delivered),
    messages("confirmed", PROTOCOL, traffic.published),
    messages("dead_lettered_expired", `${CLASSIC},dead_letter_strategy="at_most_once"`, node.expired),
    messages("dead_lettered_maxlen", `${CLASSIC},dead_letter_strategy="disabled"`, 0),
    messages("delivered", `${PROTOCOL},${CLASSIC}`, traffic.delivered),
    messages("received", PROTOCOL, traffic.published),
    messages("redelivered", `${PROTOCOL},${CLASSIC}`, 0),
    messages("unroutable_dropped", PROTOCOL, 0),
    messages("unroutable_returned", PROTOCOL, 0),
    families("rabbitmq_alarms_", "untyped", {
      free_disk_space_watermark: alarm === "disk",
      memory_used_watermark: alarm === "memory",
    }),
    family("rabbitmq_unreachable_cluster_peers_count", "gauge", peers.length - running.length),
    family("process_start_time_seconds", "gauge", node.startedMs / 1000),
    family(
      "erlang_vm_dist_node_state",
      "gauge",
      running.map((peer) => [`peer="${erlangName(peer)}"`, 3]),
    ),
    "\n",
  ].join("");
}

function detailed(node, query) {
  const queues = inVhosts(node.traffic.queues, query);
  const perQueue = (name, type, value, more = "") =>
    family(
      `rabbitmq_detailed_queue_${name}`,
      type,
      queues.map((queue) => [`vhost="${escaped(queue.vhost)}",queue="${escaped(queue.name)}"${more}`, value(queue)]),
    );
  const asked = (name) => query.getAll("family").includes(name);
  return [
    asked("queue_coarse_metrics") && [
      perQueue("messages_ready", "gauge", ({ ready }) => ready),
      perQueue("messages_unacked", "gauge", ({ unacked }) => unacked),
      perQueue("messages", "gauge", ({ ready, unacked }) => ready + unacked),
    ],
    asked("queue_consumer_count") && perQueue("consumers", "gauge", ({ consumers }) => consumers),
    asked("queue_delivery_metrics") && [
      perQueue("messages_delivered_ack_total", "counter", ({ delivered }) => delivered),
      perQueue("messages_delivered_total", "counter", () => 0),
      perQueue("messages_redelivered_total", "counter", () => 0),
      perQueue("messages_acked_total", "counter", ({ delivered }) => delivered),
    ],
    (asked("queue_coarse_metrics") || asked("queue_consumer_count")) &&
      perQueue("info", "gauge", () => 1, `,${CLASSIC},membership="leader"`),
    identity(node, "detailed"),
    "\n",
  ]
    .filter(Boolean)
    .flat()
    .join("");
}

function managementRoutes(node) {
  const own = erlangName(node);
  const list = (rows) => (query) => columnsOf(rows(), query);
  return {
    "/api/whoami": () => ({ name: "guest", tags: ["monitoring"] }),
    "/api/vhosts": () => node.traffic.vhosts(),
    "/api/queues": list(() => node.traffic.queues.map((queue) => ({ ...queue, type: "classic", node: own }))),
    "/api/connections": list(() =>
      Array.from({ length: node.connections }, (_, index) => ({
        name: `127.0.0.1:${50_000 + index} -> 127.0.0.1:5672`,
        vhost: "/",
        node: own,
        state: node.alarm ? "blocked" : "running",
      })),
    ),
    "/api/nodes": list(() =>
      [{ ...node, running: true }, ...node.peers].map((member) => ({
        name: erlangName(member),
        running: member.running,
        being_drained: false,
        mem_alarm: member.alarm === "memory",
        disk_free_alarm: member.alarm === "disk",
        partitions: [],
      })),
    ),
    "/api/health/checks/alarms": () =>
      node.alarm
        ? { httpStatus: 503, body: { status: "failed", alarms: [{ node: own, resource: node.alarm }] } }
        : { status: "ok" },
  };
}
