/**
 * Counts how many messages arrived in a queue, were consumed, expired and so on in the last few minutes. An idle queue
 * has no such record.
 */
import { RecordType, type RecordPool } from "./records.js";

/**
 * Message counts are kept for the current period of this length and the previous one, so rates cover one to two
 * periods.
 */
const PERIOD_SECONDS = 150;

const CURRENT_SECONDS = 12;

const AMOUNTS = {
  seconds: 0,
  arrived: 0,
  consumed: 0,
  expired: 0,
  overflowed: 0,
  rejected: 0,
  exhausted: 0,
  unexplained: 0,
  deadLettered: 0,
  discarded: 0,
  refused: 0,
  delivered: 0,
  redelivered: 0,
  polls: 0,
  /** Rejections as the broker counts them, requeues included. */
  rejections: 0,
  depthChange: 0,
};

export type Amount = keyof typeof AMOUNTS;

/** A queue's message counts, summed over the current 150-second period and the previous one. */
export const recentType = new RecordType({
  ...AMOUNTS,
  /** 1 once the queue has had any activity in the current 150-second period. */
  isLive: 0,
  earlier: 0,
  /** Exponentially decaying sums, which give the arrival and consumption rates of about the last half minute. */
  currentSeconds: 0,
  currentArrived: 0,
  currentConsumed: 0,
});
export const recent = recentType.cursor;

/**
 * A queue's message counts for the previous period alone. They are subtracted from `recent` when that period drops out.
 */
export const earlierType = new RecordType(AMOUNTS);
const earlier = earlierType.cursor;

/** The decay factor of the moving averages: the weight that the old value keeps after `seconds` have passed. */
export function keptShare(seconds: number): number {
  return CURRENT_SECONDS / (CURRENT_SECONDS + seconds);
}

/**
 * How many messages were consumed in the last few minutes. If the broker does not count consumption (`isUncounted`),
 * the result is arrivals minus losses and growth in depth, and may be negative.
 */
export function recentConsumed(isUncounted: boolean): number {
  if (!isUncounted) return recent.consumed;
  const lost = recent.expired + recent.overflowed + recent.rejected + recent.exhausted + recent.unexplained;
  return recent.arrived - recent.depthChange - lost;
}

export function addToCurrent(seconds: number, arrived: number, consumed: number): void {
  const kept = keptShare(seconds);
  recent.currentSeconds = kept * recent.currentSeconds + seconds;
  recent.currentArrived = kept * recent.currentArrived + arrived;
  recent.currentConsumed = kept * recent.currentConsumed + consumed;
}

/**
 * Moves the window of the current queue's recent message counts forward by `seconds`. Returns false if the queue has
 * been idle for a whole period, so that the counts can be freed.
 */
export function advanceRecent(seconds: number, earlierPool: RecordPool<Amount>): boolean {
  earlierPool.select(recent.earlier);
  if (recent.seconds - earlier.seconds >= PERIOD_SECONDS) {
    if (!recent.isLive) return false;
    recent.earlier ||= earlierPool.add();
    // Both records start with the fields of `AMOUNTS`.
    for (let at = 0; at < earlierType.width; at++) {
      const latest = recentType.get(at) - earlierType.get(at);
      recentType.set(at, latest);
      earlierType.set(at, latest);
    }
    recent.isLive = 0;
  }
  recent.seconds += seconds;
  return true;
}
