/** The recent course of a queue's depth. A queue has this record only while it holds messages. */
import { FLAGS, has, noteConsumeGap, queue } from "./habits.js";
import { keptShare } from "./recent.js";
import { RecordType } from "./records.js";

/** `backlogGrowth` is measured from one span of this length to the next. */
export const GROWTH_SPAN_SECONDS = 900;
/** `growthRate` is taken over one to two periods of this length. */
const RATE_SECONDS = 150;
/** A queue that has set no new peak for this long has stopped growing. */
const MAX_PAUSE_SECONDS = 300;

export const backlogType = new RecordType({
  startTime: 0,
  time: 0,
  depth: 0,
  ready: NaN,
  unacked: NaN,
  /** The bytes that count against the queue's limit. */
  bytes: NaN,
  /** The age of the oldest message, where the broker tells it. */
  oldestAge: NaN,
  /** When a message was last consumed, or else when the backlog was first seen. */
  stillSince: 0,
  /** 1 if the backlog may have stood still since before `stillSince`. */
  mayBeOlder: 0,
  lastFall: -Infinity,
  currentGrowth: NaN,
  /** The two depths from which `growthRate` is taken: the one in use, and the one that will replace it. */
  rateFromTime: 0,
  rateFromDepth: 0,
  rateNextTime: 0,
  rateNextDepth: 0,
  /** The highest depth of the present rise, when that rise began, and when the depth last set a peak. */
  peak: 0,
  riseStart: NaN,
  lastPeak: NaN,
  /** The start of the present span, its first and lowest depth, and the start and first depth of the span before. */
  spanStart: 0,
  spanFirst: 0,
  spanLowest: 0,
  earlierStart: NaN,
  earlierFirst: NaN,
});
export const backlog = backlogType.cursor;

/** Fills a new record. */
export function startBacklog(depth: number, now: number, mayBeOlder: boolean): void {
  backlog.startTime = now;
  backlog.time = backlog.stillSince = backlog.rateFromTime = backlog.rateNextTime = backlog.spanStart = now;
  backlog.depth = backlog.rateFromDepth = backlog.rateNextDepth = backlog.peak = depth;
  backlog.spanFirst = backlog.spanLowest = depth;
  backlog.mayBeOlder = Number(mayBeOlder);
}

export function noteDepth(depth: number, now: number): void {
  if (depth < backlog.depth) backlog.lastFall = now;
  if (now > backlog.time) {
    const latest = (depth - backlog.depth) / (now - backlog.time);
    const kept = Number.isNaN(backlog.currentGrowth) ? 0 : keptShare(now - backlog.time);
    backlog.currentGrowth = kept * (backlog.currentGrowth || 0) + (1 - kept) * latest;
  }
  if (now - backlog.lastPeak > MAX_PAUSE_SECONDS || 2 * depth < backlog.peak) {
    backlog.peak = Math.min(depth, backlog.depth);
    backlog.riseStart = backlog.lastPeak = NaN;
  }
  if (depth > backlog.peak) {
    if (Number.isNaN(backlog.riseStart)) backlog.riseStart = now;
    backlog.peak = depth;
    backlog.lastPeak = now;
  }
  if (now - backlog.rateNextTime >= RATE_SECONDS) {
    backlog.rateFromTime = backlog.rateNextTime;
    backlog.rateFromDepth = backlog.rateNextDepth;
    backlog.rateNextTime = now;
    backlog.rateNextDepth = depth;
  }
  if (now - backlog.spanStart >= GROWTH_SPAN_SECONDS) {
    backlog.earlierStart = backlog.spanStart;
    backlog.earlierFirst = backlog.spanFirst;
    backlog.spanStart = now;
    backlog.spanFirst = backlog.spanLowest = depth;
  } else if (depth < backlog.spanLowest) backlog.spanLowest = depth;
  backlog.depth = depth;
  backlog.time = now;
}

/** For how long the selected backlog has been without both a consumer and progress. */
export function unattendedTime(now: number): number {
  return now - Math.max(backlog.stillSince, queue.servedTime);
}

/**
 * Records that a message of the selected queue was consumed.
 * @param lateness How long after a consumer has gone its work may still show in the statistics.
 */
export function noteProgress(time: number, lateness: number): void {
  if (queue.consumers === 0 && time > queue.servedTime) {
    const gap = time - queue.servedTime;
    if (gap > lateness || has(FLAGS.polled)) noteConsumeGap(gap);
    queue.servedTime = time;
  }
  if (!queue.backlog) return;
  backlog.stillSince = Math.max(backlog.stillSince, time);
  backlog.mayBeOlder = 0;
}

/** The change of depth a second. NaN until there are two depths. */
export function growthRate(): number {
  return (backlog.depth - backlog.rateFromDepth) / (backlog.time - backlog.rateFromTime);
}

/** Whether the depth keeps setting new peaks. A burst is no growth, and a rise is over once it has paused for as long as it lasted. */
export function isGrowing(): boolean {
  const lasted = backlog.lastPeak - backlog.riseStart;
  return lasted > 0 && backlog.time - backlog.lastPeak <= lasted;
}

/** By how much even the lowest depth has risen in one span, so that bursts which drain again do not count. */
export function backlogGrowth(): number {
  const gain = backlog.spanLowest - backlog.earlierFirst;
  return Math.round((gain * GROWTH_SPAN_SECONDS) / (backlog.spanStart - backlog.earlierStart));
}
