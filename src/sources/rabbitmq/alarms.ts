import { broker } from "../../catalog/broker.js";
import { explain } from "../../catalog/reasons.js";
import type { Collection } from "../../store/collection.js";
import type { Resource } from "../../store/resource.js";
import { isAnswering } from "../shared/committed.js";
import type { Cluster } from "./cluster.js";
import { rabbitmqIdentity } from "./mapping.js";

/** The alarms that block publishers. One on file descriptors only refuses new connections. */
export const BLOCKING_KINDS = ["memory", "disk"];

export interface Alarm {
  readonly node: string;
  readonly kind: string;
}

/** An alarm on any node blocks publishers on all, while each node's `/metrics` shows only its own. */
export class Alarms {
  /** `undefined` without the management API, and while it fails. */
  inCluster: readonly Alarm[] | undefined;

  constructor(
    private readonly resource: Resource,
    private readonly cluster: Cluster,
  ) {}

  /** Asks nothing, so that this node's own alarm shows even while the API hangs. */
  reportBlocked(out: Collection): void {
    const { resource, inCluster } = this;
    const own = isAnswering(resource) ? BLOCKING_KINDS.map((kind) => resource.value(broker.alarm, { kind })) : [];
    if (own.includes(1) || inCluster?.length) {
      const node = resource.samples(rabbitmqIdentity)[0]?.labels.node ?? "a node";
      const ownAlarms = BLOCKING_KINDS.filter((_, at) => own[at] === 1).map((kind) => ({ node, kind }));
      const alarms = inCluster?.length ? inCluster : ownAlarms;
      out.add(broker.publishingBlocked, 1);
      explain(out, broker.publishingBlocked, alarms.map((one) => `the ${one.kind} alarm on ${one.node}`).join(", "));
    } else if (inCluster || (own.length > 0 && own.every((alarm) => alarm === 0) && this.#isAlone())) {
      out.add(broker.publishingBlocked, 0);
    }
  }

  #isAlone(): boolean {
    return this.resource.role === "standalone" || this.cluster.worst?.size === 1;
  }
}
