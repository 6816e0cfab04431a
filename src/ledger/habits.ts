/** What is usual for a queue: who takes its messages, and how long the ordinary gaps between arrivals and runs are. */
import { RecordType } from "./records.js";

/** The part of a queue's record that is saved. Times and durations are whole seconds on the ledger's clock. */
export const HABITS = {
  flags: 0,
  firstSeen: 0,
  /** When the queue last had a consumer, an arrival or a departure. */
  lastActive: 0,
  lastArrival: 0,
  /** For how long arrivals have been seen to come at their usual gaps. */
  regularArrivalTime: 0,
  usualArrivalGap: 0,
  /** The latest gap that was far longer than usual. A second such gap makes it usual. */
  oddArrivalGap: 0,
  /** The longest ordinary time for which a backlog without consumers waits before something is consumed. */
  usualConsumeGap: 0,
  oddConsumeGap: 0,
};

/** The record that every queue has, however quiet. */
export const queueType = new RecordType(
  {
    ...HABITS,
    /** -1 if it is not known. */
    consumers: -1,
    /** With consumers, when they came. Without, when the last one left or a message was last consumed. */
    servedTime: 0,
    /** When its counters were last read, or 0 if they never were. */
    readTime: 0,
    /** Which counters that reading had, and which endpoint gave it. See counters.ts. */
    readFrom: 0,
    /** The indexes of its other records, or 0. */
    backlog: 0,
    balance: 0,
    settings: 0,
  },
  true,
);
export const queue = queueType.cursor;

/** The bits of `queue.flags`. */
export const FLAGS = {
  /** It has had a consumer, or its counters show that it once had. */
  consumed: 1,
  /** Consumers have stayed with it, and did not only visit. */
  attended: 2,
  polled: 4,
  /** Its messages have been seen to expire while it had no consumer. */
  expires: 8,
  /** `lastArrival` is when a message arrived, and not only when the gateway began to watch. */
  arrivalSeen: 16,
  /** Two readings have shown the same counters and no messages, so no late statistics are outstanding. */
  atRest: 32,
} as const;

/** Consumers that stay this long are a queue's regular workers. */
const ATTENDED_SECONDS = 1800;
/** A poller's first gap may be measured from the middle, so no queue is held to a shorter gap than this. */
const MIN_CONSUME_ALLOWANCE = 150;
/** A gap up to this long is believed at once. A longer one may be an outage, and must be seen twice. */
const SHORT_GAP_SECONDS = 300;
const MIN_SILENCE = 600;
/** Arrivals must have been regular for this long before their absence means anything. */
const MIN_REGULAR_ARRIVAL_TIME = 300;
/** A usual gap that does not recur is halved in this time. It is long enough to remember weekends. */
const HALF_LIFE_SECONDS = 30 * 86_400;

export function has(flag: number): boolean {
  return (queue.flags & flag) !== 0;
}

export function isMeantToBeConsumed(): boolean {
  return has(FLAGS.consumed | FLAGS.polled);
}

/** Takes the selected queue's number of consumers. Returns whether they have just come back after a long absence. */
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
  // Workers that stay for longer than they were away are no batch job, so that gap was an outage.
  if (lasted > queue.usualConsumeGap + 60) queue.usualConsumeGap = 0;
  if (lasted > queue.oddConsumeGap + 60) queue.oddConsumeGap = 0;
  return false;
}

/** For how long the selected queue's backlog may wait without a consumer before that is unusual. */
export function consumeAllowance(): number {
  const usual = queue.usualConsumeGap;
  return usual > 0 ? Math.max(MIN_CONSUME_ALLOWANCE, usual + Math.min(usual, 1800 + usual / 4)) : 0;
}

/** Learns from a backlog that waited `gap` seconds without a consumer, and was then consumed from. */
export function noteConsumeGap(gap: number): void {
  const isOnlyVisited = !has(FLAGS.attended) || has(FLAGS.polled);
  const isOrdinary = gap <= consumeAllowance() || (isOnlyVisited && gap <= SHORT_GAP_SECONDS);
  queue.usualConsumeGap = usualAfter(queue.usualConsumeGap, gap, isOrdinary ? gap : queue.oddConsumeGap);
  if (!isOrdinary) queue.oddConsumeGap = Math.ceil(gap);
}

/** The silence that is far longer than usual for the selected queue. NaN if its arrivals have not been regular. */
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

/** @param confirmed The longest gap that has been seen before or is ordinary. One outage must not become a habit. */
function usualAfter(usual: number, gap: number, confirmed: number): number {
  const faded = gap > 3600 ? usual * 2 ** (-gap / HALF_LIFE_SECONDS) : usual;
  return Math.ceil(Math.max(faded, Math.min(gap, confirmed)));
}

/** The flags that outlive a restart of the gateway. */
export const SAVED_FLAGS = FLAGS.consumed | FLAGS.attended | FLAGS.polled | FLAGS.expires | FLAGS.arrivalSeen;
