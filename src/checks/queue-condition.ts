/**
 * Builds alert conditions that are evaluated for every queue of a broker, from the per-queue statistics of src/ledger/.
 */
import { broker } from "../catalog/broker.js";
import { Ledger } from "../ledger/ledger.js";
import type { Queue } from "../ledger/queue.js";
import type { Labels } from "../model/metric.js";
import { cachedFigure } from "./each-series.js";
import { aggregate } from "./promql.js";
import type { Selector } from "./selector.js";
import { finderIn, NOTHING, type Figure, type Subject } from "./vector.js";
import { LACKS, NO_HISTORY, NO_INPUT, PASSES, unknownForAll } from "./verdict.js";
import type { Condition, NotTrue, Unknown, Verdict } from "./verdict.js";
import type { View } from "./view.js";
import { formatCount, nameOf } from "./wording.js";

export interface QueueTest {
  /**
   * Only queues with one of these state flags (`CONCERNS`), such as "holds messages", are evaluated. Default: every
   * queue.
   */
  readonly concerns?: number;
  /** The value that is compared with the threshold. NaN means unknown. */
  readonly value: (queue: Queue) => number;
  /** The condition is true below the threshold, not above. */
  readonly below?: boolean;
  /**
   * Whether the broker node provides the data that the check needs. Default: whenever the node reports queue depths.
   */
  readonly canEvaluate?: (ledger: Ledger) => boolean | Unknown;
  /**
   * Names the data that the whole node lacks, if the check therefore cannot be evaluated for any of its candidate
   * queues.
   */
  readonly needsForAll?: (ledger: Ledger) => string | undefined;
  /**
   * Names the data that is missing for a queue whose value is unknown, so that the check is shown as impossible to
   * evaluate. Returns undefined to skip the queue silently.
   */
  readonly needsFor?: (queue: Queue) => string | undefined;
  /**
   * Whether a value within the threshold is enough to resolve the queue's alert. It is not if the value is low only
   * because the gateway has not watched the queue for long.
   */
  readonly isProven?: (queue: Queue) => boolean;
  /** Labels that the alert has in addition to the queue's labels. */
  readonly labels?: Labels;
  readonly remark?: (queue: Queue) => string;
  /** Builds the equivalent Prometheus alert rule. Default: the selected series, compared with the threshold. */
  readonly promql?: (selector: Selector) => string;
}

/**
 * The value returned for a queue to which a check does not apply. It never fires an alert, whether the check looks
 * above or below its threshold.
 */
export const NOT_APPLICABLE = -Infinity;

/** @param selector The series that the Prometheus rule reads. Its matchers also choose the queues to evaluate. */
export function eachQueue(selector: Selector, threshold: number, test: QueueTest): Condition {
  const comparison = `${aggregate("max", selector.promql)} ${test.below ? "<" : ">"} ${threshold}`;
  return {
    promql: () => test.promql?.(selector) ?? comparison,
    lowerIsWorse: test.below,
    subjectsFrom: broker.queueDepth,
    within: (scope) => eachQueue(selector.within(scope), threshold, test),
    evaluate(view) {
      const ledger = Ledger.of(view.resource);
      if (!ledger || !view.has(broker.queueDepth)) return holdsNothing(view) ? NO_QUEUES : LACKS.input;
      const input = test.canEvaluate?.(ledger) ?? true;
      if (input !== true) return input ? unknownForAll(input) : LACKS.input;
      return evaluate(view, ledger, selector, threshold, test);
    },
  };
}

const NO_QUEUES: Verdict = { holding: NOTHING, stateOf: () => "absent" };

export function holdsNothing(view: View): boolean {
  return view.value(broker.ready) === 0 && view.value(broker.unacked) === 0;
}

function evaluate(view: View, ledger: Ledger, selector: Selector, threshold: number, test: QueueTest): Verdict {
  const { value: valueOf, below, needsFor, remark } = test;
  const holding: Figure[] = [];
  let unknown: { labels: Labels; needs: string; others: number } | undefined;
  const isSelected = ({ queues: { table }, id }: Queue): boolean =>
    selector.admits(table, id, selector.matchesIn(table));

  const visit = (queue: Queue): void => {
    const value = valueOf(queue);
    if (Number.isNaN(value)) {
      const needs = needsFor?.(queue);
      if (needs === undefined || !isSelected(queue)) return;
      if (unknown) unknown.others++;
      else unknown = { labels: queue.labels, needs, others: 0 };
    } else if ((below ? value < threshold && value !== NOT_APPLICABLE : value > threshold) && isSelected(queue)) {
      const figure = cachedFigure(view, selector, queue.queues.table, queue.id, test.labels);
      figure.value = value;
      holding.push(figure);
    }
  };
  const needsForAll = test.needsForAll?.(ledger);
  if (needsForAll === undefined) ledger.forEach(visit, test.concerns);
  else {
    // The number of other queues that cannot be evaluated may include queues that the configuration excludes from the
    // check.
    const first = ledger.first(test.concerns!, isSelected);
    unknown = first && { labels: first.labels, needs: needsForAll, others: ledger.count(test.concerns!) - 1 };
  }
  if (holding.length === 0) view.forget(selector);

  const queueOf = ({ labels }: Subject): Queue | undefined =>
    ledger.find(Object.fromEntries(Object.entries(labels).filter(([name]) => !test.labels?.[name])));
  return {
    holding,
    stateOf(subject): NotTrue {
      const queue = queueOf(subject);
      if (!queue) return "absent";
      if (Number.isNaN(valueOf(queue)) || (needsForAll && queue.depth > 0 && queue.consumers !== 0))
        return { ...NO_INPUT, needs: needsForAll ?? needsFor?.(queue) };
      return (test.isProven?.(queue) ?? true) ? "false" : NO_HISTORY;
    },
    unknown: unknown && {
      lacks: "input",
      needs: unknown.needs,
      about: nameOf(unknown.labels) + (unknown.others > 0 ? ` and ${formatCount(unknown.others)} more` : ""),
    },
    remarkOf:
      remark &&
      ((subject) => {
        const queue = queueOf(subject);
        return queue ? remark(queue) : "";
      }),
  };
}

/**
 * Combines two alert conditions that fire for different things, such as queues and whole nodes. `isFirsts` tells from
 * an alert's labels whether the alert belongs to the first condition.
 */
export function either(first: Condition, second: Condition, isFirsts: (subject: Labels) => boolean): Condition {
  return {
    promql: (alert) => [first.promql(alert), second.promql(alert)].filter(Boolean).join(" or "),
    within: (scope) => either(first.within!(scope), second.within!(scope), isFirsts),
    evaluate(view, open) {
      const [a, b] = [first.evaluate(view, open), second.evaluate(view, open)];
      const verdictOf = ({ labels }: Subject): Verdict => (isFirsts(labels) ? a : b);
      return {
        holding: a.holding.length === 0 ? b.holding : a.holding.concat(b.holding),
        stateOf: (subject) => verdictOf(subject).stateOf(subject),
        unknown: a.unknown && b.unknown && (a.unknown.needs ? a.unknown : b.unknown),
        remarkOf: (subject) => verdictOf(subject).remarkOf?.(subject) ?? "",
      };
    },
  };
}

const FOUND: NotTrue = { unwatched: "The gateway has found where this happens, and reports it there." };

/**
 * Wraps a condition on a node's totals, so that it fires only when the problem cannot be traced to a particular queue
 * or exchange.
 * @param isExplained Whether particular queues or exchanges account for the node's total, even ones excluded from the
 * check.
 * @param unless The same test in PromQL: the text that follows `unless`.
 */
export function nodeFallback(
  condition: Condition,
  isExplained: (view: View, subject: Labels) => boolean,
  unless: string,
): Condition {
  const fallback: Condition = {
    promql: (alert) => `(${condition.promql(alert)} unless ${unless})`,
    // A node's total belongs to no team, so it is evaluated with the check's general settings and never with a team's
    // overrides.
    within: (scope) => (scope.admits({}) ? fallback : NEVER),
    evaluate(view, open) {
      const verdict = condition.evaluate(view, open);
      if (verdict.holding.length === 0) return verdict;
      const isTrue = finderIn(verdict.holding);
      return {
        ...verdict,
        holding: verdict.holding.filter(({ subject }) => !isExplained(view, subject.labels)),
        stateOf: (subject) => (isTrue(subject, 0) ? FOUND : verdict.stateOf(subject)),
      };
    },
  };
  return fallback;
}

const NEVER: Condition = { promql: () => "", evaluate: () => ({ ...PASSES, unknown: NO_INPUT }), within: () => NEVER };
