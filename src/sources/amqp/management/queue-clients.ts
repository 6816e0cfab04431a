/** Lists the publishers and consumers of one queue, for the web page that shows that queue. */
import type { Topology } from "../../../model/topology.js";
import type {
  QueueClient,
  QueueClients,
  QueueConsumer,
  QueueExchange,
  QueuePublisher,
} from "../../shared/queue-clients.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { Call } from "../../shared/json-api.js";
import type { ClientApi, Publication } from "./client-api.js";
import { groupBy, type Connection } from "./client-lists.js";
import { addressOf, nameOf, type Clients } from "./clients.js";

const MAX_LISTED = 100;

export async function listQueueClients(
  call: Call,
  queue: QueueName,
  clients: Clients,
  api: ClientApi,
  topology: Topology,
): Promise<QueueClients> {
  const publications = (await api.publications?.(call, { vhost: queue.vhost, queue: queue.name })) ?? [];
  const publishers = publishersOf(publications, clients);
  const consumers = await consumersOf(call, queue, clients, api);
  const lists = [clients.connections, clients.channels, clients.consumers];
  const notes = [
    api.publishersNote(),
    !lists.every(({ isKept }) => isKept) && "The broker keeps no statistics of its clients.",
    publishers.length > MAX_LISTED && `${publishers.length - MAX_LISTED} more publishers are not listed.`,
    consumers.length > MAX_LISTED && `${consumers.length - MAX_LISTED} more consumers are not listed.`,
  ];
  return {
    publishers: publishers.slice(0, MAX_LISTED),
    consumers: consumers.slice(0, MAX_LISTED),
    exchanges: exchangesOf(queue, publications, topology).slice(0, MAX_LISTED),
    timeMs: Math.min(...lists.map(({ listedMs }) => listedMs)),
    notes: notes.filter((note) => typeof note === "string"),
  };
}

function clientOf(connection: Connection): QueueClient {
  const { user, protocol } = connection;
  return { name: nameOf(connection), user, address: addressOf(connection), protocol };
}

/** Adds up the values. Returns `undefined` if any of them is unknown. */
function sum(values: readonly (number | undefined)[]): number | undefined {
  return values.includes(undefined) ? undefined : values.reduce<number>((total, value) => total + value!, 0);
}

function publishersOf(publications: readonly Publication[], clients: Clients): QueuePublisher[] {
  return [...groupBy(publications, ({ channel }) => channel.connectionId)]
    .map(([id, own]) => ({
      ...clientOf(clients.connection(id, own[0]!.channel.user)),
      publish_rate: sum(own.map(({ rate }) => rate)),
      exchanges: [...new Set(own.flatMap(({ exchanges }) => [...exchanges.keys()]))],
    }))
    .sort((a, b) => (b.publish_rate ?? 0) - (a.publish_rate ?? 0));
}

async function consumersOf(call: Call, queue: QueueName, clients: Clients, api: ClientApi): Promise<QueueConsumer[]> {
  const found = [...groupBy(clients.readersOf(queue), ({ connection }) => connection.id).values()].map(
    (readers): QueueConsumer => {
      // The broker counts per channel, so the counts of a channel that consumes from several queues are unknown for any
      // single queue.
      const total = (figure: "unacked" | "deliverRate" | "ackRate"): number | undefined =>
        sum(readers.map(({ channel, isShared }) => (isShared ? undefined : channel[figure])));
      const consumers = readers.flatMap((reader) => reader.consumers);
      const prefetch = consumers.length > 0 ? sum(consumers.map((consumer) => consumer.prefetch)) : undefined;
      return {
        ...clientOf(readers[0]!.connection),
        prefetch: prefetch === Infinity ? 0 : prefetch,
        unacked: total("unacked"),
        deliver_rate: total("deliverRate"),
        ack_rate: total("ackRate"),
      };
    },
  );
  for (const { connectionId, unacked, prefetch } of await api.channellessConsumers(call, queue, clients)) {
    found.push({ ...clientOf(clients.connection(connectionId)), prefetch, unacked });
  }
  return found.sort((a, b) => (b.unacked ?? 0) - (a.unacked ?? 0));
}

/** The exchanges that publishers have been seen to use, and then those that are only bound to the queue. */
function exchangesOf(queue: QueueName, publications: readonly Publication[], { bindings }: Topology): QueueExchange[] {
  const used = groupBy(
    publications.flatMap(({ exchanges }) => [...exchanges]),
    ([name]) => name,
  );
  const exchanges = new Map<string, QueueExchange>();
  for (const [name, rates] of used) exchanges.set(name, { name, publish_rate: sum(rates.map(([, rate]) => rate)) });
  for (const { vhost, source: name, destination, destinationType } of bindings?.items ?? []) {
    const isOfQueue = destination === queue.name && vhost === queue.vhost && destinationType === "queue";
    if (isOfQueue && name !== undefined && !exchanges.has(name)) exchanges.set(name, { name });
  }
  return [...exchanges.values()];
}
