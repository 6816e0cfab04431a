/** What becomes of received series that relabel rules have made identical. */
import { TEMPORALITY } from "../../formats/otlp/read/metrics.js";

/** A series as it was received. */
export interface Member {
  readonly id: string;
  readonly target: Target;
  /** Its latest numbers, and their time. */
  numbers: readonly number[] | undefined;
  timeMs: number;
  /** When it was last received, by the gateway's clock. */
  seenMs: number;
  ended?: boolean;
}

/** A series as it leaves. */
export interface Target {
  readonly id: string;
  members: Member[];
  /** It has had several members, and is no longer the copy of one. */
  merged: boolean;
  /** For counters and histograms: all that its members have ever counted. */
  total: number[] | undefined;
  /** Tells whether numbers can be added to `total`: the type of point, and a histogram's bounds. */
  form: string;
  startMs: number;
  sentMs: number;
  /** Its members' points of one moment have come in several requests. */
  scattered: boolean;
  /** When it last forgot a member, which must not be counted from zero if it comes back. */
  forgotMs: number;
}

/** One received point. Its `numbers` are a value, or a histogram's count, sum and buckets. */
export interface Contribution {
  readonly member: Member;
  readonly numbers: readonly number[];
  readonly form: string;
  readonly startMs: number;
  readonly timeMs: number;
  readonly ended: boolean;
}

/** A `total` never falls, an `amount` is what its members hold now, and a `change` is what they add. */
export type Adding = "total" | "amount" | "change";

export function addingOf(monotonic: boolean, temporality: number): Adding {
  return temporality === TEMPORALITY.delta ? "change" : monotonic ? "total" : "amount";
}

export function newTarget(id: string): Target {
  return {
    id,
    members: [],
    merged: false,
    total: undefined,
    form: "",
    startMs: 0,
    sentMs: 0,
    scattered: false,
    forgotMs: 0,
  };
}

/** Notes the point of a target's only member, which leaves as it is, in case another joins it. */
export function follow({ member, numbers, form, startMs, timeMs, ended }: Contribution): void {
  if (ended || timeMs < member.timeMs) return;
  const { target } = member;
  member.numbers = target.total = numbers as number[];
  member.timeMs = target.sentMs = timeMs;
  target.form = form;
  target.startMs = startMs;
}

/**
 * Takes the live points that one request has for a target, all of one form, and gives the numbers to send.
 * `undefined` if the target has had a point for that time, as when a request is sent again.
 * @param replacing A member has ended in this request, so a new one may be the same counter under other labels.
 */
export function merge(
  target: Target,
  adding: Adding,
  points: readonly Contribution[],
  replacing: boolean,
): number[] | undefined {
  const { form, startMs, timeMs: firstMs } = points[0]!;
  if (adding === "change") {
    target.startMs = points.reduce((earliest, point) => Math.min(earliest, point.startMs), startMs);
    return sumOf(points.map(({ numbers }) => numbers));
  }
  if (target.form !== form) {
    Object.assign(target, { form, startMs: startMs < target.forgotMs ? firstMs : startMs, total: undefined });
    for (const member of target.members) member.numbers = undefined;
  }
  const earlierMs = target.sentMs;
  let latestMs = 0;
  for (const { member, numbers, startMs: since, timeMs } of points) {
    latestMs = Math.max(latestMs, timeMs);
    if (timeMs <= member.timeMs) continue;
    const wasCounted = since < target.forgotMs || (replacing && since <= earlierMs);
    const before = member.numbers ?? (wasCounted ? numbers : undefined);
    if (adding === "total" && numbers.every(Number.isFinite)) {
      const increase =
        before && numbers[0]! >= before[0]! ? numbers.map((number, at) => number - before[at]!) : numbers;
      target.total = sumOf(target.total ? [target.total, increase] : [increase]);
    } else if (adding === "total") continue;
    member.numbers = numbers;
    member.timeMs = timeMs;
  }
  if (latestMs <= earlierMs) {
    target.scattered = true;
    return undefined;
  }
  target.sentMs = latestMs;
  if (adding === "total") return target.total;
  // Members that are still on their way count with their previous values.
  const present = target.scattered
    ? target.members.filter(({ timeMs, ended }) => timeMs >= earlierMs && !ended)
    : new Set(points.map(({ member }) => member));
  return sumOf([...present].flatMap(({ numbers }) => (numbers ? [numbers] : [])));
}

function sumOf(lists: readonly (readonly number[])[]): number[] {
  const sum = new Array<number>(lists[0]?.length ?? 0).fill(0);
  for (const list of lists) for (let at = 0; at < sum.length; at++) sum[at]! += list[at]!;
  return sum;
}
