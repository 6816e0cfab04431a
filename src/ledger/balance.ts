/**
 * The balance of one queue: `arrived = left + depth + remainder`. A remainder above zero is messages that left without
 * being counted, and one below zero is arrivals that were not counted.
 *
 * A broker's counters and depths are each a few seconds old, and not by the same amount, so the remainder wobbles by
 * as much as moves in that time. The ledger therefore works in steps that are longer than that delay. The traffic of
 * the steps before and after a reading bounds its true remainder, and only what lies outside those bounds is booked.
 * A loss is thus booked late and never too high, and it becomes exact when the queue comes to rest.
 */
import { reading, rise } from "./reading.js";
import { RecordType } from "./records.js";

export const balanceType = new RecordType({
  openTime: 0,
  /** The latest reading. */
  time: 0,
  depth: 0,
  ready: 0,
  progressMark: NaN,
  /** When a reading last differed from the one before. */
  changeTime: 0,

  /** Messages since the record was opened. The backlog of that moment counts as arrived. */
  arrived: 0,
  left: 0,
  /** Those of the arrivals that no counter showed. */
  uncounted: 0,
  /** First deliveries that are neither consumed, nor unacked, nor booked as rejected. They may have been requeued. */
  unsettled: 0,

  /** The reading that ended the last step. */
  stepTime: 0,
  stepSeconds: 0,
  stepRemainder: 0,
  /** The remainder one step before that. */
  earlierRemainder: 0,
  stepUnsettled: 0,
  stepReady: 0,
  stepLeft: 0,
  /** What was counted in the last step, and what has been counted since. */
  lastIn: Infinity,
  lastOut: Infinity,
  lastFirstDeliveries: Infinity,
  lastRedeliveries: 0,
  in: 0,
  out: 0,
  firstDeliveries: 0,
  redeliveries: 0,
  /** The bounds within which the remainder and `unsettled` are only the effect of late statistics. */
  low: -Infinity,
  high: Infinity,
  unsettledLow: -Infinity,
  unsettledHigh: Infinity,
  /** The highest remainder so far. A higher one shows progress where the broker counts no consumption. */
  peakRemainder: 0,

  /** When the queue last could have been at its limit, had a message near its TTL, or lost much of its depth at once. */
  fullTime: -Infinity,
  dueTime: -Infinity,
  emptiedTime: -Infinity,
  emptiedBy: 0,
  /** When a message was last seen to be consumed, and since when the readings could have shown that. */
  progressTime: -Infinity,
  showsProgressSince: 0,
  /** When the ledger last booked messages that left from the head of the queue without being delivered. */
  lossTime: -Infinity,

  // Each of these is 0 or 1.
  wasConfirmed: 0,
  missesArrivals: 0,
  missesConsumption: 0,
  /** The readings show whether anything is being consumed. */
  showsProgress: 0,
  /** Messages may both arrive and leave uncounted, so a steady depth says nothing. */
  isBlind: 0,
  /** The oldest message was already there when the record was opened, so it may be older than `waitTime`. */
  isWaitFromStart: 0,

  waitTime: 0,
  /** The indexes of the queue's checkpoints and of its recent amounts, or 0. */
  checkpoints: 0,
  recent: 0,
});
export const balance = balanceType.cursor;

/** Without a delay, the figures of a reading can differ only by what moves while the broker writes its reply. */
const EXACT_SHARE = 0.01;

export function remainder(): number {
  return balance.arrived - balance.left - balance.depth;
}

/** The shortest step. A figure passes through two timers on its way to RabbitMQ's management API. */
export function minStepSeconds(): number {
  return 2 * reading.delay;
}

/** By how many messages late statistics can shift a remainder, given the traffic around its reading. */
export function slackOf(traffic: number): number {
  return reading.delay > 0 ? traffic : Math.ceil(traffic * EXACT_SHARE);
}

/** Fills a new record. @param isExact No statistics are outstanding, so the remainder is known to be 0. */
export function startBalance(time: number, depth: number, unacked: number, isExact: boolean): void {
  balance.openTime = balance.time = balance.stepTime = balance.changeTime = time;
  balance.isWaitFromStart = Number(depth > unacked);
  balance.arrived = balance.depth = depth;
  balance.ready = balance.stepReady = depth - unacked;
  if (!isExact) return;
  balance.low = balance.high = balance.unsettledLow = balance.unsettledHigh = 0;
  balance.lastIn = balance.lastOut = balance.lastFirstDeliveries = 0;
}

/** Books nothing for the time before the next reading, in which the counters may have been reset unseen. */
export function forgetBounds(): void {
  balance.low = balance.unsettledLow = -Infinity;
  balance.high = balance.unsettledHigh = Infinity;
  balance.in = balance.out = balance.firstDeliveries = 0;
  balance.lastIn = balance.lastOut = balance.lastFirstDeliveries = Infinity;
}

/** Adds the counters of a reading to the selected balance. @param countedLosses Departures besides consumption. */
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
  balance.unsettled += firstDeliveries - consumed - (reading.unacked - (balance.depth - balance.ready));
  balance.time = reading.time;
  balance.depth = reading.depth;
  balance.ready = reading.depth - reading.unacked;
}

/** The messages that consumers had certainly taken out without acknowledging them by the end of the last step. */
export function settleDeliveries(): number {
  // Requeued messages are delivered before new ones, so none was waiting if the next step has delivered only new ones,
  // unless they have expired or been pushed out instead.
  const redeliveries = balance.lastRedeliveries + balance.redeliveries;
  const isHeadSafe = !isLately(balance.dueTime) && !isLately(balance.fullTime);
  const mayBeRequeued = isHeadSafe && balance.firstDeliveries > 0 && redeliveries === 0 ? 0 : balance.stepReady;
  const low = balance.stepUnsettled - slackOf(balance.lastFirstDeliveries + balance.out) - mayBeRequeued;
  const high = balance.stepUnsettled + slackOf(balance.firstDeliveries + balance.lastOut);
  const shift = Math.max(0, low - balance.unsettledHigh) - Math.max(0, balance.unsettledLow - high);
  balance.unsettled -= shift;
  balance.stepUnsettled -= shift;
  balance.unsettledLow = Math.max(balance.unsettledLow, low - shift);
  balance.unsettledHigh = Math.min(balance.unsettledHigh, high - shift);
  return Math.max(0, shift);
}

/**
 * The messages that had certainly left uncounted by the end of the last step, or minus those that had certainly
 * arrived uncounted. The caller must book them.
 * @param confirmed How many messages the node has lost in a way that this queue is known to be open to. Up to that
 * many, the remainder is taken as it is.
 */
export function settleRemainder(confirmed: number): number {
  const { stepRemainder } = balance;
  if (confirmed > 0 && !balance.wasConfirmed)
    balance.high = Math.max(balance.low, Math.min(balance.high, stepRemainder));
  balance.wasConfirmed ||= Number(confirmed > 0);
  const low = stepRemainder - slackOf(balance.lastIn + balance.out);
  const high = stepRemainder + slackOf(balance.in + balance.lastOut);
  const lasting = Math.min(stepRemainder, remainder());
  const departed = Math.max(0, low - balance.high, Math.min(confirmed, lasting - balance.high));
  const shift = departed - Math.max(0, balance.low - high);
  balance.low = Math.min(balance.high, Math.max(balance.low, low - shift));
  balance.high = Math.max(balance.low, Math.min(balance.high, high - shift));
  return shift;
}

export function bookDepartures(count: number): void {
  balance.left += count;
  balance.stepLeft += count;
  balance.stepRemainder -= count;
  balance.earlierRemainder -= count;
  balance.peakRemainder -= count;
}

/** A negative count takes back publishes that were counted but refused. */
export function bookArrivals(count: number): void {
  balance.arrived += count;
  balance.stepRemainder += count;
  balance.earlierRemainder += count;
  balance.peakRemainder += count;
}

/** Makes the present reading the end of a step. */
export function endStep(): void {
  balance.stepSeconds = balance.time - balance.stepTime;
  balance.stepTime = balance.time;
  balance.earlierRemainder = balance.stepRemainder;
  balance.stepRemainder = remainder();
  balance.stepUnsettled = balance.unsettled;
  balance.stepReady = balance.ready;
  balance.stepLeft = balance.left;
  balance.lastIn = balance.in;
  balance.lastOut = balance.out;
  balance.lastFirstDeliveries = balance.firstDeliveries;
  balance.lastRedeliveries = balance.redeliveries;
  balance.in = balance.out = balance.firstDeliveries = balance.redeliveries = 0;
}

/** Whether something happened within the last few steps, which is how long the ledger may take to book its effect. */
export function isLately(time: number): boolean {
  return balance.time - time <= 3.5 * Math.max(balance.stepSeconds, balance.time - balance.stepTime);
}
