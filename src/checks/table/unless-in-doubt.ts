import { unexported } from "../../catalog/broker.js";
import { eachAbove, LACKS, type Condition } from "../conditions.js";
import type { Selector } from "../selector.js";

/**
 * Keeps a condition from passing while one of the queues may have stood still for longer than `threshold`.
 * @param doubted Selects from `broker.queue.doubted`.
 */
export function unlessInDoubt(condition: Condition, doubted: Selector, threshold: number): Condition {
  return either(condition, eachAbove(doubted, threshold, { judged: (view) => view.has(unexported.queueDoubted) }));
}

function either(condition: Condition, doubt: Condition): Condition {
  return {
    promql: (alert) => condition.promql(alert),
    judge(view, held) {
      const verdict = condition.judge(view, held);
      // What held in the round before is resolved first, or it would stay open for as long as the doubt.
      const isCalm = !verdict.lacks && verdict.holding.length + held.length === 0;
      return isCalm && doubt.judge(view, []).holding.length > 0 ? LACKS.input : verdict;
    },
    within: (scope) => either(condition.within!(scope), doubt.within!(scope)),
  };
}
