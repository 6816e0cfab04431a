/** What is asked of LavinMQ's management API. A user with the tag `monitoring` may read lists, but no single queue. */
import * as z from "zod";
import { broker } from "../../catalog/broker.js";
import { management as catalog } from "../../catalog/management.js";
import type { ManagementConfig } from "../amqp/config.js";
import { hasCode } from "../amqp/hints.js";
import { getObject, listItems, numberAt, textAt, type Ask } from "../amqp/management/api.js";
import type { ClientApi } from "../amqp/management/client-lists.js";
import { Culprits } from "../amqp/management/culprits.js";
import { askLinks } from "../amqp/management/links.js";
import { watchQueues, type Inspector } from "../amqp/management/progress.js";
import {
  LISTING_COLUMNS,
  listQueueNames,
  named,
  QueueListing,
  type Queue,
  type QueueWalk,
} from "../amqp/management/queue-listing.js";
import { BRISK, QueueStates, type QueueLister } from "../amqp/management/queues.js";
import { ManagementSource } from "../amqp/management/source.js";
import { VhostAccess } from "../amqp/management/vhost-access.js";
import { isRelease } from "../amqp/mapping.js";
import { isAnswering } from "../shared/committed.js";
import type { MetricsOptions } from "../amqp/source.js";
import type { Endpoint, Source, SourceContext } from "../source.js";
import { certificateCheck } from "./certificate.js";
import type { LavinmqConfig } from "./config.js";
import { askDiscards } from "./discards.js";
import type { LavinmqFlow } from "./flow.js";
import type { Leadership } from "./leadership.js";
import { queueWalk, walk } from "./lists.js";
import { lavinmqIdentity, totalReading } from "./mapping.js";
import { isServing } from "./role.js";

const OVERVIEW = "/api/overview";
const MS_PER_CONNECTION = 10;
const ALIVENESS_HINTS = {
  LOGIN_REFUSED: "check that management.aliveness_vhost exists, and that the user has a permission entry on it",
};
/** It takes no nested columns. */
const CLIENT_COLUMNS = {
  connections: "name,user,peer_host,peer_port,connected_at,client_id,client_properties",
  channels: "name,user,messages_unacknowledged,connection_details,message_stats",
  consumers: "queue,consumer_tag,prefetch_count,ack_required,channel_details",
};
const OVERVIEW_COUNTERS = [
  ["deliver_get", broker.delivered],
  ["redeliver", broker.redelivered],
  ["ack", broker.acknowledged],
  ["confirm", broker.confirmed],
] as const;

const overview = z.looseObject({ node: z.string().optional() });
/** The names go into the address, so more queues than this are picked from the whole list. */
const MAX_NAMED = 30;
const aliveness = z.object({ status: z.enum(["ok", "failed"]) });

export function lavinmqManagement(
  config: LavinmqConfig & { management: ManagementConfig },
  { flow, leadership }: { flow: LavinmqFlow; leadership: Leadership },
  context: SourceContext,
): { source: Source; listNames: MetricsOptions["listNames"] } {
  const { management } = config;
  const { resource, clock } = context;
  const clients: ClientApi = {
    walk: (call, list, onItem) =>
      walk(call, `/api/${list}?columns=${CLIENT_COLUMNS[list]}`, onItem, resource.value(broker[list])),
    isHere: () => true,
  };
  const source = new ManagementSource(management, context, {
    naming: {
      inMetrics: () => (config.hosted ? undefined : resource.samples(lavinmqIdentity)[0]?.labels.node),
      inApi: async (call) => (await getObject(call, OVERVIEW, overview)).node,
    },
    culprits: new Culprits(clients, context),
    speaks: () => isServing(resource),
    forget: () => (flow.inApi = undefined),
  });

  const queues = queueWalk(() => Math.max(resource.value(broker.queues) ?? 0, states.listing?.count ?? 0));
  const states: QueueStates = new QueueStates(queueLister(queues, config, context), config, context, source);
  source.addList("queues", states.ask);
  const inspector = queueInspector(queues);
  source.add("discards", askDiscards(watchQueues(source, states, inspector, context), inspector, resource));
  source.add("connections", askFlow(source, flow, context));
  source.add("overview", askOverview(context));
  const hint = "give the user the tag policymaker as well, which also lets it read the passwords of shovels";
  source.addList("links", askLinks(source, { isHere: () => true, hint }, config.vhosts, clock));
  const vhost = management.aliveness_vhost;
  if (vhost !== undefined) source.add("aliveness", askAliveness(vhost), ALIVENESS_HINTS);
  if (!config.hosted) source.endpoints.push(relayCheck(source, leadership, context));
  if (management.url.startsWith("https:")) source.endpoints.push(certificateCheck(management, clock));
  return { source, listNames: (signal) => listQueueNames(queues, management, context.settings.limits, signal) };
}

function queueLister(queues: QueueWalk, { vhosts }: LavinmqConfig, { clock }: SourceContext): QueueLister {
  return {
    access: new VhostAccess({ hint: "give the user the tag monitoring, and check the names in vhosts" }, vhosts, clock),
    /** `state=` is not sent: before 2.11 it is ignored, and the streams need every queue anyway. */
    async list(call) {
      const listing = new QueueListing();
      await queues(call, `columns=${LISTING_COLUMNS},internal`, (queue) => {
        const { state, internal } = queue;
        const kind =
          textAt(queue, "arguments", "x-queue-type") === "stream"
            ? "stream"
            : internal === true
              ? "internal"
              : undefined;
        listing.note(queue, state === "closed" || state === "paused" ? state : undefined, kind);
      });
      return listing;
    },
    // A closed queue loses messages, and nothing else gives cause to look.
    calmPace: () => BRISK,
    streamMark: () => broker.queueInfo,
  };
}

function queueInspector(everyQueue: QueueWalk): Inspector {
  const columns = "columns=name,vhost,messages_ready,messages_unacknowledged,message_stats";
  return {
    async inspect(call, wanted) {
      const found: Queue[] = [];
      const take = (queue: Queue): number => found.push(queue);
      if (wanted.length > MAX_NAMED) await everyQueue(call, columns, take);
      else await queueWalk(() => 0)(call, `${columns}&${named(wanted)}`, take);
      return found;
    },
    missed: () => 0,
  };
}

/** The stop holds for all connections alike, so a few of them tell. The broker still builds the whole list. */
function askFlow(source: ManagementSource, flow: LavinmqFlow, { resource, clock }: SourceContext): Ask {
  const kept = source.keep<LavinmqFlow["inApi"]>(() =>
    Math.min(BRISK.mostMs, (resource.value(broker.connections) ?? 0) * MS_PER_CONNECTION),
  );
  return async (call) => {
    try {
      await kept.get(async () => {
        const timeMs = clock.now();
        const states = (await listItems(call, "/api/connections?columns=state&page=1&page_size=5", [404]))?.map(
          ({ state }) => state,
        );
        const stopped = states?.includes("flow");
        return stopped || states?.includes("running") ? { stopped: Boolean(stopped), timeMs } : undefined;
      }, resource.starts.service);
    } finally {
      flow.inApi = kept.latest;
    }
  };
}

/** From 2.11 the metrics keep the counts of deleted queues themselves. */
function askOverview({ resource }: SourceContext): Ask {
  return async ({ client, signal }, out) => {
    if (isRelease(resource.samples(broker.info)[0]?.labels["broker.version"], { from: "2.11" })) return;
    const reply = await client.request({ path: OVERVIEW, signal, allow: [404] });
    // A proxy may pass on only some paths. The totals then do without.
    const body = await (reply.status === 404 ? reply.text() : reply.json());
    for (const [key, { name }] of OVERVIEW_COUNTERS) {
      out.add(totalReading, numberAt(body, "message_stats", key), { of: name, by: "overview" });
    }
  };
}

/** LavinMQ answers 200 either way, and puts the result in the body. */
function askAliveness(vhost: string): Ask {
  return async (call, out) => {
    const { status } = await getObject(call, `/api/aliveness-test/${encodeURIComponent(vhost)}`, aliveness);
    out.add(catalog.aliveness, Number(status === "ok"), { vhost });
  };
}

/**
 * Where etcd does not tell: a follower relays management calls to its leader, and drops them while there is none.
 * It also drops them for good if the leader listens on loopback, so that counts only once a call has come through.
 */
function relayCheck(source: ManagementSource, leadership: Leadership, { resource }: SourceContext): Endpoint {
  const client = source.connect();
  let hasRelayed = false;
  return {
    name: "relay",
    async collect(_, signal) {
      const isNeeded = resource.role === "follower" && isAnswering(resource) && !leadership.inEtcd;
      try {
        if (isNeeded) await (await client.request({ path: "/api/whoami", signal, allow: "any" })).text();
        leadership.inRelay = isNeeded ? { fault: undefined } : undefined;
        hasRelayed = isNeeded;
      } catch (error) {
        const isDropped = hasRelayed && hasCode(error, "CONNECTION_REFUSED", "CONNECTION_FAILED");
        leadership.inRelay = isDropped ? { fault: "this follower no longer relays calls to a leader" } : undefined;
      }
    },
  };
}
