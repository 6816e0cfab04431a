import type { Labels } from "../../../model/metric.js";
import type { Collection, LabelSet } from "../../../store/collection.js";
import type { Element } from "../xml/element.js";
import type { Table } from "./fields.js";
import { Subject } from "./subject.js";
import { slotsOf, valuesOf, type Thresholds, type Values } from "./values.js";

/** Reports the values of one object, and returns the id of its label set. */
export function reportValues(out: Collection, table: Table, values: Values, labels: Labels): LabelSet {
  const subject = new Subject(out, labels);
  const slots = slotsOf(table);
  for (let index = 0; index < slots.length; index++) {
    const { metric, labels: more, sparse } = slots[index]!;
    const value = values[index]!;
    if (Number.isFinite(value) && !(sparse && value === 0)) subject.add(metric, value, more);
  }
  return subject.labelSet;
}

/** Reports the metrics and the limit utilizations that a mapping table defines for one XML element of a SEMP reply. */
export function report(
  out: Collection,
  table: Table,
  element: Element | undefined,
  labels: Labels = {},
  thresholds?: Thresholds,
): void {
  if (element) reportValues(out, table, valuesOf(table, element, thresholds), labels);
}
