/** What a check's condition answers in each round: true, false or unknown for every subject. */
import type { Metric } from "../model/metric.js";
import type { Scope } from "./scope.js";
import { NOTHING, type Subject, type Vector } from "./vector.js";
import type { View } from "./view.js";

/** Why a condition cannot be evaluated. */
export interface Unknown {
  readonly lacks: "input" | "history";
  /**
   * The cause, if the condition knows it, as words that follow "needs": "a client to observe". A dead broker, a refused
   * login or a failing endpoint is found without this, and takes precedence.
   */
  readonly needs?: string;
  /** For `history`: how much longer the condition has to watch. */
  readonly waitMs?: number;
  /** Names the subjects if the condition is unknown for only some: "queue pay.in in vhost / and 12 more". */
  readonly about?: string;
}

/**
 * The state of a subject for which the condition is not true.
 * - `false`: the subject was observed, and the fault is not there. Only this resolves an alert.
 * - `absent`: the subject is missing from a list that the condition believes to be complete. Its alert ends as
 *   "deleted" once that has lasted a few rounds, unless an endpoint fails, a filter hides it or the list is partial.
 * - `cleared`: the subject is missing from a list of faults, which counts as `false` if that list is complete.
 * - `unwatched`: the check no longer covers the subject, for the reason in this sentence.
 */
export type NotTrue = "false" | "absent" | "cleared" | Unknown | { readonly unwatched: string };

export interface Verdict {
  /** Every subject for which the condition is true, with no cap. The array and its figures may be reused next round. */
  readonly holding: Vector;
  /** Asked in the same round, and only about subjects that have an open alert and are not in `holding`. */
  readonly stateOf: (subject: Subject) => NotTrue;
  /**
   * Set if the condition is unknown for all subjects or for some. The check then shows as unjudged instead of passing.
   */
  readonly unknown?: Unknown;
  /** Overrides whether a check without input is shown as unjudged (true) or is hidden (false) on this target. */
  readonly applies?: boolean;
  /** Gives the end of a summary that is costly to work out. Asked in the same round, for listed subjects only. */
  readonly remarkOf?: (subject: Subject) => string;
}

/** A subject whose alert is pending or firing. */
export interface OpenSubject {
  readonly subject: Subject;
  readonly firing: boolean;
}

export interface Condition {
  /** @param alert The name of the rule that the expression is for. */
  promql(alert: string): string;
  /** @param open For a condition that clears at another threshold than it fires at. */
  evaluate(view: View, open: Iterable<OpenSubject>): Verdict;
  /** The same condition for the queues and exchanges of some owners only. Checks with `perQueue` must have it. */
  within?(scope: Scope): Condition;
  /** Lower values are worse, so they are listed first. */
  readonly lowerIsWorse?: boolean;
  /**
   * The metric that has a series for each subject. Its endpoint must work for an alert to end. Without this field,
   * every endpoint that the condition read while the alert was true must work.
   */
  readonly subjectsFrom?: Metric;
}

/** The condition is false for every subject. */
export const PASSES: Verdict = { holding: NOTHING, stateOf: () => "false" };

/** The condition is unknown for every subject. */
export function unknownForAll(unknown: Unknown): Verdict {
  return { holding: NOTHING, stateOf: () => unknown, unknown };
}

export const NO_INPUT: Unknown = { lacks: "input" };
export const NO_HISTORY: Unknown = { lacks: "history" };
export const LACKS = { input: unknownForAll(NO_INPUT), history: unknownForAll(NO_HISTORY) } as const;
