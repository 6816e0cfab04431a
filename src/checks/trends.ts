/**
 * Functions of a value over time, such as its slope, mean or change. Each is implemented both as PromQL and as code.
 */
import type { Metric } from "../model/metric.js";
import { History } from "./history.js";
import { aggregate, durationText, MINUTE } from "./promql.js";
import { level, otherLabels } from "./readings.js";
import { Selector } from "./selector.js";
import { finderIn, type Subject, type Vector } from "./vector.js";
import type { Reading, View } from "./view.js";

/** PromQL looks back this far for a value. A series that has been missing for longer starts a new history. */
const LOOKBACK_MS = 5 * MINUTE;
const SUBQUERY_STEP_MS = MINUTE;
/** A slope or a mean over this much history is trusted to end an alert, even if its window is much longer. */
const TRUSTED_SPAN_MS = 15 * MINUTE;

/**
 * The history of one label set, such as one queue's. The object also holds the latest computed value, so it can be
 * returned as an element of the result vector.
 */
interface Tracked<State> {
  readonly subject: Subject;
  value: number;
  remark: string | undefined;
  readonly firstMs: number;
  seenMs: number;
  readonly state: State;
}

/** A function over time, such as a slope: it is fed one series' values and computes a result from them. */
interface Tracker<State> {
  /**
   * How long a series' history is kept after the series disappears. If this is set, the history also survives a change
   * of the node's role.
   */
  readonly keptMs?: number;
  /** How much history the result must be based on before it may resolve an alert. */
  readonly trustedAfterMs: number;
  create(): State;
  /** Takes the series' current value once in each evaluation, and returns the new result. */
  next(tracked: Tracked<State>, value: number, view: View): number;
}

interface Trend<State> {
  round: number;
  term: number;
  /** The histories of the series that exist in the current evaluation. */
  present: readonly Tracked<State>[];
  /** The histories in `present`, followed by the histories of series that have disappeared but may come back. */
  all: readonly Tracked<State>[];
}

function overTime<State>(of: Reading, promql: Reading["promql"], tracker: Tracker<State>): Reading {
  const create = ({ term }: View): Trend<State> => ({ round: 0, term, present: [], all: [] });
  let key: string | undefined;
  return {
    promql,
    read(view) {
      const trend = view.trend((key ??= promql()), create);
      const figures = of.read(view);
      if (trend.round !== view.round) advance(trend, figures, tracker, view);
      for (const { firstMs } of trend.present) view.needsHistory(firstMs + tracker.trustedAfterMs - view.nowMs);
      return trend.present;
    },
  };
}

function advance<State>(trend: Trend<State>, figures: Vector, tracker: Tracker<State>, view: View): void {
  if (trend.term !== view.term && !tracker.keptMs) trend.present = trend.all = [];
  trend.term = view.term;
  trend.round = view.round;
  if (!hasSameSubjects(figures, trend.present)) rearrange(trend, figures, tracker, view.nowMs);
  for (let at = 0; at < figures.length; at++) {
    const [tracked, { value }] = [trend.present[at]!, figures[at]!];
    tracked.seenMs = view.nowMs;
    tracked.value = Number.isNaN(value) ? NaN : tracker.next(tracked, value, view);
  }
}

function hasSameSubjects(a: Vector, b: Vector): boolean {
  return a.length === b.length && a.every(({ subject }, at) => subject.key === b[at]!.subject.key);
}

function rearrange<State>(trend: Trend<State>, figures: Vector, tracker: Tracker<State>, nowMs: number): void {
  const oldestMs = nowMs - (tracker.keptMs ?? LOOKBACK_MS);
  const kept = trend.all.filter((each, at) => each.seenMs >= oldestMs || at < trend.present.length);
  const [earlier, now] = [finderIn(kept), finderIn(figures)];
  const fresh = { value: NaN, remark: undefined, firstMs: nowMs, seenMs: nowMs };
  trend.present = figures.map(
    ({ subject }, at) => earlier(subject, at) ?? { subject, ...fresh, state: tracker.create() },
  );
  trend.all = trend.present.concat(kept.filter(({ subject }, at) => !now(subject, at)));
}

function historyOf(windowMs: number, trustedAfterMs: number, figureOf: (history: History) => number): Tracker<History> {
  return {
    trustedAfterMs,
    create: () => new History(windowMs),
    next({ state: history }, value, { nowMs }) {
      history.add(nowMs, value);
      return figureOf(history);
    },
  };
}

function subquery(name: string, of: Reading, windowMs: number): Reading["promql"] {
  return (offset = "") =>
    `${name}(${of.promql()}[${durationText(windowMs)}:${durationText(SUBQUERY_STEP_MS)}]${offset})`;
}

function over(name: string, metric: Metric, windowMs: number): string {
  return `${name}(${new Selector(metric).promql}[${durationText(windowMs)}])`;
}

/** The value now minus the value one window ago. */
export function change(of: Reading, windowMs: number): Reading {
  const promql = (): string => `(${of.promql()} - ${of.promql(` offset ${durationText(windowMs)}`)})`;
  const tracker = historyOf(windowMs, windowMs, (history) => history.change());
  return overTime(of, promql, tracker);
}

/** The least-squares slope per second over a window. It is NaN until the gateway has watched for `minSpanMs`. */
export function slope(of: Reading, windowMs: number, minSpanMs = SUBQUERY_STEP_MS): Reading {
  const trustedAfterMs = Math.max(minSpanMs, Math.min(windowMs, TRUSTED_SPAN_MS));
  const tracker = historyOf(windowMs, trustedAfterMs, (history) => history.slope(minSpanMs));
  return overTime(of, subquery("deriv", of, windowMs), tracker);
}

export function mean(of: Reading, windowMs: number): Reading {
  const tracker = historyOf(windowMs, Math.min(windowMs, TRUSTED_SPAN_MS), (history) => history.mean());
  return overTime(of, subquery("avg_over_time", of, windowMs), tracker);
}

/** How much a counter that never falls has risen within a window. Gaps in the series do not affect it. */
export function rise(metric: Metric, windowMs: number): Reading {
  const [highest, lowest] = (["max", "min"] as const).map((how) =>
    aggregate(how, over(`${how}_over_time`, metric, windowMs)),
  );
  const tracker = { ...historyOf(windowMs, windowMs, (history) => history.rise()), keptMs: windowMs };
  return overTime(level(metric), () => `(${highest} - ${lowest})`, tracker);
}

/**
 * A broker alarm that has cleared still counts as on for `rounds` collections, but for at least `minMs` and at most
 * `maxMs`.
 */
const HOLD = { rounds: 4, minMs: 10_000, maxMs: MINUTE };
/** An alarm that has changed more than `changes` times within `windowMs` counts as on. */
const FLAPPING = { changes: 4, windowMs: 10 * MINUTE };

interface Alarm {
  isOn: boolean | undefined;
  /** When the broker's alarm was last on: the time, and the sequence number of the evaluation. */
  onMs: number;
  onRound: number;
  readonly changedMs: number[];
}

/** A gauge of 0 or 1 that stays 1 during the short gaps of an alarm that keeps going on and off. */
export function lingering(metric: Metric, by: readonly string[] = []): Reading {
  const dropped = otherLabels(metric, by);
  const flapping = `${aggregate("sum", over("changes", metric, FLAPPING.windowMs), dropped)} > ${FLAPPING.changes}`;
  const now = level(metric, { by });
  const lately = aggregate("max", over("max_over_time", metric, HOLD.maxMs), dropped);
  return overTime<Alarm>(now, () => `(${now.promql()} > 0 or ${lately} > 0 or ${flapping})`, {
    trustedAfterMs: HOLD.minMs,
    create: () => ({ isOn: undefined, onMs: -Infinity, onRound: 0, changedMs: [] }),
    next(tracked, value, { nowMs, round }) {
      const { state: alarm } = tracked;
      const { changedMs } = alarm;
      const isOn = value > 0;
      if (alarm.isOn === !isOn && changedMs.push(nowMs) > FLAPPING.changes + 1) changedMs.shift();
      alarm.isOn = isOn;
      if (isOn) [alarm.onMs, alarm.onRound] = [nowMs, round];
      const flaps = changedMs.length > FLAPPING.changes && nowMs - changedMs[0]! < FLAPPING.windowMs;
      const offMs = nowMs - alarm.onMs;
      const lingers = offMs < HOLD.maxMs && (offMs < HOLD.minMs || round - alarm.onRound < HOLD.rounds);
      tracked.remark = flaps ? ", off and on" : isOn ? undefined : " (just cleared)";
      return Number(flaps || lingers);
    },
  });
}
