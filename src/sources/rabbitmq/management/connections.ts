import * as z from "zod";
import { broker } from "../../../catalog/broker.js";
import { GatewayError } from "../../../model/errors.js";
import type { Resource } from "../../../store/resource.js";
import { eachItem, getObject, type Ask, type Call } from "../../amqp/management/api.js";
import type { ManagementSource } from "../../amqp/management/source.js";
import { isAnswering } from "../../shared/committed.js";
import type { OwnNode } from "./own-node.js";

const STATES = ["blocked", "blocking", "flow"] as const;
/** A connection costs the cluster 20 µs in each list, and every node's gateway asks for all of them. */
const REUSE = { msPerConnection: 60, whileBlocked: 10, mostMs: 120_000 };
const whoami = z.object({ tags: z.union([z.array(z.string()), z.string().transform((tags) => tags.split(","))]) });
const overview = z.object({ disable_stats: z.boolean().optional() });

/** Counts this node's throttled connections. Flow is judged over minutes, so only an alarm gives cause to hurry. */
export function askConnections(source: ManagementSource, own: OwnNode, resource: Resource): Ask {
  const isBlocked = (): boolean => resource.value(broker.publishingBlocked) === 1;
  const kept = source.keep<{ counts: Map<unknown, number>; total: number }>(({ counts, total }) => {
    const weight = total * (own.hosted ? 1 : (resource.value(broker.clusterSize) ?? 1));
    const isAlarming = isBlocked() || counts.has("blocked") || counts.has("blocking");
    const ms = isAlarming ? weight * REUSE.whileBlocked : Math.max(source.calmMs, weight * REUSE.msPerConnection);
    return Math.min(REUSE.mostMs, ms);
  });
  let seesAllUsers = false;

  async function list(call: Call): Promise<{ counts: Map<unknown, number>; total: number }> {
    const isHere = own.matcher();
    const counts = new Map<unknown, number>();
    const total = await eachItem(call, "/api/connections?columns=state,node", ({ state, node }) => {
      if (isHere(node) && typeof state === "string") counts.set(state, (counts.get(state) ?? 0) + 1);
    });
    // An API that may not or cannot list connections answers 200 all the same.
    const unlisted = counts.size === 0 && isAnswering(resource) && (resource.value(broker.connections) ?? 0) > 0;
    if (!seesAllUsers || unlisted) await requireMonitoringTag(call);
    seesAllUsers = true;
    if (unlisted) await requireStatistics(call);
    return { counts, total: total! };
  }

  return async (call, out) => {
    if (!own.hosted && !own.identity) return;
    const { counts } = await kept.get(() => list(call), `${isBlocked()} ${resource.starts.service}`);
    for (const state of STATES) out.add(broker.connectionsThrottled, counts.get(state) ?? 0, { state });
  };
}

async function requireMonitoringTag(call: Call): Promise<void> {
  const { tags } = await getObject(call, "/api/whoami", whoami);
  if (tags.includes("monitoring") || tags.includes("administrator")) return;
  throw new GatewayError("NOT_MONITORING_USER", {
    message: "the management user sees only its own connections, so blocked ones cannot be counted",
    hint: "run `rabbitmqctl set_user_tags USER monitoring`",
  });
}

async function requireStatistics(call: Call): Promise<void> {
  if (!(await getObject(call, "/api/overview?columns=disable_stats", overview)).disable_stats) return;
  throw new GatewayError("STATISTICS_DISABLED", {
    message: "the management API keeps no statistics, so blocked connections cannot be counted",
    hint: "turn off management_agent.disable_metrics_collector and management.disable_stats in rabbitmq.conf",
  });
}
