import type { Metric } from "../../../model/metric.js";
import type { Collection } from "../../../store/collection.js";
import type { QueueName } from "../../shared/queue-name.js";
import type { Call } from "../../shared/json-api.js";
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
/** The extra columns of `/api/queues` that give a queue's depth and message counters. */
export const STATISTICS_COLUMNS = "messages_ready,messages_unacknowledged,message_bytes_ready,message_stats";

/** How one broker's management API describes its queues. */
export interface QueueApi {
  readonly access: AccessRules;
  /**
   * Whether depths and consumer counts are exported from `/api/queues`, because the broker's Prometheus port cannot be
   * reached.
   */
  readonly reportsDepths: boolean;
  /** The most queues that one call of `read` takes. */
  readonly batchSize: number;

  /**
   * Whether the next request for all queues should include depths and counters. `lastSize` is the number of queues in
   * the previous reply.
   */
  listsStatistics(lastSize: number | undefined): boolean;
  /**
   * Returns a value that, when it changes, makes the gateway list all queues again at once. A change of the node's role
   * or start time has the same effect.
   */
  listingVersion?(): unknown;
  /** Calls `onQueue` for every queue of the broker, and possibly twice for the same queue. */
  list(call: Call, withStatistics: boolean, onQueue: (queue: QueueItem) => void): Promise<void>;
  /**
   * Marks queues as unhealthy in the cases that `/api/queues` alone does not show, such as a stream whose node has
   * stopped.
   */
  correctStates?(call: Call, listing: QueueListing): Promise<void>;
  /**
   * Fetches a few queues with their depths and counters. `missing` holds the requested queues that are known to have
   * been deleted.
   */
  read(call: Call, queues: readonly QueueName[]): Promise<{ found: QueueItem[]; missing: QueueName[] }>;

  stateOf(queue: QueueItem): UnhealthyState | undefined;
  settingsRules(queue: QueueItem): SettingsRules;
  countsOf(queue: QueueItem): MessageCounts | undefined;

  /** Whether the queue is led by a node that this gateway reports for. */
  isHere(queue: ListedQueue): boolean;
  /** The queues that, according to the broker's metrics, may have failed since all queues were last listed. */
  suspectedDown?(): QueueName[];
  /** Whether the broker's metrics give the counters of every queue, so that the API is not needed for them. */
  hasCountersInMetrics?(): boolean;
  /**
   * The queues that have consumers whose deliveries and acknowledgements the broker does not count for the queue, such
   * as MQTT consumers on RabbitMQ. `count` gives the number of those consumers.
   */
  uncountedConsumers?(): { count(queue: QueueName): number; readonly queues: readonly QueueName[] };
  /**
   * Counts one queue's consumers that the broker's per-queue counters miss, such as MQTT consumers on RabbitMQ, and
   * returns a number that changes while they make progress. It may make more requests.
   */
  uncountedConsumersOf?(
    call: Call,
    queue: QueueItem,
  ): Promise<Pick<QueueStatistics, "uncountedConsumers" | "uncountedProgress">>;

  /** The per-queue counters that are exported from `/api/queues`, because the broker's Prometheus metrics lack them. */
  exportedCounters(): readonly (readonly [Metric, keyof MessageCounts])[];
  /**
   * Reports how this broker's per-queue counters must be interpreted, for example that they lag by five seconds, or
   * that `published` includes refused messages.
   */
  describeCounters?(out: Collection): void;
  /**
   * Returns a function that is called for each listed queue to report broker-specific series, such as the consumer
   * count of an MQTT session on LavinMQ.
   */
  extraReporter(out: Collection): (queue: ListedQueue) => void;
}
