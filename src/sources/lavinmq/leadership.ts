import { broker } from "../../catalog/broker.js";
import { explain } from "../../catalog/reasons.js";
import type { Collection } from "../../store/collection.js";
import type { Resource } from "../../store/resource.js";
import { isServing } from "./role.js";

/** `fault` says what is wrong, and is `undefined` if nothing is. */
export interface Finding {
  readonly fault: string | undefined;
}

/** Whether the cluster has a leader. A follower's metrics look the same either way. Each finding may be unknown. */
export class Leadership {
  quorum: Finding | undefined;
  inEtcd: Finding | undefined;
  /** From whether a follower relays management calls. */
  inRelay: Finding | undefined;

  constructor(private readonly resource: Resource) {}

  report(out: Collection): void {
    const { quorum, resource } = this;
    const noQuorum = quorum?.fault === undefined ? undefined : { fault: `etcd has no quorum: ${quorum.fault}` };
    const leads = resource.role === "leader" && isServing(resource) ? { fault: undefined } : undefined;
    for (const [metric, finding] of [
      [broker.etcdQuorum, quorum],
      [broker.clusterLeader, noQuorum ?? leads ?? this.inEtcd ?? this.inRelay],
    ] as const) {
      if (!finding) continue;
      out.add(metric, Number(finding.fault === undefined));
      explain(out, metric, finding.fault);
    }
  }
}
