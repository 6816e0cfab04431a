import type { Culprit } from "../model/culprit.js";
import type { Labels } from "../model/metric.js";

/** What a check is about within a target, such as a queue or a link. With no labels, it is the target itself. */
export interface Subject {
  /** The labels as one string, made by `keyOf`, for use as a map key. */
  readonly key: string;
  readonly labels: Labels;
}

/** One element of an instant vector: a value, with the labels of the queue, link or other object that it is about. */
export interface Figure {
  readonly subject: Subject;
  /**
   * NaN means that the gateway has not yet collected for long enough to compute the value, as for a rate just after
   * startup.
   */
  readonly value: number;
  /** Text that is appended to the alert's summary. */
  readonly remark?: string;
  /** The clients behind the fault, the worst first, for a condition that knows them without asking the broker. */
  readonly culprits?: readonly Culprit[];
}

/**
 * One value for each label set, like an instant vector in PromQL. The function that returns a vector may reuse the
 * array in the next evaluation.
 */
export type Vector = readonly Figure[];

export const NOTHING: Vector = [];
/** The empty label set, for a value or an alert that is about the whole target and not about one queue or link. */
export const WHOLE: Subject = { key: "", labels: {} };

/** A string that is equal for equal labels, whatever their order. */
export function keyOf(labels: Labels): string {
  return Object.keys(labels)
    .sort()
    .map((name) => `${name}=${labels[name]!.length}:${labels[name]}`)
    .join("");
}

const subjects = new WeakMap<Labels, Subject>();

/**
 * Pairs labels with their string key. The result is cached by the identity of `labels`, which suits the objects that
 * the store's `cachedLabels` returns.
 */
export function subjectOf(labels: Labels): Subject {
  let subject = subjects.get(labels);
  if (!subject) subjects.set(labels, (subject = { key: keyOf(labels), labels }));
  return subject;
}

/**
 * Returns a function that finds the entry of `list` with given labels. Two vectors usually have the same order, so the
 * function tries the index `at` before it builds a map.
 */
export function finderIn<T extends { subject: Subject }>(
  list: readonly T[],
): (of: Subject, at: number) => T | undefined {
  let byKey: Map<string, T> | undefined;
  return ({ key }, at) => {
    if (list[at]?.subject.key === key) return list[at];
    if (list.length === 0) return undefined;
    return (byKey ??= new Map(list.map((each) => [each.subject.key, each]))).get(key);
  };
}
