/** Tracks how a queue's depth has changed recently. A queue has this record only while it holds messages. */
import { FLAGS, has, noteConsumeGap, queue } from "./habits.js";
import { keptShare } from "./recent.js";
import { RecordType } from "./records.js";

/** The long-term growth of a queue's depth (`backlogGrowth`) is measured between consecutive windows of this length. */
export const GROWTH_SPAN_SECONDS = 900;
/** The rate at which a queue's depth changes (`growthRate`) is averaged over one to two times this many seconds. */
const RATE_SECONDS = 150;
/** A queue whose depth has reached no new peak for this long has stopped growing. */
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
  /** When a message was last consumed from the queue, or else when the queue was first seen to hold messages. */
  stillSince: 0,
  /**
   * 1 if the queue already held messages when the gateway first saw it, so that consumption may have stopped before
   * `stillSince`.
   */
  mayBeOlder: 0,
  lastFall: -Infinity,
  currentGrowth: NaN,
  /**
   * Two earlier depths with their times. The growth rate is measured from `rateFrom…`, which `rateNext…` periodically
   * replaces.
   */
  rateFromTime: 0,
  rateFromDepth: 0,
  rateNextTime: 0,
  rateNextDepth: 0,
  /** The highest depth of the present rise, when that rise began, and when the depth last set a peak. */
  peak: 0,
  riseStart: NaN,
  lastPeak: NaN,
  /**
   * The start, first depth and lowest depth of the current 15-minute window, and the start and first depth of the
   * previous window.
   */
  spanStart: 0,
  spanFirst: 0,
  spanLowest: 0,
  earlierStart: NaN,
  earlierFirst: NaN,
});
export const backlog = backlogType.cursor;

/** Initialises the depth history of a queue that has just been seen to hold messages. */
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

/** For how many seconds the current queue's messages have waited with no consumer attached and no message consumed. */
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

/** The change in the queue's depth per second. NaN until the depth has been sampled twice. */
export function growthRate(): number {
  return (backlog.depth - backlog.rateFromDepth) / (backlog.time - backlog.rateFromTime);
}

/**
 * Whether the queue's depth keeps reaching new peaks. A single jump does not count, and growth is over once the time
 * since the last peak exceeds the time for which the depth rose.
 */
export function isGrowing(): boolean {
  const lasted = backlog.lastPeak - backlog.riseStart;
  return lasted > 0 && backlog.time - backlog.lastPeak <= lasted;
}

/**
 * How far the queue's lowest depth in the current 15-minute window is above its depth at the start of the previous
 * window. Using the lowest depth ignores bursts that drain again.
 */
export function backlogGrowth(): number {
  const gain = backlog.spanLowest - backlog.earlierFirst;
  return Math.round((gain * GROWTH_SPAN_SECONDS) / (backlog.spanStart - backlog.earlierStart));
}
