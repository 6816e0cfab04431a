/** Rates of counters that have a series only once they have risen, such as each exchange's unroutable messages. */
import type { Metric } from "../model/metric.js";
import { aggregate, MINUTE } from "./promql.js";
import type { Scope } from "./scope.js";
import { Selector, type Matchers } from "./selector.js";
import { prometheusName } from "../model/prometheus-names.js";
import { NOTHING, type Figure, type Subject } from "./vector.js";
import { LACKS, NO_HISTORY, type Condition } from "./verdict.js";
import type { View } from "./view.js";

const WINDOW_MS = 5 * MINUTE;
const NO_MATCHERS = {};

export interface SparseCounter {
  readonly metric: Metric;
  /** The labels to group by. Each combination of their values gets its own rate and its own alert. */
  readonly by: readonly string[];
  /**
   * A gauge that is present while the counter is being collected. A counter series that appears during that time is
   * known to have risen from zero.
   */
  readonly watching: Metric;
}

interface Followed {
  readonly subject: Subject;
  count: number;
  seenMs: number;
  rises: { timeMs: number; by: number }[];
}

class SparseRates {
  readonly #selector: Selector;
  readonly #followed = new Map<string, Followed>();
  #round = -1;
  #rising: Figure[] = [];
  watchedSinceMs = NaN;

  constructor(private readonly counter: SparseCounter) {
    this.#selector = new Selector(counter.metric, NO_MATCHERS);
  }

  /** The label combinations whose counter has risen in the last five minutes, each with its rate per second. */
  read(view: View): readonly Figure[] {
    if (this.#round === view.round) return this.#rising;
    this.#round = view.round;
    const { nowMs } = view;
    const isFirst = Number.isNaN(this.watchedSinceMs);
    if (isFirst) this.watchedSinceMs = nowMs;
    for (const { subject, members } of view.groups(this.#selector, this.counter.by)) {
      const count = members.reduce((sum, { place, index }) => sum + place.column.value(index), 0);
      if (!(count >= 0)) continue;
      const followed = this.#followed.get(subject.key) ?? { subject, count: isFirst ? count : 0, seenMs: 0, rises: [] };
      // A lower sum means that a counter was reset or a series has gone. The increase since then is unknown, so none is
      // recorded.
      if (count > followed.count) followed.rises.push({ timeMs: nowMs, by: count - followed.count });
      this.#followed.set(subject.key, Object.assign(followed, { count, seenMs: nowMs }));
    }
    const seconds = Math.min(WINDOW_MS, nowMs - this.watchedSinceMs) / 1000;
    this.#rising = [];
    for (const [key, followed] of this.#followed) {
      while (nowMs - (followed.rises[0]?.timeMs ?? nowMs) >= WINDOW_MS) followed.rises.shift();
      const rise = followed.rises.reduce((sum, { by }) => sum + by, 0);
      if (rise > 0) this.#rising.push({ subject: followed.subject, value: rise / seconds });
      if (nowMs - followed.seenMs > 12 * WINDOW_MS) this.#followed.delete(key);
    }
    return this.#rising;
  }
}

function ratesOf(view: View, counter: SparseCounter): SparseRates {
  return view.remember(counter, () => new SparseRates(counter));
}

export function isAnyRising(view: View, counter: SparseCounter): boolean {
  return view.has(counter.watching) && ratesOf(view, counter).read(view).length > 0;
}

/**
 * An alert condition that is true for each label combination, such as an exchange or a user, whose counter rises by
 * more than `threshold` per second over five minutes.
 */
export function risingFaster(counter: SparseCounter, matchers: Matchers, threshold: number, scope?: Scope): Condition {
  const selector = new Selector(counter.metric, matchers);
  const rate = `rate(${selector.promql}[5m])`;
  return {
    promql: () => `${aggregate("sum", scope?.promql(rate, prometheusName(counter.metric)) ?? rate)} > ${threshold}`,
    within: (scope) => risingFaster(counter, matchers, threshold, scope),
    evaluate(view) {
      if (!view.has(counter.watching)) return LACKS.input;
      const rates = ratesOf(view, counter);
      const isTrue = ({ subject: { labels }, value }: Figure): boolean =>
        value > threshold && selector.matches(labels) && (scope?.admits(labels) ?? true);
      const rising = rates.read(view);
      const isProven = view.nowMs - rates.watchedSinceMs >= WINDOW_MS;
      return {
        holding: rising.length > 0 ? rising.filter(isTrue) : NOTHING,
        stateOf: () => (isProven ? "false" : NO_HISTORY),
      };
    },
  };
}
