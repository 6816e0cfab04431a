/**
 * The conditions that checks are built from, such as `above` and `below`. Each is implemented twice: as PromQL for the
 * rule file, and as code for the gateway.
 */
import { broker } from "../catalog/broker.js";
import type { Labels, Metric } from "../model/metric.js";
import { evaluateEach, type EachSeries } from "./each-series.js";
import { aggregate, onResource } from "./promql.js";
import { Selector } from "./selector.js";
import { finderIn, NOTHING, type Figure, type Subject } from "./vector.js";
import { LACKS, NO_HISTORY, NO_INPUT, unknownForAll } from "./verdict.js";
import type { Condition, NotTrue, Unknown, Verdict } from "./verdict.js";
import type { Reading, View } from "./view.js";

export { LACKS, type Condition };

const NO_SERIES: Verdict = { ...LACKS.input, stateOf: ({ key }) => (key === "" ? NO_INPUT : "absent") };
const NO_FAULTS: Verdict = { holding: NOTHING, stateOf: () => "cleared" };

function comparison(operator: ">" | "<") {
  const sign = operator === ">" ? 1 : -1;
  /**
   * `presence` is for a value that has series only while something is wrong. If the `presence` metric exists, having no
   * series means that all is well, not that data is missing.
   */
  return (reading: Reading, limit: number | Reading, presence?: Metric): Condition => ({
    promql: () => `${reading.promql()} ${operator} ${typeof limit === "number" ? limit : limit.promql()}`,
    lowerIsWorse: sign < 0,
    evaluate(view) {
      const vector = reading.read(view);
      const listsFaults = presence !== undefined && view.has(presence);
      if (vector.length === 0) return listsFaults ? NO_FAULTS : NO_SERIES;
      const limitOf = typeof limit === "number" ? undefined : finderIn(limit.read(view));
      const marginOf = ({ subject, value }: Figure, at: number): number =>
        sign * (value - (limitOf ? (limitOf(subject, at)?.value ?? NaN) : (limit as number)));
      let holding: Figure[] | undefined;
      let isKnown = false;
      for (let at = 0; at < vector.length; at++) {
        const margin = marginOf(vector[at]!, at);
        if (margin > 0) (holding ??= []).push(vector[at]!);
        isKnown ||= !Number.isNaN(margin);
      }
      let figureOf: ((subject: Subject, at: number) => Figure | undefined) | undefined;
      const stateOf = (subject: Subject): NotTrue => {
        const figure = (figureOf ??= finderIn(vector))(subject, 0);
        if (!figure) return listsFaults ? "cleared" : "absent";
        return Number.isNaN(marginOf(figure, 0)) ? NO_HISTORY : "false";
      };
      return { holding: holding ?? NOTHING, stateOf, unknown: isKnown ? undefined : NO_HISTORY };
    },
  });
}

export const above = comparison(">");
export const below = comparison("<");

const SUPERSEDED: NotTrue = { unwatched: "Another check now reports this from the broker's own figures." };

/** Turns a condition off for a target that has one of the series of `selector`. */
export function unlessPresent(selector: Selector, condition: Condition): Condition {
  return {
    ...condition,
    promql: (alert) => `${condition.promql(alert)} unless ${onResource([])} ${selector.promql}`,
    evaluate(view, open) {
      // The condition is evaluated even while it is turned off, so that its history has no gap if the series of
      // `selector` go away.
      const verdict = condition.evaluate(view, open);
      if (verdict.holding.length === 0 || view.groups(selector, []).length === 0) return verdict;
      const isTrue = finderIn(verdict.holding);
      return { holding: NOTHING, stateOf: (subject) => (isTrue(subject, 0) ? SUPERSEDED : verdict.stateOf(subject)) };
    },
  };
}

export interface EachOptions extends Omit<EachSeries, "floor"> {
  /**
   * Whether the target reports the data that the check needs. The series of the metric cannot show this, since they may
   * be absent while all is well.
   */
  readonly canEvaluate: (view: View) => boolean | Unknown;
}

/** True for each series that is above the threshold, of a metric that may have a series for every queue. */
export function eachAbove(selector: Selector, threshold: number, options: EachOptions): Condition {
  const search = { ...options, floor: threshold };
  return {
    promql: () => `${aggregate("max", selector.promql)} > ${threshold}`,
    subjectsFrom: selector.metric,
    evaluate(view) {
      const input = options.canEvaluate(view);
      return input === true ? evaluateEach(view, selector, search) : input ? unknownForAll(input) : LACKS.input;
    },
    within: (scope) => eachAbove(selector.within(scope), threshold, options),
  };
}

/** Solace's default thresholds, which apply to a limit whose reply names none. */
const DEFAULT_LEVELS = { set: 0.8, clear: 0.6 };
const LIMIT_LABELS = ["limit", "vhost", "queue", "queue_type", "disk", "user"];

/** True for a limit from when it reaches the broker's own `set` threshold until it is back at its `clear` threshold. */
export function pastOwnThreshold(selector: Selector): Condition {
  return {
    promql(alert) {
      const used = aggregate("max", selector.promql);
      const threshold = (level: "set" | "clear"): string => {
        const own = new Selector(broker.limitThreshold, { where: { level } });
        return `(${aggregate("max", own.promql, ["level"])} or ${used} * 0 + ${DEFAULT_LEVELS[level]})`;
      };
      const firing = `${onResource(LIMIT_LABELS)} ALERTS{alertname="${alert}", alertstate="firing"}`;
      return `${used} >= ${threshold("set")} or (${used} > ${threshold("clear")} and ${firing})`;
    },
    evaluate(view, open) {
      if (!view.has(selector.metric)) return LACKS.input;
      const threshold = (labels: Labels, level: "set" | "clear"): number =>
        view.resource.value(broker.limitThreshold, { ...labels, level }) ?? DEFAULT_LEVELS[level];
      // To save lookups, series below the lowest of all thresholds are skipped first. Only the few others need their
      // own threshold looked up.
      let lowest = DEFAULT_LEVELS.clear;
      for (const { column } of view.places(broker.limitThreshold)) {
        for (let at = 0; at < column.length; at++) lowest = Math.min(lowest, column.value(at));
      }
      const narrow: EachSeries["narrow"] = ({ labelSets }) => {
        const firing = new Set(
          [...open].flatMap(({ firing, subject }) => (firing ? labelSets.lookup(subject.labels) : [])),
        );
        return (labelSet, value) => {
          const labels = labelSets.cachedLabels(labelSet);
          return value >= threshold(labels, "set") || (firing.has(labelSet) && value > threshold(labels, "clear"));
        };
      };
      return evaluateEach(view, selector, { floor: lowest - Number.EPSILON, narrow });
    },
    within: (scope) => pastOwnThreshold(selector.within(scope)),
  };
}
