/** How RabbitMQ's `/api/queues` tells the health, the type and the progress of a queue. */
import { broker, unexported } from "../../../catalog/broker.js";
import type { Metric } from "../../../model/metric.js";
import type { Resource } from "../../../store/resource.js";
import { eachItem, listItems, numberAt, stringsOf, textAt, type Call } from "../../amqp/management/api.js";
import type { Item } from "../../shared/json-list.js";
import type { Inspector } from "../../amqp/management/progress.js";
import {
  asQueue,
  LISTING_COLUMNS,
  named,
  QueueListing,
  type Queue,
  type QueueWalk,
  type UnhealthyState,
} from "../../amqp/management/queue-listing.js";
import type { BRISK } from "../../amqp/management/queues.js";
import type { AccessRules } from "../../amqp/management/vhost-access.js";
import { isRelease } from "../../amqp/mapping.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { SourceContext } from "../../source.js";
import { LinkDeliveries } from "./link-deliveries.js";
import { listNodes } from "./nodes.js";
import type { OwnNode } from "./own-node.js";
import { sentBeyondHeartbeats } from "./sent-bytes.js";

/**
 * A list without statistics costs a quarter of the time. From 3.13 it says as much, but earlier releases then call a
 * quorum queue that has its members and no leader `live`, so there it is kept for nodes with more queues than this.
 */
const MAX_QUEUES_WITH_STATISTICS = 5000;
/** A queue costs 20 µs in each list. Its health changes with that of the nodes, which gives cause to look at once. */
export const CALM: typeof BRISK = { msPerQueue: 24, mostMs: 240_000 };
const COLUMNS = `${LISTING_COLUMNS},type,node,members,online`;
const INSPECTED = "name,vhost,messages_unacknowledged,message_stats";

/** The checks see it at once, and no exporter does. It joins the `broker.queue.info` of the next reply of metrics. */
export const listedStream: Metric = { ...broker.queueInfo, hidden: true };

/** Not paged, since RabbitMQ builds its whole list anew for each page of 500. */
export const walkQueues: QueueWalk = async (call, query, onQueue) =>
  void (await eachItem(call, `/api/queues?${query}`, (item) => onQueue(asQueue(item))));

/** @param figures Further columns, which need statistics, and what to do with each queue. */
export async function listQueues(
  call: Call,
  own: OwnNode,
  resource: Resource,
  figures?: { columns: string; onQueue: (queue: Queue) => void },
): Promise<QueueListing> {
  const listing = new QueueListing();
  const isHere = own.matcher();
  const version = resource.samples(broker.info)[0]?.labels["broker.version"];
  const isLean =
    isRelease(version, { from: "3.13" }) || (resource.value(broker.queues) ?? 0) > MAX_QUEUES_WITH_STATISTICS;
  const query = `columns=${COLUMNS}${figures ? `,${figures.columns}` : isLean ? "&disable_stats=true" : ""}`;
  const silent: Queue[] = [];

  await walkQueues(call, query, (queue) => {
    const isStream = queue.type === "stream";
    figures?.onQueue(queue);
    if (isStream && (queue.state ?? "live") === "live" && (own.hosted || !isHere(queue.node))) silent.push(queue);
    else listing.note(queue, stateOf(queue), isStream ? "stream" : undefined);
  });

  // 3.10 shows a stream whose leader died, with no majority left to replace it, just like one that is new.
  const nodes = silent.length > 0 ? await listNodes(call) : [];
  const stopped = new Set(nodes.filter(({ running }) => running === false).map(({ name }) => name));
  for (const queue of silent) listing.note(queue, stopped.has(queue.node) ? "down" : stateOf(queue), "stream");
  return listing;
}

function stateOf(queue: Queue): UnhealthyState | undefined {
  const { state } = queue;
  if (state === "down" || state === "crashed" || state === "stopped") return "down";
  if (state === "minority") return state;
  // 3.10 calls a queue that has lost its majority `running`, or nothing.
  const members = stringsOf(queue.members)?.length;
  const online = stringsOf(queue.online)?.length;
  if (!members || online === undefined || online * 2 > members) return undefined;
  return online === 0 ? "down" : "minority";
}

/** What RabbitMQ refuses a vhost with, and what a proxy answers that decodes or refuses the `%2F` in a path. */
const REFUSALS = [400, 401, 403, 404, 405];

export const accessRules: AccessRules = {
  hint: "run `rabbitmqctl set_permissions -p VHOST USER '^$' '^$' '^$'` for each vhost, or name the ones to watch in vhosts",
  async mayList(call, vhost) {
    const path = `/api/queues/${encodeURIComponent(vhost)}?columns=name&disable_stats=true`;
    const reply = await call.client.request({ path, signal: call.signal, allow: REFUSALS });
    const isBrokers = (await reply.text()).startsWith("{");
    if (!vhost.includes("/")) return reply.status === 200;
    // Every vhost has this exchange, and the list of exchanges needs no vhost in its path.
    const query = `columns=vhost&disable_stats=true&page=1&page_size=500&${named([{ vhost, name: "amq.direct" }])}`;
    const seen = reply.status === 200 ? undefined : await listItems(call, `/api/exchanges?${query}`, REFUSALS);
    return seen ? seen.some((exchange) => exchange.vhost === vhost) : reply.status === 200 || !isBrokers;
  },
};

export function inspector({ resource, clock }: SourceContext): Inspector {
  /** Once a path with `%2F` has come through, a refusal means that the queue has gone. */
  let passesSlashes = false;
  const sent = new WeakMap<Queue, number | undefined>();
  const isAlone = (): boolean => resource.value(broker.clusterSize) === 1;
  const links = new LinkDeliveries(clock);

  /** A figure that moves when one of these consumers is sent a message. Only those of AMQP 1.0 name no connection. */
  async function sentTo(call: Call, queue: Queue, consumers: readonly unknown[]): Promise<number | undefined> {
    const connections = consumers.flatMap((consumer) => textAt(consumer, "channel_details", "connection_name") ?? []);
    const bytes = await sentBeyondHeartbeats(call, new Set(connections));
    if (bytes === undefined || connections.length === consumers.length) return bytes;
    const deliveries = await links.count(call, queue, consumers.length - connections.length);
    return deliveries === undefined ? undefined : bytes + deliveries;
  }

  return {
    /** One queue costs a millisecond, and a filtered list as much as the whole. So that is for those that a proxy hides. */
    async inspect(call, wanted) {
      const found: Queue[] = [];
      const hidden: QueueName[] = [];
      for (const { vhost, name } of wanted) {
        const path = `/api/queues/${encodeURIComponent(vhost)}/${encodeURIComponent(name)}?columns=${INSPECTED},consumer_details`;
        const reply = await call.client.request({ path, signal: call.signal, allow: REFUSALS });
        const body = await (reply.status === 200 ? reply.json() : reply.text());
        const hasSlash = (vhost + name).includes("/");
        if (reply.status === 200) found.push({ ...(body as Item), vhost, name });
        else if (hasSlash) hidden.push({ vhost, name });
        passesSlashes ||= hasSlash && reply.status === 200;
      }
      const query = `columns=${INSPECTED}&page=1&page_size=500&${named(hidden)}`;
      if (hidden.length > 0 && !passesSlashes) await walkQueues(call, query, (queue) => found.push(queue));
      for (const queue of isAlone() ? [] : found) {
        const others = withoutChannel(queue);
        if (others?.length) sent.set(queue, await sentTo(call, queue, others));
      }
      return found;
    },

    missesSome,

    /**
     * A lone node counts what all consumers without a channel take. In a cluster, one that acknowledges is either sent
     * more or holds less.
     */
    missed(queue) {
      if (!missesSome(queue)) return 0;
      if (isAlone()) return resource.value(unexported.uncountedDepartures);
      const figure = sent.get(queue);
      return figure === undefined ? undefined : figure - (numberAt(queue, "messages_unacknowledged") ?? 0);
    },
  };
}

/** Only a consumer with a channel moves a queue's statistics. */
function missesSome(queue: Queue): boolean {
  const others = withoutChannel(queue);
  return others ? others.length > 0 : queue.name.startsWith("mqtt-subscription-");
}

/** `undefined` if the queue comes from a list, which does not give its consumers. */
function withoutChannel({ consumer_details: consumers }: Queue): unknown[] | undefined {
  if (!Array.isArray(consumers)) return undefined;
  return (consumers as unknown[]).filter((consumer) => textAt(consumer, "channel_details", "name") === undefined);
}
