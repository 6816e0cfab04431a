import type { Labels } from "../model/metric.js";

/** What a check is about within a resource: a queue, a link, or with no labels the resource itself. */
export interface Subject {
  /** `keyOf` its labels. */
  readonly key: string;
  readonly labels: Labels;
}

export interface Figure {
  readonly subject: Subject;
  /** NaN stands for a number that needs more history. */
  readonly value: number;
  /** Added to the summary. */
  readonly remark?: string;
}

/** One number for each subject. A reading may reuse it in the next round. */
export type Vector = readonly Figure[];

export const NOTHING: Vector = [];
export const WHOLE: Subject = { key: "", labels: {} };

export function keyOf(labels: Labels): string {
  let key = "";
  for (const name in labels) key += `${name}=${labels[name]!.length}:${labels[name]}`;
  return key;
}

/** For the labels that come from the store, which gives the same object round after round. */
const subjects = new WeakMap<Labels, Subject>();

export function subjectOf(labels: Labels): Subject {
  let subject = subjects.get(labels);
  if (!subject) subjects.set(labels, (subject = { key: keyOf(labels), labels }));
  return subject;
}

/** Finds what `list` has for a subject. Two lists are mostly in one order, so it looks at the same place first. */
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
