/** The numbers that checks compare. Each is written here twice, side by side: as PromQL and for the gateway. */
import { broker } from "../catalog/broker.js";
import type { Labels, Metric } from "../model/metric.js";
import { History } from "./history.js";
import { aggregate, durationText, MINUTE, onResource } from "./promql.js";
import { Selector, type Matchers } from "./selector.js";
import { keyOf, streamInfo, type Reading, type Vector, type View } from "./view.js";

interface Grouping extends Matchers {
  /** The labels that tell subjects apart. Default: the resource is the one subject. */
  readonly by?: readonly string[];
}

const RATE_WINDOW_MS = 5 * MINUTE;
/** PromQL looks no further back than this for a value, so a longer silence starts a history afresh. */
const LOOKBACK_MS = 5 * MINUTE;
const SUBQUERY_STEP_MS = MINUTE;

function otherLabels(metric: Metric, by: readonly string[]): string[] {
  return (metric.labels ?? []).filter((label) => !by.includes(label));
}

function gather(vector: Vector, from: Labels, by: readonly string[], value: number, merge: typeof Math.max): void {
  const labels: Record<string, string> = {};
  for (const name of by) if (from[name]) labels[name] = from[name];
  const key = keyOf(labels);
  const known = vector.get(key);
  vector.set(key, { labels, value: known ? merge(known.value, value) : value });
}

function mapValues(vector: Vector, change: (value: number, key: string) => number): Vector {
  const changed: Vector = new Map();
  for (const [key, { labels, value }] of vector) changed.set(key, { labels, value: change(value, key) });
  return changed;
}

/** A gauge now: the highest of its series for each subject. */
export function level(metric: Metric, { by = [], ...matchers }: Grouping = {}): Reading {
  const selector = new Selector(metric, matchers);
  return {
    promql: (offset = "") => aggregate("max", selector.promql + offset, otherLabels(metric, by)),
    read(view) {
      const vector: Vector = new Map();
      for (const { labels, value } of view.samples(selector)) gather(vector, labels, by, value, Math.max);
      return vector;
    },
  };
}

/**
 * Health gauges by the `part` that they speak for: 0 for a part if any of its series is.
 * @param gates For a part that matters only while another gauge is 1.
 */
export function health(parts: Record<string, Metric>, gates: Partial<Record<string, Metric>> = {}): Reading {
  const selectors = Object.entries(parts).map(([part, metric]) => ({
    part,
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
    read(view) {
      const vector: Vector = new Map();
      for (const { part, selector, gate } of selectors) {
        if (gate && view.read(gate).get("")?.value !== 1) continue;
        for (const { value } of view.samples(selector)) gather(vector, { part }, ["part"], value, Math.min);
      }
      return vector;
    },
  };
}

interface RateOptions extends Grouping {
  /** Solace gives it every few minutes, so a backend that is pushed to may have only one value in the window. */
  readonly seldom?: boolean;
}

interface RateMemory {
  committedMs: number;
  /** The latest value of each series. */
  counts: Map<string, number>;
  /** For each subject, the running sum of its series' increases. */
  histories: Map<string, History>;
  rates: Vector;
}

/** A counter's increase per second over five minutes, summed for each subject. */
export function rate(metric: Metric, { by = [], seldom, ...matchers }: RateOptions = {}): Reading {
  const selector = new Selector(metric, matchers);
  const windows = seldom ? [RATE_WINDOW_MS, 2 * RATE_WINDOW_MS] : [RATE_WINDOW_MS];
  const reading: Reading = {
    promql(offset = "") {
      const rates = windows.map((ms) => `rate(${selector.promql}[${durationText(ms)}]${offset})`);
      return aggregate("sum", rates.join(" or "), otherLabels(metric, by));
    },
    read(view) {
      const memory = view.remember<RateMemory>(reading, () => ({
        committedMs: NaN,
        counts: new Map(),
        histories: new Map(),
        rates: new Map(),
      }));
      if (!view.has(metric)) return new Map();
      const committedMs = view.committedMs(metric);
      if (committedMs === memory.committedMs) return memory.rates;

      const counts = new Map<string, number>();
      const increases: Vector = new Map();
      for (const { labels, value } of view.samples(selector)) {
        const key = keyOf(labels);
        const before = memory.counts.get(key) ?? value;
        counts.set(key, value);
        gather(increases, labels, by, value < before ? value : value - before, (a, b) => a + b);
      }
      const histories = new Map<string, History>();
      const rates = mapValues(increases, (increase, key) => {
        const history = memory.histories.get(key) ?? new History(RATE_WINDOW_MS);
        history.add(view.nowMs, (history.latest?.value ?? 0) + increase);
        histories.set(key, history);
        return history.rate();
      });
      Object.assign(memory, { committedMs, counts, histories, rates });
      return rates;
    },
  };
  return reading;
}

function overTime(of: Reading, windowMs: number, promql: Reading["promql"], figure: (of: History) => number): Reading {
  const reading: Reading = {
    promql,
    read(view) {
      const histories = view.remember(reading, () => new Map<string, History>());
      const present = view.read(of);
      for (const [key, { latest }] of histories) {
        if (!present.has(key) && view.nowMs - latest!.timeMs > LOOKBACK_MS) histories.delete(key);
      }
      return mapValues(present, (value, key) => {
        if (Number.isNaN(value)) return NaN;
        if (!histories.has(key)) histories.set(key, new History(windowMs));
        const history = histories.get(key)!;
        history.add(view.nowMs, value);
        return figure(history);
      });
    },
  };
  return reading;
}

function subquery(name: string, of: Reading, windowMs: number): Reading["promql"] {
  return (offset = "") =>
    `${name}(${of.promql()}[${durationText(windowMs)}:${durationText(SUBQUERY_STEP_MS)}]${offset})`;
}

/** The value now less the value a window ago. */
export function change(of: Reading, windowMs: number): Reading {
  const promql = (): string => `(${of.promql()} - ${of.promql(` offset ${durationText(windowMs)}`)})`;
  return overTime(of, windowMs, promql, (history) => history.change());
}

/** The trend per second over a window, by least squares. */
export function slope(of: Reading, windowMs: number): Reading {
  return overTime(of, windowMs, subquery("deriv", of, windowMs), (history) => history.slope(SUBQUERY_STEP_MS));
}

export function mean(of: Reading, windowMs: number): Reading {
  return overTime(of, windowMs, subquery("avg_over_time", of, windowMs), (history) => history.mean());
}

/** `of` times `factor`, kept between `least` and `most`. */
export function scaled(of: Reading, factor: number, least = -Infinity, most = Infinity): Reading {
  return {
    promql(offset) {
      const product = factor === 1 ? of.promql(offset) : `(${of.promql(offset)} * ${factor})`;
      const raised = least === -Infinity ? product : `clamp_min(${product}, ${least})`;
      return most === Infinity ? raised : `clamp_max(${raised}, ${most})`;
    },
    read: (view) => mapValues(view.read(of), (value) => Math.min(most, Math.max(least, value * factor))),
  };
}

/** For each subject, the first of the readings that has it. */
export function firstOf(...readings: Reading[]): Reading {
  return {
    promql: (offset) => `(${readings.map((reading) => reading.promql(offset)).join(" or ")})`,
    read: (view) => new Map(readings.toReversed().flatMap((reading) => [...view.read(reading)])),
  };
}

/** Pairs the subjects that both readings have. */
function arithmetic(promql: (a: string, b: string) => string, work: (a: number, b: number) => number) {
  return (a: Reading, b: Reading): Reading => ({
    promql: (offset) => `(${promql(a.promql(offset), b.promql(offset))})`,
    read(view: View) {
      const right = view.read(b);
      const paired = new Map([...view.read(a)].filter(([key]) => right.has(key)));
      return mapValues(paired, (value, key) => work(value, right.get(key)!.value));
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

const queueReady = new Selector(broker.queueReady);

/** The messages that streams retain, which a node's total counts as ready. */
export const readyInStreams: Reading = {
  promql(offset = "") {
    const queue = ["vhost", "queue"];
    const ready = aggregate("max", queueReady.promql + offset);
    return aggregate("sum", `${ready} and ${onResource(queue)} ${streamInfo.promql}${offset}`, queue);
  },
  read({ streams, resource }) {
    const value = streams.reduce((sum, labels) => sum + (resource.value(broker.queueReady, labels) ?? 0), 0);
    return new Map(streams.length > 0 ? [["", { labels: {}, value }]] : []);
  },
};
