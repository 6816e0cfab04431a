/**
 * Reads from the management API which of the cluster's nodes are unreachable or in maintenance, and which have an
 * alarm.
 */
import * as z from "zod";
import { broker } from "../../../catalog/broker.js";
import { management } from "../../../catalog/management.js";
import type { Clock } from "../../../runtime/clock.js";
import { readObject, unexpectedReply, type Call } from "../../shared/json-api.js";
import { REFUSAL_MAX_AGE_MS, type Collect } from "../../amqp/management/source.js";
import { Cache } from "../../shared/cache.js";
import { hasCode } from "../../shared/hints.js";
import { stringsOf } from "../../shared/json-fields.js";
import type { Item } from "../../shared/json-list.js";
import { BLOCKING_KINDS, clusterAlarms } from "../alarms.js";
import { writeMembers } from "../cluster.js";
import { warnOfMissingTag } from "./connections.js";
import type { HeldConnection } from "./held-connection.js";
import type { OwnNode } from "./own-node.js";

const ALARMS = "/api/health/checks/alarms";
const passed = z.object({ status: z.literal("ok") }).transform(() => []);
const failed = z
  .object({ alarms: z.array(z.object({ node: z.string(), resource: z.string() })).min(1) })
  .transform(({ alarms }) => alarms);

/** Fetches `/api/nodes`. A successful reply is not cached, but a refusal for lack of permission is. */
export class NodeList {
  readonly #cache: Cache<Item[] | undefined>;

  constructor(
    clock: Clock,
    private readonly columns = "name,running,being_drained,partitions",
  ) {
    this.#cache = new Cache(clock);
  }

  /** Lists the cluster's nodes. Returns `undefined` if the user lacks the tag `monitoring`. */
  read(call: Call): Promise<Item[] | undefined> {
    const rule = { maxAgeMs: (nodes: Item[] | undefined) => (nodes ? 0 : REFUSAL_MAX_AGE_MS) };
    return this.#cache.get(rule, () => call.list(`/api/nodes?columns=${this.columns}`, [401, 403]));
  }
}

/**
 * Reports the cluster's nodes that are unreachable or in maintenance.
 * @param needsHeld Whether the gateway can learn of its own node's maintenance only through the `held` connection.
 */
export function peersCollector(list: NodeList, own: OwnNode, held: HeldConnection, needsHeld: () => boolean): Collect {
  return async (call, out) => {
    const nodes = await list.read(call).catch((error: unknown) => {
      const heldCall = hasCode(error, "CONNECTION_REFUSED") && held.callLike(call);
      if (!heldCall) throw error;
      return list.read(heldCall);
    });
    held.hold(nodes !== undefined && nodes.length > 1 && needsHeld());
    if (!nodes) {
      return warnOfMissingTag(
        out,
        "the cluster's nodes are not watched",
        broker.peerUnavailable,
        broker.peersUnreachable,
      );
    }
    const partitioned = nodes.flatMap(({ name, partitions }) => (own.isHere(name) && stringsOf(partitions)) || []);
    const unreachable: string[] = [];
    for (const { name, running, being_drained: drained } of nodes) {
      if (typeof name !== "string") throw unexpectedReply("/api/nodes", "lists a node without a name");
      const isGone = running === false || partitioned.includes(name);
      if (isGone) unreachable.push(name);
      // A node is drained in order to be stopped, and it stays marked until it is revived or starts again.
      const state = drained === true ? "maintenance" : isGone ? "unreachable" : undefined;
      if (state) out.add(broker.peerUnavailable, 1, { peer: name, state });
    }
    if (nodes.length > 0)
      writeMembers(out, { source: "api", size: nodes.length, unreachable: unreachable.length }, unreachable);
  };
}

/**
 * Collects the cluster's alarms from `/api/health/checks/alarms`. Unlike `/api/nodes`, that path answers while a
 * cluster member is frozen, and when statistics are turned off.
 */
export function alarmsCollector(own: OwnNode): Collect {
  return async (call, out) => {
    const reply = await call.get(ALARMS, [503]);
    const all = await (reply.status === 503 ? readObject(reply, ALARMS, failed) : readObject(reply, ALARMS, passed));
    const alarms = all.flatMap(({ node, resource }) =>
      BLOCKING_KINDS.filter((kind) => resource.includes(kind)).map((kind) => ({ node, kind })),
    );
    const ownName = own.identity?.node;
    out.add(clusterAlarms, alarms.length);
    for (const { node, kind } of alarms) {
      out.add(clusterAlarms, 1, { node, kind });
      if (own.hosted || (ownName !== undefined && node !== ownName))
        out.add(management.peerAlarm, 1, { peer: node, kind });
    }
  };
}
