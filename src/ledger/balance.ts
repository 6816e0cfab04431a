/**
 * Reconciles one queue's counters with its depth: `arrived = left + depth + remainder`. A remainder above zero is
 * messages that left without being counted, and a remainder below zero is arrivals that were not counted.
 *
 * A broker's counters and depths are each a few seconds old, and not by the same amount, so the remainder fluctuates by
 * as many messages as move in that time. Samples are therefore grouped into intervals, called steps, that are longer
 * than that delay. The traffic in the steps before and after a sample limits how wrong its remainder can be, and only
 * the part beyond that limit is recorded as lost. A loss is thus recorded late and never too high, and the number
 * becomes exact when the queue's traffic stops.
 */
import { reading, rise } from "./reading.js";
import { RecordType } from "./records.js";

export const balanceType = new RecordType({
  openTime: 0,
  /** The time and values of the latest sample of the queue. */
  time: 0,
  depth: 0,
  ready: 0,
  progressMark: NaN,
  /** When the queue's counters or depth last changed. */
  changeTime: 0,

  /**
   * Messages that have arrived and left since this record was created. Messages already in the queue then count as
   * arrived.
   */
  arrived: 0,
  left: 0,
  /**
   * The part of `arrived` that was inferred from the depth, because the broker's publish counter did not include it.
   */
  uncounted: 0,
  /**
   * Messages that were delivered once, but are not consumed, not unacked and not yet recorded as rejected. Consumers
   * may have requeued them.
   */
  unsettled: 0,
  /** Messages that were taken out of `unsettled` as requeued, and may still wait to be delivered again. */
  requeued: 0,

  /**
   * Counters and depth are reconciled in intervals ("steps") longer than the delay of the broker's statistics. These
   * fields hold the values at the end of the last step.
   */
  stepTime: 0,
  stepSeconds: 0,
  stepRemainder: 0,
  stepUnsettled: 0,
  stepReady: 0,
  stepUnacked: 0,
  stepLeft: 0,
  /** The values at the end of the step before the last. */
  earlierRemainder: 0,
  earlierUnsettled: 0,
  earlierReady: 0,
  earlierUnacked: 0,
  /** Messages that the broker counted in the last reconciliation interval (`last…`), and since that interval ended. */
  lastIn: Infinity,
  lastOut: Infinity,
  lastFirstDeliveries: Infinity,
  lastRedeliveries: 0,
  in: 0,
  out: 0,
  firstDeliveries: 0,
  redeliveries: 0,
  /**
   * The ranges within which a mismatch between counters and depth (`remainder()` and `unsettled`) can be explained by
   * the delay of the broker's statistics alone.
   */
  low: -Infinity,
  high: Infinity,
  unsettledLow: -Infinity,
  unsettledHigh: Infinity,
  /**
   * The lowest number so far of delivered messages that were neither consumed nor unacked (`unsettled`). A lasting rise
   * above this baseline suggests that consumers are rejecting messages.
   */
  minUnsettled: Infinity,
  /** The range within which the number of unacked messages has been seen to move. */
  minUnacked: Infinity,
  maxUnacked: 0,
  /**
   * The highest number of messages so far that left the queue uncounted. Where the broker does not count consumption, a
   * new peak shows that consumers are working.
   */
  peakRemainder: 0,

  /**
   * The most messages that can have expired, or met the queue's limit, and are not recorded as lost yet (causes.ts).
   */
  expirable: 0,
  overflowable: 0,
  /** When `expirable` last rose. */
  expirableTime: -Infinity,

  /** When the queue last could have been at its limit, had a message near its TTL, or lost much of its depth at once. */
  fullTime: -Infinity,
  dueTime: -Infinity,
  emptiedTime: -Infinity,
  emptiedBy: 0,
  /**
   * When a message was last seen to be consumed, and since when the broker's counters have been able to show
   * consumption.
   */
  progressTime: -Infinity,
  showsProgressSince: 0,
  /**
   * When messages were last found to have left the queue without being delivered, as by expiry, overflow or a purge.
   */
  lossTime: -Infinity,
  /** When the queue last could have been purged and filled again between two samples, which no counter would show. */
  refillTime: -Infinity,

  // The next six fields are booleans, stored as 0 or 1.
  wasConfirmed: 0,
  missesArrivals: 0,
  missesConsumption: 0,
  /** 1 if the broker's counters can show whether messages are being consumed from this queue. */
  showsProgress: 0,
  /**
   * 1 if messages may both arrive and leave without being counted, so that a steady depth does not mean that the queue
   * is idle.
   */
  isBlind: 0,
  /**
   * 1 if the oldest message was already in the queue when tracking began, or at `refillTime`, so that it may be older
   * than `waitTime`.
   */
  isWaitFromStart: 0,

  waitTime: 0,
  /**
   * The indexes of the queue's arrival history (arrivals.ts) and of its recent message counts (recent.ts), or 0 if it
   * has none.
   */
  checkpoints: 0,
  recent: 0,
});
export const balance = balanceType.cursor;

/**
 * When a broker's statistics are not delayed, its counters and depth can disagree only by the messages that move while
 * it writes its reply. This share of the traffic is allowed for them.
 */
const EXACT_SHARE = 0.01;

/**
 * Up to this many delivered messages may be unaccounted for before the node's total of rejections alone is enough to
 * record them as rejected by this queue's consumers.
 */
const UNSETTLED_MARGIN = 5;

export function remainder(): number {
  return balance.arrived - balance.left - balance.depth;
}

/**
 * The shortest interval over which counters and depth are reconciled. It is twice the statistics delay, because
 * RabbitMQ passes each value through two timers before its management API shows it.
 */
export function minStepSeconds(): number {
  return 2 * reading.delay;
}

/**
 * By how many messages a queue's counters and depth may disagree merely because statistics are delayed, given how many
 * messages moved around the time of the sample.
 */
export function slackOf(traffic: number): number {
  return reading.delay > 0 ? traffic : Math.ceil(traffic * EXACT_SHARE);
}

/**
 * Starts reconciling a queue's counters with its depth.
 * @param isExact No delayed statistics are still to come, so the counters and the depth are known to agree.
 */
export function startBalance(time: number, depth: number, unacked: number, isExact: boolean): void {
  balance.openTime = balance.time = balance.stepTime = balance.changeTime = time;
  balance.isWaitFromStart = Number(depth > unacked);
  balance.arrived = balance.depth = depth;
  balance.ready = balance.stepReady = depth - unacked;
  balance.minUnacked = balance.maxUnacked = balance.stepUnacked = unacked;
  if (!isExact) return;
  balance.low = balance.high = balance.unsettledLow = balance.unsettledHigh = 0;
  balance.lastIn = balance.lastOut = balance.lastFirstDeliveries = 0;
}

/**
 * Makes sure that no loss is inferred for the time before the next sample, since the broker may have reset its counters
 * while the gateway was not watching.
 */
export function forgetBounds(): void {
  balance.low = balance.unsettledLow = -Infinity;
  balance.high = balance.unsettledHigh = balance.minUnsettled = Infinity;
  balance.in = balance.out = balance.firstDeliveries = 0;
  balance.lastIn = balance.lastOut = balance.lastFirstDeliveries = Infinity;
}

/**
 * Adds the counter increases of the latest sample to the current queue's totals. `countedLosses` is the number of
 * messages that the broker counted as leaving for reasons other than consumption.
 */
export function addReading(countedLosses: number): void {
  const published = rise.published || 0;
  const consumed = rise.consumed || 0;
  const firstDeliveries = Math.max(0, rise.delivered - rise.redelivered || 0);
  balance.arrived += published;
  balance.in += published;
  balance.left += consumed + countedLosses;
  balance.out += consumed + countedLosses;
  balance.firstDeliveries += firstDeliveries;
  balance.redeliveries += rise.redelivered || 0;
  const returned = Math.min(balance.requeued, rise.redelivered || 0);
  balance.requeued -= returned;
  balance.unsettled += firstDeliveries + returned - consumed - (reading.unacked - (balance.depth - balance.ready));
  balance.minUnacked = Math.min(balance.minUnacked, reading.unacked);
  balance.maxUnacked = Math.max(balance.maxUnacked, reading.unacked);
  balance.time = reading.time;
  balance.depth = reading.depth;
  balance.ready = reading.depth - reading.unacked;
}

/**
 * How many more delivered messages have left the queue without an acknowledgement, which means that consumers rejected
 * them.
 * @param confirmed How many rejections the node has counted that are not yet attributed to any queue. Up to that many,
 * deliveries that stay unaccounted for are accepted as rejected without the full margin for delayed statistics.
 */
export function settleDeliveries(confirmed: number): number {
  // Requeued messages are delivered before new messages. So if only first deliveries have followed, no requeued message
  // is waiting. Messages that became unsettled in the last step are the exception, because the delivery counters may
  // be older than the depth, and those first deliveries may have come before the requeue.
  const isPassed = balance.firstDeliveries > 0 && balance.lastRedeliveries + balance.redeliveries === 0;
  const latest = reading.delay > 0 ? Math.max(0, balance.stepUnsettled - balance.earlierUnsettled) : 0;
  const mayBeRequeued = Math.min(balance.stepReady, isPassed ? latest : Infinity);
  const low = balance.stepUnsettled - slackOf(balance.lastFirstDeliveries + balance.out) - mayBeRequeued;
  const high = balance.stepUnsettled + slackOf(balance.firstDeliveries + balance.lastOut);
  // A channel reports its deliveries and acknowledgements together, so only the queue's count of unacked messages is
  // from another moment. The error in the number of unaccounted deliveries is therefore limited by how much that count
  // varies.
  const wobble = 2 * (balance.maxUnacked - balance.minUnacked) + UNSETTLED_MARGIN;
  const baseline = Math.max(balance.minUnsettled, balance.unsettledLow);
  const lastingRise = Math.min(balance.stepUnsettled, balance.unsettled) - baseline - mayBeRequeued;
  const takenOut = Math.max(0, low - balance.unsettledHigh, Math.min(confirmed, lastingRise - wobble));
  const shift = takenOut - Math.max(0, balance.unsettledLow - high);
  bookSettled(shift);
  // Too few unsettled messages mean that some were marked as requeued because of delayed statistics.
  if (shift < 0) balance.requeued = Math.max(0, balance.requeued + shift);
  // The queue's first sample is not used as a baseline, since its counters may date from before its consumers attached.
  const isBaseline = shift >= 0 && balance.stepSeconds > 0;
  balance.minUnsettled = isBaseline ? Math.min(balance.minUnsettled, balance.stepUnsettled) : Infinity;
  // If the lower bound could pass the upper one, the same messages would be recorded as rejected again and again.
  balance.unsettledLow = Math.min(balance.unsettledHigh, Math.max(balance.unsettledLow, low - shift));
  balance.unsettledHigh = Math.max(balance.unsettledLow, Math.min(balance.unsettledHigh, high - shift));
  return Math.max(0, shift);
}

/**
 * Returns how many messages are now certain to have left the queue without being counted, or a negative number for
 * messages that arrived without being counted. The caller must pass them to `bookDepartures` or `bookArrivals`.
 * @param confirmed How many messages the node's totals show as lost to a cause that applies to this queue. Up to that
 * many missing messages are accepted with a smaller margin for delayed statistics.
 */
export function settleRemainder(confirmed: number): number {
  const { stepRemainder } = balance;
  // If the counters and the depth were never seen to agree, the highest of three remainders is taken as their offset.
  if (confirmed > 0 && !balance.wasConfirmed)
    balance.high = Math.max(
      balance.low,
      Math.min(balance.high, Math.max(balance.earlierRemainder, stepRemainder, remainder())),
    );
  balance.wasConfirmed ||= Number(confirmed > 0);
  const low = stepRemainder - slackOf(balance.lastIn + balance.out);
  const high = stepRemainder + slackOf(balance.in + balance.lastOut);
  const departed = Math.max(0, low - balance.high, Math.min(confirmed, lastingRemainder()));
  const shift = departed - Math.max(0, balance.low - high);
  balance.low = Math.min(balance.high, Math.max(balance.low, low - shift));
  balance.high = Math.max(balance.low, Math.min(balance.high, high - shift));
  return shift;
}

/** Takes messages out of `unsettled`, once it is known what became of them. */
export function bookSettled(count: number): void {
  balance.unsettled -= count;
  balance.stepUnsettled -= count;
  balance.earlierUnsettled -= count;
}

/** Moves messages from `unsettled` to `requeued`, or back if `count` is negative. */
export function markRequeued(count: number): void {
  balance.unsettled -= count;
  balance.stepUnsettled -= count;
  balance.requeued += count;
}

/** How many delivered messages were unsettled at the end of the last step, and still are. */
export function lastingUnsettled(): number {
  return Math.min(balance.stepUnsettled, balance.unsettled) - balance.unsettledHigh;
}

/**
 * How many messages have been missing at the ends of three steps in a row, beyond what steady traffic moves within the
 * delay of the statistics. A burst can make more messages look missing, but hardly three times in a row.
 */
function lastingRemainder(): number {
  const traffic = Math.max(balance.in, balance.out, balance.lastIn, balance.lastOut);
  const margin = Math.ceil((traffic * reading.delay) / (balance.time - balance.stepTime));
  return Math.min(balance.earlierRemainder, balance.stepRemainder, remainder()) - balance.high - margin || 0;
}

/** The most messages that can have been lost by the end of the last step, and are not recorded as lost yet. */
export function highestRemainder(): number {
  return Math.max(0, balance.stepRemainder + slackOf(balance.in + balance.lastOut) - balance.low);
}

export function bookDepartures(count: number): void {
  balance.left += count;
  balance.stepLeft += count;
  balance.stepRemainder -= count;
  balance.earlierRemainder -= count;
  balance.peakRemainder -= count;
}

/**
 * Adds arrivals that the broker did not count. A negative count removes publishes that the broker counted but refused.
 */
export function bookArrivals(count: number): void {
  balance.arrived += count;
  balance.stepRemainder += count;
  balance.earlierRemainder += count;
  balance.peakRemainder += count;
}

/**
 * Ends the interval over which counters and depth are reconciled, and stores the latest sample as the start of the next
 * interval.
 */
export function endStep(): void {
  balance.stepSeconds = balance.time - balance.stepTime;
  balance.stepTime = balance.time;
  balance.earlierRemainder = balance.stepRemainder;
  balance.stepRemainder = remainder();
  // A value below the lower bound comes from delayed statistics, and would make the next one look like a sudden rise.
  if (balance.stepUnsettled >= balance.unsettledLow) balance.earlierUnsettled = balance.stepUnsettled;
  balance.stepUnsettled = balance.unsettled;
  balance.earlierReady = balance.stepReady;
  balance.stepReady = balance.ready;
  balance.earlierUnacked = balance.stepUnacked;
  balance.stepUnacked = balance.depth - balance.ready;
  balance.stepLeft = balance.left;
  balance.lastIn = balance.in;
  balance.lastOut = balance.out;
  balance.lastFirstDeliveries = balance.firstDeliveries;
  balance.lastRedeliveries = balance.redeliveries;
  balance.in = balance.out = balance.firstDeliveries = balance.redeliveries = 0;
}

/**
 * Whether `time` is within the last 3.5 reconciliation intervals, which is how long it may take to confirm that an
 * event made the queue lose messages.
 */
export function isLately(time: number): boolean {
  return balance.time - time <= 3.5 * Math.max(balance.stepSeconds, balance.time - balance.stepTime);
}
