/**
 * How long a queue's oldest ready message has waited. Of N ready messages, the oldest is at least as old as the
 * Nth-latest arrival, and exactly as old if the queue is first in, first out.
 */
import type { Arrivals } from "./arrivals.js";
import { balance, isLately, minStepSeconds, remainder, slackOf } from "./balance.js";
import { reading } from "./reading.js";
import type { Settings } from "./settings.js";

/**
 * Computes the age of the current queue's oldest ready message (`balance.waitTime`) after a new sample of its counters.
 * @param mayBeRefusing The count of arrivals may include publishes that were refused.
 * @param mayBeLosing Messages may be leaving the head of the queue uncounted.
 */
export function updateWaitTime(
  arrivals: Arrivals,
  settings: Settings,
  mayBeRefusing: boolean,
  mayBeLosing: boolean,
): void {
  if (!(balance.ready > 0) || balance.isBlind) {
    balance.checkpoints = arrivals.clear(balance.checkpoints);
    balance.waitTime = balance.ready > 0 ? NaN : 0;
    balance.isWaitFromStart = 0;
    return;
  }
  const isRefilled = mayBeRefusing && mayHaveRefilled();
  if (isRefilled) {
    balance.checkpoints = arrivals.clear(balance.checkpoints);
    balance.refillTime = reading.time;
    balance.isWaitFromStart = Number(!isLately(balance.emptiedTime));
  }
  const { left, depth, low, high } = balance;
  const mayIncludeRefused =
    mayBeRefusing || (balance.overflowable > 0 && settings.refusesWhenFull && reading.publishedIncludesRefused);
  const counted = mayIncludeRefused ? left + Math.min(remainder(), high) + depth : balance.arrived;
  // Arrivals that the publish counter misses show in the depth at once, but are added to `balance.arrived` only later.
  // They are included here.
  const arrived = Math.max(counted, balance.stepLeft + low + depth);
  balance.checkpoints = arrivals.add(balance.checkpoints, reading.time, arrived, left + Math.min(0, low), reading.gap);

  const head = left + (depth - balance.ready) + uncountedDepartures(mayBeRefusing, mayBeLosing);
  const age = reading.time - arrivals.timeOf(balance.checkpoints, head + departuresSinceStatistics(mayBeLosing) + 1);
  balance.waitTime = isRefilled ? NaN : Math.min(settings.messageTtlSeconds, age || 0);
  if (age < reading.time - Math.max(balance.openTime, balance.refillTime)) balance.isWaitFromStart = 0;
}

/**
 * The age of the oldest ready message if only the messages that have stayed missing are gone. `balance.waitTime` is a
 * lower bound, and is far too low just after a burst that the publish counter showed before the depth did.
 */
export function likelyWaitTime(arrivals: Arrivals): number {
  const missing = Math.max(balance.low, Math.min(balance.earlierRemainder, balance.stepRemainder), 0);
  const head = balance.left + (balance.depth - balance.ready) + missing;
  return Math.max(balance.waitTime || 0, balance.time - arrivals.timeOf(balance.checkpoints, head + 1) || 0);
}

/**
 * Whether the publishes that seem to have been refused are enough to have replaced every ready message after a purge.
 * The two cases give the same counters and depth. The previous step is included, since the publish counter may be late.
 */
function mayHaveRefilled(): boolean {
  const published = balance.in + (balance.lastIn < Infinity ? balance.lastIn : 0);
  return published >= balance.ready && remainder() > balance.earlierRemainder;
}

/**
 * Estimates how many messages have left the queue since the broker last updated its statistics, assuming that they kept
 * leaving at the same rate.
 */
function departuresSinceStatistics(mayBeLosing: boolean): number {
  const sinceStep = balance.time - balance.stepTime;
  if (reading.delay === 0 || sinceStep === 0) return 0;
  const moved = Math.max(balance.out, balance.firstDeliveries) + (mayBeLosing ? balance.in : 0);
  const isShort = sinceStep < minStepSeconds() && balance.stepSeconds > 0;
  const movedBefore = isShort ? balance.lastOut + (mayBeLosing ? balance.lastIn : 0) : 0;
  return Math.ceil((reading.delay * (moved + movedBefore)) / (sinceStep + (isShort ? balance.stepSeconds : 0)));
}

/**
 * Estimates how many messages have left the head of the queue but are not yet in `balance.left`. In doubt it returns
 * the higher number, so that the waiting time is not overstated.
 */
function uncountedDepartures(mayBeRefusing: boolean, mayBeLosing: boolean): number {
  const now = remainder();
  // Messages that consumers have rejected are added to `balance.left` only a few samples later, so they are included
  // here.
  const booked = balance.high + Math.max(0, balance.unsettled);
  // A mismatch between counters and depth that outlasts the delay of the statistics is a real loss and not the effect
  // of a burst, even if it is too small to be recorded as a loss.
  const isNewStep = balance.time - balance.stepTime >= minStepSeconds();
  const lasting = Math.min(now, balance.stepRemainder, isNewStep ? Infinity : balance.earlierRemainder);
  const highest = mayBeRefusing ? booked : Math.max(booked, lasting);
  if (mayBeRefusing && !mayBeLosing) return Math.max(balance.low, Math.min(now, highest));
  // A burst that shows in the depth before it shows in the publish counter briefly hides missing messages, so the
  // previous estimate is used if it is higher.
  const recent = Math.max(balance.low, now, reading.delay > 0 ? balance.stepRemainder : now);
  // A burst that shows in the publish counter before it shows in the depth looks like missing messages. If more are
  // missing than have just arrived, the queue was purged.
  const isBeyondArrivals = now - slackOf(balance.in + pendingArrivals()) > highest;
  const possible = balance.expirable + balance.overflowable;
  const isTrusted = mayBeLosing || isBeyondArrivals || isLately(balance.emptiedTime);
  const missing = isTrusted ? recent : Math.min(recent, highest + possible);
  if (reading.delay === 0) return missing;
  // A burst cannot hide delivered messages. Where it visibly hides others, all that can have been lost are included.
  const hidden = now < balance.low ? possible : 0;
  return Math.max(missing, balance.low + balance.unsettled + balance.requeued + hidden);
}

/** The number of messages that arrived so recently that the depth reported by the broker may not include them yet. */
function pendingArrivals(): number {
  return balance.time - balance.stepTime < minStepSeconds() ? balance.lastIn : 0;
}
