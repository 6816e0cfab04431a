import { unexported } from "../../catalog/broker.js";
import { eachAbove, LACKS, type Condition } from "../conditions.js";
import type { Selector } from "../selector.js";

/**
 * Keeps a condition from passing while one of the queues may have stood still for longer than `threshold`.
 * @param doubted Selects from `broker.queue.doubted`.
 */
export function unlessInDoubt(condition: Condition, doubted: Selector, threshold: number): Condition {
  return either(condition, eachAbove(doubted, threshold, { canEvaluate: (view) => view.has(unexported.queueDoubted) }));
}

function either(condition: Condition, doubt: Condition): Condition {
  return {
    promql: (alert) => condition.promql(alert),
    subjectsFrom: condition.subjectsFrom,
    evaluate(view, open) {
      const verdict = condition.evaluate(view, open);
      const isCalm = !verdict.unknown && verdict.holding.length === 0;
      return isCalm && doubt.evaluate(view, []).holding.length > 0
        ? { ...verdict, unknown: LACKS.input.unknown }
        : verdict;
    },
    within: (scope) => either(condition.within!(scope), doubt.within!(scope)),
  };
}
