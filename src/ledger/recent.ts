/** What has happened to a queue's messages in the last few minutes. A queue has these records only while something has. */
import { RecordType, type RecordPool } from "./records.js";

/** Amounts are kept for the present period and the one before, so rates cover one to two periods. */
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
const FIELDS = Object.keys(AMOUNTS) as Amount[];

/** The sums over both periods. */
export const recentType = new RecordType({
  ...AMOUNTS,
  /** 1 once something has happened in the present period. */
  isLive: 0,
  earlier: 0,
  /** Sums in which older readings fade, for the rates of the last half minute. */
  currentSeconds: 0,
  currentArrived: 0,
  currentConsumed: 0,
});
export const recent = recentType.cursor;

/** The part of `recent` that belongs to the earlier period. */
export const earlierType = new RecordType(AMOUNTS);
const earlier = earlierType.cursor;

/** How much of a current rate remains after some seconds. */
export function keptShare(seconds: number): number {
  return CURRENT_SECONDS / (CURRENT_SECONDS + seconds);
}

/** @param isUncounted The broker does not count consumption, so it is what the other terms leave. It may then be negative. */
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

/** Adds the time since the last reading to the selected record. Returns false if nothing recent is left in it. */
export function advanceRecent(seconds: number, earlierPool: RecordPool<Amount>): boolean {
  earlierPool.select(recent.earlier);
  if (recent.seconds - earlier.seconds >= PERIOD_SECONDS) {
    if (!recent.isLive) return false;
    recent.earlier ||= earlierPool.add();
    for (const field of FIELDS) earlier[field] = recent[field] -= earlier[field];
    recent.isLive = 0;
  }
  recent.seconds += seconds;
  return true;
}
