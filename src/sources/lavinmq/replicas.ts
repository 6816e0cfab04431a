import type { EtcdConfig } from "../amqp/config.js";
import { management } from "../../catalog/management.js";
import { broker } from "../../catalog/broker.js";
import type { Endpoint, SourceContext } from "../source.js";
import { unexpectedReply } from "../amqp/management/api.js";
import type { Etcd } from "./etcd.js";
import { isServing } from "../amqp/management/own-node.js";

/**
 * Reports LavinMQ's in-sync replica set (ISR). The clustering secret lies under the same prefix, so only the key `isr`
 * and the names under `leader/` are ever asked for.
 */
export function collectReplicas(etcd: Etcd, config: EtcdConfig, { resource }: SourceContext): Endpoint["collect"] {
  const key = `${config.prefix}/isr`;
  return async (out, signal) => {
    if (!isServing(resource)) return;
    const isr = await etcd.value(key, signal);
    out.add(broker.replicasExpected, config.expected_replicas ?? (await etcd.memberCount(signal)));
    if (isr === undefined) {
      return out.warn({
        code: "ISR_MISSING",
        message: `etcd has no key ${JSON.stringify(key)}, so the nodes in sync are unknown`,
        hint: "set etcd.prefix to the cluster's etcd_prefix in lavinmq.ini, and check etcd.url",
      });
    }
    const ids = new Set(isr.split(",").filter(Boolean));
    if (![...ids].every((id) => /^[0-9a-z]{1,10}$/.test(id))) throw unexpectedReply(key, "is not a list of node ids");

    // A follower that dies leaves the ISR only at the leader's next write. Its connection ends at once if it crashed,
    // and its candidate key with its lease if it froze. That key has the id in hex, and the ISR in base 36.
    const candidates = new Set(await etcd.namesIn(`${config.prefix}/leader`, signal));
    const standing = [...ids].filter((id) => candidates.has(parseInt(id, 36).toString(16))).length;
    const inSync = Math.min(standing, (resource.total(broker.replicasConnected) ?? Infinity) + 1);
    out.add(broker.replicasInSync, inSync);
    out.add(management.replicasStale, ids.size - inSync);
  };
}
