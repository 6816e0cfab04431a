/**
 * Learns each queue's usual behaviour: whether it has permanent consumers or is polled, and how long the normal gaps
 * between arrivals and between consumer runs are.
 */
import { RecordType } from "./records.js";

/**
 * The per-queue fields that describe its usual behaviour and are saved across restarts. Durations are whole seconds,
 * and times are whole seconds since `EPOCH_MS`.
 */
export const HABITS = {
  flags: 0,
  firstSeen: 0,
  /** When the queue last had a consumer, an arrival or a departure. */
  lastActive: 0,
  lastArrival: 0,
  /** For how long arrivals have been seen to come at their usual gaps. */
  regularArrivalTime: 0,
  usualArrivalGap: 0,
  /**
   * The latest gap between arrivals that was far longer than usual. If so long a gap occurs again, it is accepted as
   * usual.
   */
  oddArrivalGap: 0,
  /** The longest ordinary time for which a backlog without consumers waits before something is consumed. */
  usualConsumeGap: 0,
  oddConsumeGap: 0,
};

/** The fields kept for every queue, even an empty and idle one. */
export const queueType = new RecordType(
  {
    ...HABITS,
    /** The number of consumers, or -1 if it is not known. */
    consumers: -1,
    /**
     * If the queue has consumers, when the first of them attached. Otherwise, when the last consumer left or a message
     * was last consumed.
     */
    servedTime: 0,
    /** When the queue's counters were last read, or 0 if they never were. */
    readTime: 0,
    /**
     * A bit field that says which counters the queue's latest sample included, and which endpoint provided it. See
     * counters.ts.
     */
    readFrom: 0,
    /**
     * The indexes of the queue's depth history, its running message totals and its settings, or 0 where it has none.
     */
    backlog: 0,
    balance: 0,
    settings: 0,
  },
  true,
);
export const queue = queueType.cursor;

/** The bits of `queue.flags`. */
export const FLAGS = {
  /** The queue has had a consumer, or its counters show that it once had. */
  consumed: 1,
  /** The queue has had long-lived consumers, as opposed to consumers that attach briefly and leave. */
  attended: 2,
  polled: 4,
  /** The queue's messages have been seen to expire while it had no consumer. */
  expires: 8,
  /** `lastArrival` is when a message arrived, and not only when the gateway began to watch. */
  arrivalSeen: 16,
  /** Two samples in a row showed an empty queue with the same counters, so no delayed statistics are still to come. */
  atRest: 32,
} as const;

/** Consumers that stay this long are a queue's regular workers. */
const ATTENDED_SECONDS = 1800;
/**
 * The gateway may have started in the middle of a polling interval and measured it too short. So a polled queue may
 * always go at least this many seconds without being consumed from.
 */
const MIN_CONSUME_ALLOWANCE = 150;
/**
 * A pause in consumption up to this long is accepted at once as normal for a polled or batch queue. A longer pause may
 * be an outage, and must be seen twice.
 */
const SHORT_GAP_SECONDS = 300;
const MIN_SILENCE = 600;
/** Arrivals must have been regular for this long before their absence means anything. */
const MIN_REGULAR_ARRIVAL_TIME = 300;
/**
 * A queue's learned longest normal gap in traffic is halved in this time unless such a gap recurs. The time is long
 * enough to remember weekends.
 */
const HALF_LIFE_SECONDS = 30 * 86_400;

export function has(flag: number): boolean {
  return (queue.flags & flag) !== 0;
}

export function isMeantToBeConsumed(): boolean {
  return has(FLAGS.consumed | FLAGS.polled);
}

/**
 * Records the current queue's number of consumers. Returns whether consumers have just returned after more than a
 * minute without any.
 */
export function noteConsumers(count: number, now: number): boolean {
  const before = queue.consumers;
  queue.consumers = count >= 0 ? count : -1;
  if (!(count > 0)) {
    if (before > 0) queue.servedTime = queue.lastActive = now;
    return false;
  }
  const lasted = now - queue.servedTime;
  queue.lastActive = now;
  queue.flags |= FLAGS.consumed;
  if (before <= 0) {
    if (before === 0 && queue.backlog) noteConsumeGap(lasted);
    queue.servedTime = now;
    return before === 0 && lasted > 60;
  }
  if (lasted >= Math.min(ATTENDED_SECONDS, Math.max(10, (now - queue.firstSeen) / 2))) queue.flags |= FLAGS.attended;
  // Consumers that stay for longer than they were away are not a batch job, so their absence was an outage and is not
  // remembered as normal.
  if (lasted > queue.usualConsumeGap + 60) queue.usualConsumeGap = 0;
  if (lasted > queue.oddConsumeGap + 60) queue.oddConsumeGap = 0;
  return false;
}

/**
 * For how many seconds the current queue's messages may wait without a consumer before the wait is unusual for that
 * queue.
 */
export function consumeAllowance(): number {
  const usual = queue.usualConsumeGap;
  return usual > 0 ? Math.max(MIN_CONSUME_ALLOWANCE, usual + Math.min(usual, 1800 + usual / 4)) : 0;
}

/**
 * Updates the current queue's normal pause in consumption, after its messages waited `gap` seconds without a consumer
 * and were then consumed.
 */
export function noteConsumeGap(gap: number): void {
  const isOnlyVisited = !has(FLAGS.attended) || has(FLAGS.polled);
  const isOrdinary = gap <= consumeAllowance() || (isOnlyVisited && gap <= SHORT_GAP_SECONDS);
  queue.usualConsumeGap = usualAfter(queue.usualConsumeGap, gap, isOrdinary ? gap : queue.oddConsumeGap);
  if (!isOrdinary) queue.oddConsumeGap = Math.ceil(gap);
}

/**
 * After how many seconds without an arrival the current queue is unusually quiet. NaN if its arrivals have not been
 * regular.
 */
export function silenceAllowance(): number {
  const usual = queue.usualArrivalGap;
  if (queue.regularArrivalTime < Math.max(MIN_REGULAR_ARRIVAL_TIME, 5 * usual)) return NaN;
  return Math.max(MIN_SILENCE, Math.min(10 * usual, 3 * usual + 3600));
}

export function noteArrival(time: number): void {
  const gap = Math.floor(time) - queue.lastArrival;
  if (gap > 0 && has(FLAGS.arrivalSeen)) {
    const isOrdinary = !(gap > silenceAllowance());
    queue.usualArrivalGap = usualAfter(queue.usualArrivalGap, gap, isOrdinary ? gap : queue.oddArrivalGap);
    if (isOrdinary) queue.regularArrivalTime += gap;
    else queue.oddArrivalGap = gap;
  }
  if (gap > 0) queue.lastArrival = time;
  if (time > queue.lastActive) queue.lastActive = time;
  queue.flags |= FLAGS.arrivalSeen;
}

/**
 * Returns a queue's longest normal gap in traffic after a new `gap` was seen. The new gap counts only up to
 * `confirmed`, the longest gap that was seen before or is ordinary, so that a single outage is not learned as normal.
 */
function usualAfter(usual: number, gap: number, confirmed: number): number {
  const faded = gap > 3600 ? usual * 2 ** (-gap / HALF_LIFE_SECONDS) : usual;
  return Math.ceil(Math.max(faded, Math.min(gap, confirmed)));
}

/** The flags that outlive a restart of the gateway. */
export const SAVED_FLAGS = FLAGS.consumed | FLAGS.attended | FLAGS.polled | FLAGS.expires | FLAGS.arrivalSeen;
