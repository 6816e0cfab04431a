/** The values that checks compare with their thresholds. Each is written twice, side by side: as PromQL and as code. */
import type { Metric } from "../model/metric.js";
import { Increases } from "./increases.js";
import { aggregate, durationText, MINUTE } from "./promql.js";
import { Selector, type Matchers } from "./selector.js";
import { finderIn, NOTHING, subjectOf, type Figure, type Vector } from "./vector.js";
import type { Group, Reading } from "./view.js";

export interface Grouping extends Matchers {
  /**
   * The labels to group by, as in PromQL's `by`. Each group gets its own value and alert. By default, the whole target
   * has one value.
   */
  readonly by?: readonly string[];
}

export const RATE_WINDOW_MS = 5 * MINUTE;

export function otherLabels(metric: Metric, by: readonly string[]): string[] {
  return (metric.labels ?? []).filter((label) => !by.includes(label));
}

/** Reduces each group of series to one value with `merge`, leaving out series that are NaN. */
function merged(groups: readonly Group[], merge: (a: number, b: number) => number): Vector {
  if (groups.length === 0) return NOTHING;
  const vector: Figure[] = [];
  for (const { subject, members } of groups) {
    let value = NaN;
    for (const { place, index } of members) {
      const own = place.column.value(index);
      if (!Number.isNaN(own)) value = Number.isNaN(value) ? own : merge(value, own);
    }
    if (!Number.isNaN(value)) vector.push({ subject, value });
  }
  return vector;
}

/** The current value of a gauge. If several series have the same `by` labels, the highest value is used. */
export function level(metric: Metric, { by = [], ...matchers }: Grouping = {}): Reading {
  const selector = new Selector(metric, matchers);
  return {
    promql: (offset = "") => aggregate("max", selector.promql + offset, otherLabels(metric, by)),
    read: (view) => merged(view.groups(selector, by), Math.max),
  };
}

/**
 * Combines several gauges of 0 or 1 into one vector, with a `part` label that names the gauge. A part is 0 if any of
 * its series is 0. A part that has an entry in `gates` is included only while that entry's gauge is 1.
 */
export function health(parts: Record<string, Metric>, gates: Partial<Record<string, Metric>> = {}): Reading {
  const selectors = Object.entries(parts).map(([part, metric]) => ({
    part,
    subject: subjectOf({ part }),
    selector: new Selector(metric),
    gate: gates[part] && level(gates[part]),
  }));
  return {
    promql(offset = "") {
      const each = selectors.map(({ part, selector, gate }) => {
        const lowest = aggregate("min", selector.promql + offset, selector.metric.labels);
        return `label_replace(${lowest}${gate ? ` and ${gate.promql(offset)} == 1` : ""}, "part", "${part}", "", "")`;
      });
      return `(${each.join(" or ")})`;
    },
    read: (view) =>
      selectors.flatMap(({ subject, selector, gate }) => {
        if (gate && gate.read(view)[0]?.value !== 1) return NOTHING;
        return merged(view.groups(selector, []), Math.min).map(({ value }) => ({ subject, value }));
      }),
  };
}

interface RateOptions extends Grouping {
  /** Solace updates the counter only every few minutes, so the PromQL falls back on a window twice as long. */
  readonly seldom?: boolean;
}

const newIncreases = (): Increases => new Increases(RATE_WINDOW_MS);

/** A counter's increase per second over five minutes, summed by the labels in `by`. */
export function rate(metric: Metric, { by = [], seldom, ...matchers }: RateOptions = {}): Reading {
  const selector = new Selector(metric, matchers);
  const windows = seldom ? [RATE_WINDOW_MS, 2 * RATE_WINDOW_MS] : [RATE_WINDOW_MS];
  let key: string | undefined;
  return {
    promql(offset = "") {
      const rates = windows.map((ms) => `rate(${selector.promql}[${durationText(ms)}]${offset})`);
      return aggregate("sum", rates.join(" or "), otherLabels(metric, by));
    },
    read(view) {
      if (!view.has(metric)) return NOTHING;
      return view.trend((key ??= this.promql()), newIncreases).rates(view, metric, view.groups(selector, by));
    },
  };
}

/** How much a counter has risen in the last five minutes, or since the gateway started if that is more recent. */
export function increase(metric: Metric, options: RateOptions = {}): Reading {
  const { by = [], ...matchers } = options;
  const selector = new Selector(metric, matchers);
  const window = durationText(RATE_WINDOW_MS);
  const promql = (offset = ""): string =>
    aggregate("sum", `increase(${selector.promql}[${window}]${offset})`, otherLabels(metric, by));
  const key = promql();
  const create = (): Increases => new Increases(RATE_WINDOW_MS, "increase");
  return {
    promql,
    read: (view) =>
      view.has(metric) ? view.trend(key, create).rates(view, metric, view.groups(selector, by)) : NOTHING,
  };
}

/** `of` times `factor`, clamped between `min` and `max`. */
export function scaled(of: Reading, factor: number, min = -Infinity, max = Infinity): Reading {
  const scale = ({ subject, value }: Figure): Figure => ({
    subject,
    value: Math.min(max, Math.max(min, value * factor)),
  });
  return {
    promql(offset) {
      const product = factor === 1 ? of.promql(offset) : `(${of.promql(offset)} * ${factor})`;
      const raised = min === -Infinity ? product : `clamp_min(${product}, ${min})`;
      return max === Infinity ? raised : `clamp_max(${raised}, ${max})`;
    },
    read: (view) => of.read(view).map(scale),
  };
}

/** Like PromQL's `or`: each label set gets its value from the first argument that has a value for it. */
export function firstOf(...readings: Reading[]): Reading {
  return {
    promql: (offset) => `(${readings.map((reading) => reading.promql(offset)).join(" or ")})`,
    read(view) {
      let all = NOTHING;
      for (const reading of readings) {
        // A value without labels covers the whole target, so the remaining arguments have nothing to add.
        if (all.length === 1 && all[0]!.subject.key === "") break;
        const [next, known] = [reading.read(view), finderIn(all)];
        all = all.length === 0 ? next : all.concat(next.filter(({ subject }, at) => !known(subject, at)));
      }
      return all;
    },
  };
}

/**
 * Builds a binary operator on two vectors. As in PromQL, the result has only the label sets that both operands have.
 */
function arithmetic(promql: (a: string, b: string) => string, work: (a: number, b: number) => number) {
  return (a: Reading, b: Reading): Reading => ({
    promql: (offset) => `(${promql(a.promql(offset), b.promql(offset))})`,
    read(view) {
      const left = a.read(view);
      const rightOf = finderIn(b.read(view));
      const paired: Figure[] = [];
      for (let at = 0; at < left.length; at++) {
        const { subject, value } = left[at]!;
        const right = rightOf(subject, at);
        if (right) paired.push({ subject, value: work(value, right.value) });
      }
      return paired;
    },
  });
}

const plus = arithmetic(
  (a, b) => `${a} + ${b}`,
  (a, b) => a + b,
);

/**
 * The sum of two vectors. A label set that only one of them has keeps its value, instead of being dropped as in
 * PromQL's `+`.
 */
export function eitherOrSum(a: Reading, b: Reading): Reading {
  return firstOf(plus(a, b), a, b);
}

export const minus = arithmetic(
  (a, b) => `${a} - ${b}`,
  (a, b) => a - b,
);

/**
 * The value of `of` where `gate`, for the same labels, is above `min`. Elsewhere the PromQL gives no value, and the
 * gateway's own evaluation gives 0.
 */
export function provided(of: Reading, gate: Reading, min: number): Reading {
  return arithmetic(
    (a, b) => `${a} and ${b} > ${min}`,
    (a, b) => (b > min ? a : 0),
  )(of, gate);
}

/** A part divided by its whole. If the whole is zero, PromQL gives no value and the code gives 0, so neither fires. */
export const share = arithmetic(
  (part, whole) => `${part} / (${whole} > 0)`,
  (part, whole) => (whole <= 0 ? 0 : part / whole),
);

/** The seconds until an amount reaches zero at a given slope. Infinity if the slope is not negative. */
export const timeLeft = arithmetic(
  (stock, trend) => `${stock} / -(${trend} < 0)`,
  (stock, trend) => (trend >= 0 ? Infinity : stock / -trend),
);
