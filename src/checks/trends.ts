/** The readings that follow another over time. */
import type { Metric } from "../model/metric.js";
import { History } from "./history.js";
import { aggregate, durationText, MINUTE } from "./promql.js";
import { level, otherLabels } from "./readings.js";
import { Selector } from "./selector.js";
import { finderIn, type Subject, type Vector } from "./vector.js";
import type { Reading, View } from "./view.js";

/** PromQL looks no further back than this for a value, so a longer silence starts a history afresh. */
const LOOKBACK_MS = 5 * MINUTE;
const SUBQUERY_STEP_MS = MINUTE;

/** What is kept of one subject, which is also its latest figure. */
interface Followed<State> {
  readonly subject: Subject;
  value: number;
  remark: string | undefined;
  seenMs: number;
  readonly state: State;
}

interface Course<State> {
  /** How long a subject's state outlives its series. Where this is set, it outlives a change of role too. */
  readonly keptMs?: number;
  create(): State;
  /** Takes a subject's value once a round, and gives its figure. */
  follow(followed: Followed<State>, value: number, view: View): number;
}

interface Memory<State> {
  round: number;
  term: number;
  present: readonly Followed<State>[];
  /** The present ones, and then those that may come back. */
  all: readonly Followed<State>[];
}

function overTime<State>(of: Reading, promql: Reading["promql"], course: Course<State>): Reading {
  const create = ({ term }: View): Memory<State> => ({ round: 0, term, present: [], all: [] });
  return {
    promql,
    read(view) {
      const memory = view.remember(course, create);
      if (memory.round === view.round) return memory.present;
      if (memory.term !== view.term && !course.keptMs) memory.present = memory.all = [];
      memory.term = view.term;
      memory.round = view.round;
      const figures = of.read(view);
      if (!hasSameSubjects(figures, memory.present)) rearrange(memory, figures, course, view.nowMs);
      for (let at = 0; at < figures.length; at++) {
        const [followed, { value }] = [memory.present[at]!, figures[at]!];
        followed.seenMs = view.nowMs;
        followed.value = Number.isNaN(value) ? NaN : course.follow(followed, value, view);
      }
      return memory.present;
    },
  };
}

function hasSameSubjects(a: Vector, b: Vector): boolean {
  return a.length === b.length && a.every(({ subject }, at) => subject.key === b[at]!.subject.key);
}

function rearrange<State>(memory: Memory<State>, figures: Vector, course: Course<State>, nowMs: number): void {
  const oldestMs = nowMs - (course.keptMs ?? LOOKBACK_MS);
  const kept = memory.all.filter((each) => each.seenMs >= oldestMs || memory.present.includes(each));
  const [earlier, now] = [finderIn(kept), finderIn(figures)];
  memory.present = figures.map(
    ({ subject }, at) =>
      earlier(subject, at) ?? { subject, value: NaN, remark: undefined, seenMs: nowMs, state: course.create() },
  );
  memory.all = memory.present.concat(kept.filter(({ subject }, at) => !now(subject, at)));
}

function historyOf(windowMs: number, figureOf: (history: History) => number): Course<History> {
  return {
    create: () => new History(windowMs),
    follow({ state: history }, value, { nowMs }) {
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

/** The value now less the value a window ago. */
export function change(of: Reading, windowMs: number): Reading {
  const promql = (): string => `(${of.promql()} - ${of.promql(` offset ${durationText(windowMs)}`)})`;
  const course = historyOf(windowMs, (history) => history.change());
  return overTime(of, promql, course);
}

/** The trend per second over a window, by least squares. The gateway has none until it has seen `leastSpanMs`. */
export function slope(of: Reading, windowMs: number, leastSpanMs = SUBQUERY_STEP_MS): Reading {
  const course = historyOf(windowMs, (history) => history.slope(leastSpanMs));
  return overTime(of, subquery("deriv", of, windowMs), course);
}

export function mean(of: Reading, windowMs: number): Reading {
  const course = historyOf(windowMs, (history) => history.mean());
  return overTime(of, subquery("avg_over_time", of, windowMs), course);
}

/** How much a counter that never falls has risen in a window, whatever gaps it has. */
export function rise(metric: Metric, windowMs: number): Reading {
  const [highest, lowest] = (["max", "min"] as const).map((how) =>
    aggregate(how, over(`${how}_over_time`, metric, windowMs)),
  );
  const course = { ...historyOf(windowMs, (history) => history.rise()), keptMs: windowMs };
  return overTime(level(metric), () => `(${highest} - ${lowest})`, course);
}

/** An alarm that has cleared counts for this many rounds, within these times. */
const HOLD = { rounds: 4, leastMs: 10_000, mostMs: MINUTE };
/** One that has changed more often than this within this time counts until it no longer has. */
const FLAPPING = { changes: 4, windowMs: 10 * MINUTE };

interface Alarm {
  isOn: boolean | undefined;
  onMs: number;
  onRound: number;
  readonly changedMs: number[];
}

/** A gauge of 0 or 1 that stays 1 through the gaps of an alarm that comes and goes. */
export function lingering(metric: Metric, by: readonly string[] = []): Reading {
  const dropped = otherLabels(metric, by);
  const flapping = `${aggregate("sum", over("changes", metric, FLAPPING.windowMs), dropped)} > ${FLAPPING.changes}`;
  const now = level(metric, { by });
  const lately = aggregate("max", over("max_over_time", metric, HOLD.mostMs), dropped);
  return overTime<Alarm>(now, () => `(${now.promql()} > 0 or ${lately} > 0 or ${flapping})`, {
    create: () => ({ isOn: undefined, onMs: -Infinity, onRound: 0, changedMs: [] }),
    follow(followed, value, { nowMs, round }) {
      const { state: alarm } = followed;
      const { changedMs } = alarm;
      const isOn = value > 0;
      if (alarm.isOn === !isOn && changedMs.push(nowMs) > FLAPPING.changes + 1) changedMs.shift();
      alarm.isOn = isOn;
      if (isOn) [alarm.onMs, alarm.onRound] = [nowMs, round];
      const flaps = changedMs.length > FLAPPING.changes && nowMs - changedMs[0]! < FLAPPING.windowMs;
      const offMs = nowMs - alarm.onMs;
      const lingers = offMs < HOLD.mostMs && (offMs < HOLD.leastMs || round - alarm.onRound < HOLD.rounds);
      followed.remark = flaps ? ", off and on" : isOn ? undefined : " (just cleared)";
      return Number(flaps || lingers);
    },
  });
}
