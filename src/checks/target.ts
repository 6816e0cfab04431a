/** What the checks need to know about a target. The gateway provides it. */
import type { Problem } from "../model/errors.js";
import type { BrokerConfig } from "../sources/broker-config.js";
import type { SourceDetails } from "../sources/source.js";
import type { Resource } from "../store/resource.js";

export interface EndpointState {
  readonly name: string;
  /** The endpoint computes its series from the other endpoints' series, and makes no request. */
  readonly derived: boolean;
  /** `undefined` until its first collection has finished. */
  readonly ok: boolean | undefined;
  readonly error?: Problem;
  readonly lastSuccessMs?: number;
}

export interface CheckedTarget {
  /** A broker's type, `scrape`, `host` or `gateway`. */
  readonly kind: string;
  readonly resource: Resource;
  readonly broker: BrokerConfig | undefined;
  /** Whether discovery has stopped listing another target, which the gateway's own checks may be about, just lately. */
  readonly isAway?: (key: string) => boolean;
  readonly details: () => SourceDetails;
  readonly endpoints: () => readonly EndpointState[];
}
