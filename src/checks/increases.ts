import type { Metric } from "../model/metric.js";
import { History, POINTS } from "./history.js";
import { finderIn, keyOf, WHOLE, type Subject, type Vector } from "./vector.js";
import type { Group, View } from "./view.js";

interface Counted {
  readonly subject: Subject;
  /** The rate per second, summed over the series in `series`. */
  value: number;
  /** The latest value of each counter series that is summed into this rate, in the same order as `Group.members`. */
  readonly series: { readonly subject: Subject; count: number }[];
  readonly firstMs: number;
  /** The running sum of the increases. It is not kept while the rate is zero, as it is for most counters of faults. */
  history: History | undefined;
}

/** Computes the rate of one counter on one target, summed by some labels, like PromQL's `sum by (...) (rate(...))`. */
export class Increases {
  #groups: readonly Group[] = [];
  #counted: Counted[] = [];
  #committedMs = NaN;
  #latestMs = NaN;
  #term = 0;

  /** @param result With `increase`, each value is the whole increase within the window, not a rate per second. */
  constructor(
    private readonly windowMs: number,
    private readonly result: "rate" | "increase" = "rate",
  ) {}

  rates(view: View, metric: Metric, groups: readonly Group[]): Vector {
    const committedMs = view.committedMs(metric);
    const { nowMs, term } = view;
    if (committedMs !== this.#committedMs) this.#update(groups, committedMs, nowMs, term);
    for (const { firstMs } of this.#counted) view.needsHistory(firstMs + this.windowMs - nowMs);
    return this.#counted;
  }

  #update(groups: readonly Group[], committedMs: number, nowMs: number, term: number): void {
    if (groups !== this.#groups) this.#regroup(groups, nowMs);
    this.#counted.forEach((counted, at) => {
      const increase = increaseOf(counted, groups[at]!);
      counted.value = this.#rateOf(counted, term === this.#term ? increase : 0, nowMs);
    });
    [this.#committedMs, this.#latestMs, this.#term] = [committedMs, nowMs, term];
  }

  #rateOf(counted: Counted, increase: number, nowMs: number): number {
    if (increase === 0 && !counted.history) return nowMs > counted.firstMs ? 0 : NaN;
    const history = (counted.history ??= flatHistory(this.windowMs, counted.firstMs, this.#latestMs, nowMs));
    history.add(nowMs, history.latest + increase);
    const rate = history.rate();
    if (rate === 0) counted.history = undefined;
    return this.result === "rate" || rate === 0 ? rate : history.rise(history.length > 2 ? undefined : 0);
  }

  #regroup(groups: readonly Group[], nowMs: number): void {
    const before = finderIn(this.#counted);
    this.#groups = groups;
    this.#counted = groups.map(({ subject, members }, at) => {
      const { series: known = [], firstMs = nowMs, history } = before(subject, at) ?? {};
      const knownAs = finderIn(known);
      const series = members.map(({ place, index }, position) => {
        const own = { ...WHOLE, key: keyOf(place.column.labels(index)) };
        return knownAs(own, position) ?? { subject: own, count: NaN };
      });
      return { subject, value: NaN, series, firstMs, history };
    });
  }
}

/** A new series counts as no increase. A series whose value fell was reset, so its whole value is the increase. */
function increaseOf({ series }: Counted, { members }: Group): number {
  let increase = 0;
  for (let at = 0; at < members.length; at++) {
    const { place, index } = members[at]!;
    const [count, before] = [place.column.value(index), series[at]!.count];
    if (Number.isNaN(count)) continue;
    if (!Number.isNaN(before)) increase += count < before ? count : count - before;
    series[at]!.count = count;
  }
  return increase;
}

/** The history of a counter that did not move from `firstMs` to `latestMs`, for when it begins to rise at `nowMs`. */
export function flatHistory(windowMs: number, firstMs: number, latestMs: number, nowMs: number): History {
  const history = new History(windowMs);
  const stepMs = Math.max(nowMs - latestMs, windowMs / POINTS);
  const steps = Math.ceil(Math.min(latestMs - firstMs, windowMs) / stepMs);
  for (let back = steps; back >= 0; back--) history.add(Math.max(firstMs, latestMs - back * stepMs), 0);
  return history;
}
