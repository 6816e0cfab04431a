/** Sets up the periodic requests to LavinMQ's management API. */
import * as z from "zod";
import { broker } from "../../../catalog/broker.js";
import { watching } from "../../../catalog/ledger-inputs.js";
import { management as catalog } from "../../../catalog/management.js";
import type { Labels } from "../../../model/metric.js";
import type { Resource } from "../../../store/resource.js";
import type { ManagementConfig } from "../../amqp/config.js";
import { hasCode } from "../../shared/hints.js";
import type { ClientApi } from "../../amqp/management/client-api.js";
import { ClientLists, type ListClients } from "../../amqp/management/client-lists.js";
import { ClientWatcher } from "../../amqp/management/client-watcher.js";
import { linksCollector } from "../../amqp/management/links.js";
import { QueueWatcher } from "../../amqp/management/queues.js";
import { ManagementSource, type Collect } from "../../amqp/management/source.js";
import { topologyCollector } from "../../amqp/management/topology.js";
import { exchangeLabels, isRelease } from "../../amqp/mapping.js";
import type { MetricsOptions } from "../../amqp/source.js";
import { reporter } from "../../amqp/translator.js";
import { currentValue, isAnswering, versionOf } from "../../shared/committed.js";
import { numberAt, textAt } from "../../shared/json-fields.js";
import type { RequestBudget } from "../../shared/request-budget.js";
import type { Endpoint, Source, SourceContext } from "../../source.js";
import type { LavinmqConfig } from "../config.js";
import { lavinmqCosts } from "../costs.js";
import { connectionFlow } from "../flow.js";
import { leaderByRelay, leaderInEtcd, writeFinding } from "../leadership.js";
import { lavinmqIdentity, totalReading } from "../mapping.js";
import { isServing } from "../role.js";
import { certificateCheck } from "./certificate.js";
import { forEachPaged } from "./paging.js";
import { LavinmqQueues, SESSION_PREFIX } from "./queues.js";

const OVERVIEW = "/api/overview";
/**
 * How long the list of connections is cached. Only their state shows in the API that low disk space has stopped
 * publishers, so a short list is fetched in every collection.
 */
const CONNECTIONS_REUSE = { msPerConnection: 10, maxMs: 50_000 };
const ALIVENESS_HINTS = {
  LOGIN_REFUSED: "check that management.aliveness_vhost exists, and that the user has a permission entry on it",
};
/**
 * The fields to request for connections, channels and consumers. LavinMQ cannot select nested fields, so whole objects
 * are named.
 */
const CLIENT_COLUMNS = {
  connections:
    "name,user,vhost,state,protocol,peer_host,peer_port,connected_at,channels,channel_max,recv_oct,recv_oct_details,client_id,client_properties",
  channels: "name,user,vhost,messages_unacknowledged,global_prefetch_count,connection_details,message_stats",
  consumers: "queue,consumer_tag,prefetch_count,ack_required,channel_details",
};
const OVERVIEW_COUNTERS = [
  ["deliver_get", broker.delivered],
  ["redeliver", broker.redelivered],
  ["ack", broker.acknowledged],
  ["confirm", broker.confirmed],
] as const;
/**
 * The exchange that MQTT clients publish to. Its unroutable messages are not reported, because an MQTT topic without
 * subscribers is normal.
 */
const MQTT_EXCHANGE = "mqtt.default";

const overview = z.looseObject({ node: z.string().optional() });
const aliveness = z.object({ status: z.enum(["ok", "failed"]) });

export function lavinmqManagement(
  config: LavinmqConfig & { management: ManagementConfig },
  budget: RequestBudget,
  context: SourceContext,
): { source: Source; listNames: MetricsOptions["listNames"] } {
  const { management } = config;
  const { resource, clock } = context;
  const source = new ManagementSource(management, context, {
    costs: lavinmqCosts(resource),
    budget,
    nodeName: {
      inMetrics: () => (config.hosted ? undefined : resource.columns(lavinmqIdentity)[0]?.cachedLabels(0).node),
      inApi: async (call) => (await call.object(OVERVIEW, overview)).node,
    },
    describesNode: () => isServing(resource),
  });
  const listClients: ListClients = (call, list, onItem) =>
    forEachPaged(call, `/api/${list}?columns=${CLIENT_COLUMNS[list]}`, onItem, resource.value(broker[list]), [404]);
  const lists = new ClientLists(listClients, source, clock);
  const queues = new QueueWatcher(new LavinmqQueues(resource), source, config, context);
  const clients = new ClientWatcher(lists, clientApi(queues), queues, source, context);
  const links = {
    isHere: () => true,
    tag: "policymaker",
    caution: " as well, which also lets it read the passwords of shovels",
  };

  source.addList("queues", queues.collect);
  source.add("connections", flowCollector(lists));
  source.addList("clients", clients.collect);
  source.addList("exchanges", unroutableCollector(source, config, context));
  source.add("overview", overviewCollector(resource));
  source.addList("links", linksCollector(source, links, config.vhosts));
  source.addList("topology", topologyCollector(source, { forEach: forEachPaged, listsImplicitBindings: false }, clock));
  const vhost = management.aliveness_vhost;
  if (vhost !== undefined) source.add("aliveness", alivenessCollector(vhost), ALIVENESS_HINTS);
  if (!config.hosted) source.endpoints.push(relayCheck(source, resource));
  if (management.url.startsWith("https:")) source.endpoints.push(certificateCheck(management, clock));
  return { source, listNames: queues.listNames };
}

function clientApi(queues: QueueWatcher): ClientApi {
  return {
    isHere: () => true,
    // An MQTT session is in no list of consumers. Its only consumer is the connection with the session's client id.
    channellessConsumers(_, queue, { connections }) {
      if (!queue.name.startsWith(SESSION_PREFIX)) return Promise.resolve([]);
      const { unacked, counts } = queues.listing?.find(queue)?.statistics ?? {};
      const clientId = queue.name.slice(SESSION_PREFIX.length);
      const own = connections
        .named(clientId)
        .filter(({ vhost, protocol }) => vhost === queue.vhost && protocol?.startsWith("MQTT"));
      return Promise.resolve(own.map(({ id }) => ({ connectionId: id, unacked, acknowledged: counts?.acknowledged })));
    },
    sessionQueues: () =>
      queues.listing?.all().filter(({ name, statistics }) => statistics?.unacked && name.startsWith(SESSION_PREFIX)) ??
      [],
    publishersNote: () => "LavinMQ does not record which clients publish to a queue.",
    hasUserLimits: false,
  };
}

/**
 * Reports whether the connections are in the state `flow`, into which LavinMQ puts all of them when low disk space
 * stops publishers.
 */
function flowCollector(lists: ClientLists): Collect {
  return async (call, out) => {
    const { byId, isKept, listedMs } = await lists.connections(call, {
      maxAgeMs: ({ size }) => Math.min(CONNECTIONS_REUSE.maxMs, size * CONNECTIONS_REUSE.msPerConnection),
    });
    if (isKept && byId.size === 0) return;
    const states = new Set(Array.from(byId.values(), ({ state }) => state));
    out.add(connectionFlow, listedMs, {
      state: ["flow", "running"].find((state) => states.has(state)) ?? "unreported",
    });
  };
}

/**
 * Reports each exchange's unroutable messages. LavinMQ has one count for returned and dropped messages, so all are
 * labelled `dropped`.
 */
function unroutableCollector(source: ManagementSource, { vhosts }: LavinmqConfig, context: SourceContext): Collect {
  const cache = source.cache<{ counts: [Labels, number][]; size: number } | undefined>(2);
  return async (call, out) => {
    const listed = await cache.get(call, { maxAgeMs: 0 }, async (charged) => {
      const counts: [Labels, number][] = [];
      const size = await forEachPaged(
        charged,
        "/api/exchanges?columns=name,vhost,message_stats",
        (item) => {
          const [vhost = "", exchange = ""] = [textAt(item, "vhost"), textAt(item, "name")];
          const count = numberAt(item, "message_stats", "unroutable");
          if (!count || exchange === MQTT_EXCHANGE || !(vhosts?.includes(vhost) ?? true)) return;
          counts.push([{ ...exchangeLabels({ vhost, exchange }), outcome: "dropped" }, count]);
        },
        cache.latest?.size,
        [404],
      );
      return size === undefined ? undefined : { counts, size };
    });
    if (!listed) return;
    const report = reporter(out, context);
    for (const [labels, count] of listed.counts) report(broker.exchangeUnroutable, count, labels);
    out.add(watching.exchanges, 1);
  };
}

/**
 * Reads the node's message counters from `/api/overview`, which still includes deleted queues. From 2.11 the Prometheus
 * metrics include them too, and the request is skipped.
 */
function overviewCollector(resource: Resource): Collect {
  return async (call, out) => {
    if (isRelease(versionOf(resource), { from: "2.11" })) return;
    // If a proxy answers 404 for `/api/overview`, the node's message counters come from the Prometheus metrics alone.
    const body = await call.find(OVERVIEW, [404]);
    for (const [key, { name }] of OVERVIEW_COUNTERS) {
      out.add(totalReading, numberAt(body, "message_stats", key), { of: name, by: "overview" });
    }
  };
}

/** Runs the aliveness test. LavinMQ answers 200 whether or not the test passes, and puts the result in the body. */
function alivenessCollector(vhost: string): Collect {
  return async (call, out) => {
    const { status } = await call.object(`/api/aliveness-test/${encodeURIComponent(vhost)}`, aliveness);
    out.add(catalog.aliveness, Number(status === "ok"), { vhost });
  };
}

/**
 * Finds out whether the cluster has a leader when the gateway cannot read that from etcd. A LavinMQ follower forwards
 * management requests to its leader, and drops them while there is no leader. It also drops them if the leader listens
 * only on loopback, so the gateway reports a missing leader only if an earlier request was forwarded.
 */
function relayCheck(source: ManagementSource, resource: Resource): Endpoint {
  let hasRelayed = false;
  return {
    name: "relay",
    async collect(out, signal) {
      const isNeeded =
        resource.role === "follower" && isAnswering(resource) && currentValue(resource, leaderInEtcd) === undefined;
      if (!isNeeded) return void (hasRelayed = false);
      try {
        await (await source.uncheckedCall(signal).get("/api/whoami", "any")).text();
        hasRelayed = true;
        writeFinding(out, leaderByRelay, undefined);
      } catch (error) {
        if (!hasRelayed || !hasCode(error, "CONNECTION_REFUSED", "CONNECTION_FAILED")) return;
        writeFinding(out, leaderByRelay, "this follower no longer relays requests to a leader");
      }
    },
  };
}
