import * as z from "zod";
import { GatewayError } from "../../../model/errors.js";
import type { HttpClient } from "../../../runtime/http/client.js";
import { broker } from "../../../catalog/broker.js";
import type { SourceContext } from "../../source.js";
import { eachRow, readObject, type Ask } from "./api.js";
import { isAnswering, rabbitmqNodeName } from "./own-node.js";

const STATES = ["blocked", "blocking", "flow"] as const;
const whoami = z.object({ tags: z.union([z.array(z.string()), z.string().transform((tags) => tags.split(","))]) });
const overview = z.object({ disable_stats: z.boolean().optional() });

/** Counts this RabbitMQ node's throttled connections. The API lists the whole cluster's. */
export function askConnections({ resource }: SourceContext): Ask {
  let seesAllUsers = false;
  return async (client, out, signal) => {
    const ownNode = rabbitmqNodeName(resource);
    if (ownNode === undefined) return;
    const counts = new Map<unknown, number>();
    await eachRow(client, "/api/connections?columns=state,node", signal, ({ state, node }) => {
      if (node === ownNode && typeof state === "string") counts.set(state, (counts.get(state) ?? 0) + 1);
    });

    // An API that may not or cannot list connections answers 200 all the same.
    const unlisted = counts.size === 0 && isAnswering(resource) && (resource.total(broker.connections) ?? 0) > 0;
    if (!seesAllUsers || unlisted) await requireMonitoringTag(client, signal);
    seesAllUsers = true;
    if (unlisted) await requireStatistics(client, signal);
    for (const state of STATES) out.add(broker.connectionsThrottled, counts.get(state) ?? 0, { state });
  };
}

async function requireMonitoringTag(client: HttpClient, signal: AbortSignal): Promise<void> {
  const path = "/api/whoami";
  const { tags } = await readObject(await client.request({ path, signal }), path, whoami);
  if (tags.includes("monitoring") || tags.includes("administrator")) return;
  throw new GatewayError("NOT_MONITORING_USER", {
    message: "the management user sees only its own connections, so blocked ones cannot be counted",
    hint: "run `rabbitmqctl set_user_tags USER monitoring`",
  });
}

async function requireStatistics(client: HttpClient, signal: AbortSignal): Promise<void> {
  const reply = await client.request({ path: "/api/overview?columns=disable_stats", signal });
  if (!(await readObject(reply, "/api/overview", overview)).disable_stats) return;
  throw new GatewayError("STATISTICS_DISABLED", {
    message: "the management API keeps no statistics, so blocked connections cannot be counted",
    hint: "turn off management_agent.disable_metrics_collector and management.disable_stats in rabbitmq.conf",
  });
}
