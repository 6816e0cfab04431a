/**
 * Computes one queue's statistics, such as its rates and the age of its oldest message, from the state stored for it.
 */
import type { Labels } from "../model/metric.js";
import { backlog, backlogGrowth, growthRate, isGrowing, unattendedTime } from "./backlog.js";
import { balance, isLately, remainder } from "./balance.js";
import { CONCERNS } from "./concerns.js";
import { hasCounter } from "./counters.js";
import type { QueueFigures, QueueLimits, Terms, Usage } from "./figures.js";
import { consumeAllowance, FLAGS, has, isMeantToBeConsumed, queue, silenceAllowance } from "./habits.js";
import { CAUSES, type Cause } from "./node-losses.js";
import type { QueueTable } from "./queue-table.js";
import { recent, recentConsumed } from "./recent.js";
import { isFull, type Settings } from "./settings.js";

/** A queue with a TTL longer than this is a delay queue only if its messages expire or it receives dead letters. */
const MAX_PRESUMED_DELAY_SECONDS = 3600;
/** A waiting time computed from counters older than this is not trusted if the queue's depth has fallen since. */
const MAX_WAIT_AGE_SECONDS = 90;
/**
 * If a queue's depth falls this long after its counters last changed, the broker has stopped updating those counters.
 */
const FROZEN_SECONDS = 30;

/** Why a queue's messages wait by design, and not for lack of a consumer. */
export type Holding = "stream" | "internal" | "standby" | "delay" | "dead-letter" | "polled" | "batch";

export class Queue implements QueueFigures {
  constructor(
    readonly queues: QueueTable,
    public id: number,
  ) {}

  get labels(): Labels {
    return this.queues.table.labelSets.cachedLabels(this.id);
  }

  get depth(): number {
    this.#select();
    return backlog.depth;
  }

  get ready(): number {
    this.#select();
    return backlog.ready;
  }

  get unacked(): number {
    this.#select();
    return backlog.unacked;
  }

  get consumers(): number {
    this.#select();
    return queue.consumers < 0 ? NaN : queue.consumers;
  }

  get settings(): Settings {
    this.#select();
    return this.queues.settings;
  }

  get limits(): QueueLimits | undefined {
    this.#select();
    return this.queues.knowsSettings ? this.queues.settings : undefined;
  }

  rate(term: keyof Terms): number {
    const rate = this.bookedRate(term);
    return rate === 0 && this.#mayBeUnbooked(term) ? NaN : rate;
  }

  /**
   * Messages per second over the last few minutes. Unlike `rate`, it gives 0 and not NaN for a loss that is suspected
   * but not yet confirmed. The checks use this method, since they alert only on confirmed losses.
   */
  bookedRate(term: keyof Terms): number {
    const count = this.recentCount(term);
    return count > 0 ? count / recent.seconds : count;
  }

  /** How many messages arrived, were consumed, expired and so on (chosen by `term`) in the last few minutes. */
  recentCount(term: keyof Terms): number {
    this.#select();
    if (!this.#knows(term)) return NaN;
    return term === "consumed"
      ? Math.max(recent.consumed, recentConsumed(balance.missesConsumption === 1))
      : Math.max(0, recent[term]);
  }

  #knows(term: keyof Terms): boolean {
    if (!this.queues.hasFreshCounters) return false;
    // A rate needs at least two samples of the counters.
    if (queue.balance ? balance.time === balance.openTime : !has(FLAGS.atRest)) return false;
    const { settings } = this.queues;
    switch (term) {
      case "delivered":
      case "redelivered":
        return hasCounter(term) && !(balance.missesConsumption && hasCounter("consumed"));
      case "consumed":
        return (hasCounter("consumed") && !balance.missesConsumption) || (hasCounter("published") && !balance.isBlind);
      case "refused": {
        const mayRefuse = settings.refusesWhenFull && this.isFull;
        return hasCounter("refused") || !mayRefuse || recent.refused > 0;
      }
      case "rejected":
      case "exhausted":
        return hasCounter("exhausted") || !balance.missesConsumption;
      case "arrived":
        return hasCounter("published") && !balance.isBlind;
      default:
        // Losses that have been found are certain, even if there may be more.
        return (hasCounter("published") && !balance.isBlind) || recent[term] > 0;
    }
  }

  /**
   * Whether the queue may be losing messages in the way that `term` names, such as by expiry, although too few are
   * missing so far to rule out delayed statistics as the cause.
   */
  #mayBeUnbooked(term: keyof Terms): boolean {
    if (!queue.balance) return false;
    const hasTarget = this.queues.settings.deadLetterTarget === "present";
    return CAUSES.some((cause) => {
      const isPartOfTerm =
        cause === term || (hasTarget ? term === "deadLettered" : term === "discarded" && cause !== "expired");
      return isPartOfTerm && this.queues.context.node[cause].unassigned > 0 && this.#isSuspectedOf(cause);
    });
  }

  #isSuspectedOf(cause: Cause): boolean {
    const { deliveryLimit, refusesWhenFull } = this.queues.settings;
    const hasSurplus = remainder() > balance.low;
    const hasUnsettled = balance.minUnsettled === Infinity || balance.unsettled > balance.minUnsettled;
    switch (cause) {
      case "expired":
        return !hasCounter(cause) && hasSurplus && balance.ready > 0 && isLately(balance.dueTime);
      case "overflowed":
        return !hasCounter(cause) && hasSurplus && !refusesWhenFull && isLately(balance.fullTime);
      case "rejected":
        return !hasCounter(cause) && hasUnsettled && recent.delivered > 0;
      case "exhausted":
        return !hasCounter(cause) && hasUnsettled && recent.redelivered >= deliveryLimit;
    }
  }

  currentRate(term: keyof Terms): number {
    const rate = this.rate(term);
    if (!(rate > 0)) return rate;
    if (term !== "arrived" && term !== "consumed") return rate;
    const current = (term === "arrived" ? recent.currentArrived : recent.currentConsumed) / recent.currentSeconds;
    return current > rate / 50 ? current : 0;
  }

  get currentGrowthRate(): number {
    this.#select();
    return queue.backlog ? backlog.currentGrowth : 0;
  }

  /** How many seconds before the current collection the queue's counters were last read. */
  get readingAge(): number {
    this.#select();
    return this.queues.context.now - (queue.balance ? balance.time : queue.readTime || NaN);
  }

  /** For how many seconds the queue has been seen to hold messages without a break. */
  get backlogTime(): number {
    this.#select();
    return backlog.time - backlog.startTime;
  }

  /**
   * Whether the queue's oldest message was there before the gateway began to watch, so that `waitTime` may be far too
   * low.
   */
  get mayHaveWaitedLonger(): boolean {
    this.#select();
    return queue.backlog !== 0 && backlog.ready > 0 && balance.isWaitFromStart === 1;
  }

  /** Whether the queue holds messages by design, as a stream or a delay queue does, so that no depth is a problem. */
  get keepsByDesign(): boolean {
    return (this.queues.concerns[this.id]! & CONCERNS.keeps) !== 0;
  }

  get growthRate(): number {
    this.#select();
    return queue.backlog ? growthRate() : 0;
  }

  /**
   * By how much even the queue's lowest depth has risen in 15 minutes. NaN until the queue has held messages for that
   * long.
   */
  get backlogGrowth(): number {
    this.#select();
    return queue.backlog ? backlogGrowth() : 0;
  }

  get waitTime(): number {
    this.#select();
    if (!queue.backlog || backlog.ready === 0) return 0;
    if (backlog.oldestAge >= 0) return backlog.oldestAge;
    const { queues } = this;
    if (queues.settings.keeps === "stream" || !queues.hasFreshCounters) return NaN;
    if (backlog.lastFall > balance.time && queue.balance && backlog.time - balance.time > MAX_WAIT_AGE_SECONDS)
      return NaN;
    if (!(backlog.ready < balance.ready && balance.waitTime > 0)) return balance.waitTime;
    // Fewer messages are ready now than when the counters were last read, so the oldest messages have left since.
    const { arrivals } = queues.pools;
    const arrival = arrivals.timeOf(balance.checkpoints, arrivals.newestCount(balance.checkpoints) - backlog.ready + 1);
    return Math.max(0, Math.min(balance.waitTime, backlog.time - arrival));
  }

  get isFull(): boolean {
    this.#select();
    return queue.backlog !== 0 && isFull(this.queues.settings, backlog.ready, backlog.bytes);
  }

  /**
   * Whether the queue is refusing publishes. Where the broker does not count refusals, a queue that is set to refuse
   * when full is assumed to do so at its limit.
   */
  get isRefusing(): boolean {
    const refused = this.recentCount("refused");
    if (this.queues.hasFreshCounters && hasCounter("refused")) return refused > 0;
    const { refusesWhenFull, maxLength, maxBytes } = this.queues.settings;
    if (!refusesWhenFull || !queue.backlog) return refused > 0;
    // Each delivery makes room for one message, until the next publish takes it.
    const room = Math.min(0.05 * maxLength, this.rate("consumed") || 0);
    return refused > 0 || backlog.ready >= maxLength - Math.ceil(room) || (maxBytes < Infinity && this.isFull);
  }

  /** Whether the broker counts the queue's refusals, but that counter has not been read lately. */
  get hasStaleRefusals(): boolean {
    this.#select();
    return hasCounter("refused") && !this.queues.hasFreshCounters;
  }

  get fillTime(): number {
    this.#select();
    const { maxLength, maxBytes, messageTtlSeconds } = this.queues.settings;
    if (!queue.backlog || (maxLength === Infinity && maxBytes === Infinity))
      return this.queues.knowsSettings ? Infinity : NaN;
    // The growth rate over several minutes is steadier, but the short-term rate is used when it is much higher, so that
    // a sudden flood is not hidden.
    const rate = Math.max(growthRate(), backlog.currentGrowth / 1.5);
    const isDraining = backlog.currentGrowth < 0 && backlog.depth < 0.98 * backlog.peak;
    if (!isGrowing() || isDraining || !(rate > 0)) return Infinity;
    const roomByBytes = backlog.bytes > 0 ? ((maxBytes - backlog.bytes) * backlog.depth) / backlog.bytes : Infinity;
    // Unacked messages do not count against the length limit, and a consumer without a prefetch limit takes them all.
    if (backlog.ready === 0 && maxLength < Infinity) return Infinity;
    const room = Math.min(maxLength - backlog.ready, roomByBytes);
    if (room <= 0) return Infinity;
    // The queue stops growing when it holds all that arrives within its TTL.
    const arrivalRate = Math.max(rate, recent.arrived / recent.seconds || 0);
    if (arrivalRate * messageTtlSeconds < backlog.ready + room) return Infinity;
    const nextRun = queue.consumers === 0 ? queue.usualConsumeGap - unattendedTime(backlog.time) : 0;
    return room / rate > nextRun && nextRun > 0 ? Infinity : room / rate;
  }

  get drainTime(): number {
    this.#select();
    if (!queue.backlog) return 0;
    const rate = growthRate();
    // A queue whose depth fluctuates around its length limit is not draining, even if the depth has just fallen.
    return Number.isNaN(rate) ? NaN : rate < 0 && !this.isFull ? backlog.depth / -rate : Infinity;
  }

  /**
   * For how many seconds the queue has been seen to hold messages with none consumed. NaN if its counters cannot show
   * consumption.
   */
  get stuckTime(): number {
    this.#select();
    if (!queue.backlog) return 0;
    if (!this.queues.hasFreshCounters) return NaN;
    if (!queue.balance) return backlog.stillSince < queue.readTime - FROZEN_SECONDS ? NaN : 0;
    if (!balance.showsProgress || backlog.lastFall > balance.changeTime + FROZEN_SECONDS) return NaN;
    return Math.max(0, balance.time - Math.max(backlog.stillSince, balance.showsProgressSince));
  }

  /**
   * For how many seconds the queue's depth has not fallen. For a queue without counters, this is the only sign that it
   * is stuck.
   */
  get timeWithoutFall(): number {
    this.#select();
    return queue.backlog ? backlog.time - Math.max(backlog.stillSince, backlog.lastFall) : 0;
  }

  /**
   * Whether the gateway has seen the queue empty or being consumed from. False if the queue may already have been stuck
   * when it was first seen.
   */
  get hasMoved(): boolean {
    this.#select();
    return !queue.backlog || (!backlog.mayBeOlder && backlog.stillSince + 1 >= balance.showsProgressSince);
  }

  /** Whether, since the gateway started, the queue has had a consumer or a message has been fetched from it. */
  get wasServed(): boolean {
    this.#select();
    return queue.consumers > 0 || queue.servedTime > this.queues.watchedSince;
  }

  /** For how many seconds no message has arrived in the queue. NaN if its counters cannot show arrivals. */
  get silentTime(): number {
    this.#select();
    const isCounted = this.queues.hasFreshCounters && hasCounter("published") && !balance.isBlind;
    return isCounted ? Math.max(0, queue.readTime - queue.lastArrival) : NaN;
  }

  /**
   * After how many seconds without an arrival the queue is unusually quiet. NaN if its arrivals are not regular, or no
   * client waits for its messages.
   */
  get silenceAllowance(): number {
    this.#select();
    const { keeps, isDeadLetterTarget } = this.queues.settings;
    const isAwaited = queue.consumers > 0 || (queue.usualConsumeGap > 0 && has(FLAGS.polled));
    // It is good news when nothing arrives in a dead-letter queue. A work queue also receives dead letters, from its
    // retry queue, but is told apart by having a dead-letter exchange of its own.
    const isDeadLetterQueue = isDeadLetterTarget && this.queues.settings.deadLetterTarget === "none";
    return isAwaited && !isDeadLetterQueue && (!keeps || keeps === "stream") ? silenceAllowance() : NaN;
  }

  get hasSeenArrival(): boolean {
    this.#select();
    return has(FLAGS.arrivalSeen);
  }

  get isMeantToBeConsumed(): boolean {
    this.#select();
    return isMeantToBeConsumed() && !this.queues.settings.keeps;
  }

  get usage(): Usage {
    this.#select();
    const { keeps, isDeadLetterTarget, deadLetterTarget } = this.queues.settings;
    if (keeps) return keeps;
    if (queue.consumers > 0) return "consumed";
    if (deadLetterTarget === "present" && !isMeantToBeConsumed() && this.#isDelay()) return "delay";
    if (queue.usualConsumeGap > 0) return has(FLAGS.polled) ? "polled" : "batch";
    if (isDeadLetterTarget && deadLetterTarget === "none" && !has(FLAGS.attended)) return "dead-letter";
    return isMeantToBeConsumed() ? "consumed" : "unknown";
  }

  /**
   * Tells a delay queue from a work queue. A delay queue dead-letters its messages to a queue that is in use, whereas a
   * work queue dead-letters to a queue where they stay.
   */
  #isDelay(): boolean {
    const { queues } = this;
    const targets = queues.deadLetterTargets();
    // A dead-letter destination that is unknown, or is on another node, is assumed to be in use.
    let isTargetConsumed = targets.length === 0;
    let isTargetRelay = false;
    for (const id of targets) {
      if (queues.has(id)) queues.selectRecord(id);
      isTargetConsumed ||= !queues.has(id) || isMeantToBeConsumed();
      isTargetRelay ||= queues.has(id) && queues.settings.deadLetterTarget === "present";
    }
    this.#select();
    const { messageTtlSeconds, isDeadLetterTarget } = queues.settings;
    if (!isTargetConsumed && !isTargetRelay) return false;
    if (has(FLAGS.expires) || messageTtlSeconds <= MAX_PRESUMED_DELAY_SECONDS) return true;
    return isDeadLetterTarget && messageTtlSeconds < Infinity;
  }

  /**
   * Why it is normal for the queue to hold messages now, for example because it is a delay queue. Undefined if there is
   * no such reason.
   */
  get holding(): Holding | undefined {
    const { usage } = this;
    if (usage === "consumed" || usage === "unknown") return undefined;
    if (usage === "dead-letter") return isGrowing() && backlog.lastPeak - backlog.riseStart >= 20 ? undefined : usage;
    if (usage !== "polled" && usage !== "batch") return usage;
    // The wait is measured only up to the last sample of the counters, since a client may have polled the queue after
    // that.
    return unattendedTime(Math.min(backlog.time, queue.readTime || Infinity)) <= consumeAllowance() ? usage : undefined;
  }

  get usualArrivalGap(): number {
    this.#select();
    return Number.isNaN(silenceAllowance()) ? NaN : queue.usualArrivalGap;
  }

  get usualConsumeGap(): number {
    this.#select();
    return queue.usualConsumeGap || NaN;
  }

  get idleTime(): number {
    this.#select();
    if (queue.consumers > 0) return 0;
    return queue.readTime !== 0 && hasCounter("published") ? Math.max(0, queue.readTime - queue.lastActive) : NaN;
  }

  /** For how many seconds, since it last started, the gateway has seen this node's queues without a break. */
  get watchedTime(): number {
    return this.queues.context.now - this.queues.watchedSince;
  }

  get observedTime(): number {
    this.#select();
    return Math.max(0, this.queues.context.now - queue.firstSeen);
  }

  #select(): void {
    this.queues.select(this.id);
  }
}
