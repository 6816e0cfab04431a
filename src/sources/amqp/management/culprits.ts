/**
 * Finds the clients that cause an alert, using the broker's statistics of connections and channels. A client is named
 * only if those statistics point to it.
 */
import { broker } from "../../../catalog/broker.js";
import type { Culprit, Inquiry, Suspicion } from "../../../model/culprit.js";
import type { Labels } from "../../../model/metric.js";
import type { Resource } from "../../../store/resource.js";
import { numberAt, textAt } from "../../shared/json-fields.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { Call } from "../../shared/json-api.js";
import type { ClientApi, Destination } from "./client-api.js";
import { groupBy, type Connection } from "./client-lists.js";
import { addressOf, nameOf, queueCounts, type Clients, type Reader } from "./clients.js";

const MAX_CULPRITS = 5;
/** A client is not named as a cause of an alert if its score is below this fraction of the highest client's score. */
const MIN_SHARE = 0.1;
const MINUTE_MS = 60_000;
/**
 * A client that reconnects for each message has only one connection at a time, but that connection is very young. To
 * find such a client, while the node accepts at least this many connections a second, each young connection is scored
 * as 60 seconds divided by its age.
 */
const CHURN_PER_SECOND = 1;
const MIN_AGE_MS = 100;
/**
 * Only this many characters of a connection's name are searched for generated counters and ids, which bounds the time
 * that the search takes.
 */
const MAX_NAME_LENGTH = 200;
/** Matches the parts of a name that a client library generates for each connection: counters, hashes and ids. */
const GENERATED = /\b(?=[a-f]*\d)[0-9a-f]{4,}(?:-[0-9a-f]{4,})*\b|\d+/gi;

type Figures = Omit<Culprit, "name" | "user" | "address" | "connection">;

/**
 * Statistics that point to a connection as a cause of an alert, with a `weight` by which connections are ranked.
 * Several entries for one connection are added up.
 */
interface Evidence {
  readonly connection: Connection;
  readonly figures: Figures;
  readonly weight: number;
}

export class CulpritSearch {
  constructor(
    private readonly call: Call,
    private readonly clients: Clients,
    private readonly api: ClientApi,
    private readonly resource: Resource,
  ) {}

  async find({ suspicion, labels }: Inquiry): Promise<Culprit[]> {
    const kind = suspicionForLimit(labels.limit) ?? suspicion;
    if (kind === "connections") return byApplication(this.#connectors(labels));
    return byConnection(await this.#evidence(kind, labels));
  }

  async #evidence(suspicion: Exclude<Suspicion, "connections">, labels: Labels): Promise<Evidence[]> {
    const { vhost, queue: name } = labels;
    const queue = vhost === undefined || name === undefined ? undefined : { vhost, name };
    switch (suspicion) {
      case "unacked":
        return this.#holders(queue);
      case "lag": {
        // If the broker reports no stream offsets, the consumers that hold the most unacknowledged messages are named
        // instead.
        const lagging = await this.#laggards(queue);
        return lagging.length > 0 ? lagging : this.#holders(queue);
      }
      case "redelivering":
        return this.#retriers(queue);
      case "publishing":
        return this.#publishers(destinationOf(labels));
      case "unroutable":
        return this.#misrouters(labels);
      case "bytes":
        return this.#senders();
      case "channels":
        return this.#connectionsOf(labels).map((one) => evidence(one, { channels: one.channels }, one.channels ?? 0));
      case "queues": {
        const counts = queueCounts(this.clients.consumers.items, this.api.exclusiveQueues?.());
        const owners = this.#connectionsOf(labels).filter(({ id }) => (counts.get(id) ?? 0) > 1);
        return owners.map((one) => evidence(one, { queues: counts.get(one.id) }, counts.get(one.id)!));
      }
    }
  }

  /**
   * The connections that an alert is about: those of its vhost or user in the whole cluster, because these limits are
   * cluster-wide, or otherwise all connections to this node.
   */
  #connectionsOf({ vhost, user }: Labels): Connection[] {
    return [...this.clients.connections.byId.values()].filter((connection) =>
      vhost === undefined && user === undefined
        ? this.api.isHere(connection.node)
        : connection.vhost === (vhost ?? connection.vhost) && connection.user === (user ?? connection.user),
    );
  }

  #connectors(labels: Labels): Evidence[] {
    const [opened] = this.resource.columns(broker.connectionsOpened);
    const elapsedMs = opened ? opened.timeMs - (opened.previousTimeMs ?? NaN) : NaN;
    const isChurning = opened && ((opened.value(0) - opened.previous(0)) * 1000) / elapsedMs >= CHURN_PER_SECOND;
    return this.#connectionsOf(labels).map((connection) => {
      const ageMs = Math.max(MIN_AGE_MS, this.clients.connections.listedMs - (connection.openedMs ?? 0));
      const isNew = ageMs < MINUTE_MS;
      return evidence(
        connection,
        { connections: 1, opened: Number(isNew) },
        isNew && isChurning ? MINUTE_MS / ageMs : 1,
      );
    });
  }

  /** The channels that consume from `queue`, or all channels if no queue is given. */
  #readers(queue: QueueName | undefined): Reader[] {
    const { clients } = this;
    if (queue) return clients.readersOf(queue);
    const channels = [...clients.channels.byName.values()];
    return channels.map((channel) => clients.reader(channel, clients.consumers.byChannel.get(channel.name) ?? []));
  }

  async #holders(queue: QueueName | undefined): Promise<Evidence[]> {
    const { call, clients, api } = this;
    const inQueue =
      (queue && this.resource.value(broker.queueUnacked, { vhost: queue.vhost, queue: queue.name })) || Infinity;
    const found = this.#readers(queue).flatMap(({ channel, connection, consumers, isShared }) => {
      if (consumers.length > 0 && !consumers.some(({ acknowledges }) => acknowledges)) return [];
      // A channel's unacknowledged count covers all the queues that it consumes from, so it is capped at the prefetch
      // limit for this queue and at this queue's own unacknowledged count.
      const prefetch = consumers.reduce((sum, consumer) => sum + (consumer.prefetch ?? Infinity), 0);
      const unacked = isShared ? Math.min(channel.unacked, prefetch, inQueue) : channel.unacked;
      // A healthy consumer also holds a full prefetch of messages, but only briefly, so a high acknowledgement rate
      // lowers the score.
      return evidence(connection, { unacked }, unacked / (1 + channel.ackRate * 10));
    });
    for (const own of queue ? [queue] : (api.sessionQueues?.() ?? [])) {
      for (const { connectionId, unacked } of await api.channellessConsumers(call, own, clients)) {
        found.push(evidence(clients.connection(connectionId), { unacked }, unacked ?? 0));
      }
    }
    return found;
  }

  /**
   * Finds the connections that cause redeliveries. If a queue has only one consuming channel, that channel must be the
   * cause. Among several, a channel is named if it receives redeliveries, rejects messages, or takes messages and
   * neither acknowledges nor holds them.
   */
  #retriers(queue: QueueName | undefined): Evidence[] {
    const readers = this.#readers(queue);
    const isAlone = queue !== undefined && readers.length === 1;
    return readers.flatMap(({ channel, connection, isShared }) => {
      const { retryRate, redelivered, deliverRate, ackRate } = channel;
      if (isShared && !isAlone) return [];
      const figures = redelivered > 0 && !isShared ? { redelivered } : {};
      const unsettledRate = queue && deliverRate > 2 * ackRate && channel.unacked <= 1 ? deliverRate - ackRate : 0;
      return evidence(connection, figures, Math.max(retryRate, unsettledRate, isAlone ? 1 : 0));
    });
  }

  async #publishers(destination: Destination | undefined): Promise<Evidence[]> {
    const publications = (destination && (await this.api.publications?.(this.call, destination))) ?? [];
    const rateOf = ({ rate, published, channel }: (typeof publications)[number]): number =>
      rate ?? (channel.publishRate * published) / Math.max(published, channel.published);
    // If no publisher is active at this moment, as between two bursts, they are ranked by what they have published.
    const isAnyActive = publications.some((publication) => rateOf(publication) > 0);
    return publications.map((publication) => {
      const { channel, published, rate } = publication;
      const figures = { published, ...(rate && { publishRate: rate }) };
      const weight = isAnyActive ? rateOf(publication) : published;
      return evidence(this.clients.connection(channel.connectionId, channel.user), figures, weight);
    });
  }

  async #misrouters(labels: Labels): Promise<Evidence[]> {
    const { clients, api } = this;
    const exchange = destinationOf(labels);
    // A channel's count of unroutable messages covers all exchanges, so it is used only for an alert about the whole
    // node and not for one about a single exchange.
    const counts = exchange
      ? ((await api.publications?.(this.call, exchange)) ?? [])
      : [...clients.channels.byName.values()].map((channel) => ({ channel, unroutable: channel.unroutable }));
    const isAnyActive = counts.some(({ channel, unroutable }) => unroutable > 0 && channel.unroutableRate > 0);
    return counts
      .filter(({ channel, unroutable }) => unroutable > 0 && api.isHere(channel.node))
      .map(({ channel, unroutable }) =>
        evidence(
          clients.connection(channel.connectionId, channel.user),
          { unroutable },
          isAnyActive ? channel.unroutableRate : unroutable,
        ),
      );
  }

  /**
   * Finds the connections that send the most bytes. Consumers send bytes too, as acknowledgements, so a connection with
   * channels counts only if one of its channels has published.
   */
  #senders(): Evidence[] {
    const { connections, channels } = this.clients;
    const byConnection = groupBy(channels.byName.values(), ({ connectionId }) => connectionId);
    return [...connections.byId.values()]
      .filter(({ id, channels: count, protocol = "" }) => {
        const own = byConnection.get(id);
        return own ? own.some(({ published }) => published > 0) : count !== 0 || !protocol.includes("0-9");
      })
      .map((one) =>
        evidence(one, { bytes: one.bytes, ...(one.byteRate && { byteRate: one.byteRate }) }, one.recentByteRate),
      );
  }

  async #laggards(queue: QueueName | undefined): Promise<Evidence[]> {
    return ((await this.api.streamConsumers?.(this.call)) ?? []).flatMap((item) => {
      const lag = numberAt(item, "offset_lag");
      const isOfQueue =
        textAt(item, "queue", "name") === queue?.name && textAt(item, "queue", "vhost") === queue?.vhost;
      // With a single active consumer, the inactive ones are not meant to read.
      if (!lag || item.active === false || (queue && !isOfQueue)) return [];
      const details = (key: string): string | undefined => textAt(item, "connection_details", key);
      return evidence(this.clients.connection(details("name") ?? "", details("user")), { lag }, lag);
    });
  }
}

function evidence(connection: Connection, figures: Figures, weight: number): Evidence {
  return { connection, figures, weight };
}

/**
 * Tells from the name of a limit, such as `vhost_connections`, whether to rank clients by their connections, channels
 * or queues.
 */
function suspicionForLimit(limit = ""): Suspicion | undefined {
  return (["connections", "channels", "queues"] as const).find((kind) => limit.endsWith(`_${kind}`));
}

function destinationOf({ vhost, queue, exchange }: Labels): Destination | undefined {
  if (vhost === undefined) return undefined;
  if (exchange !== undefined) return { vhost, exchange: exchange === "amq.default" ? "" : exchange };
  return queue === undefined ? undefined : { vhost, queue };
}

/**
 * Adds up the statistics of each client, which is one array in `groups`, and returns the clients with the highest
 * scores first.
 */
function worst(groups: Iterable<Evidence[]>): { connections: Connection[]; figures: Figures }[] {
  const ranked = [...groups]
    .map((group) => ({ group, weight: group.reduce((sum, { weight }) => sum + weight, 0) }))
    .sort((a, b) => b.weight - a.weight)
    .slice(0, MAX_CULPRITS);
  return ranked
    .filter(({ weight }) => weight > 0 && weight >= MIN_SHARE * ranked[0]!.weight)
    .map(({ group }) => {
      const figures: Figures = {};
      for (const one of group) {
        for (const [figure, value] of Object.entries(one.figures) as [keyof Figures, number | undefined][]) {
          if (value !== undefined) figures[figure] = (figures[figure] ?? 0) + value;
        }
      }
      return { connections: group.map(({ connection }) => connection), figures };
    });
}

function culpritOf(connection: Connection, figures: Figures): Culprit {
  const { id, user } = connection;
  return { name: nameOf(connection), user, address: addressOf(connection), connection: id, ...figures };
}

/**
 * Ranks each connection separately, even if connections share a name, because the instances of an application often use
 * the same name.
 */
function byConnection(found: readonly Evidence[]): Culprit[] {
  const groups = groupBy(found, ({ connection }) => connection.id).values();
  return worst(groups).map(({ connections, figures }) => culpritOf(connections[0]!, figures));
}

/**
 * Ranks applications instead of single connections, to find a connection leak. Connections count as one application if
 * they have the same user and host, and names that differ only in generated counters or ids.
 */
function byApplication(found: readonly Evidence[]): Culprit[] {
  const patternOf = ({ name }: Connection): string | undefined =>
    name?.slice(0, MAX_NAME_LENGTH).replace(GENERATED, "*");
  const groups = groupBy(found, ({ connection }) =>
    JSON.stringify([patternOf(connection), connection.user, connection.host]),
  );
  return worst(groups.values()).map(({ connections, figures }) => {
    const [first] = connections as [Connection];
    if (connections.length === 1) return culpritOf(first, figures);
    const name = connections.every((other) => other.name === first.name) ? first.name : patternOf(first);
    return { name: name ?? first.host ?? first.id, user: first.user, address: first.host, ...figures };
  });
}
