/** Joins the lists of connections, channels and consumers, to tell which client does what with which queue. */
import { broker } from "../../../catalog/broker.js";
import type { Resource } from "../../../store/resource.js";
import { currentColumns } from "../../shared/committed.js";
import { queueKey, type QueueName } from "../../shared/queue-name.js";
import type { Call } from "../../shared/json-api.js";
import {
  connectionOf,
  groupBy,
  type Channel,
  type Channels,
  type ClientLists,
  type Connection,
  type Connections,
  type Consumer,
  type Consumers,
  type ListRule,
} from "./client-lists.js";

/** Matches the consumer tags that a broker or a client library generates, which do not identify the client. */
const GENERATED_TAG = /^(?:amq\.ctag|ctag\d|\d+$|mqtt$)/;

/** A channel that takes messages from a queue. */
export interface Reader {
  readonly channel: Channel;
  readonly connection: Connection;
  /** The channel's consumers of this queue. Empty for a channel that fetches with `basic.get`. */
  readonly consumers: readonly Consumer[];
  /** Whether the channel also consumes from other queues, so that its counters are not only about this queue. */
  readonly isShared: boolean;
}

/** A snapshot of a broker's connections, channels and consumers. */
export class Clients {
  #getters: Map<string, { queue: QueueName; channel: Channel }> | undefined;

  private constructor(
    readonly connections: Connections,
    readonly channels: Channels,
    readonly consumers: Consumers,
    private readonly resource: Resource,
  ) {}

  static async read(call: Call, lists: ClientLists, rule: ListRule, resource: Resource): Promise<Clients> {
    // Channels are fetched before consumers, because a consumer's prefetch limit may be set on its channel.
    const channels = await lists.channels(call, rule);
    const consumers = await lists.consumers(call, rule);
    let connections = await lists.connections(call, rule);
    // Only the list of connections has the clients' names, so that list is fetched again if a channel belongs to a
    // connection that the cached list lacks.
    const { byId, readMs } = connections;
    if (readMs < channels.readMs && [...channels.byName.values()].some(({ connectionId }) => !byId.has(connectionId))) {
      connections = await lists.connections(call, { maxAgeMs: 0 });
    }
    return new Clients(connections, channels, consumers, resource);
  }

  /** A connection that has opened since the connections were listed is described by its id alone. */
  connection(id: string, user?: string): Connection {
    return this.connections.byId.get(id) ?? connectionOf({ name: id, user });
  }

  readersOf(queue: QueueName): Reader[] {
    const readers: Reader[] = [];
    for (const [name, consumers] of groupBy(this.consumers.of(queue), ({ channel }) => channel)) {
      const channel = this.channels.byName.get(name);
      if (channel) readers.push(this.reader(channel, consumers));
    }
    const getter = this.getters().get(queueKey(queue));
    return getter ? [...readers, this.reader(getter.channel, [])] : readers;
  }

  reader(channel: Channel, consumers: readonly Consumer[]): Reader {
    const listed = this.connection(channel.connectionId, channel.user);
    const tag = consumers.find((consumer) => consumer.tag !== undefined && !GENERATED_TAG.test(consumer.tag))?.tag;
    return {
      channel,
      connection: listed.name === undefined && tag !== undefined ? { ...listed, name: tag } : listed,
      consumers,
      isShared: consumers.length < (this.consumers.byChannel.get(channel.name)?.length ?? 0),
    };
  }

  /**
   * Finds the channels that hold unacknowledged messages without having a consumer, as after `basic.get`, and returns
   * them by queue. Neither broker says which queue the messages are from. A channel is therefore matched to a queue
   * without consumers only if both have the same number of unacknowledged messages, and the match is unique within the
   * vhost.
   */
  getters(): ReadonlyMap<string, { queue: QueueName; channel: Channel }> {
    if (this.#getters) return this.#getters;
    const getters = (this.#getters = new Map<string, { queue: QueueName; channel: Channel }>());
    const channels = groupBy(this.channels.byName.values(), ({ name, vhost, unacked }) =>
      unacked > 0 && !this.consumers.byChannel.has(name) ? `${unacked} ${vhost}` : undefined,
    );
    if (channels.size === 0) return getters;
    for (const [key, queues] of groupBy(this.#heldWithoutConsumers(), ({ unacked, vhost }) => `${unacked} ${vhost}`)) {
      const matching = channels.get(key);
      if (queues.length === 1 && matching?.length === 1) {
        getters.set(queueKey(queues[0]!), { queue: queues[0]!, channel: matching[0]! });
      }
    }
    return getters;
  }

  *#heldWithoutConsumers(): Iterable<QueueName & { unacked: number }> {
    for (const column of currentColumns(this.resource, broker.queueUnacked)) {
      const consumers = column.sibling(broker.queueConsumers);
      for (let index = 0; index < column.length; index++) {
        if (!(column.value(index) > 0) || consumers(index) !== 0) continue;
        const { vhost = "", queue: name = "" } = column.labels(index);
        yield { vhost, name, unacked: column.value(index) };
      }
    }
  }
}

/** The name under which a connection is shown. */
export function nameOf({ name, id }: Connection): string {
  return name ?? id;
}

/** The client's `host:port`. */
export function addressOf({ host, port }: Connection): string | undefined {
  if (host === undefined || port === undefined) return host;
  return `${host.includes(":") && !host.startsWith("[") ? `[${host}]` : host}:${port}`;
}

/**
 * For each connection id, the number of exclusive queues that the connection owns or the number of queues that it
 * consumes from, whichever is higher.
 */
export function queueCounts(
  consumers: readonly Consumer[],
  exclusive: ReadonlyMap<string, number> = new Map(),
): Map<string, number> {
  const counts = new Map(exclusive);
  for (const [id, own] of groupBy(consumers, ({ connection }) => connection)) {
    counts.set(id, Math.max(counts.get(id) ?? 0, new Set(own.map(({ queue }) => queue)).size));
  }
  return counts;
}
