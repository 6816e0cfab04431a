/** The management API's lists of connections, channels and consumers. Every reader of a list shares one cached copy. */
import type { ConsumerDefinition, Listing } from "../../../model/topology.js";
import type { Clock } from "../../../runtime/clock.js";
import type { CacheRule } from "../../shared/cache.js";
import { numberAt, textAt } from "../../shared/json-fields.js";
import type { Item } from "../../shared/json-list.js";
import { queueKey, type QueueName } from "../../shared/queue-name.js";
import type { Call } from "../../shared/json-api.js";
import { REFUSAL_MAX_AGE_MS, type ApiCache, type ManagementSource } from "./source.js";

/** A connection's `recentByteRate` halves in this time after the connection stops sending. */
const BYTE_RATE_HALF_LIFE_MS = 300_000;
const MINUTE_MS = 60_000;

export type ClientList = "connections" | "channels" | "consumers";
/**
 * Calls `onItem` for every connection, channel or consumer, and returns their number. Returns `undefined` if the broker
 * does not provide that list.
 */
export type ListClients = (call: Call, list: ClientList, onItem: (item: Item) => void) => Promise<number | undefined>;

export interface Connection {
  /** The broker's name for the connection, which is unique. */
  readonly id: string;
  /** The name that the client gave the connection. */
  readonly name: string | undefined;
  readonly user: string | undefined;
  readonly vhost: string | undefined;
  readonly host: string | undefined;
  readonly port: number | undefined;
  readonly node: string | undefined;
  readonly protocol: string | undefined;
  readonly state: string | undefined;
  readonly openedMs: number | undefined;
  readonly channels: number | undefined;
  readonly maxChannels: number | undefined;
  /** The bytes that the broker has received over the connection, and their current rate. */
  readonly bytes: number | undefined;
  readonly byteRate: number | undefined;
  /**
   * The connection's highest incoming byte rate in the last few minutes. It identifies a heavy publisher even after an
   * alarm has blocked the connection and its current rate is 0.
   */
  recentByteRate: number;
}

/** An AMQP channel from `/api/channels`. Counts are since the channel was opened, and rates are messages a second. */
export interface Channel {
  readonly name: string;
  readonly connectionId: string;
  readonly user: string | undefined;
  readonly vhost: string | undefined;
  readonly node: string | undefined;
  /** The prefetch limit that all the channel's consumers share, or 0 if there is none. */
  readonly sharedPrefetch: number;
  readonly unacked: number;
  readonly acknowledged: number;
  readonly ackRate: number;
  readonly deliverRate: number;
  readonly redelivered: number;
  /** The rate of redeliveries, or of rejections if that is higher. Only LavinMQ counts rejections. */
  readonly retryRate: number;
  readonly published: number;
  readonly publishRate: number;
  readonly unroutable: number;
  readonly unroutableRate: number;
  /** RabbitMQ's count of the work that the channel's process has done. */
  readonly reductions: number | undefined;
}

export interface Consumer extends ConsumerDefinition {
  /** The name of the consumer's channel. A consumer of MQTT or AMQP 1.0 on RabbitMQ has no channel. */
  readonly channel: string | undefined;
  readonly tag: string | undefined;
}

interface Read {
  /** When the list was requested, by the wall clock and by the monotonic clock. */
  readonly listedMs: number;
  readonly readMs: number;
  /** False if the broker does not keep this list, as when RabbitMQ's statistics are turned off. */
  readonly isKept: boolean;
  readonly size: number;
}

export interface Connections extends Read {
  readonly byId: ReadonlyMap<string, Connection>;
  /** The connections to which their clients gave this name. */
  named(name: string): readonly Connection[];
}

export interface Channels extends Read {
  readonly byName: ReadonlyMap<string, Channel>;
}

export interface Consumers extends Read, Listing<Consumer> {
  readonly items: readonly Consumer[];
  readonly byChannel: ReadonlyMap<string, readonly Consumer[]>;
  of(queue: QueueName): readonly Consumer[];
}

export type ListRule = CacheRule<Read>;

export class ClientLists {
  readonly #connections: ApiCache<Connections>;
  readonly #channels: ApiCache<Channels>;
  readonly #consumers: ApiCache<Consumers>;
  readonly #tags: ApiCache<string[] | undefined>;

  constructor(
    private readonly list: ListClients,
    source: ManagementSource,
    private readonly clock: Clock,
  ) {
    this.#connections = source.cache(2);
    this.#channels = source.cache();
    this.#consumers = source.cache();
    this.#tags = source.cache();
    source.addTopology(() => ({ consumers: this.latestConsumers }));
  }

  get latestConsumers(): Consumers | undefined {
    const consumers = this.#consumers.latest;
    return consumers?.isKept ? consumers : undefined;
  }

  /** Without the tag `monitoring`, both brokers answer 200 with only the user's own connections and channels. */
  async seesAllUsers(call: Call): Promise<boolean> {
    const tags = await this.#tags.get(call, { maxAgeMs: REFUSAL_MAX_AGE_MS }, async (charged) => {
      const listed = (await charged.find("/api/whoami", [404]))?.tags;
      return typeof listed === "string" ? listed.split(",") : Array.isArray(listed) ? listed.map(String) : undefined;
    });
    return tags?.some((tag) => tag === "monitoring" || tag === "administrator") ?? true;
  }

  connections(call: Call, rule: ListRule): Promise<Connections> {
    const before = this.#connections.latest;
    return this.#connections.get(call, rule, async (charged) => {
      const byId = new Map<string, Connection>();
      const read = await this.#read(charged, "connections", (item) => {
        const connection = connectionOf(item);
        byId.set(connection.id || `#${byId.size}`, connection);
      });
      for (const connection of byId.values()) connection.recentByteRate = recentByteRate(connection, read, before);
      let byName: Map<string, Connection[]> | undefined;
      const named = (name: string): Connection[] =>
        (byName ??= groupBy(byId.values(), (one) => one.name)).get(name) ?? [];
      return { ...read, byId, named };
    });
  }

  channels(call: Call, rule: ListRule): Promise<Channels> {
    return this.#channels.get(call, rule, async (charged) => {
      const byName = new Map<string, Channel>();
      const read = await this.#read(charged, "channels", (item) => {
        const channel = channelOf(item);
        byName.set(channel.name, channel);
      });
      return { ...read, byName };
    });
  }

  consumers(call: Call, rule: ListRule): Promise<Consumers> {
    return this.#consumers.get(call, rule, async (charged) => {
      const items: Consumer[] = [];
      const channels = this.#channels.latest;
      const publishing = new Set<string | undefined>();
      for (const { connectionId, published } of channels?.byName.values() ?? [])
        if (published > 0) publishing.add(connectionId);
      const read = await this.#read(charged, "consumers", (item) => {
        const consumer = consumerOf(item, channels);
        items.push({ ...consumer, connectionPublishes: publishing.has(consumer.connection) });
      });
      const byQueue = groupBy(items, ({ vhost, queue }) => queueKey({ vhost, name: queue }));
      const of = (queue: QueueName): Consumer[] => byQueue.get(queueKey(queue)) ?? [];
      return { ...read, items, byChannel: groupBy(items, ({ channel }) => channel), of };
    });
  }

  async #read(call: Call, list: ClientList, onItem: (item: Item) => void): Promise<Read> {
    const [listedMs, readMs] = [this.clock.now(), this.clock.monotonic()];
    const size = await this.list(call, list, onItem);
    return { listedMs, readMs, isKept: size !== undefined, size: size ?? 0 };
  }
}

/** Groups values by a key, leaving out the values whose key is `undefined`. */
export function groupBy<Value>(
  values: Iterable<Value>,
  keyOf: (value: Value) => string | undefined,
): Map<string, Value[]> {
  const groups = new Map<string, Value[]>();
  for (const value of values) {
    const key = keyOf(value);
    if (key === undefined) continue;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)!.push(value);
  }
  return groups;
}

/**
 * Converts an item of `/api/connections`. If the item lacks the client's address, the address is parsed from the
 * connection's `name`.
 */
export function connectionOf(item: Item): Connection {
  const id = textAt(item, "name") ?? "";
  const own = (key: string): string | undefined => textAt(item, key) ?? textAt(item, "client_properties", key);
  const [, host, port] = /^(\S+):(\d+) -> /.exec(id) ?? [];
  return {
    id,
    name: own("user_provided_name") ?? own("connection_name") ?? own("client_id") ?? own("container_id"),
    user: textAt(item, "user"),
    vhost: textAt(item, "vhost"),
    host: textAt(item, "peer_host") ?? host,
    port: numberAt(item, "peer_port") ?? (port === undefined ? undefined : Number(port)),
    node: textAt(item, "node"),
    protocol: textAt(item, "protocol"),
    state: textAt(item, "state"),
    openedMs: numberAt(item, "connected_at"),
    channels: numberAt(item, "channels"),
    maxChannels: numberAt(item, "channel_max"),
    bytes: numberAt(item, "recv_oct"),
    byteRate: numberAt(item, "recv_oct_details", "rate"),
    recentByteRate: 0,
  };
}

function recentByteRate(connection: Connection, read: Read, before: Connections | undefined): number {
  const { id, bytes = 0, byteRate = 0, openedMs = 0 } = connection;
  const earlier = before?.byId.get(id);
  if (!before || !earlier) return Math.max(byteRate, (bytes * 1000) / Math.max(MINUTE_MS, read.listedMs - openedMs));
  const elapsedMs = read.readMs - before.readMs;
  const sinceEarlier = ((bytes - (earlier.bytes ?? 0)) * 1000) / Math.max(MINUTE_MS, elapsedMs);
  return Math.max(byteRate, sinceEarlier, earlier.recentByteRate * 0.5 ** (elapsedMs / BYTE_RATE_HALF_LIFE_MS));
}

function channelOf(item: Item): Channel {
  const count = (name: string): number => numberAt(item, "message_stats", name) ?? 0;
  const rate = (name: string): number => numberAt(item, "message_stats", `${name}_details`, "rate") ?? 0;
  return {
    name: textAt(item, "name") ?? "",
    connectionId: textAt(item, "connection_details", "name") ?? "",
    user: textAt(item, "user"),
    vhost: textAt(item, "vhost"),
    node: textAt(item, "node"),
    sharedPrefetch: numberAt(item, "global_prefetch_count") ?? 0,
    unacked: numberAt(item, "messages_unacknowledged") ?? 0,
    acknowledged: count("ack"),
    ackRate: rate("ack"),
    deliverRate: rate("deliver") + rate("deliver_no_ack"),
    redelivered: count("redeliver"),
    retryRate: Math.max(rate("redeliver"), rate("reject")),
    published: count("publish"),
    publishRate: rate("publish"),
    unroutable: count("drop_unroutable") + count("return_unroutable"),
    unroutableRate: rate("drop_unroutable") + rate("return_unroutable"),
    reductions: numberAt(item, "reductions"),
  };
}

function consumerOf(item: Item, channels: Channels | undefined): Consumer {
  const channel = textAt(item, "channel_details", "name");
  const listedChannel = channel === undefined ? undefined : channels?.byName.get(channel);
  const ownPrefetch = numberAt(item, "prefetch_count");
  return {
    vhost: textAt(item, "queue", "vhost") ?? "",
    queue: textAt(item, "queue", "name") ?? "",
    channel,
    connection: textAt(item, "channel_details", "connection_name") ?? listedChannel?.connectionId,
    user: textAt(item, "channel_details", "user"),
    tag: textAt(item, "consumer_tag"),
    // A consumer without its own prefetch limit may be bound by its channel's limit, so its prefetch is unknown until
    // the channel has been listed.
    prefetch: ownPrefetch || (listedChannel && (listedChannel.sharedPrefetch || Infinity)),
    acknowledges: item.ack_required !== false,
  };
}
