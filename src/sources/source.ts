import type { Culprit, Inquiry } from "../model/culprit.js";
import type { QueueClients } from "./shared/queue-clients.js";
import type { Topology } from "../model/topology.js";
import type { Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/log.js";
import type { Pool } from "../runtime/pool.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { Limits } from "../schema/limits.js";
import type { Collection } from "../store/collection.js";
import type { Resource } from "../store/resource.js";
import type { Scanners } from "./prometheus/reader.js";
import type { HostConfig } from "./host/config.js";

/**
 * A request, or a group of requests, whose series are committed together and that fails on its own. An endpoint does not
 * schedule or retry itself.
 *
 * A resource's first endpoint runs first in each round, and sets the role. The other endpoints start when it has
 * finished or failed, or after two seconds if it is slow, and run concurrently. If the role changes while an endpoint is
 * running, its collection is dropped and it runs again. A series that a successful collection leaves out is marked as
 * stale.
 */
export interface Endpoint {
  /** A short word that is unique within the resource. It is the `endpoint` label of the gateway's own metrics. */
  readonly name: string;
  /**
   * How often the endpoint is collected. It is rounded up to a whole number of the resource's rounds, and defaults to
   * one round.
   */
  readonly intervalMs?: number;
  /**
   * A derived endpoint computes its values from what the other endpoints have committed, so it runs after them. Derived
   * endpoints run one at a time.
   */
  readonly derived?: boolean;
  /**
   * Writes the endpoint's values into `out`, or throws to fail the collection. It must settle soon after `signal`
   * aborts, which happens when the gateway stops.
   */
  collect(out: Collection, signal: AbortSignal): Promise<void> | void;
  /**
   * Called when a collection has been written to the exporters' backlogs, so that it would survive a crash. It must not
   * throw.
   */
  committed?(): Promise<void> | void;
}

/** An endpoint's series are marked as stale after this many intervals without a successful collection. */
export const STALE_INTERVALS = 3;

export interface RecentEvent {
  timeMs: number;
  event: string;
  /** The log line, cut to a few hundred characters. */
  text: string;
}

export interface UnmatchedTopic {
  /** The time as the broker wrote it. */
  time: string;
  vhost: string;
  client: string;
  username: string;
  topic: string;
}

/**
 * Facts and short lists for the status page and `doctor`. Lists have their newest entry first. None of this becomes a
 * label.
 */
export interface SourceDetails {
  /** An id that is the same on every node of one cluster, and differs between clusters. */
  clusterId?: string;
  /** The name that the other nodes of the cluster know this node by, such as `rabbit@mq-1`. */
  nodeName?: string;
  events?: RecentEvent[];
  unmatchedTopics?: UnmatchedTopic[];
}

/**
 * A group of endpoints that feed one resource. A broker's resource has several sources: its metrics, its API, its log
 * and its disk.
 */
export interface Source {
  readonly endpoints: readonly Endpoint[];
  details?(): SourceDetails;
  /** The lists that the source has already read. It is called in every round, so it must not ask the broker or copy a list. */
  topology?(): Topology;
  /**
   * Asks the broker which clients are behind some faults, and returns a list for each inquiry with the worst client
   * first. It is called only while a check is pending or firing, and never twice at once. It throws if the broker
   * cannot be asked.
   */
  culprits?(inquiries: readonly Inquiry[], signal: AbortSignal): Promise<Culprit[][]>;
  /**
   * Asks the broker for the publishers and consumers of one queue. Any number of callers may ask at any time: the
   * source shares and caches its requests, and gives an older answer while the broker's request budget is spent.
   * Resolves to `undefined` if the queue does not exist, or if this node cannot describe it, as a LavinMQ follower
   * cannot. Throws if the broker cannot be asked.
   */
  queueClients?(vhost: string, queue: string): Promise<QueueClients | undefined>;
  /** Called once, when no `collect` is running. */
  close?(): Promise<unknown> | void;
}

/** What the broker's log last said about a state that one event sets and another clears. */
export interface LoggedState {
  active: boolean;
  timeMs: number;
}

/** Whether a broker's metrics are exported under the gateway's names, the broker's own names, or both. */
export type Naming = "normalized" | "native" | "both";

export interface SourceContext {
  /**
   * The resource that the source feeds. A source may read its role and its committed values, but must not write to it.
   */
  readonly resource: Resource;
  /** The settings that all sources share. A source is built anew when one of them changes. */
  readonly settings: { readonly naming: Naming; readonly limits: Limits; readonly host: HostConfig };
  readonly intervalMs: number;
  readonly clock: Clock;
  readonly log: Logger;
  /**
   * Whether any exporter sends deltas. Such an exporter uses a series' first value only as a baseline, and does not
   * send it.
   */
  readonly sendsDeltas: () => boolean;
  readonly pool: Pool;
  readonly scanners: Scanners;
  /** This resource's own saved state. */
  readonly state: SavedState;
  /** True for `once` and `doctor`, which must open no listener and change no file. */
  readonly passive: boolean;
  /** States by name, written by the log source and read by the others. LavinMQ's flow stop is `flow_stopped`. */
  readonly loggedStates: Map<string, LoggedState>;
  /** Hands an ExportLogsServiceRequest to the exporters. Resolves when it is in their backlogs. */
  readonly publishLogs: (protobuf: Buffer, records: number) => Promise<void>;
}

/** The folder of the saved state that belongs to the resource with this key. */
export function sourceFolder(key: string): string {
  return `sources/${encodeURIComponent(key)}`;
}
