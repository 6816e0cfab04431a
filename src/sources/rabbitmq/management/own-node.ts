import type { Resource } from "../../../store/resource.js";
import { rabbitmqIdentity } from "../mapping.js";

/** The node that this gateway watches. The management API answers for the whole cluster, so its lists are filtered. */
export class OwnNode {
  #identity: { node: string; cluster: string } | undefined;
  #readAtMs: number | undefined;

  /** @param hosted True with `url: false`, where the gateway reports for the whole cluster instead of one node. */
  constructor(
    private readonly resource: Resource,
    readonly hosted: boolean,
  ) {}

  /** The node's name and its cluster's name from the latest successful scrape. They are kept while scrapes fail. */
  get identity(): { node: string; cluster: string } | undefined {
    const [column] = this.resource.columns(rabbitmqIdentity);
    if (column && column.timeMs !== this.#readAtMs) {
      const { node = "", cluster_name: cluster = "" } = column.cachedLabels(0);
      this.#identity = { node, cluster };
      this.#readAtMs = column.timeMs;
    }
    return this.#identity;
  }

  /** Whether this gateway reports for the node of that name. It uses the last `identity`, to be quick in long loops. */
  readonly isHere = (node: unknown): boolean =>
    this.hosted || (node !== undefined && node === (this.#identity ?? this.identity)?.node);
}
