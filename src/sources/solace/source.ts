/** A Solace broker, read through SEMP v1. Each group of requests is an endpoint, with its own interval and failure. */
import type { SolaceConfig } from "./config.js";
import { nodeTables } from "./mapping/node.js";
import type { Table } from "./mapping/rows.js";
import { trafficTables } from "./mapping/traffic.js";
import type { Endpoint, Source, SourceContext, UnmatchedTopic } from "../source.js";
import { buffersCollector, clientsCollector } from "./clients.js";
import { PRIORITY, type Priority } from "./pacer.js";
import { collectClientLimits, collectDisks, collectHardware, collectLatency, collectMemory } from "./platform.js";
import { Poll, type Session } from "./poll.js";
import { collectQueueRates, collectQueues, collectQueueStats } from "./queues.js";
import { report } from "./report.js";
import { requests, type Request } from "./requests.js";
import { Semp } from "./semp.js";
import { StatusReader, type NodeStatus } from "./status.js";
import { readUnmatchedTopics } from "./unmatched-topics.js";
import { collectEndpointRates, collectVpns, collectVpnSpools, collectVpnSpoolStats } from "./vpns.js";

interface Group {
  readonly name: string;
  readonly priority: Priority;
  /** Its key under `intervals`. Without one, it runs in every round. */
  readonly interval?: keyof SolaceConfig["intervals"];
  /** Asked only of the node that owns the spool. */
  readonly spool?: true;
  readonly collect: (poll: Poll) => Promise<unknown>;
}

function single(request: Request, table: Table): Group["collect"] {
  return async (poll) => report(poll.out, table, await poll.ask(request));
}

function groups(onUnmatched: (topics: UnmatchedTopic[]) => void): Group[] {
  const { totals, depths, details } = PRIORITY;
  const unmatched = async (poll: Poll): Promise<void> => onUnmatched(await readUnmatchedTopics(poll));
  return [
    { name: "totals", priority: totals, collect: single(requests.clientTotals, trafficTables.allClients) },
    { name: "endpoint_rates", priority: totals, spool: true, collect: collectEndpointRates },
    { name: "config_sync", priority: totals, collect: single(requests.configSync, nodeTables.configSync) },
    {
      name: "spool_stats",
      priority: totals,
      interval: "spool_stats",
      spool: true,
      collect: single(requests.spoolStats, trafficTables.spoolStats),
    },
    { name: "vpns", priority: depths, interval: "vpns", collect: collectVpns },
    { name: "vpn_spools", priority: depths, interval: "vpns", spool: true, collect: collectVpnSpools },
    { name: "vpn_spool_stats", priority: details, interval: "spool_stats", spool: true, collect: collectVpnSpoolStats },
    { name: "queues", priority: depths, interval: "queues", spool: true, collect: collectQueues },
    { name: "queue_stats", priority: details, interval: "queue_stats", spool: true, collect: collectQueueStats },
    { name: "queue_rates", priority: details, interval: "queue_rates", spool: true, collect: collectQueueRates },
    { name: "clients", priority: details, interval: "clients", collect: clientsCollector() },
    { name: "client_buffers", priority: details, interval: "client_buffers", collect: buffersCollector() },
    { name: "unmatched_topics", priority: depths, interval: "unmatched_topics", collect: unmatched },
    { name: "hardware", priority: depths, interval: "platform", collect: collectHardware },
    { name: "disks", priority: depths, interval: "platform", collect: collectDisks },
    { name: "latency", priority: depths, interval: "platform", collect: collectLatency },
    { name: "memory", priority: depths, interval: "platform", collect: collectMemory },
    { name: "client_limits", priority: depths, interval: "platform", collect: collectClientLimits },
  ];
}

export function solaceSource(config: SolaceConfig, context: SourceContext): Source {
  const semp = new Semp(config, context);
  const session: Session = { semp, config, clock: context.clock, off: new Map() };
  const reader = new StatusReader(semp, config, context);
  let status: Promise<NodeStatus> | undefined;
  let unmatchedTopics: UnmatchedTopic[] = [];

  const lead: Endpoint = {
    name: "status",
    async collect(out, signal) {
      await (status = reader.read(out, signal));
    },
  };
  const following = groups((topics) => (unmatchedTopics = topics)).flatMap((group): Endpoint[] => {
    const intervalMs = group.interval && config.intervals[group.interval];
    if (intervalMs === false) return [];
    const collect: Endpoint["collect"] = async (out, signal) => {
      // A broker that fails the status is asked nothing more, so a wrong password costs one login a round.
      out.askAgain = true;
      const node = await status;
      if (!node || node.role === "monitor" || (group.spool && !node.ownsSpool)) return;
      out.askAgain = false;
      await group.collect(new Poll(session, node, out, group.priority, signal));
    };
    return [{ name: group.name, intervalMs, collect }];
  });

  return { endpoints: [lead, ...following], details: () => ({ unmatchedTopics }), close: () => semp.close() };
}
