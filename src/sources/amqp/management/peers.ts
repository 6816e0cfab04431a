import type { HttpClient } from "../../../runtime/http/client.js";
import { broker } from "../../../catalog/broker.js";
import type { SourceContext } from "../../source.js";
import { eachRow, stringsOf, unexpectedReply, type Ask } from "./api.js";
import type { Row } from "./json-rows.js";
import { isAnswering, rabbitmqNodeName } from "./own-node.js";

export async function listNodes(client: HttpClient, signal: AbortSignal): Promise<Row[]> {
  const nodes: Row[] = [];
  await eachRow(client, "/api/nodes?columns=name,running,being_drained,partitions", signal, (row) => nodes.push(row));
  return nodes;
}

/** Reports the RabbitMQ nodes that are unreachable or in maintenance. Those cannot: their own ports are closed. */
export function askPeers({ resource }: SourceContext): Ask {
  return async (client, out, signal) => {
    const nodes = await listNodes(client, signal);
    const ownNode = rabbitmqNodeName(resource);
    const partitioned = stringsOf(nodes.find(({ name }) => name === ownNode)?.partitions) ?? [];
    let unreachable = 0;
    for (const { name, running, being_drained: drained } of nodes) {
      if (typeof name !== "string") throw unexpectedReply("/api/nodes", "lists a node without a name");
      const gone = running === false || partitioned.includes(name);
      if (gone) unreachable++;
      // A node is drained in order to be stopped, and stays marked until it is revived.
      const state = drained === true ? "maintenance" : gone ? "unreachable" : undefined;
      if (state) out.add(broker.peerUnavailable, 1, { peer: name, state });
    }
    const inMetrics = resource.columns(broker.peersUnreachable).some(({ table }) => table !== out.table);
    if (isAnswering(resource) && !inMetrics) out.add(broker.peersUnreachable, unreachable);
  };
}
