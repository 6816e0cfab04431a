/** A synthetic RabbitMQ 4 node with classic queues, with the names and label order of the real one. */
import type { Scope } from "../rig/basics.js";
import {
  clientRoutes,
  families,
  family,
  inVhosts,
  listed,
  publishersOf,
  queueItem,
  Refusal,
  run,
  Traffic,
  type Declared,
  type Routes,
  type Running,
  type SimulatedNode,
  type SimulatedQueue,
} from "./broker.js";

const MIB = 2 ** 20;
const PROTOCOL = 'protocol="amqp091"';
const CLASSIC = 'queue_type="rabbit_classic_queue"';

interface RabbitmqNode extends SimulatedNode {
  /** The other nodes of this node's cluster. */
  peers: { name: string; running: boolean; drained?: boolean }[];
  /** The node is in maintenance. It answers until it is `down`, as a real node does on connections that are open. */
  drained?: boolean;
  /** The node's resource alarm. Either kind blocks every connection. */
  alarm: "memory" | "disk" | undefined;
  expired: number;
}

export type RabbitmqSimulator = RabbitmqNode & Running;

/** Starts a simulated RabbitMQ node that runs until the test `t` ends. */
export function startRabbitmqSimulator(
  t: Scope,
  { queues, ...given }: Partial<RabbitmqNode> & { queues?: readonly Declared[] } = {},
): Promise<RabbitmqSimulator> {
  const node: RabbitmqNode = {
    name: "rabbit-1",
    traffic: new Traffic(queues),
    peers: [],
    alarm: undefined,
    down: false,
    connections: 8,
    expired: 0,
    now: Date.now,
    startedMs: Date.now() - 3_600_000,
    ...given,
  };
  return run(t, "rabbitmq", node, {
    metrics: { "/metrics": () => totals(node), "/metrics/detailed": (query) => detailed(node, query) },
    management: managementRoutes(node),
  });
}

const erlangName = ({ name }: { name: string }): string => `rabbit@${name}`;
const escaped = (text: string): string => text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n");

function identity(node: RabbitmqNode, endpoint: string): string {
  const cluster = 'rabbitmq_cluster="simulated",rabbitmq_cluster_permanent_id="rabbitmq-cluster-id-simulated"';
  return (
    family("rabbitmq_build_info", "untyped", [['rabbitmq_version="4.3.6",erlang_version="29.1.2"', 1]]) +
    family("rabbitmq_identity_info", "untyped", [
      [`rabbitmq_node="${erlangName(node)}",${cluster},rabbitmq_endpoint="${endpoint}"`, 1],
    ])
  );
}

function totals(node: RabbitmqNode): string {
  const { traffic, connections, alarm, peers } = node;
  const running = peers.filter((peer) => peer.running);
  const messages = (name: string, labels: string, value: number): string =>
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
      free_disk_space_watermark: Number(alarm === "disk"),
      memory_used_watermark: Number(alarm === "memory"),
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

function detailed(node: RabbitmqNode, query: URLSearchParams): string {
  const queues = inVhosts(node.traffic.queues, query);
  const perQueue = (name: string, type: string, value: (queue: SimulatedQueue) => number, more = ""): string =>
    family(
      `rabbitmq_detailed_queue_${name}`,
      type,
      queues.map((queue) => [`vhost="${escaped(queue.vhost)}",queue="${escaped(queue.name)}"${more}`, value(queue)]),
    );
  const asked = (name: string): boolean => query.getAll("family").includes(name);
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
    asked("queue_exchange_metrics") &&
      perQueue("exchange_messages_published_total", "counter", ({ published }) => published, ',exchange=""'),
    asked("channel_queue_exchange_metrics") && channelFamilies(node),
    (asked("queue_coarse_metrics") || asked("queue_consumer_count")) &&
      perQueue("info", "gauge", () => 1, `,${CLASSIC},membership="leader"`),
    identity(node, "detailed"),
    "\n",
  ]
    .filter(Boolean)
    .flat()
    .join("");
}

/** The families that tell which channel publishes to which queue. */
function channelFamilies({ traffic }: RabbitmqNode): string[] {
  const publishers = publishersOf(traffic);
  const perChannel = (
    name: string,
    sample: (publisher: (typeof publishers)[0]) => [labels: string, value: number],
  ): string =>
    family(
      `rabbitmq_detailed_${name}_total`,
      "counter",
      publishers.map(sample).map(([labels, value], index) => [`channel="<0.${900 + index}.0>"${labels}`, value]),
    );
  return [
    perChannel("channel_process_reductions", ({ reductions }) => ["", reductions]),
    perChannel("channel_messages_published", ({ queue, exchange, published }) => [
      `,vhost="${queue.vhost}",exchange="${exchange}"`,
      published,
    ]),
    perChannel("queue_messages_published", ({ queue: { vhost, name }, exchange, published }) => [
      `,queue_vhost="${vhost}",queue="${name}",exchange_vhost="${vhost}",exchange="${exchange}"`,
      published,
    ]),
  ];
}

/** The lists of exchanges, bindings and policies. Every queue is bound to the default exchange by its name. */
function topologyRoutes({ traffic }: RabbitmqNode): Routes {
  const bindings = () =>
    traffic.queues.flatMap(({ vhost, name, bindings = [] }) =>
      [{ source: "", routingKey: name }, ...bindings].map(({ source, routingKey }) => ({
        ...{ vhost, source, routing_key: routingKey },
        ...{ destination: name, destination_type: "queue", arguments: {} },
      })),
    );
  const exchanges = () =>
    new Map(
      bindings().map(({ vhost, source }) => [
        `${vhost} ${source}`,
        { vhost, name: source, type: source ? "topic" : "direct" },
      ]),
    );
  return {
    "/api/bindings": bindings,
    "/api/exchanges": (query) => listed([...exchanges().values()], query),
    "/api/policies": () =>
      traffic.queues.flatMap(({ vhost, name, policy }) =>
        policy ? { vhost, ...policy, pattern: `^${name}$`, "apply-to": "queues", priority: 0 } : [],
      ),
  };
}

function managementRoutes(node: RabbitmqNode): Routes {
  const own = erlangName(node);
  const queues = () =>
    node.traffic.queues.map((queue) => ({
      ...queueItem(queue),
      vhost: queue.vhost,
      name: queue.name,
      type: "classic",
      node: own,
    }));
  const nodes = () =>
    [{ name: node.name, running: true, drained: node.drained }, ...node.peers].map((member) => ({
      name: erlangName(member),
      running: member.running,
      being_drained: member.drained ?? false,
      partitions: [],
    }));
  return {
    "/api/whoami": () => ({ name: "guest", tags: ["monitoring"] }),
    "/api/overview": () => ({ node: own, cluster_name: "simulated", rabbitmq_version: "4.3.6" }),
    "/api/vhosts": () => node.traffic.vhosts(),
    "/api/queues": (query) => listed(queues(), query),
    "/api/queues/:vhost/:name": (_, [vhost, name]) =>
      queues().find((queue) => queue.vhost === vhost && queue.name === name),
    "/api/nodes": (query) => listed(nodes(), query),
    "/api/health/checks/alarms": () =>
      node.alarm
        ? new Refusal(503, { status: "failed", alarms: [{ node: own, resource: node.alarm }] })
        : { status: "ok" },
    ...topologyRoutes(node),
    ...clientRoutes(node, () => ({ node: own, state: node.alarm ? "blocked" : "running" })),
  };
}
