/** What is asked of RabbitMQ's management API. */
import * as z from "zod";
import { broker } from "../../../catalog/broker.js";
import { forEachChunkAsync } from "../../../runtime/slices.js";
import type { ManagementConfig } from "../../amqp/config.js";
import { eachItem, getObject, listItems, numberAt, textAt, type Ask, type Call } from "../../amqp/management/api.js";
import type { ClientApi } from "../../amqp/management/client-lists.js";
import { Culprits } from "../../amqp/management/culprits.js";
import type { Item } from "../../shared/json-list.js";
import { askLinks } from "../../amqp/management/links.js";
import { watchQueues } from "../../amqp/management/progress.js";
import { listQueueNames } from "../../amqp/management/queue-listing.js";
import { BRISK, QueueStates, type QueueLister } from "../../amqp/management/queues.js";
import { ManagementSource, type Naming } from "../../amqp/management/source.js";
import { VhostAccess } from "../../amqp/management/vhost-access.js";
import { isAnswering } from "../../shared/committed.js";
import { QueueFilter } from "../../shared/queue-filter.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { CounterRepair } from "../../shared/counter-repair.js";
import type { MetricsOptions } from "../../amqp/source.js";
import type { Source, SourceContext } from "../../source.js";
import type { Alarms } from "../alarms.js";
import type { Cluster } from "../cluster.js";
import type { RabbitmqConfig } from "../config.js";
import type { Gaps } from "../dialect.js";
import { MqttDrops } from "../mqtt-drops.js";
import { askCertificates } from "./certificates.js";
import { askConnections } from "./connections.js";
import { askTotals, FIGURE_COLUMNS, figuresOf, reportQueue, type QueueFigures } from "./hosted.js";
import { askAlarms, askPeers } from "./nodes.js";
import { OwnNode } from "./own-node.js";
import { accessRules, CALM, inspector, listedStream, listQueues, walkQueues } from "./queues.js";

const CLUSTER_LIST_HINTS = {
  TIMEOUT: "this call waits for every node, so look for a frozen or cut-off peer; else raise management.timeout",
};
/** With a second nested column of `client_properties`, RabbitMQ gives all of them. */
const CLIENT_COLUMNS = {
  connections:
    "name,node,user,peer_host,peer_port,connected_at,user_provided_name,container_id,client_properties.client_id",
  channels:
    "name,user,messages_unacknowledged,connection_details,message_stats.publish,message_stats.publish_details,message_stats.ack_details",
  consumers: "queue,consumer_tag,prefetch_count,ack_required,channel_details.name",
};
/** Its depths come from this list, so they must be fresh, though a queue with statistics costs five times as much. */
const HOSTED_PACE: typeof BRISK = { msPerQueue: 10, mostMs: 120_000 };
const SLICE = 2000;

const overview = z.object({ node: z.string(), cluster_name: z.string() });

interface Shared {
  readonly repair: CounterRepair;
  readonly cluster: Cluster;
  readonly alarms: Alarms;
  readonly gaps: Gaps;
}

interface Management extends Pick<MetricsOptions, "listNames"> {
  readonly source: Source;
  readonly listedStreams: () => QueueName[];
}

export function rabbitmqManagement(
  config: RabbitmqConfig & { management: ManagementConfig },
  { repair, cluster, alarms, gaps }: Shared,
  context: SourceContext,
): Management {
  const { management, hosted, vhosts } = config;
  const { resource, clock } = context;
  const own = new OwnNode(resource, hosted);
  const clients: ClientApi = {
    walk: (call, list, onItem) => eachItem(call, `/api/${list}?columns=${CLIENT_COLUMNS[list]}`, onItem),
    isHere: (node) => own.matcher()(node),
    streamConsumers,
  };
  const source = new ManagementSource(management, context, {
    naming: namingOf(own),
    culprits: new Culprits(clients, context),
    forget: () => (alarms.inCluster = cluster.fromApi = undefined),
  });

  const filter = new QueueFilter(config.queues);
  const isWanted = ({ vhost, name }: QueueName): boolean => (vhosts?.includes(vhost) ?? true) && filter.passes(name);
  let figures: QueueFigures[] = [];
  const marksStreams = (): boolean => !hosted && gaps.streamTypes && isAnswering(resource);
  // Without the Raft series, the metrics give no `broker.queue.info` that the mark could join.
  const streamMark = (config.families?.includes("ra_metrics") ?? true) ? listedStream : broker.queueInfo;
  const lister: QueueLister = {
    access: new VhostAccess(accessRules, vhosts, clock),
    async list(call) {
      if (!hosted) return listQueues(call, own, resource);
      const fresh: QueueFigures[] = (figures = []);
      const onQueue = (queue: Item & QueueName): void => void (isWanted(queue) && fresh.push(figuresOf(queue)));
      return listQueues(call, own, resource, { columns: FIGURE_COLUMNS, onQueue });
    },
    calmPace: () => (hosted ? HOSTED_PACE : cluster.worst?.unreachable ? BRISK : CALM),
    term: () => cluster.worst?.unreachable ?? 0,
    streamMark: ({ node }) => (marksStreams() && own.matcher()(node) ? streamMark : undefined),
  };
  const states = new QueueStates(lister, config, context, source);
  const askQueues: Ask = async (call, out) => {
    await states.ask(call, out);
    await forEachChunkAsync(figures.length, SLICE, (from, to) =>
      figures.slice(from, to).forEach((one) => reportQueue(out, one)),
    );
    if (hosted) for (const problem of filter.problems()) out.warn(problem);
  };

  /** A stream's consumers are on any node, and each node reports its own. */
  const askStreamLag: Ask = async (call, out) => {
    if (!gaps.streamLag || !states.listing?.streams.size) return;
    const isHere = own.matcher();
    const consumers = (await streamConsumers(call)).filter((one) => isHere(textAt(one, "connection_details", "node")));
    const lagOf = (consumer: Item): number => (consumer.active === false ? 0 : (numberAt(consumer, "offset_lag") ?? 0));
    for (const consumer of consumers.sort((a, b) => lagOf(b) - lagOf(a))) {
      const [vhost = "", name = ""] = [textAt(consumer, "queue", "vhost"), textAt(consumer, "queue", "name")];
      if (isWanted({ vhost, name })) out.add(broker.streamLag, lagOf(consumer), { vhost, queue: name });
    }
  };

  if (hosted) source.add("metrics", askTotals(config, repair, new MqttDrops(context)));
  source.addList("queues", askQueues, CLUSTER_LIST_HINTS);
  source.addList("connections", askConnections(source, own, resource), CLUSTER_LIST_HINTS);
  source.addList("peers", askPeers(cluster, own), CLUSTER_LIST_HINTS);
  source.add("alarms", askAlarms(alarms, own));
  watchQueues(source, states, inspector(context), context);
  const rules = { isHere: ({ node }: Item) => own.matcher()(node), hint: "give the user the tag monitoring" };
  source.addList("links", askLinks(source, rules, vhosts, clock), CLUSTER_LIST_HINTS);
  source.addList("streams", askStreamLag, CLUSTER_LIST_HINTS);
  source.add("certificates", askCertificates(clock));

  return {
    source,
    listNames: (signal) => listQueueNames(walkQueues, management, context.settings.limits, signal),
    listedStreams: () => [...(states.listing?.streams.values() ?? [])],
  };
}

function namingOf(own: OwnNode): Naming {
  const written = (node: string, cluster: string): string => `${node} of the cluster ${cluster}`;
  return {
    inMetrics() {
      const { identity } = own;
      return identity && written(identity.node, identity.cluster);
    },
    async inApi(call) {
      const named = await getObject(call, "/api/overview?columns=node,cluster_name&disable_stats=true", overview);
      return written(named.node, named.cluster_name);
    },
  };
}

/** Only those that speak the stream protocol. The list needs the plugin `rabbitmq_stream_management`. */
async function streamConsumers(call: Call): Promise<Item[]> {
  return (
    (await listItems(call, "/api/stream/consumers?columns=queue,offset_lag,active,connection_details", [404])) ?? []
  );
}
