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
 * One thing that is asked, with its own series and its own failure. It knows nothing of timers, retries or exporters.
 *
 * A resource's first endpoint leads each round and sets the role. The others start when it has finished, well or
 * badly, or two seconds later if it is slow, and run side by side. One that sees the role change under it is dropped
 * and asked again. An endpoint that reports nothing ends its series.
 */
export interface Endpoint {
  /** A short word, unique within the resource: the `endpoint` label of the gateway's own metrics. */
  readonly name: string;
  /** Default: the resource's. Rounded up to a whole number of its rounds. */
  readonly intervalMs?: number;
  /** Works from what the others committed, so it runs after them. Derived ones run in turn. */
  readonly derived?: boolean;
  /** Throws to fail. Must settle soon after `signal` aborts, which it does when the gateway stops. */
  collect(out: Collection, signal: AbortSignal): Promise<void> | void;
  /** Called when a collection has reached the backlogs, and so will outlive the process. Must not throw. */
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
  /** As the broker wrote it. */
  time: string;
  vhost: string;
  client: string;
  username: string;
  topic: string;
}

/** Bounded lists for the status page and `doctor`, newest first. They never become labels. */
export interface SourceDetails {
  /** The same on every node of one cluster, and different between clusters. */
  clusterId?: string;
  /** The name that the other nodes of the cluster know this node by, such as `rabbit@mq-1`. */
  nodeName?: string;
  events?: RecentEvent[];
  unmatchedTopics?: UnmatchedTopic[];
}

/** A subject that feeds a resource. A broker's resource has several: its metrics, its API, its logs, its disk. */
export interface Source {
  readonly endpoints: readonly Endpoint[];
  details?(): SourceDetails;
  /** The lists that the source has already read. It is called in every round, so it must not ask the broker or copy a list. */
  topology?(): Topology;
  /**
   * Asks the broker which clients are behind a fault, the worst first. Called only while a check is pending or firing,
   * and never twice at once. One answer for each inquiry, so that they can share requests. Throws to fail.
   */
  culprits?(inquiries: readonly Inquiry[], signal: AbortSignal): Promise<Culprit[][]>;
  /**
   * Asks the broker for the publishers and consumers of one queue. Any number of callers may ask at any time: the source
   * shares and caches its requests, and gives an older answer while the broker's request budget is spent. Resolves to
   * `undefined` if the queue does not exist, or if this node cannot speak for it (a LavinMQ follower). Throws if the
   * broker cannot be asked, with the code `BUSY` if the budget is spent and there is no older answer.
   */
  queueClients?(vhost: string, queue: string): Promise<QueueClients | undefined>;
  /** Called once, when no `collect` is running. */
  close?(): Promise<unknown> | void;
}

/** The latest word of the broker's log on a state that paired events set and clear. */
export interface LoggedState {
  active: boolean;
  timeMs: number;
}

/** Which names broker metrics get. */
export type Naming = "normalized" | "native" | "both";

export interface SourceContext {
  /** The resource that the source feeds. Read its role and its committed values; only the runner writes to it. */
  readonly resource: Resource;
  /** The settings that all sources share. A source is built anew when one of them changes. */
  readonly settings: { readonly naming: Naming; readonly limits: Limits; readonly host: HostConfig };
  readonly intervalMs: number;
  readonly clock: Clock;
  readonly log: Logger;
  /** Whether an exporter sends deltas, to which a series' first value is only a baseline. */
  readonly sendsDeltas: () => boolean;
  readonly pool: Pool;
  readonly scanners: Scanners;
  /** This resource's own saved state. */
  readonly state: SavedState;
  /** Set for `once` and `doctor`, which open no listener and change nothing. */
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
