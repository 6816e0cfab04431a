import type { Problem } from "../../../model/errors.js";
import type { Listing, QueueDefinition, QueueSettings } from "../../../model/topology.js";
import type { Collection, LabelSet } from "../../../store/collection.js";
import type { Item } from "../../shared/json-list.js";
import type { QueueName } from "../../shared/queue-name.js";
import { unexpectedReply } from "../../shared/json-api.js";

/** An item of `/api/queues`. */
export type QueueItem = Item & QueueName;
export type UnhealthyState = "closed" | "paused" | "down" | "minority";

/** A queue's message counters. `queueCounters` in src/catalog/ledger-inputs.ts defines what each of them includes. */
export interface MessageCounts {
  readonly published: number;
  readonly consumed: number;
  readonly delivered: number;
  readonly redelivered: number;
  readonly polls: number;
  /** RabbitMQ does not count rejections. */
  readonly rejected?: number;
  readonly acknowledged: number;
}

/** A queue's depth and counters, all taken from the same reply of the management API. */
export interface QueueStatistics {
  /** When the request was made, on the monotonic clock. */
  readonly readMs: number;
  readonly ready: number;
  readonly unacked: number;
  /** The bytes that count against the queue's `max-length-bytes`. */
  readonly readyBytes: number | undefined;
  /** Absent on RabbitMQ until the queue has had traffic. */
  readonly counts: MessageCounts | undefined;
  /**
   * The number of consumers that the queue's counters miss, such as MQTT consumers on RabbitMQ, and a value that
   * changes when they acknowledge. Both are known only if the queue was fetched individually.
   */
  uncountedConsumers?: number;
  uncountedProgress?: number;
}

/** What the gateway keeps of a queue. */
export interface ListedQueue extends QueueDefinition {
  /** The node that leads the queue. LavinMQ names none. */
  readonly node: string | undefined;
  readonly consumers: number | undefined;
  /** Absent if the queue is healthy. */
  state: UnhealthyState | undefined;
  readonly statistics: QueueStatistics | undefined;
  /**
   * The cached id of the queue's `vhost` and `queue` labels in the series table. It is valid only while the table's
   * generation equals `labelSetGeneration`.
   */
  labelSet: LabelSet;
  labelSetGeneration: number;
}

export function asQueue(item: Item): QueueItem {
  if (typeof item.vhost === "string" && typeof item.name === "string") return item as QueueItem;
  throw unexpectedReply("/api/queues", "lists a queue without a name");
}

/** The query parameters with which both brokers list only the queues of these names, in any vhost. */
export function nameQuery(queues: readonly QueueName[]): string {
  const names = queues.map(({ name }) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return `use_regex=true&name=${encodeURIComponent(`^(?:${names.join("|")})$`.toWellFormed())}`;
}

/**
 * Returns the id of the queue's `vhost` and `queue` labels. The id is cached, because a long list of queues is fetched
 * once and then reported in many collections.
 */
export function labelSetOf(out: Collection, queue: ListedQueue): LabelSet {
  const { generation } = out.table;
  if (queue.labelSetGeneration !== generation) {
    queue.labelSet = out.labelSet({ vhost: queue.vhost, queue: queue.name });
    queue.labelSetGeneration = generation;
  }
  return queue.labelSet;
}

/** One complete list of a broker's queues, updated with the queues that have been read one by one since. */
export class QueueListing {
  /**
   * The queues' names and settings as they were listed. `finish` sets them, and later updates of single queues do not
   * change them.
   */
  definitions: Listing<QueueDefinition> | undefined;
  streams: readonly QueueName[] = [];
  withByteLimit: readonly QueueName[] = [];
  /** A warning that names the vhosts which the management user may not see, if there are any. */
  warning: Problem | undefined;
  readonly #byVhost = new Map<string, Map<string, ListedQueue>>();
  readonly #sharedSettings = new Map<string, QueueSettings>();

  /**
   * @param readMs When the request was made, on the monotonic clock.
   * @param hasStatistics Whether the request asked for depths and counters.
   */
  constructor(
    readonly readMs: number,
    readonly hasStatistics: boolean,
  ) {}

  get size(): number {
    return [...this.#byVhost.values()].reduce((sum, { size }) => sum + size, 0);
  }

  sizeOf(vhost: string): number {
    return this.#byVhost.get(vhost)?.size ?? 0;
  }

  /** The vhosts that have queues. */
  get vhosts(): ReadonlySet<string> {
    return new Set(this.#byVhost.keys());
  }

  /**
   * Returns one shared object for all equal queue settings. This saves memory, since most queues have the same
   * settings.
   */
  shared(settings: QueueSettings): QueueSettings {
    const key = JSON.stringify(settings);
    if (!this.#sharedSettings.has(key)) this.#sharedSettings.set(key, JSON.parse(key) as QueueSettings);
    return this.#sharedSettings.get(key)!;
  }

  find({ vhost, name }: QueueName): ListedQueue | undefined {
    return this.#byVhost.get(vhost)?.get(name);
  }

  set(queue: ListedQueue): void {
    if (!this.#byVhost.has(queue.vhost)) this.#byVhost.set(queue.vhost, new Map());
    this.#byVhost.get(queue.vhost)!.set(queue.name, queue);
  }

  delete({ vhost, name }: QueueName): void {
    this.#byVhost.get(vhost)?.delete(name);
  }

  all(): ListedQueue[] {
    const queues: ListedQueue[] = [];
    for (const ofVhost of this.#byVhost.values()) for (const queue of ofVhost.values()) queues.push(queue);
    return queues;
  }

  finish(listedMs: number, hiddenVhosts: ReadonlySet<string>): void {
    const items = this.all();
    this.definitions = { listedMs, items, hiddenVhosts };
    this.streams = items.filter(({ settings }) => settings.type === "stream");
    this.withByteLimit = items.filter(({ settings }) => settings.maxBytes !== undefined && settings.type !== "stream");
  }
}
