/** The forms that a check's condition can have. Like the readings, each is both PromQL and code. */
import { broker } from "../catalog/broker.js";
import type { Labels, Metric } from "../model/metric.js";
import type { SeriesTable } from "../store/series-table.js";
import { spread } from "./by-label-set.js";
import { aggregate, onResource } from "./promql.js";
import type { Scope } from "./scope.js";
import { Selector } from "./selector.js";
import { finderIn, NOTHING, subjectOf, type Figure, type Subject, type Vector } from "./vector.js";
import type { Reading, View } from "./view.js";
import { UNLESS_WAITING } from "./waiting.js";
import { highest, type Measure, type Search } from "./worst.js";

/** A subject for which the condition held in the round before. */
export interface Held {
  readonly subject: Subject;
  readonly firing: boolean;
}

export type Lack = "input" | "history";

/** The subjects for which a condition holds, and how many more there are; or what it lacks. */
export interface Verdict {
  readonly holding: Vector;
  readonly omitted: number;
  readonly lacks: Lack | undefined;
}

export interface Condition {
  /** @param alert The name of the rule that it is for. */
  promql(alert: string): string;
  judge(view: View, held: readonly Held[]): Verdict;
  /** The same for some queues alone. Only conditions that judge queues one by one have it. */
  within?(scope: Scope): Condition;
}

const PASSES: Verdict = { holding: NOTHING, omitted: 0, lacks: undefined };
export const LACKS = { input: { ...PASSES, lacks: "input" }, history: { ...PASSES, lacks: "history" } } as const;

function comparison(operator: ">" | "<") {
  const sign = operator === ">" ? 1 : -1;
  /** @param witness A metric that vouches for a reading which is absent while all is well. */
  return (reading: Reading, limit: number | Reading, witness?: Metric): Condition => ({
    promql: () => `${reading.promql()} ${operator} ${typeof limit === "number" ? limit : limit.promql()}`,
    judge(view) {
      const vector = reading.read(view);
      if (vector.length === 0) return witness && view.has(witness) ? PASSES : LACKS.input;
      const limitOf = typeof limit === "number" ? undefined : finderIn(limit.read(view));
      let holding: Figure[] | undefined;
      let isKnown = false;
      for (let at = 0; at < vector.length; at++) {
        const figure = vector[at]!;
        const margin = figure.value - (limitOf ? (limitOf(figure.subject, at)?.value ?? NaN) : (limit as number));
        if (margin * sign > 0) (holding ??= []).push(figure);
        isKnown ||= !Number.isNaN(margin);
      }
      return holding ? { ...PASSES, holding } : isKnown ? PASSES : LACKS.history;
    },
  });
}

export const above = comparison(">");
export const below = comparison("<");

/** Holds for nothing on a resource that has one of the series of `selector`. */
export function unlessPresent(selector: Selector, condition: Condition): Condition {
  return {
    promql: (alert) => `${condition.promql(alert)} unless ${onResource([])} ${selector.promql}`,
    judge(view, held) {
      // It is judged all the same, so that its history has no gap when those series go.
      const verdict = condition.judge(view, held);
      return verdict.holding.length > 0 && view.groups(selector, []).length > 0 ? PASSES : verdict;
    },
  };
}

export interface EachOptions {
  /** Whether there is input to judge by. The series themselves may be absent while all is well. */
  readonly judged: (view: View) => boolean | "history";
  /** The queue must have no consumer, or some. */
  readonly consumers?: "none" | "some";
  /** Leaves out the queues whose messages wait by design. Default: where `consumers` is set. */
  readonly exceptWaiting?: boolean;
  /** Gives the gateway the selector's metric, where that is one which the checks themselves export. */
  readonly measure?: Measure;
}

const queueConsumers = new Selector(broker.queueConsumers);

export function withConsumers(some: boolean): Search["narrow"] {
  return (view, table) => {
    const counts = spread(view, table, [broker.queueConsumers]);
    return (labelSet) => (some ? counts[labelSet]! > 0 : counts[labelSet] === 0);
  };
}

/** Each series above a threshold, of a metric that may have one for every queue. */
export function eachAbove(selector: Selector, threshold: number, options: EachOptions): Condition {
  const { judged, consumers, exceptWaiting = consumers !== undefined, measure } = options;
  const search = { floor: threshold, measure, exceptWaiting, narrow: consumers && withConsumers(consumers === "some") };
  return {
    promql() {
      const consumed = `and ${aggregate("max", queueConsumers.promql)} ${consumers === "some" ? ">" : "=="} 0`;
      const high = `${aggregate("max", selector.promql)} > ${threshold}`;
      return [high, consumers && consumed, exceptWaiting && UNLESS_WAITING].filter(Boolean).join(" ");
    },
    judge(view, held) {
      const canJudge = judged(view);
      return canJudge === true ? worstOf(view, selector, held, search) : LACKS[canJudge || "input"];
    },
    within: (scope) => eachAbove(selector.within(scope), threshold, options),
  };
}

/** Solace's usual thresholds, for a limit whose reply names none. */
const USUAL = { set: 0.8, clear: 0.6 };
const LIMIT_LABELS = ["limit", "vhost", "queue", "queue_type", "disk"];

/** Each limit from when it reaches the broker's own `set` threshold until it is back at its `clear` threshold. */
export function pastOwnThreshold(selector: Selector): Condition {
  return {
    promql(alert) {
      const used = aggregate("max", selector.promql);
      const threshold = (level: "set" | "clear"): string => {
        const own = new Selector(broker.limitThreshold, { where: { level } });
        return `(${aggregate("max", own.promql, ["level"])} or ${used} * 0 + ${USUAL[level]})`;
      };
      const firing = `${onResource(LIMIT_LABELS)} ALERTS{alertname="${alert}", alertstate="firing"}`;
      return `${used} >= ${threshold("set")} or (${used} > ${threshold("clear")} and ${firing})`;
    },
    judge(view, held) {
      if (!view.has(selector.metric)) return LACKS.input;
      const threshold = (labels: Labels, level: "set" | "clear"): number =>
        view.resource.value(broker.limitThreshold, { ...labels, level }) ?? USUAL[level];
      // Few series are above the lowest of all thresholds, and only those need their own looked up.
      let lowest = USUAL.clear;
      for (const { column } of view.places(broker.limitThreshold)) {
        for (let at = 0; at < column.length; at++) lowest = Math.min(lowest, column.value(at));
      }
      const narrow: Search["narrow"] = (_, table) => {
        const firing = labelSetsOf(held, table, true);
        return (labelSet, value) => {
          const labels = table.labelSets.cachedLabels(labelSet);
          return value >= threshold(labels, "set") || (firing.includes(labelSet) && value > threshold(labels, "clear"));
        };
      };
      return worstOf(view, selector, held, { floor: lowest - Number.EPSILON, narrow });
    },
    within: (scope) => pastOwnThreshold(selector.within(scope)),
  };
}

function labelSetsOf(held: readonly Held[], { labelSets }: SeriesTable, firing: boolean): number[] {
  return held.filter((each) => each.firing === firing).map(({ subject }) => labelSets.lookup(subject.labels));
}

/** Those that held before and still do, joined by the highest of the rest. A pending one is never crowded out. */
function worstOf(view: View, selector: Selector, held: readonly Held[], search: Search): Verdict {
  const { found, count } = highest(view, selector, search, (table) => ({
    steady: labelSetsOf(held, table, true),
    pinned: labelSetsOf(held, table, false),
  }));
  if (found.length === 0) return PASSES;
  let holding = found.map(({ table, labelSet, value }) => ({
    subject: subjectOf(table.labelSets.cachedLabels(labelSet)),
    value,
  }));
  // Two endpoints may tell of the same queue.
  if (found.some(({ table }) => table !== found[0]!.table)) {
    holding = [...new Map(holding.map((figure) => [figure.subject.key, figure])).values()];
  }
  return { holding, omitted: count - found.length, lacks: undefined };
}
