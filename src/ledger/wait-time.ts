/**
 * How long a queue's oldest ready message has waited. Of N ready messages, the oldest is at least as old as the
 * Nth-latest arrival, and exactly as old if the queue is first in, first out.
 */
import type { Arrivals } from "./arrivals.js";
import { balance, isLately, minStepSeconds, remainder, slackOf } from "./balance.js";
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

  const head = left + (depth - balance.ready) + uncountedDepartures(mayBeRefusing, mayBeLosing);
  const age = reading.time - arrivals.timeOf(balance.checkpoints, head + departuresSinceStatistics(mayBeLosing) + 1);
  balance.waitTime = Math.min(settings.messageTtlSeconds, age || 0);
  if (age < reading.time - balance.openTime) balance.isWaitFromStart = 0;
}

/** The statistics are older than the reading, and the head of the queue has probably moved on at the same rate. */
function departuresSinceStatistics(mayBeLosing: boolean): number {
  const sinceStep = balance.time - balance.stepTime;
  if (reading.delay === 0 || sinceStep === 0) return 0;
  const moved = Math.max(balance.out, balance.firstDeliveries) + (mayBeLosing ? balance.in : 0);
  const isShort = sinceStep < minStepSeconds() && balance.stepSeconds > 0;
  const movedBefore = isShort ? balance.lastOut + (mayBeLosing ? balance.lastIn : 0) : 0;
  return Math.ceil((reading.delay * (moved + movedBefore)) / (sinceStep + (isShort ? balance.stepSeconds : 0)));
}

/** How many messages have left the head of the queue and are not yet booked. In doubt the higher figure is taken. */
function uncountedDepartures(mayBeRefusing: boolean, mayBeLosing: boolean): number {
  const now = remainder();
  // Messages that consumers have rejected are booked a step or two later.
  const booked = balance.high + Math.max(0, balance.unsettled);
  // A remainder that has lasted a whole step is no effect of a burst, though it may be too small to book.
  const isNewStep = balance.time - balance.stepTime >= minStepSeconds();
  const lasting = Math.min(now, balance.stepRemainder, isNewStep ? Infinity : balance.earlierRemainder);
  const highest = mayBeRefusing ? booked : Math.max(booked, lasting);
  if (mayBeRefusing && !mayBeLosing) return Math.max(balance.low, Math.min(now, highest));
  // A burst that is in the depth but not yet in the count of arrivals lowers the remainder for one step.
  const recent = Math.max(balance.low, now, reading.delay > 0 ? balance.stepRemainder : now);
  // A burst that is in the count but not yet in the depth raises it. More than that is a purge.
  const isBeyondArrivals = now - slackOf(balance.in + pendingArrivals()) > highest;
  return mayBeLosing || isBeyondArrivals || isLately(balance.emptiedTime) ? recent : Math.min(recent, highest);
}

/** The arrivals of the last step, if they may still be missing from the depth. */
function pendingArrivals(): number {
  return balance.time - balance.stepTime < minStepSeconds() ? balance.lastIn : 0;
}
