/** What the LavinMQ and RabbitMQ simulators share: queues with traffic, and the two ports of a node. */
import { serve, type Scope } from "../rig/basics.js";

/** A client with one connection and one channel, which consumes from a queue. */
export interface Holder {
  name: string;
  user: string;
  /** `host:port`. */
  address: string;
  unacked: number;
  prefetch?: number;
  /** The messages that the client has acknowledged, and how many it acknowledges a second. Both default to 0. */
  acknowledged?: number;
  rate?: number;
}

/** A client with one connection and one channel, which publishes to one queue through one exchange. */
export interface Publisher extends Pick<Holder, "name" | "user" | "address"> {
  exchange: string;
  published: number;
  rate: number;
}

export interface SimulatedQueue {
  name: string;
  vhost: string;
  state: string;
  ready: number;
  unacked: number;
  consumers: number;
  published: number;
  delivered: number;
  holders?: Holder[];
  publishers?: Publisher[];
  /** The queue's bindings. Each `source` names a topic exchange. */
  bindings?: { source: string; routingKey: string }[];
  arguments?: Record<string, unknown>;
  /** A policy that applies to this queue alone. */
  policy?: { name: string; definition: Record<string, unknown> };
}

export type Declared = Partial<SimulatedQueue> & { name: string };
type Count = "ready" | "unacked" | "consumers" | "published" | "delivered";
type Item = Record<string, unknown>;
export type Routes = Record<string, (query: URLSearchParams, names: string[]) => unknown>;

/** The state that the LavinMQ and RabbitMQ simulators have in common. A test may change the fields at any time. */
export interface SimulatedNode {
  name: string;
  traffic: Traffic;
  down: boolean;
  connections: number;
  now: () => number;
  startedMs: number;
}

/**
 * The addresses of a running simulator. `config` is the entry for it under `brokers` in the gateway's configuration.
 */
export interface Running {
  url: string;
  managementUrl: string;
  config: { type: string; url: string; node: string; management: { url: string; username: string; password: string } };
}

/** Queues and the totals of their traffic. Counts may be fractions, which the replies round down. */
export class Traffic {
  queues: SimulatedQueue[] = [];
  published = 0;
  delivered = 0;

  /** Each of `queues` needs only its `name`. */
  constructor(queues: readonly Declared[] = []) {
    for (const queue of queues) this.declare(queue);
  }

  declare(given: Declared): SimulatedQueue {
    const counts = { ready: 0, unacked: 0, consumers: 1, published: 0, delivered: 0 };
    const queue = { vhost: "/", state: "running", ...counts, ...given };
    this.queues.push(queue);
    return queue;
  }

  queue(name: string): SimulatedQueue {
    return this.queues.find((queue) => queue.name === name)!;
  }

  /**
   * Publishes `published` messages to a queue, and then delivers and acknowledges `consumed` messages, or as many as
   * the queue holds.
   */
  flow(name: string, published: number, consumed = 0): void {
    const queue = this.queue(name);
    const available = queue.ready + published;
    const delivered = Math.min(consumed, available);
    // Any other order of these operations can leave a tiny negative number, which the replies would round down to -1.
    queue.ready = available - delivered;
    queue.published += published;
    queue.delivered += delivered;
    this.published += published;
    this.delivered += delivered;
  }

  vhosts(): { name: string }[] {
    return [...new Set(this.queues.map(({ vhost }) => vhost))].map((name) => ({ name }));
  }

  sum(field: Count): number {
    return this.queues.reduce((sum, queue) => sum + Math.floor(queue[field]), 0);
  }

  /** Resets the message counters, as a broker restart or a follower's promotion does. */
  resetCounters(): void {
    this.published = this.delivered = 0;
    for (const queue of this.queues) queue.published = queue.delivered = 0;
  }
}

/** One family in Prometheus text. `samples` is a number, or a list of `[label text, number]`. */
export function family(name: string, type: string, samples: number | [string, number][]): string {
  const lines = Array.isArray(samples)
    ? samples.map(([labels, value]) => `${name}{${labels}} ${Math.floor(value)}\n`).join("")
    : `${name} ${Math.floor(samples)}\n`;
  return `# TYPE ${name} ${type}\n# HELP ${name} Simulated\n${lines}`;
}

/** Families of one type without labels, from `{ name: value }`. */
export function families(prefix: string, type: string, values: Record<string, number>): string {
  return Object.entries(values)
    .map(([name, value]) => family(prefix + name, type, value))
    .join("");
}

/** The queues that the `vhost` parameters ask for. */
export function inVhosts(queues: SimulatedQueue[], query: URLSearchParams): SimulatedQueue[] {
  const vhosts = query.getAll("vhost");
  return vhosts.length === 0 ? queues : queues.filter(({ vhost }) => vhosts.includes(vhost));
}

/**
 * Answers a management API list request: filters the items by `name`, and keeps the fields that `columns` names. For a
 * nested column such as `a.b`, all of `a` is kept.
 */
export function listed(items: readonly Item[], query: URLSearchParams): Item[] {
  const columns = query
    .get("columns")
    ?.split(",")
    .map((column) => column.split(".")[0]!);
  const names = new RegExp(query.get("name") ?? "");
  return items
    .filter(({ name }) => names.test(String(name)))
    .map((item) => (columns ? Object.fromEntries(columns.map((column) => [column, item[column]])) : item));
}

/** A queue as both management APIs list it. */
export function queueItem(queue: SimulatedQueue): Item {
  const [ready, unacked, delivered] = [Math.floor(queue.ready), Math.floor(queue.unacked), Math.floor(queue.delivered)];
  return {
    ...queue,
    policy: queue.policy?.name,
    effective_policy_definition: queue.policy?.definition,
    messages: ready + unacked,
    messages_ready: ready,
    messages_unacknowledged: unacked,
    message_stats: {
      publish: Math.floor(queue.published),
      ack: delivered,
      deliver: delivered + unacked,
      deliver_get: delivered + unacked,
    },
  };
}

/**
 * Every publisher, with a unique count of Erlang reductions, by which the gateway matches its channel between
 * RabbitMQ's metrics and management API.
 */
export function publishersOf({ queues }: Traffic): (Publisher & { queue: SimulatedQueue; reductions: number })[] {
  const all = queues.flatMap((queue) => (queue.publishers ?? []).map((publisher) => ({ ...publisher, queue })));
  return all.map((publisher, index) => ({ ...publisher, reductions: 40_000 + index }));
}

/**
 * The routes `/api/connections`, `/api/channels` and `/api/consumers`. They list the queues' consumers and publishers,
 * plus enough idle connections to reach the node's connection count.
 */
export function clientRoutes(node: SimulatedNode, ofConnection: () => Item): Routes {
  const holders = () =>
    node.traffic.queues.flatMap((queue) => (queue.holders ?? []).map((holder) => ({ ...holder, queue })));
  const publishers = () => publishersOf(node.traffic);
  const idOf = (address: string): string => `${address} -> 127.0.0.1:5672`;
  const connections = (): Item[] => {
    const idle = Array.from(
      { length: Math.max(0, node.connections - holders().length - publishers().length) },
      (_, index) => ({
        name: undefined,
        user: "guest",
        address: `127.0.0.1:${50_000 + index}`,
      }),
    );
    return [...holders(), ...publishers(), ...idle].map(({ name, user, address }) => ({
      name: idOf(address),
      user,
      vhost: "/",
      connected_at: node.startedMs,
      client_properties: { connection_name: name },
      ...ofConnection(),
    }));
  };
  const channelOf = ({ user, address, queue }: Pick<Holder, "user" | "address"> & { queue: SimulatedQueue }): Item => ({
    name: `${address}[1]`,
    user,
    vhost: queue.vhost,
    node: ofConnection().node,
    connection_details: { name: idOf(address) },
  });
  const counted = (name: string, count: number, rate: number): Item => ({
    [name]: Math.floor(count),
    [`${name}_details`]: { rate },
  });
  const channels = (): Item[] => [
    ...holders().map(({ unacked, acknowledged = 0, rate = 0, ...holder }) => ({
      ...channelOf(holder),
      messages_unacknowledged: Math.floor(unacked),
      message_stats: { ...counted("ack", acknowledged, rate), ...counted("deliver", acknowledged + unacked, rate) },
    })),
    ...publishers().map(({ published, rate, reductions, ...publisher }) => ({
      ...channelOf(publisher),
      reductions,
      message_stats: counted("publish", published, rate),
    })),
  ];
  const consumers = (): Item[] =>
    holders().map(({ address, user, prefetch, queue: { vhost, name } }) => ({
      queue: { vhost, name },
      ack_required: true,
      prefetch_count: prefetch,
      channel_details: { name: `${address}[1]`, connection_name: idOf(address), user },
    }));
  return {
    "/api/connections": (query) => listed(connections(), query),
    "/api/channels": (query) => listed(channels(), query),
    "/api/consumers": (query) => listed(consumers(), query),
  };
}

/** A reply with another status than 200. */
export class Refusal {
  constructor(
    readonly status: number,
    readonly body: unknown,
  ) {}
}

/**
 * Serves a simulated node's metrics and management ports until the test `t` ends. A route returns text, a JSON value or
 * a `Refusal`. While the node is down, connections are reset.
 */
export async function run<Node extends SimulatedNode>(
  t: Scope,
  type: string,
  node: Node,
  ports: Record<"metrics" | "management", Routes>,
): Promise<Node & Running> {
  const open = (routes: Routes): Promise<string> =>
    serve(t, (request, response) => {
      if (node.down) return void request.socket.resetAndDestroy();
      const { pathname, searchParams } = new URL(request.url!, "http://simulator");
      const route = routes[pathname] ?? routes[pathname.replace(/^(\/api\/queues)\/[^/]+\/[^/]+$/, "$1/:vhost/:name")];
      const reply =
        route?.(searchParams, pathname.split("/").slice(3).map(decodeURIComponent)) ??
        new Refusal(404, { error: "Object Not Found" });
      const { status, body } = reply instanceof Refusal ? reply : { status: 200, body: reply };
      response.writeHead(status, { "content-type": typeof body === "string" ? "text/plain" : "application/json" });
      response.end(typeof body === "string" ? body : JSON.stringify(body));
    });
  const [url, managementUrl] = [await open(ports.metrics), await open(ports.management)];
  const management = { url: managementUrl, username: "guest", password: "guest" };
  return Object.assign(node, { url, managementUrl, config: { type, url, node: node.name, management } });
}
