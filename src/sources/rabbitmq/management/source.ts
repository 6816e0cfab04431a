/** Sets up the periodic requests to RabbitMQ's management API. */
import * as z from "zod";
import { broker } from "../../../catalog/broker.js";
import type { Resource } from "../../../store/resource.js";
import type { ManagementConfig } from "../../amqp/config.js";
import type { Call } from "../../shared/json-api.js";
import type { ClientApi } from "../../amqp/management/client-api.js";
import { ClientLists, type ListClients } from "../../amqp/management/client-lists.js";
import { ClientWatcher } from "../../amqp/management/client-watcher.js";
import { linksCollector, type LinkRules } from "../../amqp/management/links.js";
import { QueueWatcher } from "../../amqp/management/queues.js";
import { ManagementSource, type Collect, type ManagementOptions } from "../../amqp/management/source.js";
import { topologyCollector, type TopologyApi } from "../../amqp/management/topology.js";
import { isRelease } from "../../amqp/mapping.js";
import type { MetricsOptions } from "../../amqp/source.js";
import { currentValue, versionOf } from "../../shared/committed.js";
import type { CounterRepair } from "../../shared/counter-repair.js";
import { numberAt, textAt } from "../../shared/json-fields.js";
import type { Item } from "../../shared/json-list.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { RequestBudget } from "../../shared/request-budget.js";
import type { Source, SourceContext } from "../../source.js";
import type { RequestFamilies } from "../channel-metrics.js";
import type { RabbitmqConfig } from "../config.js";
import { rabbitmqCosts } from "../costs.js";
import { staticShovelsUp } from "../mapping.js";
import { certificatesCollector } from "./certificates.js";
import { ChannellessConsumers } from "./channelless.js";
import { connectionsCollector } from "./connections.js";
import { HeldConnection } from "./held-connection.js";
import { totalsCollector } from "./hosted.js";
import { alarmsCollector, NodeList, peersCollector } from "./nodes.js";
import { OwnNode } from "./own-node.js";
import { Publications } from "./publications.js";
import { RabbitmqQueues } from "./queues.js";

const CLUSTER_LIST_HINTS = {
  TIMEOUT: "this request waits for every node, so look for a frozen or cut-off node; else raise management.timeout",
};
/**
 * The fields to request for connections, channels and consumers. Only one field within `client_properties` is named,
 * because RabbitMQ returns all of them if two are named.
 */
const CLIENT_COLUMNS = {
  connections:
    "name,node,user,vhost,state,protocol,peer_host,peer_port,connected_at,channels,channel_max,recv_oct,recv_oct_details,user_provided_name,container_id,client_properties.client_id",
  channels:
    "name,node,user,vhost,messages_unacknowledged,global_prefetch_count,reductions,connection_details,message_stats",
  consumers: "queue,consumer_tag,prefetch_count,ack_required,channel_details",
};

const overview = z.object({ node: z.string(), cluster_name: z.string() });

interface Parts {
  readonly repair: CounterRepair;
  readonly budget: RequestBudget;
  readonly requestFamilies: RequestFamilies;
}

interface Management extends Pick<MetricsOptions, "listNames"> {
  readonly sources: readonly Source[];
  readonly listedStreams: () => readonly QueueName[];
}

/** RabbitMQ answers 400 for channels and consumers when its statistics are turned off. */
const listClients: ListClients = (call, list, onItem) =>
  call.forEach(`/api/${list}?columns=${CLIENT_COLUMNS[list]}`, onItem, [400, 404]);

const topologyApi: TopologyApi = {
  forEach: (call, path, onItem, _, absent) => call.forEach(path, onItem, absent),
  listsImplicitBindings: true,
};

export function rabbitmqManagement(
  config: RabbitmqConfig & { management: ManagementConfig },
  { repair, budget, requestFamilies }: Parts,
  context: SourceContext,
): Management {
  const { management, hosted, vhosts } = config;
  const { resource, clock } = context;
  const own = new OwnNode(resource, hosted);
  const costs = rabbitmqCosts(resource);
  const source = new ManagementSource(management, context, { costs, budget, nodeName: nodeNames(own) });
  const held = new HeldConnection(management, costs, context.settings.limits.max_body_size);
  const needsHeld = (): boolean => !hosted && !config.logs && !context.passive && context.seesOneBroker();
  const nodes = new NodeList(clock);
  const lists = new ClientLists(listClients, source, clock);
  const channelless = new ChannellessConsumers(source, lists, resource);
  const queueApi = new RabbitmqQueues(config, { own, nodes, channelless }, resource);
  const queues = new QueueWatcher(queueApi, source, config, context);
  const publications = hosted ? undefined : new Publications(source, requestFamilies, lists, own, context);
  const clientApi: ClientApi = {
    isHere: own.isHere,
    channellessConsumers: (...args) => channelless.of(...args),
    publications: publications && ((...args) => publications.to(...args)),
    publishersNote: () => publishersNote(hosted),
    streamConsumers,
    exclusiveQueues: () => queueApi.exclusiveOwners.counts,
    hasUserLimits: true,
  };
  const clients = new ClientWatcher(lists, clientApi, queues, source, context);
  const links: LinkRules = {
    isHere: ({ node }) => own.isHere(node),
    tag: "monitoring",
    reportStatic: (out) =>
      out.add(broker.linkUp, currentValue(resource, staticShovelsUp), { kind: "shovel", link: "*" }),
  };
  const listedStreams = (): readonly QueueName[] => queues.listing?.streams ?? [];

  if (hosted) source.add("metrics", totalsCollector(config, repair, budget, context));
  source.addList("queues", queues.collect, CLUSTER_LIST_HINTS);
  source.addList("connections", connectionsCollector(lists, clients.periodic, own, resource), CLUSTER_LIST_HINTS);
  source.addList("clients", clients.collect, CLUSTER_LIST_HINTS);
  source.addList("peers", peersCollector(nodes, own, held, needsHeld), CLUSTER_LIST_HINTS);
  source.add("alarms", alarmsCollector(own));
  source.addList("links", linksCollector(source, links, vhosts), CLUSTER_LIST_HINTS);
  source.addList("streams", streamLagCollector(source, queues, own, resource), CLUSTER_LIST_HINTS);
  source.addList("topology", topologyCollector(source, topologyApi, clock), CLUSTER_LIST_HINTS);
  source.add("certificates", certificatesCollector(clock));
  return {
    sources: [source, { endpoints: [], close: () => held.close() }],
    listNames: queues.listNames,
    listedStreams,
  };
}

function nodeNames(own: OwnNode): ManagementOptions["nodeName"] {
  const describe = (node: string, cluster: string): string => `${node} of the cluster ${cluster}`;
  return {
    inMetrics() {
      const { identity } = own;
      return identity && describe(identity.node, identity.cluster);
    },
    async inApi(call) {
      const named = await call.object("/api/overview?columns=node,cluster_name&disable_stats=true", overview);
      return describe(named.node, named.cluster_name);
    },
  };
}

function publishersNote(hosted: boolean): string {
  if (hosted)
    return "RabbitMQ reports who publishes to a queue only on its Prometheus port, which this gateway cannot reach.";
  return "RabbitMQ reports only the publishers that use AMQP 0-9-1.";
}

/**
 * Collects stream lag from the management API, because the metrics lack it before 4.1. A stream's consumers may be on
 * any node, and each node's gateway reports the consumers that are connected to that node.
 */
function streamLagCollector(source: ManagementSource, queues: QueueWatcher, own: OwnNode, resource: Resource): Collect {
  const cache = source.cache<Item[]>();
  const lagOf = (consumer: Item): number => (consumer.active === false ? 0 : (numberAt(consumer, "offset_lag") ?? 0));
  return async (call, out) => {
    const isNeeded = own.hosted || isRelease(versionOf(resource), { before: "4.1" });
    if (!isNeeded || !queues.listing?.streams.length) return;
    const all = await cache.get(call, { maxAgeMs: 0 }, streamConsumers);
    const consumers = all.filter((consumer) => own.isHere(textAt(consumer, "connection_details", "node")));
    // Only the first value that is added for a series is kept, so the consumer that is furthest behind is sorted first.
    for (const consumer of consumers.sort((a, b) => lagOf(b) - lagOf(a))) {
      const [vhost = "", name = ""] = [textAt(consumer, "queue", "vhost"), textAt(consumer, "queue", "name")];
      if (queues.isWanted({ vhost, name })) out.add(broker.streamLag, lagOf(consumer), { vhost, queue: name });
    }
  };
}

/** Lists only the consumers that use the stream protocol, and needs the plugin `rabbitmq_stream_management`. */
async function streamConsumers(call: Call): Promise<Item[]> {
  return (await call.list("/api/stream/consumers?columns=queue,offset_lag,active,connection_details", [404])) ?? [];
}
