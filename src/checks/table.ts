import type { Check } from "./check.js";
import { capacityChecks } from "./table/capacity.js";
import { clientChecks } from "./table/clients.js";
import { clusterChecks } from "./table/cluster.js";
import { gatewayChecks } from "./table/gateway.js";
import { hostChecks } from "./table/host.js";
import { nodeChecks } from "./table/node.js";
import { queueChecks } from "./table/queues.js";
import { solaceChecks } from "./table/solace.js";
import { trafficChecks } from "./table/traffic.js";

/** Every check, by the title of its group. Among checks of the same severity, earlier ones are shown first. */
export const checkGroups: Readonly<Record<string, readonly Check[]>> = {
  Node: nodeChecks,
  Cluster: clusterChecks,
  Capacity: capacityChecks,
  Solace: solaceChecks,
  Queues: queueChecks,
  Traffic: trafficChecks,
  Clients: clientChecks,
  Host: hostChecks,
  Gateway: gatewayChecks,
};

export const allChecks: readonly Check[] = Object.values(checkGroups).flat();

const byName = new Map(allChecks.map((check) => [check.name, check]));

export function checkNamed(name: string): Check | undefined {
  return byName.get(name);
}
