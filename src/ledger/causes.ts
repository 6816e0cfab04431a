/**
 * Records which causes could take messages out of a queue uncounted, and how many at most. A loss may be confirmed long
 * after it happened, so its cause is judged by the state of the queue and of the node at the time of the loss.
 */
import { backlog } from "./backlog.js";
import {
  balance,
  highestRemainder,
  isLately,
  lastingUnsettled,
  markRequeued,
  minStepSeconds,
  slackOf,
} from "./balance.js";
import { queue } from "./habits.js";
import type { NodeLosses, Total } from "./node-losses.js";
import { reading, rise } from "./reading.js";
import { isFull, type Settings } from "./settings.js";

/** Records when the queue was suddenly emptied, may have been at its limit, or had a message near its TTL. */
export function noteCircumstances(settings: Settings, readyBefore: number, waitBefore: number): void {
  const { time, ready, in: arrivals } = balance;
  const fall = Math.max(readyBefore, balance.stepReady) - ready;
  const unexplainedFall =
    fall - balance.out - Math.max(balance.firstDeliveries, balance.depth - ready - balance.stepUnacked);
  if (unexplainedFall > 0 && unexplainedFall >= (ready + arrivals) / 2 && !isFull(settings, ready, bytes())) {
    const certainFall = unexplainedFall - slackOf(balance.lastFirstDeliveries);
    balance.emptiedBy = Math.max(certainFall, isLately(balance.emptiedTime) ? balance.emptiedBy : 0);
    balance.emptiedTime = time;
  }
  const returned = Math.max(0, balance.unsettled - balance.stepUnsettled);
  if (wouldBeFull(settings, Math.max(ready, balance.stepReady + arrivals + returned))) balance.fullTime = time;
  const oldest = waitBefore * 1.15 + 3 * Math.max(reading.gap, minStepSeconds());
  if (oldest >= settings.messageTtlSeconds) balance.dueTime = time;
}

function bytes(): number {
  return queue.backlog ? backlog.bytes : NaN;
}

/** Whether the current queue would be at its limit with `count` ready messages of the size that it holds now. */
function wouldBeFull(settings: Settings, count: number): boolean {
  const { ready } = balance;
  const size = ready > 0 && bytes() >= 0 ? (bytes() * count) / ready : balance.in > 0 ? Number.MAX_VALUE : 0;
  return isFull(settings, count, size);
}

/**
 * Adds what the last step may have lost to `balance.expirable` and `balance.overflowable`. Call it at the end of the
 * following step, when the counters, the depth and the node's totals all include those losses.
 */
export function notePossibleLosses(settings: Settings, node: NodeLosses): void {
  // The depth may have fallen by deliveries that the counters show only a step later.
  const wasEmptied =
    balance.emptiedTime <= balance.stepTime && balance.emptiedTime > balance.stepTime - balance.stepSeconds;
  if (wasEmptied) balance.emptiedBy = Math.max(0, balance.emptiedBy - slackOf(balance.firstDeliveries));

  const hasTtl = settings.messageTtlSeconds < Infinity;
  const hasLimit = settings.maxLength < Infinity || settings.maxBytes < Infinity;
  if (!hasTtl && !hasLimit) return void (balance.expirable = balance.overflowable = 0);
  markRequeued(newlyRequeued(node));
  const returned = Math.max(0, balance.stepUnsettled) + balance.requeued;
  const highest = highestRemainder() + returned;
  const expirable = hasTtl && Number.isNaN(rise.expired) ? mostExpired(settings, returned, node) : 0;
  const overflowable = isLately(balance.fullTime) ? mostOverflowed(settings, returned, expirable, node) : 0;
  if (expirable > 0) balance.expirableTime = reading.time;
  const nodeOverflowed = settings.refusesWhenFull ? Infinity : node.overflowed.recentRise;
  balance.expirable = Math.min(highest, added(balance.expirable, expirable, node.expired.recentRise));
  balance.overflowable = Math.min(highest, added(balance.overflowable, overflowable, nodeOverflowed));

  // Requeued messages are delivered before new messages, so none is left once a new message has been delivered. If the
  // queue cannot have dropped them, they were rejected after all.
  const gone = balance.firstDeliveries > 0 ? balance.requeued : Math.max(0, balance.requeued - balance.ready);
  if (hasTtl || !settings.refusesWhenFull) balance.requeued -= gone;
  else markRequeued(-gone);
}

/**
 * How many of the messages that became unsettled in the last step were requeued and not rejected. A consumer that stops
 * requeues all its messages at once. That shows as more messages than the node has rejected, or as unacked messages
 * that were not replaced although others were ready.
 */
function newlyRequeued({ rejected, exhausted }: NodeLosses): number {
  const count = lastingUnsettled() - Math.max(0, balance.earlierUnsettled - balance.unsettledHigh);
  if (!(count > 0)) return 0;
  if (count > riseAround(rejected) + (exhausted.isKnown ? riseAround(exhausted) : 0)) return count;
  return balance.stepReady > 0 ? Math.max(0, Math.min(count, balance.earlierUnacked - balance.stepUnacked)) : 0;
}

/** @param returned Messages that consumers may have requeued. Their age is not known, so they may expire at once. */
function mostExpired({ messageTtlSeconds }: Settings, returned: number, node: NodeLosses): number {
  const arrivals = messageTtlSeconds < balance.stepSeconds + minStepSeconds() ? balance.lastIn : 0;
  const waiting = isLately(balance.dueTime) ? balance.earlierReady + arrivals : 0;
  return Math.min(waiting + returned, riseAround(node.expired));
}

/**
 * A queue that is near both its TTL and its limit can overflow only by the messages for which it had no room. If it was
 * not seen full, expiry is taken to have made room first.
 */
function mostOverflowed(settings: Settings, returned: number, expirable: number, node: NodeLosses): number {
  if (settings.refusesWhenFull) return Infinity;
  if (!isLately(balance.dueTime)) return riseAround(node.overflowed);
  const room = settings.maxBytes < Infinity ? 0 : Math.max(0, settings.maxLength - balance.earlierReady);
  const isSeenFull = wouldBeFull(settings, Math.max(balance.stepReady + balance.lastFirstDeliveries, balance.ready));
  const excess = balance.lastIn + returned - room - (isSeenFull ? 0 : expirable);
  return excess > 0 ? Math.min(excess, riseAround(node.overflowed)) : 0;
}

/** How many messages the node has lost, and no queue accounts for, to the causes that have applied to this queue. */
export function confirmedLosses({ refusesWhenFull }: Settings, node: NodeLosses): number {
  return (
    confirmed(balance.expirable, node.expired) +
    confirmed(refusesWhenFull ? 0 : balance.overflowable, node.overflowed) +
    confirmed(lastingUnsettled(), node.rejected)
  );
}

function confirmed(count: number, total: Total): number {
  return count > 0 && total.isKnown ? Math.min(count, total.unassigned) : 0;
}

/**
 * How many of `count` messages that were delivered and have left the queue can be attributed to rejection. The queue's
 * counters are the same for a message that was requeued and then expired or overflowed, so the node's totals decide.
 * Only the node's earlier rejections count, since other queues may yet account for its latest.
 */
export function rejectable(count: number, { refusesWhenFull }: Settings, node: NodeLosses): number {
  const expired = Math.min(balance.expirable, node.expired.unassigned);
  const overflowed = refusesWhenFull ? 0 : Math.min(balance.overflowable, node.overflowed.unassigned);
  const rejected =
    node.rejected.unassignedBy(balance.stepTime) + (node.exhausted.isKnown ? node.exhausted.unassigned : 0);
  return Math.min(count, Math.max(count - expired - overflowed, rejected));
}

/** How much one of the node's totals rose in the last step and in the steps before and after it. */
function riseAround(total: Total): number {
  return total.riseSince(balance.stepTime - 2 * balance.stepSeconds);
}

/** Adds `count` to `known`, but does not raise it above `limit`. */
function added(known: number, count: number, limit: number): number {
  return Math.max(known, Math.min(known + count, limit));
}
