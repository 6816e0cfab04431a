/** Applies the mapping's rows to the elements of a reply. */
import { broker } from "../../catalog/broker.js";
import type { Limit, Quantity, Row, Table } from "./mapping/rows.js";
import type { Collection } from "../../store/collection.js";
import type { Labels } from "../../model/metric.js";
import { Subject } from "./subject.js";
import { findAll, numberOf, wordOf, type Element } from "./xml.js";

const LEVELS = ["set", "clear"] as const;
type Level = (typeof LEVELS)[number];

/** Where the broker raises and withdraws an event: as a percentage of the limit, or in the limit's own unit. */
export interface Threshold extends Partial<Record<Level, number>> {
  readonly percent: boolean;
}

export type Thresholds = (name: string) => Threshold | undefined;

export function valueOf(quantity: Quantity, element: Element | undefined): number | undefined {
  const { path, minus, scale = 1, is, or, unless } = quantity;
  if (unless?.[1].test(wordOf(element, unless[0]) ?? "")) return undefined;
  let value: number | undefined;
  if (typeof path !== "string") {
    for (const field of path) {
      const part = numberOf(element, field);
      if (part !== undefined) value = (value ?? 0) + part;
    }
  } else if (is) {
    const word = wordOf(element, path);
    value = word === undefined ? undefined : Number(is.test(word));
  } else value = numberOf(element, path);
  if (value === undefined) return or && valueOf(or, element);
  if (minus === undefined) return value * scale;
  const less = numberOf(element, minus);
  return less === undefined ? undefined : Math.max(0, value - less) * scale;
}

/** The value of each row, in order. Unlike the element, it can be kept without keeping the reply. */
export function valuesOf({ rows }: Table, element: Element | undefined): (number | undefined)[] {
  return rows.map((row) => valueOf(row, element));
}

export function reportValues(
  out: Collection,
  { rows }: Table,
  values: readonly (number | undefined)[],
  labels: Labels,
): void {
  const subject = new Subject(out, labels);
  rows.forEach((row, index) => reportRow(subject, row, values[index]));
}

/** Reports a table's rows and limits. `thresholds` stands in where the element has none of its own. */
export function report(
  out: Collection,
  table: Table,
  element: Element | undefined,
  labels: Labels = {},
  thresholds?: Thresholds,
): void {
  if (!element) return;
  const subject = new Subject(out, labels);
  for (const row of table.rows) reportRow(subject, row, valueOf(row, element));
  if (!table.limits) return;
  const lookUp = thresholds ?? thresholdsIn(table, element);
  for (const limit of table.limits) reportLimit(subject, limit, element, lookUp);
}

function reportRow(subject: Subject, { metric, labels, sparse }: Row, value: number | undefined): void {
  if (value !== undefined && !(sparse && value === 0)) subject.add(metric, value, labels);
}

export function thresholdsIn({ thresholds: path }: Table, element: Element): Thresholds {
  const all = path === undefined ? [] : findAll(element, path);
  return (name) => {
    const found = all.find((threshold) => wordOf(threshold, "name") === name);
    const set = numberOf(found, "set-percentage");
    if (set !== undefined) return { percent: true, set, clear: numberOf(found, "clear-percentage") };
    return {
      percent: false,
      set: numberOf(found, "set-value") ?? numberOf(found, "set-value-float"),
      clear: numberOf(found, "clear-value") ?? numberOf(found, "clear-value-float"),
    };
  };
}

const limitLabels = new Map<Limit, Record<"utilization" | Level, Labels>>();

function labelsOf(row: Limit): Record<"utilization" | Level, Labels> {
  const { limit } = row;
  if (!limitLabels.has(row)) {
    limitLabels.set(row, { utilization: { limit }, set: { limit, level: "set" }, clear: { limit, level: "clear" } });
  }
  return limitLabels.get(row)!;
}

function reportLimit(subject: Subject, row: Limit, element: Element, thresholds: Thresholds): void {
  const { max } = row;
  const used = valueOf(row.used, element);
  const maximum = max === "percent" ? 100 : max === "threshold" ? undefined : (valueOf(max, element) ?? 0);
  if (used === undefined || maximum === 0) return;
  const threshold = thresholds(row.threshold ?? row.limit);
  const whole = maximum ?? (threshold?.percent ? undefined : threshold?.set);
  if (!whole) return;
  const labels = labelsOf(row);
  subject.add(broker.limitUtilization, used / whole, labels.utilization);
  // A value cannot be placed on a limit of which the reply gives only a percentage.
  if (!threshold || (max === "percent" && !threshold.percent)) return;
  for (const level of LEVELS) {
    const mark = threshold[level];
    if (mark !== undefined) subject.add(broker.limitThreshold, mark / (threshold.percent ? 100 : whole), labels[level]);
  }
}
