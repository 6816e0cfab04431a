/** What the management API tells of the cluster's nodes: which are away, and which have an alarm. */
import * as z from "zod";
import { broker } from "../../../catalog/broker.js";
import { management } from "../../../catalog/management.js";
import { listItems, readObject, stringsOf, unexpectedReply, type Ask, type Call } from "../../amqp/management/api.js";
import type { Item } from "../../shared/json-list.js";
import { BLOCKING_KINDS, type Alarm, type Alarms } from "../alarms.js";
import type { Cluster, Members } from "../cluster.js";
import type { OwnNode } from "./own-node.js";

const ALARMS = "/api/health/checks/alarms";
const passed = z.object({ status: z.literal("ok") }).transform(() => []);
const failed = z
  .object({ alarms: z.array(z.object({ node: z.string(), resource: z.string() })).min(1) })
  .transform(({ alarms }) => alarms);

export async function listNodes(call: Call): Promise<Item[]> {
  return (await listItems(call, "/api/nodes?columns=name,running,being_drained,partitions"))!;
}

/** Reports the nodes that are unreachable or in maintenance. Those cannot: their own ports are closed. */
export function askPeers(cluster: Cluster, own: OwnNode): Ask {
  return async (call, out) => {
    let members: Members | undefined;
    try {
      const nodes = await listNodes(call);
      const isHere = own.matcher();
      const partitioned = nodes.flatMap(({ name, partitions }) => (isHere(name) && stringsOf(partitions)) || []);
      const names: string[] = [];
      for (const { name, running, being_drained: drained } of nodes) {
        if (typeof name !== "string") throw unexpectedReply("/api/nodes", "lists a node without a name");
        const gone = running === false || partitioned.includes(name);
        if (gone) names.push(name);
        // A node is drained in order to be stopped, and stays marked until it is revived.
        const state = drained === true ? "maintenance" : gone ? "unreachable" : undefined;
        if (state) out.add(broker.peerUnavailable, 1, { peer: name, state });
      }
      if (nodes.length > 0) members = { size: nodes.length, unreachable: names.length, names };
    } finally {
      cluster.fromApi = members;
    }
  };
}

/** Unlike `/api/nodes`, the health check answers while a peer is frozen and when statistics are off. */
export function askAlarms(alarms: Alarms, own: OwnNode): Ask {
  return async ({ client, signal }, out) => {
    let found: Alarm[] | undefined;
    try {
      const reply = await client.request({ path: ALARMS, signal, allow: [503] });
      const all = await (reply.status === 503 ? readObject(reply, ALARMS, failed) : readObject(reply, ALARMS, passed));
      found = all.flatMap(({ node, resource }) =>
        BLOCKING_KINDS.filter((kind) => resource.includes(kind)).map((kind) => ({ node, kind })),
      );
    } finally {
      alarms.inCluster = found;
    }
    const ownName = own.identity?.node;
    for (const { node, kind } of own.hosted || ownName !== undefined ? found : []) {
      if (node !== ownName) out.add(management.peerAlarm, 1, { peer: node, kind });
    }
  };
}
