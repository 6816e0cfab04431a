/** The numbers that checks compare. Each is written here twice, side by side: as PromQL and for the gateway. */
import type { Metric } from "../model/metric.js";
import { Increases } from "./increases.js";
import { aggregate, durationText, MINUTE } from "./promql.js";
import { Selector, type Matchers } from "./selector.js";
import { finderIn, NOTHING, subjectOf, type Figure, type Vector } from "./vector.js";
import type { Group, Reading } from "./view.js";

export interface Grouping extends Matchers {
  /** The labels that tell subjects apart. Default: the resource is the one subject. */
  readonly by?: readonly string[];
}

const RATE_WINDOW_MS = 5 * MINUTE;

export function otherLabels(metric: Metric, by: readonly string[]): string[] {
  return (metric.labels ?? []).filter((label) => !by.includes(label));
}

/** One value for each group, leaving out series that are NaN. */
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

/** A gauge now: the highest of its series for each subject. */
export function level(metric: Metric, { by = [], ...matchers }: Grouping = {}): Reading {
  const selector = new Selector(metric, matchers);
  return {
    promql: (offset = "") => aggregate("max", selector.promql + offset, otherLabels(metric, by)),
    read: (view) => merged(view.groups(selector, by), Math.max),
  };
}

/**
 * Health gauges by the `part` that they speak for: 0 for a part if any of its series is.
 * @param gates For a part that matters only while another gauge is 1.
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
  /** Solace gives it every few minutes, so a backend that is pushed to may have only one value in the window. */
  readonly seldom?: boolean;
}

const newIncreases = (): Increases => new Increases(RATE_WINDOW_MS);

/** A counter's increase per second over five minutes, summed for each subject. */
export function rate(metric: Metric, { by = [], seldom, ...matchers }: RateOptions = {}): Reading {
  const selector = new Selector(metric, matchers);
  const windows = seldom ? [RATE_WINDOW_MS, 2 * RATE_WINDOW_MS] : [RATE_WINDOW_MS];
  return {
    promql(offset = "") {
      const rates = windows.map((ms) => `rate(${selector.promql}[${durationText(ms)}]${offset})`);
      return aggregate("sum", rates.join(" or "), otherLabels(metric, by));
    },
    read(view) {
      if (!view.has(metric)) return NOTHING;
      return view.remember(selector, newIncreases).rates(view, metric, view.groups(selector, by));
    },
  };
}

/** `of` times `factor`, kept between `least` and `most`. */
export function scaled(of: Reading, factor: number, least = -Infinity, most = Infinity): Reading {
  const scale = ({ subject, value }: Figure): Figure => ({
    subject,
    value: Math.min(most, Math.max(least, value * factor)),
  });
  return {
    promql(offset) {
      const product = factor === 1 ? of.promql(offset) : `(${of.promql(offset)} * ${factor})`;
      const raised = least === -Infinity ? product : `clamp_min(${product}, ${least})`;
      return most === Infinity ? raised : `clamp_max(${raised}, ${most})`;
    },
    read: (view) => of.read(view).map(scale),
  };
}

/** For each subject, the first of the readings that has it. */
export function firstOf(...readings: Reading[]): Reading {
  return {
    promql: (offset) => `(${readings.map((reading) => reading.promql(offset)).join(" or ")})`,
    read(view) {
      let all = NOTHING;
      for (const reading of readings) {
        // A reading of the whole resource has no other subject.
        if (all.length === 1 && all[0]!.subject.key === "") break;
        const [next, known] = [reading.read(view), finderIn(all)];
        all = all.length === 0 ? next : all.concat(next.filter(({ subject }, at) => !known(subject, at)));
      }
      return all;
    },
  };
}

/** Pairs the subjects that both readings have. */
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

/** The sum of two readings, or the one that there is. */
export function eitherOrSum(a: Reading, b: Reading): Reading {
  return firstOf(plus(a, b), a, b);
}

export const minus = arithmetic(
  (a, b) => `${a} - ${b}`,
  (a, b) => a - b,
);

/** The first reading where the second is above `least`. Elsewhere PromQL has no value, and the gateway has 0. */
export function provided(of: Reading, gate: Reading, least: number): Reading {
  return arithmetic(
    (a, b) => `${a} and ${b} > ${least}`,
    (a, b) => (b > least ? a : 0),
  )(of, gate);
}

/** The share of a whole. Where the whole is zero PromQL has no value, and the gateway has 0: neither fires. */
export const share = arithmetic(
  (part, whole) => `${part} / (${whole} > 0)`,
  (part, whole) => (whole <= 0 ? 0 : part / whole),
);

/** Seconds until a stock is used up at a trend; never, unless the trend is down. */
export const timeLeft = arithmetic(
  (stock, trend) => `${stock} / -(${trend} < 0)`,
  (stock, trend) => (trend >= 0 ? Infinity : stock / -trend),
);
