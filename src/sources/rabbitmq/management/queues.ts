/** How RabbitMQ's `/api/queues` gives the state, the settings and the counters of a queue. */
import { broker } from "../../../catalog/broker.js";
import { counting } from "../../../catalog/ledger-inputs.js";
import type { Metric } from "../../../model/metric.js";
import type { Collection } from "../../../store/collection.js";
import type { Resource } from "../../../store/resource.js";
import type { Call } from "../../shared/json-api.js";
import { QUEUE_COLUMNS, STATISTICS_COLUMNS, type QueueApi } from "../../amqp/management/queue-api.js";
import {
  asQueue,
  labelSetOf,
  nameQuery,
  type ListedQueue,
  type MessageCounts,
  type QueueItem,
  type QueueListing,
  type UnhealthyState,
} from "../../amqp/management/queue-listing.js";
import type { SettingsRules } from "../../amqp/management/queue-settings.js";
import type { AccessRules } from "../../amqp/management/vhost-access.js";
import { amqp, isRelease } from "../../amqp/mapping.js";
import { currentColumns, currentValue, isAnswering, versionOf } from "../../shared/committed.js";
import { numberAt, stringsOf, textAt } from "../../shared/json-fields.js";
import type { QueueName } from "../../shared/queue-name.js";
import { membersOf } from "../cluster.js";
import type { RabbitmqConfig } from "../config.js";
import { perObjectMode, STATISTICS_DELAY_SECONDS } from "../mapping.js";
import type { ChannellessConsumers } from "./channelless.js";
import { ExclusiveOwners } from "./exclusive-owners.js";
import type { NodeList } from "./nodes.js";
import type { OwnNode } from "./own-node.js";

/**
 * Above this many queues, `/api/queues` is requested without depths and counters, which costs a third as much. With
 * them the request would occupy the broker for seconds.
 */
const MAX_QUEUES_WITH_STATISTICS = 20_000;
const COLUMNS = `${QUEUE_COLUMNS},type,node,leader,members,online,internal,consumers`;
/**
 * The HTTP statuses with which RabbitMQ refuses access to a vhost, or which result when a proxy decodes or rejects the
 * `%2F` in a path.
 */
const REFUSALS = [400, 401, 403, 404, 405];
const DEFAULT_DELIVERY_LIMIT = 20;
/** The queues that RabbitMQ's plugins declare for their own use. */
const INTERNAL_NAME = /^(?:federation: |mqtt-will-)/;

const EXPORTED_COUNTERS = [
  [broker.queuePublished, "published"],
  [broker.queueDelivered, "delivered"],
  [broker.queueRedelivered, "redelivered"],
  [broker.queueAcknowledged, "acknowledged"],
] as const;

/**
 * An internal metric that tells the alert checks at once that a queue is a stream. The exported `broker.queue.info`
 * gets the queue's type only with the next scrape.
 */
const listedStream: Metric = { ...broker.queueInfo, hidden: true };

const access: AccessRules = {
  hint: "run `rabbitmqctl set_permissions -p VHOST USER '^$' '^$' '^$'` for each vhost, or name the ones to watch in vhosts",
  async mayList(call, vhost) {
    const reply = await call.get(`/api/queues/${encodeURIComponent(vhost)}?columns=name&disable_stats=true`, REFUSALS);
    const isFromBroker = (await reply.text()).startsWith("{");
    if (!vhost.includes("/")) return reply.status === 200;
    // A proxy may have rejected the `%2F` in the vhost's name, so access is tested by searching for `amq.direct`. Every
    // vhost has that exchange, and the search needs no vhost in the path.
    const query = `columns=vhost&disable_stats=true&page=1&page_size=500&${nameQuery([{ vhost, name: "amq.direct" }])}`;
    const seen = reply.status === 200 ? undefined : await call.list(`/api/exchanges?${query}`, REFUSALS);
    return seen ? seen.some((exchange) => exchange.vhost === vhost) : reply.status === 200 || !isFromBroker;
  },
};

export class RabbitmqQueues implements QueueApi {
  readonly access = access;
  readonly batchSize = 1;
  readonly reportsDepths: boolean;
  readonly exclusiveOwners = new ExclusiveOwners();
  /**
   * True once a path with `%2F` has reached the broker through any proxy. From then on, an error for such a path means
   * that the queue has been deleted.
   */
  #passesSlashes = false;
  #defaultDeliveryLimit: number | undefined;

  constructor(
    private readonly config: RabbitmqConfig,
    private readonly parts: { own: OwnNode; nodes: NodeList; channelless: ChannellessConsumers },
    private readonly resource: Resource,
  ) {
    this.reportsDepths = config.hosted;
  }

  /**
   * Depths and counters are requested unless the broker has too many queues or its metrics have the counters. Before
   * 3.13, a list without them also lacks policies, and calls a quorum queue without a leader `live`.
   */
  listsStatistics(lastSize = 0): boolean {
    const size = Math.max(lastSize, this.resource.value(broker.queues) ?? 0);
    return this.reportsDepths || (size <= MAX_QUEUES_WITH_STATISTICS && !this.hasCountersInMetrics());
  }

  /**
   * Queues fail mostly because a node does, so all queues are listed again at once when the number of unreachable nodes
   * changes.
   */
  listingVersion(): unknown {
    return membersOf(this.resource)?.unreachable ?? 0;
  }

  /** The list is not paged, because RabbitMQ builds the whole list again for each page of 500. */
  async list(call: Call, withStatistics: boolean, onQueue: (queue: QueueItem) => void): Promise<void> {
    const isRecent = isRelease(versionOf(this.resource), { from: "4.0" });
    this.#defaultDeliveryLimit = isRecent ? DEFAULT_DELIVERY_LIMIT : undefined;
    const exclusive: QueueName[] = [];
    const query = `columns=${COLUMNS}${withStatistics ? `,${STATISTICS_COLUMNS}` : "&disable_stats=true"}`;
    await call.forEach(`/api/queues?${query}`, (item) => {
      const queue = asQueue(item);
      if (queue.exclusive === true && this.parts.own.isHere(queue.node))
        exclusive.push({ vhost: queue.vhost, name: queue.name });
      onQueue(queue);
    });
    await this.exclusiveOwners.update(call, exclusive);
  }

  /**
   * Marks a stream as down if its node has stopped. On 3.10, `/api/queues` shows a stream that has lost its leader and
   * its majority just like a new stream.
   */
  async correctStates(call: Call, listing: QueueListing): Promise<void> {
    if (!isRelease(versionOf(this.resource), { before: "3.13" })) return;
    const streams = listing.all().filter((queue) => queue.settings.type === "stream" && !queue.state);
    const elsewhere = streams.filter(({ node }) => this.config.hosted || !this.parts.own.isHere(node));
    const nodes = elsewhere.length > 0 ? await this.parts.nodes.read(call) : [];
    const stopped = new Set(nodes?.filter(({ running }) => running === false).map(({ name }) => name));
    for (const stream of elsewhere) if (stopped.has(stream.node)) stream.state = "down";
  }

  /**
   * Fetches each queue by its own path. Filtering `/api/queues` by name costs half as much as listing all queues, so
   * that is done only if a proxy may have rejected the `%2F` in the path.
   */
  async read(call: Call, queues: readonly QueueName[]): Promise<{ found: QueueItem[]; missing: QueueName[] }> {
    const columns = `columns=${COLUMNS},${STATISTICS_COLUMNS}`;
    const found: QueueItem[] = [];
    const missing: QueueName[] = [];
    for (const { vhost, name } of queues) {
      const path = `/api/queues/${encodeURIComponent(vhost)}/${encodeURIComponent(name)}?${columns},consumer_details`;
      const item = await call.find(path, REFUSALS);
      const hasSlash = (vhost + name).includes("/");
      this.#passesSlashes ||= hasSlash && item !== undefined;
      if (item) found.push({ ...item, vhost, name });
      else if (!hasSlash || this.#passesSlashes) missing.push({ vhost, name });
      else {
        const query = `${columns}&page=1&page_size=500&${nameQuery([{ vhost, name }])}`;
        await call.forEach(`/api/queues?${query}`, (listed) => found.push(asQueue(listed)));
      }
    }
    return { found, missing };
  }

  stateOf(queue: QueueItem): UnhealthyState | undefined {
    const { state } = queue;
    if (state === "down" || state === "crashed" || state === "stopped") return "down";
    if (state === "minority") return state;
    // RabbitMQ 3.10 calls a queue that has lost its majority `running`, or gives it no state, so the members that are
    // online are counted.
    const members = stringsOf(queue.members)?.length;
    const online = stringsOf(queue.online)?.length;
    if (!members || online === undefined || online * 2 > members) return undefined;
    return online === 0 ? "down" : "minority";
  }

  settingsRules(queue: QueueItem): SettingsRules {
    const type = textAt(queue, "type") ?? "classic";
    const isQuorum = type === "quorum";
    return {
      type,
      internal: queue.internal === true || INTERNAL_NAME.test(queue.name),
      policySetsOverflow: isQuorum,
      canRejectToDlx: !isQuorum,
      deliveryLimit: isQuorum && this.#defaultDeliveryLimit,
    };
  }

  /** `deliver_get` includes redeliveries, and a `basic.get` that finds nothing counts only as `get_empty`. */
  countsOf({ message_stats: stats }: QueueItem): MessageCounts | undefined {
    if (numberAt(stats, "publish") === undefined && numberAt(stats, "deliver_get") === undefined) return undefined;
    const count = (name: string): number => numberAt(stats, name) ?? 0;
    return {
      published: count("publish"),
      consumed: count("ack") + count("deliver_no_ack") + count("get_no_ack"),
      delivered: count("deliver_get"),
      redelivered: count("redeliver"),
      polls: count("get") + count("get_no_ack") + count("get_empty"),
      acknowledged: count("ack"),
    };
  }

  isHere({ leader, node }: ListedQueue): boolean {
    return this.parts.own.isHere(leader ?? node);
  }

  /** From 4.1, the metrics give a queue whose process is not running the membership `undefined`. */
  suspectedDown(): QueueName[] {
    if (!currentValue(this.resource, amqp.queuesHosted, { membership: "unknown" })) return [];
    const suspects: QueueName[] = [];
    for (const column of currentColumns(this.resource, broker.queueInfo)) {
      for (let index = 0; index < column.length; index++) {
        const labels = column.labelBytes(index).includes("unknown") ? column.labels(index) : undefined;
        if (labels?.membership === "unknown") suspects.push({ vhost: labels.vhost ?? "", name: labels.queue ?? "" });
      }
    }
    return suspects;
  }

  /**
   * Whether `/metrics/detailed` has the counters of every queue. Before its first scrape, and while no queue has had
   * traffic, this is predicted from the configuration, the version and the cluster's size.
   */
  hasCountersInMetrics(): boolean {
    const { resource, config } = this;
    if (currentValue(resource, counting.everyQueue)) return true;
    const isAlone = membersOf(resource)?.size === 1;
    return !config.hosted && !config.families && isAlone && isRelease(versionOf(resource), { from: "4.0" });
  }

  uncountedConsumers(): ReturnType<ChannellessConsumers["byQueue"]> {
    return this.parts.channelless.byQueue();
  }

  uncountedConsumersOf(call: Call, queue: QueueItem): ReturnType<ChannellessConsumers["progressOf"]> {
    return this.parts.channelless.progressOf(call, queue);
  }

  /**
   * The per-queue counters to export from the management API. From 4.0 there are none unless `url` is false, because
   * each node's metrics have them for the clients of that node.
   */
  exportedCounters(): typeof EXPORTED_COUNTERS | [] {
    return this.config.hosted || isRelease(versionOf(this.resource), { before: "4.0" }) ? EXPORTED_COUNTERS : [];
  }

  describeCounters(out: Collection): void {
    out.add(counting.delay, STATISTICS_DELAY_SECONDS);
    out.add(counting.publishedIncludesRefused, 1);
  }

  extraReporter(out: Collection): (queue: ListedQueue) => void {
    const { resource, config } = this;
    if (config.hosted) return (queue) => reportDepths(out, queue);
    // `queue_info` gives the type from 4.1, or from 4.2 in per-object mode.
    const lacksTypes = isRelease(versionOf(resource), { before: resource.value(perObjectMode) ? "4.2" : "4.1" });
    if (!lacksTypes || !isAnswering(resource)) return () => {};
    // Without the Raft series, the metrics give no `broker.queue.info` that the type could be added to.
    const metric = (config.families?.includes("ra_metrics") ?? true) ? listedStream : broker.queueInfo;
    return ({ vhost, name, settings }) => {
      if (settings.type === "stream") out.add(metric, 1, { vhost, queue: name, queue_type: "stream" });
    };
  }
}

function reportDepths(out: Collection, queue: ListedQueue): void {
  const { vhost, name, settings, statistics, consumers } = queue;
  const labelSet = labelSetOf(out, queue);
  out.add(broker.queueDepth, statistics && statistics.ready + statistics.unacked, labelSet);
  out.add(broker.queueReady, statistics?.ready, labelSet);
  out.add(broker.queueUnacked, statistics?.unacked, labelSet);
  out.add(broker.queueConsumers, consumers, labelSet);
  out.add(broker.queueInfo, 1, { vhost, queue: name, queue_type: settings.type! });
}
