/** What the LavinMQ and RabbitMQ simulators share: queues with traffic, and the two ports of a node. */
import { serve } from "../rig/basics.js";

/** Queues and the totals of their traffic. Counts may be fractions, which the replies round down. */
export class Traffic {
  queues = [];
  published = 0;
  delivered = 0;

  /** Each of `queues` needs only its `name`. */
  constructor(queues = []) {
    for (const queue of queues) this.declare(queue);
  }

  declare(given) {
    const counts = { ready: 0, unacked: 0, consumers: 1, published: 0, delivered: 0 };
    const queue = { vhost: "/", state: "running", ...counts, ...given };
    this.queues.push(queue);
    return queue;
  }

  queue(name) {
    return this.queues.find((queue) => queue.name === name);
  }

  /** Publishes to a queue, then delivers and acknowledges as many of `consumed` as it holds. */
  flow(name, published, consumed = 0) {
    const queue = this.queue(name);
    const delivered = Math.min(consumed, queue.ready + published);
    queue.ready += published - delivered;
    queue.published += published;
    queue.delivered += delivered;
    this.published += published;
    this.delivered += delivered;
  }

  vhosts() {
    return [...new Set(this.queues.map(({ vhost }) => vhost))].map((name) => ({ name }));
  }

  sum(field) {
    return this.queues.reduce((sum, queue) => sum + Math.floor(queue[field]), 0);
  }

  /** What a restart or a promotion does. */
  resetCounters() {
    this.published = this.delivered = 0;
    for (const queue of this.queues) queue.published = queue.delivered = 0;
  }
}

/** One family in Prometheus text. `samples` is a number, or a list of `[label text, number]`. */
export function family(name, type, samples) {
  const lines = Array.isArray(samples)
    ? samples.map(([labels, value]) => `${name}{${labels}} ${Math.floor(value)}\n`).join("")
    : `${name} ${Math.floor(samples)}\n`;
  return `# TYPE ${name} ${type}\n# HELP ${name} Simulated\n${lines}`;
}

/** Families of one type without labels, from `{ name: value }`. */
export function families(prefix, type, values) {
  return Object.entries(values)
    .map(([name, value]) => family(prefix + name, type, value))
    .join("");
}

/** The queues that the `vhost` parameters ask for. */
export function inVhosts(queues, query) {
  const vhosts = query.getAll("vhost");
  return vhosts.length === 0 ? queues : queues.filter(({ vhost }) => vhosts.includes(vhost));
}

/** The `columns` of each row, if the query names any. */
export function columnsOf(rows, query) {
  const columns = query.get("columns")?.split(",");
  return columns ? rows.map((row) => Object.fromEntries(columns.map((column) => [column, row[column]]))) : rows;
}

/**
 * Serves `routes`, which map a path to a function from the query to text, to a JSON value, or to `{ httpStatus, body }`.
 * While `node.down` is set, connections are reset.
 */
export function serveRoutes(t, node, routes) {
  return serve(t, (request, response) => {
    if (node.down) return request.socket.resetAndDestroy();
    const { pathname, searchParams } = new URL(request.url, "http://simulator");
    const reply = routes[pathname]?.(searchParams) ?? { httpStatus: 404, body: { error: "Object Not Found" } };
    const text = typeof reply === "string";
    response.writeHead(reply.httpStatus ?? 200, { "content-type": text ? "text/plain" : "application/json" });
    response.end(text ? reply : JSON.stringify(reply.httpStatus ? reply.body : reply));
  });
}
