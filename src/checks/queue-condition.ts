/** Conditions that evaluate every queue of a broker from its ledger. */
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
  /** The ledger's `CONCERNS`, one of which a queue must have for the condition to be true. Default: any queue. */
  readonly concerns?: number;
  /** The value that is compared with the threshold. NaN means unknown. */
  readonly value: (queue: Queue) => number;
  /** The condition is true below the threshold, not above. */
  readonly below?: boolean;
  /** Whether the node has the input. Default: whenever it reports depths. */
  readonly canEvaluate?: (ledger: Ledger) => boolean | Unknown;
  /** Says what the whole node lacks, if the value is therefore unknown for every queue that has the concerns. */
  readonly needsForAll?: (ledger: Ledger) => string | undefined;
  /** Says what is lacking for a queue whose value is unknown, if that should make the check unjudged. */
  readonly needsFor?: (queue: Queue) => string | undefined;
  /** Whether a value within the threshold shows that the fault is over. It may only show that the history is short. */
  readonly isProven?: (queue: Queue) => boolean;
  /** Labels that the subject has beside those of the queue. */
  readonly labels?: Labels;
  readonly remark?: (queue: Queue) => string;
  /** Default: the selected series, compared with the threshold. */
  readonly promql?: (selector: Selector) => string;
}

/** The value of a queue to which a check does not apply. It is past no threshold, in either direction. */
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
    // The count of the others may include some that are excluded.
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

/** Joins two conditions that have different subjects. `isFirsts` tells whose a subject is. */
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
 * A condition on a node's totals, for what cannot be tied to a queue or exchange.
 * @param isExplained Whether a true subject is accounted for by queues or exchanges, whether they are excluded or not.
 * @param unless The same in PromQL: the text that follows `unless`.
 */
export function nodeFallback(
  condition: Condition,
  isExplained: (view: View, subject: Labels) => boolean,
  unless: string,
): Condition {
  const fallback: Condition = {
    promql: (alert) => `(${condition.promql(alert)} unless ${unless})`,
    // A node's total has no owner, so it belongs to the tuning that takes what no owner has.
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
