/** A synthetic LavinMQ node, with the names, label order and unescaped label values of the real one. */
import type { Scope } from "../rig/basics.js";
import {
  clientRoutes,
  families,
  family,
  inVhosts,
  listed,
  queueItem,
  run,
  Traffic,
  type Declared,
  type Running,
  type SimulatedNode,
  type SimulatedQueue,
} from "./broker.js";

const MIB = 2 ** 20;
const LONGEST_LIST = 10_000;
const TELEMETRY = families("telemetry_scrape_", "gauge", { duration_seconds: 0, mem: 32_784 });

interface LavinmqNode extends SimulatedNode {
  /** False for a follower, which reports only its garbage collector's metrics. */
  leading: boolean;
  followers: { id: string; lagBytes?: number }[];
  diskAvailableBytes: number;
  /**
   * Below this much free disk space, the connections are in the state `flow`. If it is not set they report no state, so
   * that a test can show blocked publishers through the log alone.
   */
  diskFloorBytes?: number;
}

export type LavinmqSimulator = LavinmqNode & Running;

/**
 * Starts a simulated LavinMQ node that runs until the test `t` ends. Give the nodes of one cluster the same `traffic`.
 */
export function startLavinmqSimulator(
  t: Scope,
  { queues, ...given }: Partial<LavinmqNode> & { queues?: readonly Declared[] } = {},
): Promise<LavinmqSimulator> {
  const node: LavinmqNode = {
    name: "lavinmq-1",
    traffic: new Traffic(queues),
    leading: true,
    followers: [],
    down: false,
    connections: 12,
    diskAvailableBytes: 200 * 1024 * MIB,
    now: Date.now,
    startedMs: Date.now() - 3_600_000,
    ...given,
  };
  return run(t, "lavinmq", node, {
    metrics: {
      "/metrics": () => (node.leading ? totals(node) : "") + collector(node) + TELEMETRY,
      "/metrics/detailed": (query) => (node.leading ? detailed(node, query) : "") + TELEMETRY,
    },
    management: {
      "/api/queues": (query) => queueList(node, query),
      "/api/vhosts": () => node.traffic.vhosts(),
      "/api/overview": () => {
        const delivered = Math.floor(node.traffic.delivered);
        return { node: node.name, message_stats: { ack: delivered, deliver_get: delivered } };
      },
      ...clientRoutes(node, () =>
        node.diskFloorBytes ? { state: node.diskAvailableBytes < node.diskFloorBytes ? "flow" : "running" } : {},
      ),
    },
  });
}

function churn({ connections, traffic }: LavinmqNode): Record<string, number> {
  return {
    connections_opened_total: connections,
    connections_closed_total: 0,
    channels_opened_total: connections * 2,
    channels_closed_total: 0,
    queues_declared_total: traffic.queues.length,
    queues_deleted_total: 0,
  };
}

function totals(node: LavinmqNode): string {
  const { name, traffic, connections, followers } = node;
  return [
    family("lavinmq_identity_info", "gauge", [[`lavinmq_version="2.9.1", lavinmq_cluster="${name}"`, 1]]),
    families("lavinmq_", "counter", churn(node)),
    families("lavinmq_", "gauge", {
      process_open_fds: 30 + connections,
      process_open_tcp_sockets: connections,
      process_resident_memory_bytes: 64 * MIB,
      disk_space_available_bytes: node.diskAvailableBytes,
      process_max_fds: 1_048_576,
      resident_memory_limit_bytes: 16_384 * MIB,
      connections,
      channels: connections * 2,
      consumers: traffic.sum("consumers"),
      queues: traffic.queues.length,
      queue_messages_ready: traffic.sum("ready"),
      queue_messages_unacked: traffic.sum("unacked"),
      queue_messages: traffic.sum("ready") + traffic.sum("unacked"),
    }),
    family("lavinmq_uptime", "counter", (node.now() - node.startedMs) / 1000),
    family("lavinmq_total_connected_followers", "gauge", followers.length),
    ...followers.map(({ id, lagBytes = 0 }) =>
      family("lavinmq_follower_lag_in_bytes", "gauge", [[`id="${id}"`, lagBytes]]),
    ),
    family("lavinmq_mfile_count", "gauge", traffic.queues.length),
    families("lavinmq_global_messages_", "counter", {
      delivered_total: traffic.delivered,
      redelivered_total: 0,
      acknowledged_total: traffic.delivered,
      confirmed_total: traffic.published,
    }),
  ].join("");
}

function collector({ leading }: LavinmqNode): string {
  const heap = { heap_size_bytes: (leading ? 24 : 2) * MIB, free_bytes: MIB / 4, unmapped_bytes: 0 };
  return families("lavinmq_gc_", "gauge", heap) + family("lavinmq_gc_cycles_total", "counter", 7);
}

function detailed(node: LavinmqNode, query: URLSearchParams): string {
  const queues = inVhosts(node.traffic.queues, query);
  const perQueue = (name: string, type: string, value: (queue: SimulatedQueue) => number): string =>
    family(
      `lavinmq_detailed_queue_${name}`,
      type,
      queues.map((queue) => [`queue="${queue.name}", vhost="${queue.vhost}"`, value(queue)]),
    );
  const perVhost = (name: string, type: string, value: (queue: SimulatedQueue) => number): string =>
    family(
      `lavinmq_detailed_vhost_${name}`,
      type,
      [...new Set(queues.map(({ vhost }) => vhost))].map((vhost) => [
        `vhost="${vhost}"`,
        queues.reduce((sum, queue) => sum + (queue.vhost === vhost ? value(queue) : 0), 0),
      ]),
    );
  const replies: Record<string, () => string> = {
    queue_coarse_metrics: () =>
      perQueue("messages_ready", "gauge", ({ ready }) => ready) +
      perQueue("messages_unacked", "gauge", ({ unacked }) => unacked) +
      perQueue("messages", "gauge", ({ ready, unacked }) => ready + unacked) +
      perQueue("messages_delivered_total", "counter", ({ delivered }) => delivered) +
      perQueue("messages_acked_total", "counter", ({ delivered }) => delivered),
    queue_consumer_count: () => perQueue("consumers", "gauge", ({ consumers }) => consumers),
    connection_churn_metrics: () =>
      families("lavinmq_detailed_", "counter", {
        ...churn(node),
        consumers_added_total: node.connections,
        consumers_removed_total: 0,
      }),
    vhost_message_stats: () =>
      perVhost("messages_published_total", "counter", ({ published }) => published) +
      perVhost("messages_delivered_total", "counter", ({ delivered }) => delivered) +
      perVhost("queues", "gauge", () => 1),
  };
  return query
    .getAll("family")
    .map((name) => replies[name]?.() ?? "")
    .join("");
}

/** Answers `/api/queues` as LavinMQ 2.9 does: it ignores `state`, and silently cuts a list that is not paged. */
function queueList({ traffic }: LavinmqNode, query: URLSearchParams): unknown {
  const queues = listed(traffic.queues.map(queueItem), query);
  if (!query.has("page")) return queues.slice(0, LONGEST_LIST);
  const [page, size] = [Number(query.get("page")), Number(query.get("page_size") ?? 100)];
  const items = queues.slice((page - 1) * size, page * size);
  return {
    items,
    filtered_count: queues.length,
    item_count: items.length,
    page,
    page_count: Math.ceil(queues.length / size),
    page_size: size,
    total_count: queues.length,
  };
}
