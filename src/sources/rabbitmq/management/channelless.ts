/**
 * On RabbitMQ, consumers of MQTT (from 3.12) and AMQP 1.0 (from 4.0) have no channel, and a queue's counters include
 * only what goes through channels. These functions find out who such consumers are, and whether they make progress.
 */
import { broker, unexported } from "../../../catalog/broker.js";
import type { Resource } from "../../../store/resource.js";
import type { Call } from "../../shared/json-api.js";
import type { ChannellessConsumer } from "../../amqp/management/client-api.js";
import {
  groupBy,
  type ClientLists,
  type Connections,
  type Consumers,
  type ListRule,
} from "../../amqp/management/client-lists.js";
import type { QueueApi } from "../../amqp/management/queue-api.js";
import type { QueueItem } from "../../amqp/management/queue-listing.js";
import type { ApiCache, ManagementSource } from "../../amqp/management/source.js";
import { numberAt, textAt } from "../../shared/json-fields.js";
import { queueKey, type QueueName } from "../../shared/queue-name.js";

/**
 * The most connections that are inspected, since each costs a request. The cluster's AMQP 1.0 connections are inspected
 * once a minute, and the connections of one queue whenever that queue is fetched.
 */
const MAX_CONNECTIONS = { inCluster: 200, amqpOfQueue: 10, mqttOfQueue: 4 };
const SEARCH_RULE = { maxAgeMs: 60_000 };
const NO_ANSWER = [400, 401, 403, 404];
const PINGRESP_BYTES = 2;
/**
 * The bytes that TLS adds to a packet under AES-GCM, used to tell MQTT heartbeats from deliveries. With another cipher
 * a heartbeat looks like a delivery, which cannot cause a false alert about a stuck consumer.
 */
const TLS_BYTES = new Map([
  ["tlsv1.3", 22],
  ["tlsv1.2", 29],
]);

/** An AMQP 1.0 link on which a queue delivers. */
interface Link extends QueueName {
  readonly connectionId: string;
  readonly delivered: number;
  /** The unsettled deliveries of the link's AMQP 1.0 session, if the session has no other outgoing link. */
  readonly unacked: number | undefined;
}

type Uncounted = ReturnType<NonNullable<QueueApi["uncountedConsumers"]>>;

export class ChannellessConsumers {
  /**
   * The AMQP 1.0 links on which each queue delivers. RabbitMQ does not name a queue's AMQP 1.0 connections, but from
   * 4.1 each connection names its queues.
   */
  readonly #links: ApiCache<Map<string, Link[]>>;
  readonly #uncounted = new WeakMap<Consumers, Uncounted>();

  constructor(
    source: ManagementSource,
    private readonly lists: ClientLists,
    private readonly resource: Resource,
  ) {
    this.#links = source.cache();
  }

  /**
   * The queues that have consumers without a channel, which are those of MQTT and AMQP 1.0, according to the latest
   * list of consumers.
   */
  byQueue(): Uncounted {
    const consumers = this.lists.latestConsumers;
    if (!consumers) return { count: () => 0, queues: [] };
    if (!this.#uncounted.has(consumers)) {
      const groups = groupBy(consumers.items, ({ channel, vhost, queue: name }) =>
        channel === undefined ? queueKey({ vhost, name }) : undefined,
      );
      this.#uncounted.set(consumers, {
        count: (queue) => (groups.size > 0 && groups.get(queueKey(queue))?.length) || 0,
        queues: [...groups.values()].map(([first]) => ({ vhost: first!.vhost, name: first!.queue })),
      });
    }
    return this.#uncounted.get(consumers)!;
  }

  async of(
    call: Call,
    queue: QueueName,
    { connections, consumers }: { connections: Connections; consumers: Consumers },
  ): Promise<ChannellessConsumer[]> {
    const all = consumers.of(queue);
    const own = all.filter(({ channel }) => channel === undefined);
    // A queue's only consumer holds all its unacknowledged messages.
    const labels = { vhost: queue.vhost, queue: queue.name };
    const inQueue = all.length === 1 ? this.resource.value(broker.queueUnacked, labels) : undefined;
    const named = own.flatMap(({ connection: connectionId, prefetch }) =>
      connectionId === undefined ? [] : { connectionId, prefetch, unacked: inQueue },
    );
    if (named.length === own.length) return named;
    const links = (await this.#search(call, connections)).get(queueKey(queue)) ?? [];
    return [...named, ...links.map(({ connectionId, unacked }) => ({ connectionId, unacked: unacked ?? inQueue }))];
  }

  /**
   * Counts a queue's MQTT and AMQP 1.0 consumers, and returns a number that stays the same while they acknowledge
   * nothing. On a node without a cluster, the number is the node's total of deliveries and acknowledgements for those
   * protocols. In a cluster, it is what the consumers were sent minus the queue's unacknowledged messages.
   */
  async progressOf(call: Call, queue: QueueItem): ReturnType<NonNullable<QueueApi["uncountedConsumersOf"]>> {
    const { consumer_details: details } = queue;
    if (!Array.isArray(details)) return {};
    const own = (details as unknown[]).filter((consumer) => textAt(consumer, "channel_details", "name") === undefined);
    const uncountedConsumers = own.length;
    if (uncountedConsumers === 0) return { uncountedConsumers };
    if (this.resource.value(broker.clusterSize) === 1) {
      return { uncountedConsumers, uncountedProgress: this.resource.value(unexported.uncountedDepartures) };
    }
    // An MQTT consumer names its connection, and an AMQP 1.0 consumer does not.
    const mqtt = own.flatMap((consumer) => textAt(consumer, "channel_details", "connection_name") ?? []);
    const sent =
      (await bytesBeyondHeartbeats(call, new Set(mqtt))) +
      (await this.#deliveries(call, queue, own.length - mqtt.length));
    const progress = sent - (numberAt(queue, "messages_unacknowledged") ?? 0);
    return { uncountedConsumers, uncountedProgress: Number.isNaN(progress) ? undefined : progress };
  }

  /**
   * The number of deliveries on a queue's AMQP 1.0 links. NaN unless a link is found for each of the queue's AMQP 1.0
   * consumers.
   */
  async #deliveries(call: Call, queue: QueueName, consumers: number): Promise<number> {
    if (consumers === 0) return 0;
    const connections = await this.lists.connections(call, SEARCH_RULE satisfies ListRule);
    const ids = new Set((await this.#search(call, connections)).get(queueKey(queue))?.map((link) => link.connectionId));
    if (ids.size > MAX_CONNECTIONS.amqpOfQueue) return NaN;
    const links: Link[] = [];
    for (const id of ids)
      links.push(...(await linksOf(call, id, queue.vhost)).filter(({ name }) => name === queue.name));
    return links.length === consumers ? links.reduce((sum, { delivered }) => sum + delivered, 0) : NaN;
  }

  #search(call: Call, { byId }: Connections): Promise<Map<string, Link[]>> {
    const connections = [...byId.values()].filter(({ protocol }) => protocol?.includes("AMQP 1-0"));
    return this.#links.get(call, { ...SEARCH_RULE, version: connections.length }, async (charged) => {
      const links: Link[] = [];
      for (const { id, vhost = "" } of connections.slice(0, MAX_CONNECTIONS.inCluster)) {
        links.push(...(await linksOf(charged, id, vhost)));
      }
      return groupBy(links, queueKey);
    });
  }
}

async function linksOf(call: Call, connectionId: string, vhost: string): Promise<Link[]> {
  const sessions = await call.list(`/api/connections/${encodeURIComponent(connectionId)}/sessions`, NO_ANSWER);
  return (sessions ?? []).flatMap((session) => {
    const links: unknown[] = Array.isArray(session.outgoing_links) ? session.outgoing_links : [];
    const unacked = links.length === 1 ? numberAt(session, "outgoing_unsettled_deliveries") : undefined;
    return links.flatMap((link) => {
      const [name, delivered] = [textAt(link, "queue_name"), numberAt(link, "delivery_count")];
      return name === undefined || delivered === undefined ? [] : { vhost, name, connectionId, delivered, unacked };
    });
  });
}

/**
 * The bytes sent to these MQTT connections, minus the size of a heartbeat for each packet. The result stays the same
 * while they are sent only heartbeats. NaN if it is not known.
 */
async function bytesBeyondHeartbeats(call: Call, ids: ReadonlySet<string>): Promise<number> {
  if (ids.size > MAX_CONNECTIONS.mqttOfQueue) return NaN;
  let sum = 0;
  for (const id of ids) {
    const connection = await call.find(`/api/connections/${encodeURIComponent(id)}`, NO_ANSWER);
    const [bytes, packets] = [numberAt(connection, "send_oct"), numberAt(connection, "send_cnt")];
    // Every connection has been sent a CONNACK, so a zero means that the broker has not counted yet.
    if (!bytes || !packets) return NaN;
    sum += bytes - packets * (PINGRESP_BYTES + (TLS_BYTES.get(textAt(connection, "ssl_protocol") ?? "") ?? 0));
  }
  return sum;
}
