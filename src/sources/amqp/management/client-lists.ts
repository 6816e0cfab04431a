/** The management API's lists of clients, cut down as they arrive and kept for longer the longer they are. */
import type { Clock } from "../../../runtime/clock.js";
import { queueKey, type QueueName } from "../../shared/queue-name.js";
import { numberAt, textAt, type Call } from "./api.js";
import { connectionOf, type Connection } from "./clients.js";
import type { Item } from "../../shared/json-list.js";
import { Cache } from "../../shared/cache.js";

/** An item costs the broker about 40 µs, so at this pace a list takes a fifth of a percent of a core. */
const REUSE = { msPerItem: 20, mostMs: 600_000 };

export type ClientList = "connections" | "channels" | "consumers";

/** How one broker lists its clients. */
export interface ClientApi {
  /** Walks the whole of a list, asking for little else than is read here. */
  walk(call: Call, list: ClientList, onItem: (item: Item) => void): Promise<unknown>;
  /** Whether a connection to `node` is one to this node. */
  isHere(node: unknown): boolean;
  /** The consumers whose offsets the broker knows. */
  streamConsumers?(call: Call): Promise<Item[]>;
}

interface Connections {
  readonly byId: Map<string, Connection>;
  readonly listedMs: number;
}

interface Channel {
  /** As far as the list of channels tells. */
  readonly connection: Connection;
  readonly unacked: number;
  readonly ackRate: number;
  readonly published: number;
  readonly publishRate: number;
}

interface Consumers {
  /** `prefetch` is `Infinity` without a limit. */
  readonly byChannel: Map<string, (QueueName & { tag: string | undefined; prefetch: number })[]>;
  /** By the key of a queue. */
  readonly channelsOf: Map<string, Set<string>>;
}

/** Each list is asked for when it is first needed, and once at most. */
export interface Lists {
  connections(): Promise<Connections>;
  channels(): Promise<Map<string, Channel>>;
  consumers(): Promise<Consumers>;
  streamConsumers(): Promise<Item[]>;
  /** The connection with the client's own name, which only the list of connections has. */
  whole(connection: Connection): Promise<Connection>;
}

export class KeptLists {
  readonly #connections: Cache<Connections>;
  readonly #channels: Cache<Map<string, Channel>>;
  readonly #consumers: Cache<Consumers>;
  readonly #streamConsumers: Cache<Item[]>;

  constructor(
    private readonly api: ClientApi,
    private readonly clock: Clock,
  ) {
    const keep = <List>(sizeOf: (list: List) => number): Cache<List> =>
      new Cache(clock, (list) => Math.min(REUSE.mostMs, sizeOf(list) * REUSE.msPerItem));
    this.#connections = keep(({ byId }) => byId.size);
    this.#channels = keep(({ size }) => size);
    this.#consumers = keep(({ byChannel }) => byChannel.size);
    this.#streamConsumers = keep(({ length }) => length);
  }

  open(call: Call): Lists {
    const once = <List>(kept: Cache<List>, list: () => Promise<List>): (() => Promise<List>) => {
      let answer: Promise<List> | undefined;
      return () => (answer ??= kept.get(list));
    };
    const connections = once(this.#connections, () => this.#listConnections(call));
    return {
      connections,
      channels: once(this.#channels, () => this.#listChannels(call)),
      consumers: once(this.#consumers, () => this.#listConsumers(call)),
      streamConsumers: once(this.#streamConsumers, async () => (await this.api.streamConsumers?.(call)) ?? []),
      whole: async (connection) => (await connections()).byId.get(connection.id) ?? connection,
    };
  }

  async #listConnections(call: Call): Promise<Connections> {
    const byId = new Map<string, Connection>();
    await this.api.walk(call, "connections", (item) => {
      const connection = connectionOf(item);
      byId.set(connection.id, connection);
    });
    return { byId, listedMs: this.clock.now() };
  }

  async #listChannels(call: Call): Promise<Map<string, Channel>> {
    const channels = new Map<string, Channel>();
    await this.api.walk(call, "channels", (item) => {
      const statistic = (...keys: string[]): number => numberAt(item, "message_stats", ...keys) ?? 0;
      channels.set(textAt(item, "name") ?? "", {
        connection: connectionOf(item.connection_details, textAt(item, "user")),
        unacked: numberAt(item, "messages_unacknowledged") ?? 0,
        ackRate: statistic("ack_details", "rate"),
        published: statistic("publish"),
        publishRate: statistic("publish_details", "rate"),
      });
    });
    return channels;
  }

  async #listConsumers(call: Call): Promise<Consumers> {
    const { byChannel, channelsOf }: Consumers = { byChannel: new Map(), channelsOf: new Map() };
    await this.api.walk(call, "consumers", (item) => {
      const channel = textAt(item, "channel_details", "name");
      if (channel === undefined || item.ack_required === false) return;
      const queue = { vhost: textAt(item, "queue", "vhost") ?? "", name: textAt(item, "queue", "name") ?? "" };
      if (!byChannel.has(channel)) byChannel.set(channel, []);
      const prefetch = numberAt(item, "prefetch_count") || Infinity;
      byChannel.get(channel)!.push({ ...queue, tag: textAt(item, "consumer_tag"), prefetch });
      channelsOf.set(queueKey(queue), (channelsOf.get(queueKey(queue)) ?? new Set<string>()).add(channel));
    });
    return { byChannel, channelsOf };
  }
}
