/**
 * Chooses which queues to fetch individually from the management API, when the last list of all queues has no current
 * depths and counters for them.
 */
import { broker } from "../../../catalog/broker.js";
import { TopScores } from "../../../model/top-scores.js";
import type { Column } from "../../../store/column.js";
import type { Resource } from "../../../store/resource.js";
import { currentColumns } from "../../shared/committed.js";
import { queueKey, type QueueName } from "../../shared/queue-name.js";
import type { QueueApi } from "./queue-api.js";
import type { ListedQueue, QueueListing } from "./queue-listing.js";

/** A queue that may be stuck or losing messages is fetched this many times as often as other queues with a backlog. */
const AT_RISK = 5;
/**
 * A queue that is unhealthy or may have crashed is fetched this many times as often as an ordinary queue with a
 * backlog, because only the management API shows its state.
 */
const STATE_IN_DOUBT = 50;
/**
 * The priority weight of an empty queue. It is so low that empty queues are fetched only when there are requests to
 * spare.
 */
const EMPTY = 0.05;

/**
 * Returns up to `max` queues to fetch, the most urgent first. A queue's priority is the time since it was last fetched
 * multiplied by a weight, so every queue gets its turn. `roundMs` is when the current collection began.
 */
export function queuesToRead(
  api: QueueApi,
  listing: QueueListing,
  resource: Resource,
  roundMs: number,
  max: number,
): QueueName[] {
  const chosen = new TopScores<QueueName>(max, 0);
  const isListedNow = listing.readMs >= roundMs;
  const offer = (queue: QueueName, weight: number): void => {
    const readMs = listing.find(queue)?.statistics?.readMs ?? listing.readMs - 1;
    chosen.offer(weight * Math.max(1, roundMs - readMs), queue);
  };

  if (!isListedNow) {
    for (const queue of api.suspectedDown?.() ?? []) offer(queue, STATE_IN_DOUBT);
    for (const queue of listing.all()) if (queue.state) offer(queue, STATE_IN_DOUBT);
  }
  const depthOf = ({ vhost, name }: QueueName): number | undefined =>
    resource.value(broker.queueDepth, { vhost, queue: name });
  // The list of all queues does not show the activity of MQTT and AMQP 1.0 consumers on RabbitMQ, so their queues are
  // fetched individually.
  for (const queue of api.uncountedConsumers?.().queues ?? []) {
    const depth = depthOf(queue);
    if (depth || (depth === 0 && mayLose(listing.find(queue)))) offer(queue, depth ? AT_RISK : 1);
  }
  if (api.hasCountersInMetrics?.()) {
    // The Prometheus metrics have every counter, so only queues with `max-length-bytes` are fetched, for their size in
    // bytes.
    for (const queue of listing.withByteLimit) if (depthOf(queue)) offer(queue, AT_RISK);
  } else if (!(isListedNow && listing.hasStatistics)) {
    for (const column of currentColumns(resource, broker.queueDepth)) offerByDepth(column, listing, offer);
  }
  return [...new Map(chosen.best.map((queue) => [queueKey(queue), queue])).values()];
}

function offerByDepth(depths: Column, listing: QueueListing, offer: (queue: QueueName, weight: number) => void): void {
  const consumers = depths.sibling(broker.queueConsumers);
  for (let index = 0; index < depths.length; index++) {
    const [depth, before] = [depths.value(index), depths.previous(index)];
    const isEmpty = !(depth > 0 || before > 0);
    // An empty queue is not fetched individually if the list of all queues has its counters, or if it has no consumer
    // and so probably no traffic.
    if (isEmpty && (listing.hasStatistics || !consumers(index))) continue;
    const queue = nameAt(depths, index);
    if (!queue) continue;
    const mayBeStuck = Boolean(consumers(index)) && !(depth < before);
    offer(queue, isEmpty ? EMPTY : mayBeStuck || mayLose(listing.find(queue)) ? AT_RISK : 1);
  }
}

/** Whether a queue has a setting by which it can lose messages. */
function mayLose(queue: ListedQueue | undefined): boolean {
  const { maxLength, maxBytes, messageTtlMs } = queue?.settings ?? {};
  return (maxLength ?? maxBytes ?? messageTtlMs) !== undefined;
}

/**
 * A cache of queue names decoded from series labels, by table and label set id. Mostly the same queues are considered
 * in every collection.
 */
const decodedNames = new WeakMap<Column["table"], { generation: number; names: Map<number, QueueName | undefined> }>();

function nameAt(column: Column, index: number): QueueName | undefined {
  const { table } = column;
  const { generation } = table;
  if (decodedNames.get(table)?.generation !== generation) decodedNames.set(table, { generation, names: new Map() });
  const { names } = decodedNames.get(table)!;
  const labelSet = column.labelSet(index);
  if (!names.has(labelSet)) {
    const { vhost = "", queue: name } = column.labels(index);
    names.set(labelSet, name === undefined ? undefined : { vhost, name });
  }
  return names.get(labelSet);
}
