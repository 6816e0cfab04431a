/** What AMQP 1.0 consumers have been sent. A queue does not name their connections, but from 4.1 those name the queue. */
import type { Clock } from "../../../runtime/clock.js";
import { eachItem, listItems, numberAt, textAt, type Call } from "../../amqp/management/api.js";
import { Cache } from "../../shared/cache.js";
import { queueKey, type QueueName } from "../../shared/queue-name.js";

/** Each costs a request: all of them now and then, and a queue's own whenever it is looked at. */
const MAX_CONNECTIONS = { inCluster: 200, ofQueue: 10 };
/** About a hundred times what a search costs the broker. */
const REUSE_MS = { least: 60_000, perListed: 10, perAsked: 200 };
const NO_ANSWER = [400, 401, 403, 404];

interface Search {
  /** By the key of a queue, the connections that take from it. */
  readonly takers: ReadonlyMap<string, ReadonlySet<string>>;
  readonly reuseMs: number;
}

export class LinkDeliveries {
  readonly #search: Cache<Search>;

  constructor(clock: Clock) {
    this.#search = new Cache(clock, ({ reuseMs }) => reuseMs);
  }

  /** `undefined` unless a link is found for each of these consumers. */
  async count(call: Call, queue: QueueName, consumers: number): Promise<number | undefined> {
    const takers = (await this.#search.get(() => search(call))).takers.get(queueKey(queue));
    if (!takers || takers.size > MAX_CONNECTIONS.ofQueue) return undefined;
    const links = [];
    for (const connection of takers) links.push(...(await outgoingLinks(call, connection)));
    const counts = links.flatMap(({ name, delivered }) => (name === queue.name ? delivered : []));
    return counts.length === consumers ? counts.reduce((sum, count) => sum + count) : undefined;
  }
}

async function search(call: Call): Promise<Search> {
  const connections: { name: string; vhost: string }[] = [];
  const listed = await eachItem(call, "/api/connections?columns=name,vhost,protocol", (item) => {
    const [name = "", vhost = ""] = [textAt(item, "name"), textAt(item, "vhost")];
    if (textAt(item, "protocol")?.includes("AMQP 1-0")) connections.push({ name, vhost });
  });
  const asked = connections.slice(0, MAX_CONNECTIONS.inCluster);
  const takers = new Map<string, Set<string>>();
  for (const { name: connection, vhost } of asked) {
    for (const { name } of await outgoingLinks(call, connection)) {
      const key = queueKey({ vhost, name });
      takers.set(key, (takers.get(key) ?? new Set<string>()).add(connection));
    }
  }
  return { takers, reuseMs: REUSE_MS.least + (listed ?? 0) * REUSE_MS.perListed + asked.length * REUSE_MS.perAsked };
}

/** Each with the name of its queue. */
async function outgoingLinks(call: Call, connection: string): Promise<{ name: string; delivered: number }[]> {
  const sessions = await listItems(call, `/api/connections/${encodeURIComponent(connection)}/sessions`, NO_ANSWER);
  return (sessions ?? [])
    .flatMap(({ outgoing_links: links }) => (Array.isArray(links) ? (links as unknown[]) : []))
    .flatMap((link) => {
      const [name, delivered] = [textAt(link, "queue_name"), numberAt(link, "delivery_count")];
      return name === undefined || delivered === undefined ? [] : { name, delivered };
    });
}
