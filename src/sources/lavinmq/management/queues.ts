/** How LavinMQ's `/api/queues` gives the state, the settings and the counters of a queue. */
import { broker } from "../../../catalog/broker.js";
import { counting } from "../../../catalog/ledger-inputs.js";
import type { Collection } from "../../../store/collection.js";
import type { Resource } from "../../../store/resource.js";
import type { Call } from "../../shared/json-api.js";
import { QUEUE_COLUMNS, STATISTICS_COLUMNS, type QueueApi } from "../../amqp/management/queue-api.js";
import {
  asQueue,
  nameQuery,
  type ListedQueue,
  type MessageCounts,
  type QueueItem,
  type UnhealthyState,
} from "../../amqp/management/queue-listing.js";
import type { SettingsRules } from "../../amqp/management/queue-settings.js";
import { numberAt, textAt } from "../../shared/json-fields.js";
import type { Item } from "../../shared/json-list.js";
import type { QueueName } from "../../shared/queue-name.js";
import { forEachPaged } from "./paging.js";

/** LavinMQ reserves this prefix for MQTT sessions, which it lists as queues named after the client's id. */
export const SESSION_PREFIX = "mqtt.";
/**
 * Above this many queues, `/api/queues` is requested without depths and counters. With them it would cost so much that
 * it could seldom be fetched, and only this list shows that a queue has closed.
 */
const MAX_QUEUES_WITH_STATISTICS = 5000;
/** LavinMQ refuses a request line of more than 8 KiB. */
const MAX_QUERY_LENGTH = 6000;
const COLUMNS = `${QUEUE_COLUMNS},internal,consumers`;

const ONLY_IN_API = [
  [broker.queuePublished, "published"],
  [broker.queueRedelivered, "redelivered"],
] as const;
const BEFORE_2_11 = [
  [broker.queueDelivered, "delivered"],
  [broker.queueAcknowledged, "acknowledged"],
] as const;

export class LavinmqQueues implements QueueApi {
  readonly access = { hint: "give the user the tag monitoring, and check the names in vhosts" };
  readonly batchSize = 100;
  readonly reportsDepths = false;
  #lastSize = 0;

  constructor(private readonly resource: Resource) {}

  listsStatistics(lastSize = 0): boolean {
    this.#lastSize = Math.max(lastSize, this.resource.value(broker.queues) ?? 0);
    return this.#lastSize <= MAX_QUEUES_WITH_STATISTICS;
  }

  async list(call: Call, withStatistics: boolean, onQueue: (queue: QueueItem) => void): Promise<void> {
    const path = `/api/queues?columns=${COLUMNS}${withStatistics ? `,${STATISTICS_COLUMNS}` : ""}`;
    await forEachPaged(call, path, (item) => onQueue(asQueue(item)), this.#lastSize);
  }

  /**
   * Fetches queues by filtering `/api/queues` by name, because a user with only the tag `monitoring` may not request a
   * single queue.
   */
  async read(call: Call, queues: readonly QueueName[]): Promise<{ found: QueueItem[]; missing: QueueName[] }> {
    const query = nameQuery(queues);
    if (query.length > MAX_QUERY_LENGTH && queues.length > 1) {
      const first = await this.read(call, queues.slice(0, queues.length >> 1));
      const second = await this.read(call, queues.slice(queues.length >> 1));
      return { found: [...first.found, ...second.found], missing: [...first.missing, ...second.missing] };
    }
    const found: QueueItem[] = [];
    const path = `/api/queues?columns=${COLUMNS},${STATISTICS_COLUMNS}&${query}`;
    await forEachPaged(call, path, (item) => found.push(asQueue(item)));
    const isFound = ({ vhost, name }: QueueName): boolean =>
      found.some((one) => one.name === name && one.vhost === vhost);
    return { found, missing: queues.filter((queue) => !isFound(queue)) };
  }

  stateOf({ state }: QueueItem): UnhealthyState | undefined {
    return state === "closed" || state === "paused" ? state : undefined;
  }

  settingsRules(queue: QueueItem): SettingsRules {
    return {
      // LavinMQ accepts `quorum` as a type, and makes the same queue as for `classic`.
      type: textAt(queue, "arguments", "x-queue-type") === "stream" ? "stream" : "classic",
      internal: queue.internal === true,
      policySetsOverflow: true,
      canRejectToDlx: false,
      deliveryLimit: undefined,
    };
  }

  countsOf(queue: QueueItem): MessageCounts | undefined {
    const stats = queue.message_stats as Item | undefined;
    if (numberAt(stats, "publish") === undefined) return undefined;
    const count = (name: string): number => numberAt(stats, name) ?? 0;
    // `deliver` leaves redeliveries out, and `get` includes the requests that found nothing. But every delivery that
    // needs an acknowledgement ends up acknowledged, rejected or still held, and a closing channel rejects what it held.
    const settledOrHeld = count("ack") + count("reject") + (numberAt(queue, "messages_unacknowledged") ?? 0);
    return {
      published: count("publish"),
      consumed: count("ack") + count("deliver_no_ack"),
      delivered: Math.max(count("deliver") + count("redeliver"), settledOrHeld) + count("deliver_no_ack"),
      redelivered: count("redeliver"),
      polls: count("get") + count("get_no_ack"),
      rejected: count("reject"),
      acknowledged: count("ack"),
    };
  }

  isHere(): boolean {
    return true;
  }

  /**
   * The per-queue counters to export from the management API. From 2.11, `/metrics/detailed` has deliveries and
   * acknowledgements, so these two are added only once a scrape has shown that they are missing.
   */
  exportedCounters(): ReturnType<QueueApi["exportedCounters"]> {
    const [depths] = this.resource.columns(broker.queueDepth);
    return !depths || depths.table.hasMetric(broker.queueAcknowledged) ? ONLY_IN_API : [...ONLY_IN_API, ...BEFORE_2_11];
  }

  describeCounters(out: Collection): void {
    out.add(counting.zeroIfAbsent, 1, { counter: "rejected" });
  }

  extraReporter(out: Collection): (queue: ListedQueue) => void {
    const isScraped = (labels: Record<string, string>): boolean =>
      this.resource
        .columns(broker.queueConsumers)
        .some((column) => column.table !== out.table && column.find(labels) !== undefined);
    return ({ vhost, name, settings, consumers }) => {
      if (settings.type === "stream") out.add(broker.queueInfo, 1, { vhost, queue: name, queue_type: "stream" });
      // The metrics give an MQTT session a depth, but no count of consumers.
      if (name.startsWith(SESSION_PREFIX) && !isScraped({ vhost, queue: name })) {
        out.add(broker.queueConsumers, consumers, { vhost, queue: name });
      }
    };
  }
}
