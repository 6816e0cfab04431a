/**
 * The result of evaluating a check's condition: true, false or unknown for each queue, link or other object that the
 * check covers.
 */
import type { Metric } from "../model/metric.js";
import type { Scope } from "./scope.js";
import { NOTHING, type Subject, type Vector } from "./vector.js";
import type { View } from "./view.js";

/** Why a condition cannot be evaluated. */
export interface Unknown {
  readonly lacks: "input" | "history";
  /**
   * What is missing, if the condition knows, worded to follow "needs", such as "a client to observe". The evaluator
   * detects a dead broker, a refused login or a failing endpoint by itself, and shows that reason instead.
   */
  readonly needs?: string;
  /** If history is lacking: how much longer the gateway must collect before the condition can be evaluated. */
  readonly waitMs?: number;
  /**
   * If the condition is unknown for only some queues or other objects, their names, such as "queue pay.in in vhost /
   * and 12 more".
   */
  readonly about?: string;
}

/**
 * The state of a queue, link or other object for which the condition is not true.
 * - `false`: the object was observed, and the fault is not there. Only this resolves an alert.
 * - `absent`: the object is missing from a list that the condition believes to be complete. Its alert ends as
 *   "deleted" after a few evaluations, unless an endpoint fails, a filter hides it or the list is partial.
 * - `cleared`: the object is missing from a list of faulty objects, which counts as `false` if that list is complete.
 * - `unwatched`: the check no longer covers the object. The string is a sentence that gives the reason.
 */
export type NotTrue = "false" | "absent" | "cleared" | Unknown | { readonly unwatched: string };

export interface Verdict {
  /**
   * Every queue or other object for which the condition is true, with its value and with no cap. The array and its
   * elements may be reused in the next evaluation.
   */
  readonly holding: Vector;
  /**
   * Says why the condition is not true for an object that has an open alert but is not in `holding`. It is called only
   * before the next evaluation.
   */
  readonly stateOf: (subject: Subject) => NotTrue;
  /**
   * Set if the condition cannot be evaluated for some or all of the objects that it covers. The check is then shown as
   * `unjudged` instead of `passing`.
   */
  readonly unknown?: Unknown;
  /**
   * Overrides the default for a check whose metrics the target lacks: true shows the check as `unjudged`, and false
   * hides it.
   */
  readonly applies?: boolean;
  /**
   * Returns text to append to an alert's summary, where that text is costly to compute. It is called before the next
   * evaluation, and only for the worst alerts, which the status shows.
   */
  readonly remarkOf?: (subject: Subject) => string;
}

/** A queue, link or other object whose alert is pending or firing. */
export interface OpenSubject {
  readonly subject: Subject;
  readonly firing: boolean;
}

export interface Condition {
  /** @param alert The name of the rule that the expression is for. */
  promql(alert: string): string;
  /** @param open The check's open alerts. A condition needs them if it clears at a lower threshold than it fires at. */
  evaluate(view: View, open: Iterable<OpenSubject>): Verdict;
  /**
   * Returns the same condition, limited to the queues and exchanges of some teams. Checks with `perQueue` must
   * implement this.
   */
  within?(scope: Scope): Condition;
  /** Lower values are worse, so they are listed first. */
  readonly lowerIsWorse?: boolean;
  /**
   * The metric that has a series for each queue or other object that the condition covers. An alert can end only while
   * this metric's endpoint works. Without this field, every endpoint that the condition read while the alert was true
   * must work.
   */
  readonly subjectsFrom?: Metric;
}

/** The result of a condition that is false for everything that it covers. */
export const PASSES: Verdict = { holding: NOTHING, stateOf: () => "false" };

/** The result of a condition that cannot be evaluated for anything that it covers. */
export function unknownForAll(unknown: Unknown): Verdict {
  return { holding: NOTHING, stateOf: () => unknown, unknown };
}

export const NO_INPUT: Unknown = { lacks: "input" };
export const NO_HISTORY: Unknown = { lacks: "history" };
export const LACKS = { input: unknownForAll(NO_INPUT), history: unknownForAll(NO_HISTORY) } as const;
