/**
 * Lists a queue's publishers and consumers. The gateway caches each broker's answer, so more callers put no more load
 * on the broker. A RabbitMQ node knows only the publishers that are connected to it, so the gateway asks every node of
 * the queue's cluster.
 */
import * as z from "zod";
import { broker } from "../catalog/broker.js";
import { GatewayError, toProblem } from "../model/errors.js";
import { printable, quoted } from "../model/remote-text.js";
import type { QueueClients, QueueExchange, QueuePublisher } from "../sources/shared/queue-clients.js";
import type { Peers } from "./peers/peers.js";
import type { WatchedTarget } from "./watched-target.js";

/**
 * Other requests between gateways have a shorter timeout. To list a queue's clients, the other gateway must first ask
 * its broker.
 */
const PEER_TIMEOUT_MS = 7000;

const text = z.string().optional();
export const clientsQuery = z.object({
  name: z.string().min(1),
  vhost: z.string().default("/"),
  cluster: text,
  node: text,
});

const named = z.array(z.looseObject({ name: z.string() }));
/** What one broker node contributes to the answer. */
const nodeAnswer = z.object({
  broker: z.string(),
  node: z.string(),
  cluster: text,
  /** True if this node's metrics include the queue's depth, which shows that the queue is on this node. */
  hasQueue: z.boolean(),
  /**
   * True if clients can connect to any node of the cluster, as in RabbitMQ, and not only to the node that has the
   * queue.
   */
  isSymmetric: z.boolean(),
  clusterSize: z.number().optional(),
  clients: z
    .object({ publishers: named, consumers: named, exchanges: named, timeMs: z.number(), notes: z.array(z.string()) })
    .optional(),
  /** Why the node could not be asked. */
  failure: z.object({ message: z.string(), hint: text }).optional(),
});

type ClientsQuery = z.output<typeof clientsQuery>;
type NodeAnswer = Omit<z.output<typeof nodeAnswer>, "clients"> & { clients?: QueueClients };

/** The brokers that this gateway watches, and the other gateways. */
interface Watchers {
  readonly brokers: readonly WatchedTarget[];
  readonly peers: Peers | undefined;
}

/** The publishers of a queue on every node of a cluster that answers. */
export async function publishersInCluster(
  watchers: Watchers,
  query: ClientsQuery & { cluster: string },
): Promise<QueuePublisher[]> {
  const { answers } = await askAllGateways(watchers, query);
  return answers.flatMap(({ clients }) => clients?.publishers ?? []);
}

export async function clientsOf(watchers: Watchers, query: ClientsQuery): Promise<QueueClients> {
  const first = await askAllGateways(watchers, query);
  const holder = holderAmong(first, query);
  const hasAskedCluster = !holder.isSymmetric || (query.cluster !== undefined && query.node === undefined);
  const cluster = { ...query, cluster: holder.cluster, node: undefined };
  const { answers, silentUrls } = hasAskedCluster ? first : await askAllGateways(watchers, cluster);
  const others = answers.filter((answer) => holder.isSymmetric && answer.broker !== holder.broker);
  return merged(holder, others, holder.isSymmetric ? silentUrls : []);
}

interface Answers {
  readonly answers: NodeAnswer[];
  /** The URLs of the other gateways that did not answer. */
  readonly silentUrls: string[];
}

async function askAllGateways(watchers: Watchers, query: ClientsQuery): Promise<Answers> {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const path = `/api/queue/clients?${String(new URLSearchParams(given))}&local`;
  const asked = watchers.peers?.askEach(path, z.array(nodeAnswer), undefined, PEER_TIMEOUT_MS) ?? [];
  const [own, ofPeers] = await Promise.all([askOwnBrokers(watchers, query), Promise.all(asked)]);
  const all: NodeAnswer[] = [...own, ...ofPeers.flatMap(({ reply }) => reply ?? [])];
  // Two gateways may watch the same broker, and the map below keeps the last answer for each broker. So the answers
  // that list clients are sorted last.
  all.sort((a, b) => Number(Boolean(a.clients)) - Number(Boolean(b.clients)));
  return {
    answers: [...new Map(all.map((answer) => [answer.broker, answer])).values()],
    silentUrls: ofPeers.filter(({ reply }) => !reply).map(({ url }) => url),
  };
}

/** The answer of the node that has the queue. Throws if there is none, or if that node could not be asked. */
function holderAmong({ answers, silentUrls }: Answers, { name, vhost }: ClientsQuery): NodeAnswer {
  const holders = answers.filter(({ hasQueue }) => hasQueue);
  if (new Set(holders.map(({ cluster, broker }) => cluster ?? broker)).size > 1) {
    const message = `several brokers have a queue of this name: ${quoted(holders.map(({ node }) => node).join(", "))}`;
    throw new GatewayError("QUEUE_AMBIGUOUS", { message, hint: "add cluster=NAME or node=NAME" });
  }
  const holder = holders.find(({ clients }) => clients);
  if (holder) return holder;

  const queue = `queue ${JSON.stringify(name)} in vhost ${JSON.stringify(vhost)}`;
  const silence = holders.length === 0 &&
    silentUrls.length > 0 && { message: `the gateway at ${silentUrls.join(", ")} is not answering`, hint: undefined };
  const failure = (holders.length > 0 ? holders : answers).find((answer) => answer.failure)?.failure ?? silence;
  if (failure) {
    const message = `the clients of ${queue} cannot be listed: ${failure.message}`;
    throw new GatewayError("CLIENTS_UNAVAILABLE", { message, hint: failure.hint });
  }
  throw new GatewayError("UNKNOWN_QUEUE", {
    message: `no broker reports ${queue}`,
    hint: "check the names, the broker's `vhosts` and `queues` settings, and that `peers` lists the other nodes",
  });
}

/** Adds the publishers of the cluster's other nodes to the lists of the node that has the queue. */
function merged(holder: NodeAnswer, others: readonly NodeAnswer[], silentUrls: readonly string[]): QueueClients {
  const lists = [holder, ...others].flatMap(({ clients }) => clients ?? []);
  const byConnection = new Map(
    lists.flatMap(({ publishers }) => publishers).map((each) => [`${each.address} ${each.name}`, each]),
  );
  const publishers = [...byConnection.values()].sort((a, b) => (b.publish_rate ?? 0) - (a.publish_rate ?? 0));
  const missing = [
    ...others.flatMap(({ node, failure }) =>
      failure ? `The publishers on ${node} are missing: ${failure.message}.` : [],
    ),
    ...silentUrls.map((url) => `The gateway at ${url} is not answering, so the publishers on its node are missing.`),
  ];
  const [size, asked] = [holder.clusterSize ?? 0, 1 + others.length + silentUrls.length];
  if (holder.isSymmetric && asked < size)
    missing.push(
      `The gateway watches ${asked} of the cluster's ${size} nodes, and the publishers on the others are missing.`,
    );
  const exchangeOf = (name: string): QueueExchange => {
    // A node where nobody publishes to the exchange reports no rate for it, so such nodes are left out of the sum.
    const using = lists.filter((list) => list.publishers.some(({ exchanges = [] }) => exchanges.includes(name)));
    const rates = (using.length > 0 ? using : lists).map(
      ({ exchanges }) => exchanges.find((each) => each.name === name)?.publish_rate,
    );
    const isKnown = missing.length === 0 && !rates.includes(undefined);
    return { name, publish_rate: isKnown ? rates.reduce((sum, rate) => sum! + rate!) : undefined };
  };
  const exchangeNames = new Set(lists.flatMap(({ exchanges }) => exchanges.map(({ name }) => name)));
  const { consumers, timeMs, notes } = holder.clients!;
  return {
    publishers,
    consumers,
    exchanges: [...exchangeNames].map(exchangeOf),
    timeMs,
    notes: [...notes, ...missing],
  };
}

export async function askOwnBrokers({ brokers }: Watchers, query: ClientsQuery): Promise<NodeAnswer[]> {
  const answers = await Promise.all(brokers.map((watched) => askBroker(watched, query)));
  return answers.filter((answer) => answer !== undefined);
}

/**
 * Asks one broker node for the queue's clients. A node that neither has the queue nor belongs to the cluster that the
 * query names is not asked: the result is `undefined`, or the node's scrape error if it has one.
 */
async function askBroker(watched: WatchedTarget, query: ClientsQuery): Promise<NodeAnswer | undefined> {
  const { target, cluster } = watched;
  const { resource, sources } = target.runner;
  const { vhost, name } = query;
  const node = target.config.labels["broker.node"]!;
  if ((query.cluster ?? cluster) !== cluster || (query.node ?? node) !== node) return undefined;

  const hasQueue = watched
    .freshColumns(broker.queueDepth)
    .some((column) => column.find({ queue: name, vhost }) !== undefined);
  const answer = {
    broker: resource.key,
    node,
    cluster,
    hasQueue,
    isSymmetric: resource.role === "peer" && cluster !== undefined,
    clusterSize: resource.value(broker.clusterSize),
  };
  if (!hasQueue && !(answer.isSymmetric && query.cluster !== undefined)) {
    const error = target.runner.endpoints().find((endpoint) => endpoint.error)?.error;
    return error && { ...answer, failure: { message: `collecting from ${node} fails: ${error.message}` } };
  }
  const source = sources.find((each) => each.queueClients !== undefined);
  if (!source) {
    const message = `the gateway has no access to the management API of ${node}`;
    return { ...answer, failure: { message, hint: "add `management` to this broker's configuration" } };
  }
  try {
    const clients = await source.queueClients!(vhost, name);
    return { ...answer, clients: clients && withSafeTexts(clients) };
  } catch (error) {
    return { ...answer, failure: toProblem(error) };
  }
}

/**
 * Clients choose their own names, so each name, user and address is shortened and cleared of secrets and terminal
 * control characters.
 */
function withSafeTexts(clients: QueueClients): QueueClients {
  const safe = (key: string, value: unknown): unknown =>
    typeof value === "string" && ["name", "user", "address"].includes(key) ? printable(quoted(value)) : value;
  return {
    ...clients,
    ...(JSON.parse(JSON.stringify({ publishers: clients.publishers, consumers: clients.consumers }, safe)) as object),
  };
}
