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
 * A request, or a group of requests, whose series are stored together and that can fail without affecting the others.
 * An endpoint does not schedule or retry itself. In each collection interval, a target's first endpoint runs first and
 * sets the node's role, such as leader or follower. The other endpoints start concurrently when the first has finished
 * or failed, or after two seconds if it is slow. If the role changes while an endpoint is running, its results are
 * dropped and it runs again. A series that a successful run leaves out is marked as stale.
 */
export interface Endpoint {
  /**
   * A short word that is unique among the endpoints of one broker or scrape target. It is the `endpoint` label of the
   * gateway's own metrics.
   */
  readonly name: string;
  /**
   * How often the endpoint is collected. It is rounded up to a multiple of the target's collection interval, and
   * defaults to that interval.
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
  /** Called when the collected data is stored. The next request of this target that enters a backlog holds that data. */
  committing?(): void;
  /**
   * Called when the collected data has been written to the exporters' disk queues, so that it would survive a crash. It
   * must not throw.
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
 * The code that collects one kind of data from a target. A broker has several sources: its Prometheus metrics, its
 * management API, its log and its disk.
 */
export interface Source {
  readonly endpoints: readonly Endpoint[];
  details?(): SourceDetails;
  /**
   * The lists of queues, exchanges, bindings and the like that the source has already fetched. It is called in every
   * collection interval, so it must not ask the broker or copy a list.
   */
  topology?(): Topology;
  /**
   * Asks the broker which clients cause the given alerts, and returns a list for each alert with the most likely client
   * first. It is called only while an alert is pending or firing, and never concurrently. It throws if the broker
   * cannot be asked.
   */
  culprits?(inquiries: readonly Inquiry[], signal: AbortSignal): Promise<Culprit[][]>;
  /**
   * Asks the broker for the publishers and consumers of one queue. Any number of callers may ask at any time: the
   * source shares and caches its requests, and returns an older answer if a new request would put too much load on the
   * broker. Resolves to `undefined` if the queue does not exist, or if this node cannot describe it, as a LavinMQ
   * follower cannot. Throws if the broker cannot be asked.
   */
  queueClients?(vhost: string, queue: string): Promise<QueueClients | undefined>;
  /** Called once, when no `collect` is running. */
  close?(): Promise<unknown> | void;
}

/** What the broker's log last said about a state that one log line sets and another clears, such as a memory alarm. */
export interface LoggedState {
  active: boolean;
  timeMs: number;
}

/** Whether a broker's metrics are exported under the gateway's names, the broker's own names, or both. */
export type Naming = "normalized" | "native" | "both";

/** For each exporter, by name, the number of a backlog file and an offset in it. */
export type BacklogPositions = Record<string, readonly [number, number]>;

export interface SourceContext {
  /**
   * The stored series of the broker or other target that this source collects from. A source may read the role and the
   * stored values, but must not write to them.
   */
  readonly resource: Resource;
  /** The settings that all sources share. A source is built anew when one of them changes. */
  readonly settings: { readonly naming: Naming; readonly limits: Limits; readonly host: HostConfig };
  readonly intervalMs: number;
  readonly clock: Clock;
  readonly log: Logger;
  /** Where the backlog of each exporter that sends deltas ends now. It is empty if no exporter sends deltas. */
  readonly deltaPositions: () => BacklogPositions;
  /** Whether the gateway's previous run queued deltas of this target after `deltaPositions` had returned `positions`. */
  readonly hadDeltasSince: (positions: BacklogPositions) => boolean;
  readonly pool: Pool;
  readonly scanners: Scanners;
  /** The state that is saved on disk for this target alone, and that survives a restart of the gateway. */
  readonly state: SavedState;
  /**
   * True for the commands `brokerscope once` and `brokerscope doctor`, which must open no listener and change no file.
   */
  readonly passive: boolean;
  /** Whether the gateway has one broker and no peers, so that no other node can tell it about that broker. */
  readonly seesOneBroker: () => boolean;
  /**
   * The states that the broker's log has reported, by name, such as `flow_stopped` while LavinMQ refuses publishers.
   * The log reader writes them, and the other sources read them.
   */
  readonly loggedStates: Map<string, LoggedState>;
  /** Hands an OTLP ExportLogsServiceRequest to the exporters. Resolves when the request is in their disk queues. */
  readonly publishLogs: (protobuf: Buffer, records: number) => Promise<void>;
}

export const SOURCES_FOLDER = "sources";

/** The folder, within the gateway's saved state, that belongs to the target with this key. */
export function sourceFolder(key: string): string {
  return `${SOURCES_FOLDER}/${encodeURIComponent(key)}`;
}
