/** What the checks need to know about a target. The gateway provides it. */
import type { Problem } from "../model/errors.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import type { SourceDetails } from "../sources/source.js";
import type { Resource } from "../store/resource.js";

export interface EndpointState {
  readonly name: string;
  /**
   * True for an internal step that makes no request, but computes series from the series of the target's other
   * endpoints.
   */
  readonly derived: boolean;
  /** Whether the endpoint's latest collection succeeded. `undefined` until its first collection has finished. */
  readonly ok: boolean | undefined;
  readonly error?: Problem;
  readonly lastSuccessMs?: number;
}

export interface CheckedTarget {
  /** A broker's type, `scrape`, `host` or `gateway`. */
  readonly kind: string;
  readonly resource: Resource;
  readonly broker: BrokerConfig | undefined;
  /**
   * Whether discovery dropped the target with this key less than five minutes ago. The gateway's own alerts about that
   * target, such as `CollectionFailing`, stay open meanwhile.
   */
  readonly isAway?: (key: string) => boolean;
  readonly details: () => SourceDetails;
  readonly endpoints: () => readonly EndpointState[];
}
