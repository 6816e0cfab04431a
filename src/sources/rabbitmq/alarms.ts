import * as z from "zod";
import { management } from "../../catalog/management.js";
import { broker } from "../../catalog/broker.js";
import type { Collection } from "../../store/collection.js";
import type { Resource } from "../../store/resource.js";
import { readObject, type Ask } from "../amqp/management/api.js";
import { isAnswering, rabbitmqNodeName } from "../amqp/management/own-node.js";

const PATH = "/api/health/checks/alarms";
const passed = z.object({ status: z.literal("ok") }).transform(() => []);
const failed = z
  .object({ alarms: z.array(z.object({ node: z.string(), resource: z.string() })).min(1) })
  .transform(({ alarms }) => alarms);

/** The alarms that block publishers. One on file descriptors only refuses new connections. */
const BLOCKING_KINDS = ["memory", "disk"];

/** An alarm on any node blocks publishers on all, while each node's `/metrics` shows only its own. */
export class RabbitmqAlarms {
  /** `undefined` without the management API, and while it fails. */
  #inCluster: boolean | undefined;

  constructor(private readonly resource: Resource) {}

  /** Unlike `/api/nodes`, the health check answers while a peer is frozen and when statistics are off. */
  readonly ask: Ask = async (client, out, signal) => {
    let blocked: boolean | undefined;
    try {
      const reply = await client.request({ path: PATH, signal, allow: [503] });
      const alarms = await (reply.status === 503 ? readObject(reply, PATH, failed) : readObject(reply, PATH, passed));
      const ownNode = rabbitmqNodeName(this.resource);
      blocked = false;
      for (const { node, resource } of alarms) {
        const kind = BLOCKING_KINDS.find((word) => resource.includes(word));
        if (!kind) continue;
        blocked = true;
        if (ownNode !== undefined && node !== ownNode) out.add(management.peerAlarm, 1, { peer: node, kind });
      }
    } finally {
      this.#inCluster = blocked;
    }
  };

  /** Asks nothing, so that this node's own alarm shows even while the API hangs. */
  reportBlocked(out: Collection): void {
    const { resource } = this;
    const own = BLOCKING_KINDS.map((kind) =>
      isAnswering(resource) ? resource.total(broker.alarm, { kind }) : undefined,
    );
    const aloneAndClear = resource.role === "standalone" && own.every((alarm) => alarm === 0);
    if (own.includes(1) || this.#inCluster) out.add(broker.publishingBlocked, 1);
    else if (this.#inCluster === false || aloneAndClear) out.add(broker.publishingBlocked, 0);
  }
}
