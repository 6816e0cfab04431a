/**
 * Compares a queue's counters with its depth after each poll of the broker, and decides why messages left the queue
 * without being counted: by expiry, overflow, rejection or a purge.
 */
import { noteProgress } from "./backlog.js";
import {
  addReading,
  balance,
  bookArrivals,
  bookDepartures,
  bookSettled,
  endStep,
  isLately,
  lastingUnsettled,
  minStepSeconds,
  remainder,
  settleDeliveries,
  settleRemainder,
  startBalance,
} from "./balance.js";
import { confirmedLosses, noteCircumstances, notePossibleLosses, rejectable } from "./causes.js";
import { FLAGS, has, isMeantToBeConsumed, noteArrival, queue } from "./habits.js";
import type { Cause, NodeLosses } from "./node-losses.js";
import type { Pools } from "./pools.js";
import { reading, rise } from "./reading.js";
import { addToCurrent, advanceRecent, recent, recentConsumed } from "./recent.js";
import type { Settings } from "./settings.js";
import { likelyWaitTime, updateWaitTime } from "./wait-time.js";

/** Called when the current queue has lost or refused messages, so that the exported counters can be increased. */
export type LossListener = (cause: Cause | "refused", count: number, isDeadLettered: boolean) => void;

/**
 * When the broker has no total of expired messages to compare with, a queue that is suddenly emptied of up to this many
 * messages is not assumed to have been purged.
 */
const SMALL_FALL = 10;

/**
 * The last few messages of a loss are confirmed only when the queue's traffic pauses. If the queue has not been at its
 * limit or TTL for this long by then, they are added to its counters but not to its rates, which describe the present.
 */
const LATE_SECONDS = 300;

export class Accountant {
  constructor(
    private readonly pools: Pools,
    private readonly node: NodeLosses,
    private readonly onLoss: LossListener,
  ) {}

  /** Handles the first sample of the current queue's counters, or the first sample after the broker reset them. */
  start(settings: Settings, missesArrivals: boolean): void {
    this.pools.closeBalance();
    queue.flags &= ~FLAGS.atRest;
    if (reading.depth === 0) return;
    this.#open(reading.time, reading.depth, reading.unacked, settings);
    if (missesArrivals) balance.missesArrivals = 1;
    balance.progressMark = reading.progressMark;
    this.#noteWhatIsCounted();
    this.#updateWaitTime(settings);
  }

  /** Handles each later sample of the current queue's counters, which can be compared with the previous sample. */
  continue(settings: Settings): void {
    const countedLosses = (rise.expired || 0) + (rise.exhausted || 0) + (rise.overflowed || 0) + (rise.deleted || 0);
    const hasTraffic = rise.published > 0 || rise.consumed > 0 || rise.delivered > 0 || rise.refused > 0;
    const depthChange = reading.depth - balance.depth;
    const hasChanged = hasTraffic || countedLosses > 0 || depthChange !== 0;
    if (!queue.balance) {
      if (!hasChanged && reading.gap >= minStepSeconds()) queue.flags |= FLAGS.atRest;
      if (!hasChanged) return;
      this.#open(reading.time - reading.gap, 0, 0, settings);
      queue.flags &= ~FLAGS.atRest;
    }
    this.#advanceRecent(hasChanged || (rise.polls > 0 && reading.depth > 0));
    const arrivedBefore = recent.arrived;
    const consumedBefore = recentConsumed(balance.missesConsumption === 1);
    if (hasChanged) {
      balance.changeTime = reading.time;
      queue.lastActive = Math.max(queue.lastActive, reading.time);
      this.#addToRecent(depthChange);
    }
    if (rise.published > 0 || depthChange > 0) noteArrival(reading.time);

    const readyBefore = balance.ready;
    const waitBefore = settings.messageTtlSeconds < Infinity ? likelyWaitTime(this.pools.arrivals) : 0;
    addReading(countedLosses);
    this.#noteWhatIsCounted();
    noteCircumstances(settings, readyBefore, waitBefore);
    this.#noteProgress();
    const endsStep = reading.time - balance.stepTime >= minStepSeconds();
    // A stream keeps messages after they are read, and may have many readers, so its depth cannot reveal lost messages.
    if (endsStep && settings.keeps !== "stream") this.#settle(settings);
    this.#updateWaitTime(settings);
    if (endsStep) endStep();
    if (balance.recent) {
      const consumed = recentConsumed(balance.missesConsumption === 1) - consumedBefore;
      addToCurrent(reading.gap, recent.arrived - arrivedBefore, consumed);
    }
    if (balance.depth > 0 || balance.recent) return;
    this.pools.closeBalance();
    queue.flags |= FLAGS.atRest;
  }

  #open(time: number, depth: number, unacked: number, settings: Settings): void {
    queue.balance = this.pools.balances.add();
    startBalance(time, depth, unacked, reading.delay === 0 || has(FLAGS.atRest));
    // RabbitMQ, which includes refused publishes in its publish counter, counts only what channels publish. The counter
    // therefore misses messages that are dead-lettered into the queue.
    if (settings.isDeadLetterTarget && reading.publishedIncludesRefused) balance.missesArrivals = 1;
  }

  #advanceRecent(isLive: boolean): void {
    const { pools } = this;
    if (balance.recent && !advanceRecent(reading.gap, pools.earlier)) pools.closeRecent();
    if (isLive) this.#markRecent();
    if (isLive) recent.polls += rise.polls || 0;
  }

  #markRecent(): void {
    if (!balance.recent) {
      balance.recent = this.pools.recents.add();
      recent.seconds = reading.gap;
    }
    recent.isLive = 1;
  }

  #addToRecent(depthChange: number): void {
    recent.arrived += rise.published || 0;
    recent.consumed += rise.consumed || 0;
    recent.delivered += rise.delivered || 0;
    recent.redelivered += rise.redelivered || 0;
    recent.rejections += rise.rejected || 0;
    recent.unexplained += rise.deleted || 0;
    recent.depthChange += depthChange;
    if (rise.refused > 0) this.#record("refused", rise.refused, false);
    if (!(rise.expired > 0 || rise.exhausted > 0 || rise.overflowed > 0)) return;
    let deadLettered = rise.deadLettered || 0;
    for (const cause of ["exhausted", "expired", "overflowed"] as const) {
      const moved = Math.min(deadLettered, rise[cause] || 0);
      deadLettered -= moved;
      this.#record(cause, moved, true);
      this.#record(cause, (rise[cause] || 0) - moved, false);
    }
  }

  #noteWhatIsCounted(): void {
    if (Number.isNaN(rise.published)) balance.missesArrivals = 1;
    const misses = reading.hasUncountedConsumers || Number.isNaN(rise.consumed);
    const remainderShows = !reading.hasUncountedConsumers && rise.published >= 0 && rise.expired >= 0;
    const showsProgress = !misses || remainderShows || !Number.isNaN(reading.progressMark);
    if (showsProgress && !balance.showsProgress) balance.showsProgressSince = balance.time;
    balance.missesConsumption = Number(misses);
    balance.showsProgress = Number(showsProgress);
  }

  #noteProgress(): void {
    let hasProgressed = rise.consumed > 0;
    if (!Number.isNaN(reading.progressMark)) {
      hasProgressed ||= reading.progressMark !== balance.progressMark && !Number.isNaN(balance.progressMark);
    } else if (balance.missesConsumption)
      hasProgressed ||= remainder() > balance.peakRemainder && queue.consumers !== 0;
    balance.progressMark = reading.progressMark;
    balance.peakRemainder = Math.max(balance.peakRemainder, remainder());
    if (hasProgressed) this.#progress();
  }

  #progress(): void {
    queue.flags |= rise.polls > 0 && queue.consumers <= 0 ? FLAGS.polled : FLAGS.consumed;
    balance.progressTime = reading.time;
    noteProgress(reading.time, minStepSeconds() + reading.gap);
  }

  #settle(settings: Settings): void {
    const countsDeliveries = rise.delivered >= 0 && rise.redelivered >= 0 && !balance.missesConsumption;
    notePossibleLosses(settings, this.node);
    if (countsDeliveries) this.#settleDeliveries(settings);

    let missing = settleRemainder(balance.missesConsumption ? 0 : confirmedLosses(settings, this.node));
    if (missing < 0) {
      bookArrivals(-missing);
      this.#markRecent();
      recent.arrived -= missing;
      // A few uncounted arrivals may only correct a loss that was recorded twice. The publish counter is taken to be
      // incomplete only when they exceed 5% of all arrivals.
      if ((balance.uncounted -= missing) > balance.arrived / 20) balance.missesArrivals = 1;
      return noteArrival(reading.time);
    }
    if (missing === 0) return;
    this.#markRecent();
    missing -= this.#bookUncountedConsumption(missing);
    const reject = (count: number): void => {
      const rejected = countsDeliveries ? this.#bookRejections(Math.min(missing, count), settings) : 0;
      bookSettled(rejected);
      missing -= rejected;
    };
    reject(rejectable(Math.min(missing, lastingUnsettled()), settings, this.node));
    missing -= this.#bookHeadLoss(missing, settings);
    reject(Math.max(balance.unsettled, balance.stepUnsettled) - balance.unsettledLow);
    if (missing > 0) this.#bookRest(missing, settings);
  }

  /** Records the rejections that the delivery counters show, which may be before the depth confirms them. */
  #settleDeliveries(settings: Settings): void {
    const { isKnown, unassigned } = this.node.rejected;
    let gone = settleDeliveries(isKnown ? unassigned : 0);
    if (gone === 0) return;
    // A message that was recorded as lost to another cause may still be unsettled. Where that can have happened, the
    // message must also be missing from the depth, or it would be recorded twice.
    if ((settings.refusesWhenFull || balance.lossTime > -Infinity) && !balance.missesArrivals)
      gone = Math.min(gone, Math.min(remainder(), balance.stepRemainder) - balance.low);
    this.#bookRejections(rejectable(gone, settings, this.node), settings);
  }

  /**
   * Records messages that left the queue uncounted as consumed, if they may have gone to a consumer that the broker
   * does not count. Returns how many were recorded.
   */
  #bookUncountedConsumption(missing: number): number {
    if (
      balance.missesConsumption &&
      (Number.isNaN(balance.progressMark) || rise.expired >= 0 || isLately(balance.progressTime))
    ) {
      bookDepartures(missing);
      return missing;
    }
    // LavinMQ counts a `basic.get` without acknowledgement even if the queue is empty, so such fetches are left out of
    // the `consumed` counter and are inferred here.
    const fetched = recent.delivered > 0 || balance.lastOut > 0 ? 0 : Math.min(missing, recent.polls - recent.consumed);
    if (!(fetched > 0)) return 0;
    bookDepartures(fetched);
    recent.consumed += fetched;
    queue.flags |= FLAGS.polled;
    this.#progress();
    return fetched;
  }

  /**
   * Records deliveries that were neither acknowledged nor requeued as rejected, or as having reached the delivery
   * limit. Returns how many were recorded, which is at most what the broker's own totals allow.
   */
  #bookRejections(count: number, settings: Settings): number {
    const { node } = this;
    const possible =
      rise.rejected >= 0 ? Math.min(count, recent.rejections - recent.rejected - recent.exhausted) : count;
    if (!(possible > 0)) return 0;
    // A message reaches the delivery limit only after `limit` redeliveries, so the redelivery count caps how many can
    // have reached it.
    const limit = settings.deliveryLimit;
    const byRedeliveries = limit === 0 ? Infinity : Math.ceil(recent.redelivered / limit) - recent.exhausted;
    const isProven = node.exhausted.isKnown || recent.redelivered >= limit;
    const exhausted = isProven ? Math.max(0, Math.min(possible, byRedeliveries, node.exhausted.recentRise)) : 0;
    const rejected = Math.min(possible - exhausted, node.rejected.recentRise);
    const isDeadLettered = settings.deadLetterTarget === "present";
    bookDepartures(exhausted + rejected);
    this.#record("exhausted", exhausted, isDeadLettered);
    this.#record("rejected", rejected, isDeadLettered);
    return exhausted + rejected;
  }

  /**
   * Attributes missing messages to the queue's limit and TTL, as far as these can have taken them. Returns how many
   * were attributed.
   */
  #bookHeadLoss(missing: number, settings: Settings): number {
    const isDeadLettered = settings.deadLetterTarget === "present";
    const isUncounted = settings.refusesWhenFull ? reading.publishedIncludesRefused : Number.isNaN(rise.overflowed);
    // A length limit only keeps the depth from rising, so overflow cannot explain the messages by which the depth fell.
    const fallen = isLately(balance.emptiedTime) ? Math.min(missing, balance.emptiedBy) : 0;
    const overflowed = isUncounted ? Math.min(balance.overflowable, missing - fallen) : 0;
    const expired = Math.min(balance.expirable, missing - overflowed);
    balance.overflowable -= overflowed;
    balance.expirable -= expired;
    balance.emptiedBy -= Math.min(fallen, expired);
    const refused = settings.refusesWhenFull ? overflowed : 0;
    const wasFullLongAgo = reading.time - balance.fullTime > LATE_SECONDS;
    bookArrivals(-refused);
    if (!wasFullLongAgo) recent.arrived = Math.max(0, recent.arrived - refused);
    this.#record("refused", refused, false, wasFullLongAgo);
    this.#record("overflowed", overflowed - refused, isDeadLettered, wasFullLongAgo);
    this.#record("expired", expired, isDeadLettered, reading.time - balance.expirableTime > LATE_SECONDS);
    this.#bookUndelivered(overflowed - refused + expired);
    return overflowed + expired;
  }

  /** Records messages that the queue's settings do not explain, as expired if they may have, or as unexplained. */
  #bookRest(missing: number, settings: Settings): void {
    const wasEmptied = isLately(balance.emptiedTime);
    const mayExpire = Number.isNaN(rise.expired) && this.#mayExpireEarly(settings, wasEmptied, missing);
    const expired = mayExpire ? Math.min(missing, this.node.expired.unassigned) : 0;
    this.#record("expired", expired, settings.deadLetterTarget === "present");
    recent.unexplained += missing - expired;
    if (wasEmptied) balance.emptiedBy -= Math.min(missing, balance.emptiedBy);
    this.#bookUndelivered(missing);
  }

  #bookUndelivered(count: number): void {
    bookDepartures(count);
    if (count > 0) balance.lossTime = reading.time;
  }

  /** Whether missing messages may have expired, although no message is known to have reached the queue's own TTL. */
  #mayExpireEarly({ messageTtlSeconds, deadLetterTarget }: Settings, wasEmptied: boolean, missing: number): boolean {
    const { expired } = this.node;
    if (messageTtlSeconds < Infinity && (balance.isWaitFromStart || balance.isBlind) && !wasEmptied) return true;
    // Publishers may give each message a TTL of its own. Expiry then looks like a purge, or like late statistics.
    if (wasEmptied && messageTtlSeconds < Infinity) return false;
    if (wasEmptied && expired.isKnown) return expired.largestRise(isLately) >= Math.max(missing, balance.emptiedBy) / 2;
    if (wasEmptied) return deadLetterTarget !== "none" && !isMeantToBeConsumed() && balance.emptiedBy <= SMALL_FALL;
    if (expired.isKnown) return isLately(expired.lastRise) && (balance.stepReady > 0 || queue.consumers === 0);
    return reading.delay === 0 || (queue.consumers === 0 && !isMeantToBeConsumed());
  }

  #record(cause: Cause | "refused", count: number, isDeadLettered: boolean, isLate = false): void {
    if (!(count > 0)) return;
    this.onLoss(cause, count, isDeadLettered);
    if (isLate) return;
    this.#markRecent();
    recent[cause] += count;
    if (isDeadLettered) recent.deadLettered += count;
    else if (cause !== "expired" && cause !== "refused") recent.discarded += count;
    if (cause !== "refused") this.node[cause].noteAssigned(count, reading.time);
    if (cause === "expired" && queue.consumers === 0) queue.flags |= FLAGS.expires;
  }

  #updateWaitTime(settings: Settings): void {
    const { node } = this;
    const isNearLimit = isLately(balance.fullTime);
    const mayBeDue =
      isLately(balance.dueTime) || (balance.isWaitFromStart === 1 && settings.messageTtlSeconds < Infinity);
    const mayExpire = mayBeDue && Number.isNaN(rise.expired);
    const mayDrop = isNearLimit && !settings.refusesWhenFull && node.overflowed.recentRise > 0;
    const isConsumedUnseen =
      balance.missesConsumption === 1 &&
      (Number.isNaN(balance.progressMark) ? queue.consumers !== 0 : isLately(balance.progressTime));
    const hasUnknownSettings = !reading.knowsSettings && node.expired.recentRise + node.overflowed.recentRise > 0;
    const mayBeLosing = mayExpire || mayDrop || isConsumedUnseen || isLately(balance.lossTime);
    const hasTtl = settings.messageTtlSeconds < Infinity && node.expired.recentRise > 0;
    // When both arrivals and departures are uncounted, the age of the oldest message is unknown. Expiry must then be
    // assumed for as long as the queue has a TTL and the node reports expired messages.
    const staysBlind = balance.isBlind === 1 && hasTtl;
    balance.isBlind = Number(
      balance.missesArrivals === 1 &&
        ((mayExpire && hasTtl) || staysBlind || mayDrop || isConsumedUnseen || hasUnknownSettings),
    );
    const mayBeRefusing = isNearLimit && settings.refusesWhenFull && reading.publishedIncludesRefused;
    updateWaitTime(this.pools.arrivals, settings, mayBeRefusing, mayBeLosing);
  }
}
