/**
 * The interfaces through which other code reads each queue's rates, waiting time and settings. Throughout, a number
 * that is not known is NaN.
 */
import type { Labels } from "../model/metric.js";
import type { Column } from "../store/column.js";

/**
 * Counts of what happened to a queue's messages. The first seven add up as follows:
 *
 *     arrived = consumed + expired + overflowed + rejected + exhausted + unexplained + change in depth
 *
 * The other counts are not part of this equation.
 */
export interface Terms {
  readonly arrived: number;
  /** Messages that were acknowledged, or delivered to a consumer that does not acknowledge. */
  readonly consumed: number;
  /** Messages that reached their TTL. */
  readonly expired: number;
  /** Messages that the queue's length limit pushed out. */
  readonly overflowed: number;
  /** Messages that a consumer rejected without requeueing. */
  readonly rejected: number;
  /** Messages that reached the delivery limit. */
  readonly exhausted: number;
  /** Messages that left the queue for a reason that its settings do not explain, such as a purge. */
  readonly unexplained: number;
  /** How many of the expired, overflowed, rejected and exhausted messages went to a dead-letter exchange or queue. */
  readonly deadLettered: number;
  /** How many of the overflowed, rejected and exhausted messages were dropped instead of being dead-lettered. */
  readonly discarded: number;
  /** Publishes that the queue refused. They never arrived. */
  readonly refused: number;
  /** All deliveries, redeliveries included. */
  readonly delivered: number;
  readonly redelivered: number;
}

/**
 * How a queue is used:
 * - `consumed`: it has consumers, or has had them.
 * - `polled`: clients fetch from it with `basic.get`.
 * - `batch`: it is left alone and then emptied, again and again.
 * - `delay`: its messages wait for their TTL, and then go on to another queue.
 * - `dead-letter`: other queues dead-letter to it, and nothing consumes it.
 * - `stream`, `internal`: it keeps messages by design.
 * - `standby`: it is a replica that clients cannot use.
 * - `unknown`: nothing has been seen to take messages from it.
 */
export type Usage =
  "consumed" | "polled" | "batch" | "delay" | "dead-letter" | "stream" | "internal" | "standby" | "unknown";

/** A queue's settings. A limit or TTL that the queue does not have is Infinity. */
export interface QueueLimits {
  readonly maxLength: number;
  readonly maxBytes: number;
  readonly messageTtlSeconds: number;
  readonly deliveryLimit: number;
  readonly refusesWhenFull: boolean;
  /** `missing` means that the queue names a dead-letter target that does not exist or routes nowhere. */
  readonly deadLetterTarget: "none" | "present" | "missing";
}

/**
 * The statistics of one queue. Each property is computed when it is read, and allocates nothing unless it is an object.
 * Durations are in seconds. Do not keep this object: it is valid only until the next `await`.
 */
export interface QueueFigures {
  /** `vhost` and `queue`, and on Solace perhaps `queue_type`. Decoding them costs about a microsecond. */
  readonly labels: Labels;
  readonly depth: number;
  readonly ready: number;
  readonly unacked: number;
  readonly consumers: number;
  /**
   * Messages per second that arrived, were consumed, expired and so on (chosen by `term`), over the last few minutes.
   */
  rate(term: keyof Terms): number;
  /** Like `rate`, but `arrived` and `consumed` are taken over about the last half minute. */
  currentRate(term: keyof Terms): number;
  /** The change of depth a second, over about the last half minute. */
  readonly currentGrowthRate: number;
  /** The change of depth a second, over the last few minutes. */
  readonly growthRate: number;
  /** How long the oldest ready message has waited, at least. It is 0 for a queue without ready messages. */
  readonly waitTime: number;
  /** The oldest message was there before the gateway began to watch, so `waitTime` may be far too low. */
  readonly mayHaveWaitedLonger: boolean;
  /** Time until the queue reaches its own limit. Infinity if it has no limit or is not growing. */
  readonly fillTime: number;
  /** Time until the queue is empty. Infinity if it is not shrinking. */
  readonly drainTime: number;
  /** Undefined while the queue's settings have not been listed. */
  readonly limits: QueueLimits | undefined;
  readonly usage: Usage;
  /** The longest ordinary gap between arrivals. NaN until enough arrivals have been seen. */
  readonly usualArrivalGap: number;
  /** The longest ordinary time for which a backlog waits before something is consumed. */
  readonly usualConsumeGap: number;
  /** For how long no message has arrived or left and the queue has had no consumer. At most `observedTime`. */
  readonly idleTime: number;
  /** For how long the gateway has known the queue, across its own restarts. */
  readonly observedTime: number;
}

/** A change in a queue's number of consumers from one collection to the next. */
export interface ConsumerChange {
  readonly labels: Labels;
  readonly before: number;
  readonly after: number;
}

/** Read access to the statistics of the queues whose depth one broker node reports. */
export interface LedgerReader {
  /** Finds a queue by exactly the labels of its `broker.queue.depth`, without a scan. */
  find(labels: Labels): QueueFigures | undefined;
  /**
   * The statistics of the queue whose `broker.queue.depth` series is at `index` in `column`. Every call reuses the same
   * object.
   */
  at(column: Column, index: number): QueueFigures | undefined;
  /**
   * Visits every queue. One object is reused for all the queues, so a visit that reads only numbers costs some tens of
   * nanoseconds.
   */
  forEach(visit: (queue: QueueFigures) => void): void;
  /** The queues with the highest `score`, highest first. A queue whose score is NaN is left out. */
  top(count: number, score: (queue: QueueFigures) => number): QueueFigures[];
  /**
   * Returns the changes since the last call. A change needs two known counts, so a queue that appears, disappears or
   * moves between nodes makes none.
   */
  takeConsumerChanges(): ConsumerChange[];
  /**
   * The usual behaviour of this node's queues, such as their normal gaps between arrivals, as JSON of bounded size.
   * Another gateway passes it to `learnHabits`.
   */
  sharedHabits(): unknown;
  /**
   * Imports the usual behaviour of queues, as returned by `sharedHabits` on another gateway of the same broker cluster.
   * Malformed input is ignored.
   */
  learnHabits(shared: unknown): void;
}

/**
 * The waiting time to show to a user. `waitTime` is a lower bound, and a bound of less than a second says nothing about
 * a queue that has ready messages, so the time is then unknown.
 */
export function shownWaitTime(queue: QueueFigures | undefined): number {
  if (!queue) return NaN;
  const { waitTime } = queue;
  return waitTime >= 1 || queue.depth === 0 || queue.ready === 0 ? waitTime : NaN;
}
