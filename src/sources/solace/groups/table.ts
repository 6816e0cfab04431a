/**
 * Lists the groups of SEMP requests, such as those for queues, clients or bridges. Each group has its own interval, and
 * fails independently of the others.
 */
import type { Resource } from "../../../store/resource.js";
import type { Table } from "../mapping/fields.js";
import { report } from "../mapping/report.js";
import { tables } from "../mapping/tables.js";
import type { SolaceConfig } from "../semp/config.js";
import { PRIORITY, type Priority } from "../semp/rate-limiter.js";
import type { Collector, Poll } from "../semp/poll.js";
import { listings, requests, type Listing, type Request } from "../semp/requests.js";
import { wordOf, type Element } from "../xml/element.js";
import { collectCertificates } from "./certificates.js";
import * as clients from "./clients.js";
import { collectBridgeStats, collectDmrStats, collectRdpStats, collectReplicationStats } from "./link-stats.js";
import { collectBridges, collectDmr, collectKafka, collectRdps, collectReplication } from "./links.js";
import * as platform from "./platform.js";
import { holdersCollector } from "./flows.js";
import { ratesCollector, statsCollector, type QueueDepths } from "./queues.js";
import type { Subscriptions } from "./subscriptions.js";
import type { UnmatchedTopics } from "./unmatched-topics.js";
import { collectEndpointRates, collectVpns, collectVpnSpools, collectVpnSpoolStats } from "./vpns.js";

export interface RequestGroup {
  readonly name: string;
  readonly priority: Priority;
  /**
   * The key under `intervals` in the configuration that sets how often these SEMP requests are sent. Without a key,
   * they are sent in every collection.
   */
  readonly interval?: keyof SolaceConfig["intervals"];
  /**
   * `spool` sends the requests only to the node that owns the spool, and `service` only to a node that serves clients.
   */
  readonly needs?: "spool" | "service";
  readonly collect: Collector;
}

function single(request: Request, table: Table): Collector {
  return async (poll) => report(poll.out, table, await poll.ask(request));
}

function each(listing: Listing, table: Table): Collector {
  return (poll) =>
    poll.objects(listing, (element, { vhost, name }) => report(poll.out, table, element, { vhost, subject: name }));
}

/**
 * While config-sync is shut down, its state is requested only every few minutes, and the last reply is reported in
 * between.
 */
function configSyncCollector(): Collector {
  let off: Element | undefined;
  return async (poll) => {
    const reply = await poll.ask(requests.configSync);
    if (reply) off = /^Shutdown/.test(wordOf(reply, "status/admin-status") ?? "") ? reply : undefined;
    if (reply && off) poll.unused(requests.configSync);
    report(poll.out, tables.configSync, reply ?? off);
  };
}

function collectConfigSyncTables(poll: Poll): Promise<unknown> {
  return poll.objects(
    listings.configSyncTables,
    (table, { vhost }) => {
      const ofRouter = /^router$/i.test(wordOf(table, "type") ?? "");
      if (!ofRouter && !poll.wants(vhost)) return false;
      report(poll.out, tables.configSyncTable, table, ofRouter ? {} : { vhost });
      return !/^Down$/i.test(wordOf(table, "sync-state") ?? "");
    },
    { forTotals: true },
  );
}

/**
 * The collectors whose results are used for the status page and the timeline of configuration changes, as well as for
 * metrics.
 */
interface StatefulGroups {
  readonly queues: QueueDepths;
  readonly subscriptions: Subscriptions;
  readonly unmatched: UnmatchedTopics;
}

/**
 * Creates the groups of SEMP requests for one broker. Brokers cannot share them, since some keep state between
 * collections.
 */
export function groupsOf(resource: Resource, { queues, subscriptions, unmatched }: StatefulGroups): RequestGroup[] {
  const { totals, depths, health, details } = PRIORITY;
  const groups: [string, Priority, RequestGroup["interval"], Collector, RequestGroup["needs"]?][] = [
    ["totals", totals, undefined, single(requests.clientTotals, tables.allClients)],
    ["endpoint_rates", totals, undefined, collectEndpointRates, "spool"],
    ["config_sync", totals, undefined, configSyncCollector()],
    ["spool_stats", totals, "spool_stats", single(requests.spoolStats, tables.spoolStats), "spool"],
    ["vpns", depths, "vpns", collectVpns],
    ["vpn_spools", depths, "vpns", collectVpnSpools, "spool"],
    ["vpn_spool_stats", details, "spool_stats", collectVpnSpoolStats, "spool"],
    ["queues", depths, "queues", queues.collect, "spool"],
    ["queue_stats", details, "queue_stats", statsCollector(queues), "spool"],
    ["queue_rates", details, "queue_rates", ratesCollector(queues), "spool"],
    ["queue_flows", details, "queue_flows", holdersCollector(resource), "spool"],
    ["queue_subscriptions", details, "queue_subscriptions", subscriptions.collect, "spool"],
    ["replay_logs", details, "replay_logs", each(listings.replayLogs, tables.replayLog), "spool"],
    ["bridges", health, "links", collectBridges, "service"],
    ["replication", health, "links", collectReplication, "spool"],
    ["dmr", health, "links", collectDmr, "service"],
    ["rdps", health, "links", collectRdps, "spool"],
    ["kafka", details, "kafka", collectKafka, "spool"],
    ["bridge_stats", details, "link_stats", collectBridgeStats, "service"],
    ["replication_stats", details, "link_stats", collectReplicationStats, "spool"],
    ["dmr_stats", details, "link_stats", collectDmrStats, "service"],
    ["rdp_stats", details, "link_stats", collectRdpStats, "spool"],
    ["certificates", health, "certificates", collectCertificates],
    ["clients", details, "clients", clients.clientsCollector()],
    ["client_buffers", details, "client_buffers", clients.buffersCollector()],
    ["client_connections", details, "client_connections", clients.connectionsCollector()],
    ["client_flows", details, "client_flows", clients.flowsCollector(), "spool"],
    ["client_bindings", details, "client_flows", clients.bindingsCollector(), "spool"],
    ["client_profiles", details, "client_profiles", each(listings.clientProfiles, tables.clientProfile)],
    ["mqtt_sessions", details, "mqtt_sessions", clients.mqttCollector(), "service"],
    ["unmatched_topics", health, "unmatched_topics", unmatched.collect],
    ["config_sync_tables", health, "platform", collectConfigSyncTables],
    ["hardware", health, "platform", platform.collectHardware],
    ["alarms", health, "platform", platform.collectAlarms],
    ["environment", health, "platform", platform.collectEnvironment],
    ["interfaces", health, "platform", platform.collectInterfaces],
    ["disks", health, "platform", platform.collectDisks],
    ["latency", health, "platform", platform.collectLatency],
    ["memory", health, "platform", platform.collectMemory],
    ["client_limits", health, "platform", platform.collectClientLimits],
  ];
  return groups.map(([name, priority, interval, collect, needs]) => ({ name, priority, interval, collect, needs }));
}
