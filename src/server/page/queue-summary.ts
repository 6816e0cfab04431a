/** Writes the summary at the top of a queue's page. The summary leaves out any rate or time that is unknown. */
import { formatElapsed } from "../../model/format.js";
import type { QueueDetail } from "../page-api/queue-detail.js";
import type { QueueRow } from "../page-api/queue-row.js";
import { amount, counted, whole } from "./format.js";

/**
 * The summary calls a queue's depth rising or falling if its growth rate exceeds this fraction of the arrival rate or
 * the consumption rate, whichever is higher.
 */
const TREND_SHARE = 0.05;
/** Below this waiting time, a queue whose backlog is not rising is said to keep up. */
const KEEPING_UP_SECONDS = 5;

/**
 * A waiting time below this many seconds is shown as "at least", because a broker's statistics lag by several seconds,
 * which is a large part of so short a time.
 */
const ROUGH_WAIT_SECONDS = 30;

/**
 * For a queue that grows only slowly, the summary says "Full in …" only if the queue will be full within this many
 * seconds.
 */
const SOON_SECONDS = 3600;

const STATE_SENTENCES: Record<string, string> = {
  paused: "The queue is paused, so it delivers nothing.",
  closed: "The broker has closed the queue after an error.",
  down: "The queue is down.",
  minority: "Too few of the queue's replicas are up for it to work.",
};

export type SummaryFigures = Omit<QueueDetail, "history" | "alerts">;

/**
 * Describes a queue's state in words, such as "Messages wait 4 min and rising: 6 arrive a second and 2 are consumed.
 * Full in 25 min."
 */
export function queueSummary(queue: SummaryFigures): string {
  if (queue.staleSinceMs !== undefined)
    return `The current state is not known. The queue held ${counted(queue.depth, "message")} when it was last seen.`;
  const flow = flowOf(queue);
  const parts = [STATE_SENTENCES[queue.state ?? ""], `${backlogOf(queue)}${flow ? `: ${flow}` : ""}.`];
  return [...parts, outlookOf(queue), ...lossesOf(queue), usageOf(queue)].filter(Boolean).join(" ");
}

/**
 * Whether messages may have waited much longer than `waitSeconds`, which is only a lower bound. The page then says "at
 * least".
 */
export function isWaitRough({ waitSeconds = 0, mayHaveWaitedLonger }: QueueRow): boolean {
  return mayHaveWaitedLonger === true || waitSeconds < ROUGH_WAIT_SECONDS;
}

export function trendOf({ growthRate, arrivalRate = 0, consumeRate = 0 }: QueueRow): "rising" | "falling" | undefined {
  if (growthRate === undefined || Math.abs(growthRate) <= TREND_SHARE * Math.max(arrivalRate, consumeRate))
    return undefined;
  return growthRate > 0 ? "rising" : "falling";
}

function backlogOf(queue: SummaryFigures): string {
  const { depth, ready, unacked, waitSeconds, consumeRate } = queue;
  const trend = trendOf(queue);
  if (queue.usage === "stream") return `The stream holds ${counted(depth, "message")}`;
  if (depth === 0) return consumeRate ? "The queue keeps up, and is empty" : "The queue is empty";
  // The estimated waiting time may be too low. So the summary says "keeps up" only if consumers would also clear the
  // ready messages within a few seconds.
  const isPrompt = Math.max(waitSeconds ?? 0, (ready ?? depth) / (consumeRate ?? 0)) < KEEPING_UP_SECONDS;
  if (isPrompt && trend !== "rising") return "The queue keeps up";
  if (ready === 0)
    return `Consumers hold ${counted(unacked ?? depth, "message")} unacknowledged, and no other is waiting`;
  if (waitSeconds === undefined || waitSeconds < 1) {
    const held = `The queue holds ${counted(depth, "message")}`;
    return trend ? `${held} and is ${trend === "rising" ? "growing" : "shrinking"}` : held;
  }
  const wait = `Messages wait ${isWaitRough(queue) ? "at least " : ""}${formatElapsed(waitSeconds * 1000)}`;
  // While nothing leaves, the oldest message grows older even if the depth stays the same.
  const { expired, overflowed, rejected, exhausted, unexplained } = queue.rates;
  const isStill =
    consumeRate === 0 && queue.growthRate === 0 && !(expired || overflowed || rejected || exhausted || unexplained);
  if (trend === "rising" || isStill) return `${wait} and rising`;
  return trend === "falling" ? `${wait}, and the backlog is shrinking` : wait;
}

/** Describes the arrival and consumption rates, such as "6 arrive a second and 2 are consumed". */
function flowOf({ arrivalRate, consumeRate, consumers, depth, usage }: SummaryFigures): string {
  const lacksConsumers = consumers === 0 && depth > 0 && usage !== "stream";
  if (arrivalRate === 0 && consumeRate === 0 && !lacksConsumers) return "nothing arrives and nothing is consumed";
  // Both rates are written in the same unit, so that they can be compared. For a slow queue, the unit is messages a
  // minute.
  const [unit, factor] = Math.max(arrivalRate ?? 0, consumeRate ?? 0) < 0.5 ? ["minute", 60] : ["second", 1];
  const count = (rate: number, one: string, many: string): string =>
    `${amount(rate * factor)} ${amount(rate * factor) === "1" ? one : many}`;
  const arriving = arrivalRate
    ? `${count(arrivalRate, "arrives", "arrive")} a ${unit}`
    : arrivalRate === 0 && "nothing arrives";
  const leaving = consumeRate
    ? `${count(consumeRate, "is", "are")} consumed${arrivalRate ? "" : ` a ${unit}`}`
    : lacksConsumers
      ? "there is no consumer"
      : consumeRate === 0 && "nothing is consumed";
  return [arriving, leaving].filter(Boolean).join(" and ");
}

function outlookOf(queue: SummaryFigures): string | undefined {
  const { fillSeconds, drainSeconds, limits, ready, depth } = queue;
  const maxLength = limits?.maxLength;
  if (maxLength !== undefined && (ready ?? depth) >= maxLength)
    return `It is full, at its limit of ${whole(maxLength)}.`;
  const isFilling =
    fillSeconds !== undefined && fillSeconds >= 1 && (trendOf(queue) === "rising" || fillSeconds < SOON_SECONDS);
  if (isFilling) return `Full in ${formatElapsed(fillSeconds * 1000)}.`;
  const isDraining = trendOf(queue) === "falling" && drainSeconds !== undefined && drainSeconds >= KEEPING_UP_SECONDS;
  return isDraining ? `Empty in ${formatElapsed(drainSeconds * 1000)}.` : undefined;
}

function lossesOf({ rates, usage }: SummaryFigures): (string | false)[] {
  const often = (rate: number): string => (rate < 0.5 ? `${amount(rate * 60)} a minute` : `${amount(rate)} a second`);
  const { refused = 0, expired = 0, overflowed = 0, rejected = 0, exhausted = 0 } = rates;
  return [
    refused > 0 && `It refuses ${often(refused)}.`,
    overflowed > 0 && `Its length limit pushes out ${often(overflowed)}.`,
    expired > 0 && usage !== "delay" && `Its TTL removes ${often(expired)}.`,
    rejected + exhausted > 0 && `Consumers give up on ${often(rejected + exhausted)}.`,
  ];
}

/**
 * Returns a sentence for a queue in which messages are meant to wait: a delay queue, a dead-letter queue, or a queue
 * that is emptied in batches.
 */
function usageOf({ usage, depth, usualConsumeGapSeconds: gap }: SummaryFigures): string | undefined {
  if (depth === 0) return undefined;
  if (usage === "delay") return "This is a delay queue, whose messages are meant to wait for their TTL.";
  if (usage === "dead-letter") return "This queue collects the dead letters of other queues.";
  if (usage === "batch" && gap !== undefined) return `It is usually emptied within ${formatElapsed(gap * 1000)}.`;
  return undefined;
}
