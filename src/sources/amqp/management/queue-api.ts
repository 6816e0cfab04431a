import type { Metric } from "../../../model/metric.js";
import type { Collection } from "../../../store/collection.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { Call } from "./api.js";
import type {
  ListedQueue,
  MessageCounts,
  QueueItem,
  QueueListing,
  QueueStatistics,
  UnhealthyState,
} from "./queue-listing.js";
import { SETTINGS_COLUMNS, type SettingsRules } from "./queue-settings.js";
import type { AccessRules } from "./vhost-access.js";

/** The columns of `/api/queues` that both brokers are always asked for. */
export const QUEUE_COLUMNS = `name,vhost,state,${SETTINGS_COLUMNS}`;
/** The further columns that give a queue's `QueueStatistics`. */
export const STATISTICS_COLUMNS = "messages_ready,messages_unacknowledged,message_bytes_ready,message_stats";

/** How one broker's management API describes its queues. */
export interface QueueApi {
  readonly access: AccessRules;
  /** Whether depths and consumer counts are exported from the listing, because the broker's metrics cannot be read. */
  readonly reportsDepths: boolean;
  /** The most queues that one call of `read` takes. */
  readonly batchSize: number;

  /** Whether the next listing asks for statistics. `lastSize` is the number of queues in the previous listing. */
  listsStatistics(lastSize: number | undefined): boolean;
  /** A value whose change is a reason to list at once, in addition to the node's role and start time. */
  listingVersion?(): unknown;
  /** Lists every queue. It may give a queue twice. */
  list(call: Call, withStatistics: boolean, onQueue: (queue: QueueItem) => void): Promise<void>;
  /** Corrects the states that cannot be told from a queue's own item. */
  correctStates?(call: Call, listing: QueueListing): Promise<void>;
  /** Reads a few queues with their statistics. `missing` holds those that are known to have been deleted. */
  read(call: Call, queues: readonly QueueName[]): Promise<{ found: QueueItem[]; missing: QueueName[] }>;

  stateOf(queue: QueueItem): UnhealthyState | undefined;
  settingsRules(queue: QueueItem): SettingsRules;
  countsOf(queue: QueueItem): MessageCounts | undefined;

  /** Whether the queue is led by a node that this gateway reports for. */
  isHere(queue: ListedQueue): boolean;
  /** The queues that the broker's metrics suggest have failed since the listing. */
  suspectedDown?(): QueueName[];
  /** Whether the broker's metrics give the counters of every queue, so that the API is not needed for them. */
  hasCountersInMetrics?(): boolean;
  /** The queues that have consumers which move none of the queue's counters, each with the number of those consumers. */
  uncountedConsumers?(): { count(queue: QueueName): number; readonly queues: readonly QueueName[] };
  /** The same for a queue from `read`, with a figure for the progress of those consumers. It may make more requests. */
  uncountedConsumersOf?(
    call: Call,
    queue: QueueItem,
  ): Promise<Pick<QueueStatistics, "uncountedConsumers" | "uncountedProgress">>;

  /** The per-queue counters that are exported from the listing, because the broker's metrics lack them. */
  exportedCounters(): readonly (readonly [Metric, keyof MessageCounts])[];
  /** Adds the `counting` facts that hold for this broker's counters. */
  describeCounters?(out: Collection): void;
  /** Returns a function that reports what only this broker needs to take from a queue's listing. */
  extraReporter(out: Collection): (queue: ListedQueue) => void;
}
