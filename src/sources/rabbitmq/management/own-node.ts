import type { Resource } from "../../../store/resource.js";
import { rabbitmqIdentity } from "../mapping.js";

/** The node beside this gateway. The management API answers for the whole cluster. */
export class OwnNode {
  #identity: { node: string; cluster: string } | undefined;

  /** @param hosted There is no such node, and the gateway reports for all. */
  constructor(
    private readonly resource: Resource,
    readonly hosted: boolean,
  ) {}

  /** As the metrics last told it, even while they fail. */
  get identity(): { node: string; cluster: string } | undefined {
    const labels = this.resource.columns(rabbitmqIdentity)[0]?.cachedLabels(0);
    if (labels) this.#identity = { node: labels.node ?? "", cluster: labels.cluster_name ?? "" };
    return this.#identity;
  }

  /** Tells the names of the nodes that this gateway reports for. */
  matcher(): (node: unknown) => boolean {
    const own = this.identity?.node;
    return (node) => this.hosted || (own !== undefined && node === own);
  }
}
