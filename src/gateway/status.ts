import type { CheckResult } from "../checks/result.js";
import type { PeerStatus } from "../alerting/peers/peer.js";
import type { ExporterStatus } from "../exporters/exporter.js";
import type { NotifierStatus } from "../alerting/notify/notifier.js";
import type { PoolStatus } from "../runtime/pool.js";
import type { SourceDetails } from "../sources/source.js";
import type { Problem } from "../model/errors.js";
import type { Role } from "../model/metric.js";
import type { EndpointStatus } from "./poller.js";

export interface ResourceStatus extends SourceDetails {
  /** A broker's type, `scrape`, `host` or `gateway`. */
  kind: string;
  /** `service.name` and `service.instance.id`, joined by a slash. */
  key: string;
  service: string;
  instance: string;
  /** `node`, `cluster` and `role` are set for a broker, and for the host when exactly one broker is local. */
  node?: string;
  cluster?: string;
  role?: Role;
  /** While `role` is `unknown` because the broker does not answer: the role that it last reported. */
  lastRole?: Role;
  endpoints: EndpointStatus[];
  checks: CheckResult[];
}

/** The part of the status that the gateway's own metrics are computed from. */
export interface SelfStatus extends Omit<GatewayStatus, "resources"> {
  resources: Pick<ResourceStatus, "key" | "endpoints">[];
}

/** The gateway's current status. Its size does not depend on the number of queues. */
export interface GatewayStatus {
  version: string;
  startedAtMs: number;
  nowMs: number;
  ready: boolean;
  /** Set from a refused reload until the next successful one. */
  reloadError?: Problem;
  resources: ResourceStatus[];
  exporters: ExporterStatus[];
  pool: PoolStatus;
  notifiers: NotifierStatus[];
  /** The other gateways of the cluster. */
  peers: PeerStatus[];
}
