/**
 * Collects metrics about a broker's clients, finds the clients that cause an alert, and lists a queue's clients. All
 * three use the same cached lists of connections, channels and consumers.
 */
import { broker } from "../../../catalog/broker.js";
import { markIncomplete } from "../../../catalog/checks.js";
import { clients as clientInputs, holders } from "../../../catalog/ledger-inputs.js";
import type { Culprit, Inquiry } from "../../../model/culprit.js";
import type { Labels } from "../../../model/metric.js";
import type { Collection } from "../../../store/collection.js";
import type { QueueClients } from "../../shared/queue-clients.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { SourceContext } from "../../source.js";
import type { Call } from "../../shared/json-api.js";
import type { ClientApi } from "./client-api.js";
import { groupBy, type ClientLists, type Connection, type ListRule } from "./client-lists.js";
import { addressOf, Clients, nameOf, queueCounts } from "./clients.js";
import { CulpritSearch } from "./culprits.js";
import { ClientLimits } from "./limits.js";
import { listQueueClients } from "./queue-clients.js";
import type { QueueWatcher } from "./queues.js";
import type { ClientFinder, ManagementSource } from "./source.js";

/**
 * The cache lifetime of a client list that an alert or the status page asks for. Both brokers refresh their rates every
 * five seconds, so fetching more often gives nothing new.
 */
export const ON_DEMAND = { maxAgeMs: 5000 };
/**
 * In periodic collection, a list of clients is cached for longer the more items it has, even if the broker could afford
 * more requests. This saves the gateway's own CPU.
 */
const REUSE = { msPerItem: 50, maxMs: 120_000 };
const MAX_CLIENTS_OF_KIND = 20;

export const MONITORING_TAG = "a management user with the tag monitoring";

export class ClientWatcher implements ClientFinder {
  /** How long periodic collection may reuse a cached list of connections, channels or consumers. */
  readonly periodic: ListRule;
  readonly #limits: ClientLimits;

  constructor(
    private readonly lists: ClientLists,
    private readonly api: ClientApi,
    private readonly queues: QueueWatcher,
    private readonly source: ManagementSource,
    private readonly context: SourceContext,
  ) {
    this.periodic = { maxAgeMs: ({ size }) => Math.max(source.slowMs, Math.min(REUSE.maxMs, size * REUSE.msPerItem)) };
    this.#limits = new ClientLimits(source, api, queues);
    source.findClientsWith(this);
  }

  readonly collect = async (call: Call, out: Collection): Promise<void> => {
    if (!(await this.lists.seesAllUsers(call))) {
      for (const metric of [holders.unacked, clientInputs.open]) markIncomplete(out, metric, MONITORING_TAG);
      return;
    }
    const clients = await Clients.read(call, this.lists, this.periodic, this.context.resource);
    if (!clients.connections.isKept) return;
    await this.#limits.report(call, out, clients.connections);
    this.#reportOpen(out, clients);
    if (this.queues.listing?.streams.some((stream) => clients.consumers.of(stream).some(({ channel }) => channel))) {
      markIncomplete(
        out,
        broker.streamLag,
        "readers that use the stream protocol, since the broker reports no offset for an AMQP 0-9-1 reader",
      );
    }
    if (clients.channels.isKept && clients.consumers.isKept) await this.#reportHolders(call, out, clients);
  };

  async culprits(call: Call, inquiries: readonly Inquiry[]): Promise<Culprit[][]> {
    const { resource } = this.context;
    // A user without the `monitoring` tag sees only its own connections. The busiest of those may not be the cause, so
    // no client is blamed.
    if (!(await this.lists.seesAllUsers(call))) return inquiries.map(() => []);
    const search = new CulpritSearch(
      call,
      await Clients.read(call, this.lists, ON_DEMAND, resource),
      this.api,
      resource,
    );
    const answers: Culprit[][] = [];
    for (const inquiry of inquiries) answers.push(await search.find(inquiry));
    return answers;
  }

  async queueClients(call: Call, queue: QueueName): Promise<QueueClients | undefined> {
    const { resource } = this.context;
    const hasDepth = resource.value(broker.queueDepth, { vhost: queue.vhost, queue: queue.name }) !== undefined;
    if (!hasDepth && this.queues.listing && !this.queues.listing.find(queue)) return undefined;
    const clients = await Clients.read(call, this.lists, ON_DEMAND, resource);
    const found = await listQueueClients(call, queue, clients, this.api, this.source.topology());
    if (!(await this.lists.seesAllUsers(call))) {
      found.notes.push("The management user lacks the tag monitoring, so it sees only its own connections.");
    }
    return found;
  }

  async #reportHolders(call: Call, out: Collection, clients: Clients): Promise<void> {
    const { resource } = this.context;
    const report = (queue: QueueName, client: Labels, unacked: number, acknowledged: number): void => {
      const subject = { vhost: queue.vhost, queue: queue.name };
      if (resource.value(broker.queueDepth, subject) === undefined) return;
      const labelSet = out.labelSet({ ...subject, ...client });
      out.add(holders.unacked, unacked, labelSet);
      out.add(holders.settled, acknowledged, labelSet);
    };

    for (const channel of clients.channels.byName.values()) {
      if (channel.unacked === 0) continue;
      const consumers = clients.consumers.byChannel.get(channel.name)?.filter(({ acknowledges }) => acknowledges) ?? [];
      const [first] = consumers;
      if (!first || consumers.some(({ queue }) => queue !== first.queue)) continue;
      const client = labelsOf(clients.reader(channel, consumers).connection, channel.name);
      report({ vhost: first.vhost, name: first.queue }, client, channel.unacked, channel.acknowledged);
    }
    for (const { queue, channel } of clients.getters().values()) {
      const client = labelsOf(clients.connection(channel.connectionId, channel.user), channel.name);
      report(queue, client, channel.unacked, channel.acknowledged);
    }
    for (const queue of this.api.sessionQueues?.() ?? []) {
      for (const { connectionId, unacked, acknowledged } of await this.api.channellessConsumers(call, queue, clients)) {
        if (unacked) report(queue, labelsOf(clients.connection(connectionId)), unacked, acknowledged ?? 0);
      }
    }
    out.add(holders.listedTime, clients.channels.readMs);
  }

  #reportOpen(out: Collection, { connections, consumers }: Clients): void {
    const report = (kind: string, counts: { labels: () => Labels; count: number }[]): void => {
      const largest = counts.filter(({ count }) => count > 1).sort((a, b) => b.count - a.count);
      for (const { labels, count } of largest.slice(0, MAX_CLIENTS_OF_KIND)) {
        out.add(clientInputs.open, count, { kind, ...labels() });
      }
    };
    const own = [...connections.byId.values()].filter(({ node }) => this.api.isHere(node));
    const perConnection = (countOf: (connection: Connection) => number | undefined): Parameters<typeof report>[1] =>
      own.map((one) => ({
        labels: () => withValues({ ...labelsOf(one), vhost: one.vhost }),
        count: countOf(one) ?? 0,
      }));
    const queues = queueCounts(consumers.items, this.api.exclusiveQueues?.());
    const applications = [...groupBy(own, ({ user, host }) => `${user} ${host}`)];

    report(
      "connections",
      applications.map(([id, all]) => ({ labels: () => applicationLabels(id, all), count: all.length })),
    );
    report(
      "channels",
      perConnection(({ channels }) => channels),
    );
    report(
      "queues",
      perConnection(({ id }) => queues.get(id)),
    );
    out.add(clientInputs.listedTime, connections.readMs);
  }
}

function labelsOf(connection: Connection, id = connection.id): Labels {
  return withValues({ id, name: nameOf(connection), user: connection.user, address: addressOf(connection) });
}

/**
 * The labels for all the connections of one user from one host. The name and the vhost are the ones that more than half
 * of the connections have.
 */
function applicationLabels(id: string, connections: readonly Connection[]): Labels {
  const [{ user, host }] = connections as [Connection];
  const commonest = (key: "name" | "vhost"): string | undefined => {
    const groups = [...groupBy(connections, (connection) => connection[key])];
    return groups.find(([, group]) => group.length * 2 > connections.length)?.[0];
  };
  return withValues({ id, name: commonest("name") ?? host, user, address: host, vhost: commonest("vhost") });
}

function withValues(labels: Record<string, string | undefined>): Labels {
  return Object.fromEntries(Object.entries(labels).filter(([, value]) => value !== undefined)) as Labels;
}
