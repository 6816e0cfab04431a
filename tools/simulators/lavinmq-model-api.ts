/** Serves the metrics and the management API of a LavinMQ 2.9 whose state is given as the API's own lists. */
import type { Scope } from "../rig/basics.js";
import { families, family, listed, run, Traffic, type Routes, type Running } from "./broker.js";
import type { LavinmqModel, ModelClient } from "./lavinmq-model.js";

type Item = Record<string, unknown>;
type Stats = Partial<Record<string, number>>;

export interface QueueItem extends Item {
  name: string;
  vhost: string;
  consumers: number;
  messages_ready: number;
  messages_unacknowledged: number;
  message_stats: Stats;
}

/**
 * The state of a simulated LavinMQ. Each entry of `lists` is named after its path under `/api/`, and the path of an
 * absent list answers 404.
 */
export interface LavinmqState {
  uptimeSeconds: number;
  queues: QueueItem[];
  /** The node's message counters. Default: the sums over `queues`. */
  totals?: Stats;
  closedConnections?: number;
  lists: Record<string, Item[]>;
}

/** Serves a simulated LavinMQ until the test `t` ends. `state` is called for each request. */
export function serveLavinmq(t: Scope, state: () => LavinmqState): Promise<Running> {
  const list =
    (name: string): Routes[string] =>
    (query) => {
      const items = name === "queues" ? state().queues : state().lists[name];
      return items && listed(items, query);
    };
  const names = ["queues", "connections", "channels", "consumers", "exchanges", "bindings", "policies", "vhost-limits"];
  const node = { name: "lavinmq-1", traffic: new Traffic(), down: false, connections: 0, now: Date.now, startedMs: 0 };
  return run(t, "lavinmq", node, {
    metrics: { "/metrics": () => metrics(state()), "/metrics/detailed": () => details(state()) },
    management: {
      ...Object.fromEntries(names.map((name) => [`/api/${name}`, list(name)])),
      "/api/whoami": () => ({ name: "guest", tags: "monitoring" }),
      "/api/vhosts": () => [{ name: "/" }],
      "/api/overview": () => ({ node: node.name, message_stats: totalsOf(state()) }),
    },
  });
}

function sum(queues: readonly QueueItem[], valueOf: (queue: QueueItem) => number | undefined): number {
  return queues.reduce((total, queue) => total + (valueOf(queue) ?? 0), 0);
}

function totalsOf({ queues, totals }: Pick<LavinmqState, "queues" | "totals">): Stats {
  const names = ["publish", "deliver_get", "redeliver", "ack"];
  return totals ?? Object.fromEntries(names.map((name) => [name, sum(queues, (queue) => queue.message_stats[name])]));
}

function metrics({ uptimeSeconds, queues, lists, closedConnections = 0 }: LavinmqState): string {
  const connections = lists.connections?.length ?? 0;
  const ofQueues = totalsOf({ queues });
  return [
    family("lavinmq_identity_info", "gauge", [['lavinmq_version="2.9.1", lavinmq_cluster="lavinmq-1"', 1]]),
    families("lavinmq_", "counter", {
      uptime: uptimeSeconds,
      connections_opened_total: connections + closedConnections,
      connections_closed_total: closedConnections,
      global_messages_delivered_total: ofQueues.deliver_get!,
      global_messages_redelivered_total: ofQueues.redeliver!,
      global_messages_acknowledged_total: ofQueues.ack!,
    }),
    families("lavinmq_", "gauge", {
      connections,
      channels: lists.channels?.length ?? 0,
      consumers: sum(queues, (queue) => queue.consumers),
      queues: queues.length,
      queue_messages_ready: sum(queues, (queue) => queue.messages_ready),
      queue_messages_unacked: sum(queues, (queue) => queue.messages_unacknowledged),
      disk_space_available_bytes: 200 * 2 ** 30,
      gc_heap_size_bytes: 24 * 2 ** 20,
    }),
  ].join("");
}

/**
 * Renders `/metrics/detailed`. As in LavinMQ 2.9, it has no per-queue counters, and no consumer count for an MQTT
 * session.
 */
function details(state: LavinmqState): string {
  const { queues } = state;
  const byQueue = (name: string, valueOf: (queue: QueueItem) => number, among = queues): string =>
    family(
      `lavinmq_detailed_queue_${name}`,
      "gauge",
      among.map((queue) => [`queue="${queue.name}", vhost="${queue.vhost}"`, valueOf(queue)]),
    );
  const { publish = 0, deliver_get: delivered = 0 } = totalsOf(state);
  return [
    byQueue("messages_ready", (queue) => queue.messages_ready),
    byQueue("messages_unacked", (queue) => queue.messages_unacknowledged),
    byQueue("messages", (queue) => queue.messages_ready + queue.messages_unacknowledged),
    byQueue(
      "consumers",
      (queue) => queue.consumers,
      queues.filter(({ name }) => !name.startsWith("mqtt.")),
    ),
    family("lavinmq_detailed_vhost_messages_published_total", "counter", [['vhost="/"', publish]]),
    family("lavinmq_detailed_vhost_messages_delivered_total", "counter", [['vhost="/"', delivered]]),
  ].join("");
}

/**
 * Converts a simulated broker's queues, exchanges and clients into the lists that LavinMQ's management API would
 * return.
 */
export function stateOf(model: LavinmqModel): LavinmqState {
  const vhost = "/";
  const [queues, clients, exchanges] = [[...model.queues.values()], [...model.clients], [...model.exchanges.values()]];
  const idOf = ({ address }: ModelClient): string => `${address} -> 10.0.0.1:5672`;
  return {
    uptimeSeconds: (model.now() - model.startedMs) / 1000,
    totals: model.stats.toJSON() as Stats,
    closedConnections: model.closedConnections,
    queues: queues.map((queue) => ({
      name: queue.name,
      vhost,
      state: "running",
      durable: !queue.isTemporary,
      exclusive: queue.isTemporary,
      arguments: queue.arguments,
      effective_policy_definition: {},
      consumers: queue.consumers.length,
      messages_ready: queue.ready.length,
      messages_unacknowledged: queue.unacked,
      message_bytes_ready: queue.readyBytes,
      message_stats: queue.stats.toJSON() as Stats,
    })),
    lists: {
      connections: clients.map((client) => ({
        ...client.stats.toJSON(),
        name: idOf(client),
        vhost,
        user: "app",
        state: "running",
        protocol: "AMQP 0-9-1",
        connected_at: client.connectedMs,
        channels: client.channels,
        channel_max: 2048,
        client_properties: { connection_name: client.name },
      })),
      channels: clients.map((client) => ({
        name: `${client.address}[1]`,
        vhost,
        user: "app",
        messages_unacknowledged: client.held.length,
        connection_details: { name: idOf(client) },
        message_stats: client.stats.toJSON(),
      })),
      consumers: queues.flatMap(({ name, consumers }) =>
        consumers.map(({ client, prefetch, noAck }) => ({
          queue: { name, vhost },
          prefetch_count: prefetch,
          ack_required: !noAck,
          channel_details: { name: `${client.address}[1]`, connection_name: idOf(client), user: "app" },
        })),
      ),
      exchanges: exchanges.map(({ name, type, stats }) => ({
        name,
        vhost,
        type,
        arguments: {},
        message_stats: stats.toJSON(),
      })),
      bindings: exchanges.flatMap(({ name, bindings }) =>
        bindings.map(({ queue, routingKey }) => ({
          vhost,
          source: name,
          destination: queue,
          destination_type: "queue",
          routing_key: routingKey,
        })),
      ),
      policies: [],
      "vhost-limits": [],
    },
  };
}
