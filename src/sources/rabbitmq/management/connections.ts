import * as z from "zod";
import { broker } from "../../../catalog/broker.js";
import { markIncomplete } from "../../../catalog/checks.js";
import { GatewayError } from "../../../model/errors.js";
import type { Metric } from "../../../model/metric.js";
import type { Collection } from "../../../store/collection.js";
import type { Resource } from "../../../store/resource.js";
import type { Call } from "../../shared/json-api.js";
import type { ClientLists, ListRule } from "../../amqp/management/client-lists.js";
import { MONITORING_TAG } from "../../amqp/management/client-watcher.js";
import type { Collect } from "../../amqp/management/source.js";
import { currentValue } from "../../shared/committed.js";
import type { OwnNode } from "./own-node.js";

const STATES = ["blocked", "blocking", "flow"] as const;
const overview = z.object({ disable_stats: z.boolean().optional() });

/**
 * Warns that the management user lacks the tag `monitoring`. Users of a shared hosting plan cannot get that tag, so
 * this is a notice and not a failure.
 */
export function warnOfMissingTag(out: Collection, consequence: string, ...metrics: Metric[]): void {
  for (const metric of metrics) markIncomplete(out, metric, MONITORING_TAG);
  out.warn({
    code: "NOT_MONITORING_USER",
    message: `the management user lacks the tag monitoring, so ${consequence}`,
    hint: "run `rabbitmqctl set_user_tags USER monitoring`; a shared hosted plan does not allow this",
  });
}

/**
 * Counts this node's connections that are blocked or in flow control. During an alarm the connections are fetched in
 * every collection, and otherwise they are cached for as long as `periodic` says.
 */
export function connectionsCollector(
  lists: ClientLists,
  periodic: ListRule,
  own: OwnNode,
  resource: Resource,
): Collect {
  let wasBlocked = false;
  return async (call, out) => {
    if (!own.hosted && !own.identity) return;
    if (!(await lists.seesAllUsers(call))) {
      return warnOfMissingTag(out, "blocked connections are not counted", broker.connectionsThrottled);
    }
    const isBlocked = resource.value(broker.publishingBlocked) === 1;
    const { byId } = await lists.connections(call, isBlocked || wasBlocked ? { maxAgeMs: 0 } : periodic);
    const counts = new Map<string, number>();
    for (const { node, state } of byId.values()) {
      if (state !== undefined && own.isHere(node)) counts.set(state, (counts.get(state) ?? 0) + 1);
    }
    wasBlocked = counts.has("blocked") || counts.has("blocking");
    // With statistics turned off, the API still answers 200, but lists no connections or no states.
    if (counts.size === 0 && currentValue(resource, broker.connections)) await requireStatistics(call);
    for (const state of STATES) out.add(broker.connectionsThrottled, counts.get(state) ?? 0, { state });
  };
}

async function requireStatistics(call: Call): Promise<void> {
  if (!(await call.object("/api/overview?columns=disable_stats", overview)).disable_stats) return;
  throw new GatewayError("STATISTICS_DISABLED", {
    message: "the management API keeps no statistics, so blocked connections cannot be counted",
    hint: "turn off management_agent.disable_metrics_collector and management.disable_stats in rabbitmq.conf",
  });
}
