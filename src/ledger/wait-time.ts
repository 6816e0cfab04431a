/**
 * How long a queue's oldest ready message has waited. Of N ready messages, the oldest is at least as old as the
 * Nth-latest arrival, and exactly as old if the queue is first in, first out.
 */
import type { Arrivals } from "./arrivals.js";
import { balance, isLately, remainder, slackOf } from "./balance.js";
import { reading } from "./reading.js";
import type { Settings } from "./settings.js";

/**
 * Works out `balance.waitTime` after a reading.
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
  const { left, depth, low, high } = balance;
  const counted = mayBeRefusing ? left + Math.min(remainder(), high) + depth : balance.arrived;
  // Arrivals that no counter shows are in the depth at once, though they are booked only later.
  const arrived = Math.max(counted, balance.stepLeft + low + depth);
  balance.checkpoints = arrivals.add(balance.checkpoints, reading.time, arrived, left + Math.min(0, low), reading.gap);

  const oldest = left + (depth - balance.ready) + uncountedDepartures(mayBeRefusing, mayBeLosing) + 1;
  const age = reading.time - arrivals.timeOf(balance.checkpoints, oldest);
  // The head of a moving queue is known only as of the statistics, which are older than the reading.
  const isMoving = balance.out + balance.lastOut > 0 || mayBeLosing;
  balance.waitTime = Math.min(settings.messageTtlSeconds, Math.max(0, (age || 0) - (isMoving ? reading.delay : 0)));
  if (age < reading.time - balance.openTime) balance.isWaitFromStart = 0;
}

/** How many messages have left the head of the queue and are not yet booked. In doubt the higher figure is taken. */
function uncountedDepartures(mayBeRefusing: boolean, mayBeLosing: boolean): number {
  const now = remainder();
  if (mayBeRefusing && !mayBeLosing) return Math.max(balance.low, Math.min(now, balance.high));
  // A burst that is in the depth but not yet in the count of arrivals lowers the remainder for one step.
  const recent = Math.max(balance.low, now, reading.delay > 0 ? balance.stepRemainder : now);
  // A burst that is in the count but not yet in the depth raises it. More than that is a purge.
  const isBeyondArrivals = now - slackOf(balance.in + pendingArrivals()) > balance.high;
  return mayBeLosing || isBeyondArrivals || isLately(balance.emptiedTime) ? recent : Math.min(recent, balance.high);
}

/** The arrivals of the last step, if they may still be missing from the depth. */
function pendingArrivals(): number {
  return balance.time - balance.stepTime < 2 * reading.delay ? balance.lastIn : 0;
}
