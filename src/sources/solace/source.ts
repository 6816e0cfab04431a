/** Collects from a Solace broker through SEMP v1. SEMP v2 is used where v1 is refused or lacks the data. */
import { markIncomplete } from "../../catalog/checks.js";
import type { Endpoint, Source, SourceContext } from "../source.js";
import type { Culprits } from "./culprits.js";
import { QueueDepths } from "./groups/queues.js";
import { Subscriptions } from "./groups/subscriptions.js";
import { QueueClientLists } from "./queue-clients.js";
import { groupsOf, type RequestGroup } from "./groups/table.js";
import { UnmatchedTopics } from "./groups/unmatched-topics.js";
import type { SolaceConfig } from "./semp/config.js";
import { Semp } from "./semp/connection.js";
import { Poll } from "./semp/poll.js";
import { Session, type NodeStatus } from "./semp/session.js";
import { StatusReader } from "./status.js";

function isAsked({ needs }: RequestGroup, { role, ownsSpool }: NodeStatus): boolean {
  if (needs === "service") return role === "active" || role === "standalone";
  return needs === "spool" ? ownsSpool : role !== "monitor";
}

export function solaceSource(config: SolaceConfig, context: SourceContext): Source {
  const session = new Session(new Semp(config, context), config, context.clock, context.pool);
  const reader = new StatusReader(session, context);
  const { resource } = context;
  const queues = new QueueDepths(resource);
  const subscriptions = new Subscriptions(resource);
  const unmatched = new UnmatchedTopics();
  const closing = new AbortController();
  const clientLists = new QueueClientLists(session, resource, closing.signal);
  let culprits: Culprits | undefined;
  let status: Promise<NodeStatus> | undefined;

  const lead: Endpoint = {
    name: "status",
    async collect(out, signal) {
      await (status = reader.read(out, signal));
    },
  };
  const following = groupsOf(resource, { queues, subscriptions, unmatched }).flatMap((group): Endpoint[] => {
    const intervalMs = group.interval && config.intervals[group.interval];
    if (intervalMs === false) return [];
    const collect: Endpoint["collect"] = async (out, signal) => {
      // If the status requests fail, no other SEMP request is sent in this collection, so a wrong password costs only
      // one failed login.
      out.askAgain = true;
      const node = await status;
      if (!node || !isAsked(group, node)) return;
      out.askAgain = false;
      const poll = new Poll(session, node, out, { priority: group.priority, signal });
      await group.collect(poll);
      if (poll.wasRefused) markIncomplete(out, undefined, "an answer to a SEMP request that the broker refused");
    };
    return [{ name: group.name, intervalMs, collect }];
  });

  return {
    endpoints: [lead, ...following],
    details: () => ({ unmatchedTopics: unmatched.latest }),
    topology: () => ({ queues: queues.definitions, bindings: subscriptions.bindings }),
    queueClients: (vhost, queue) => clientLists.get(vhost, queue),
    async culprits(inquiries, signal) {
      culprits ??= new (await import("./culprits.js")).Culprits(session, resource, closing.signal);
      const node = await status;
      return node ? culprits.find(inquiries, node, signal) : inquiries.map(() => []);
    },
    close() {
      closing.abort();
      return session.semp.close();
    },
  };
}
