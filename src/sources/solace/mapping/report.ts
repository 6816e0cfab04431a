import type { Labels } from "../../../model/metric.js";
import type { Collection, LabelSet } from "../../../store/collection.js";
import type { Element } from "../xml/element.js";
import type { Table } from "./fields.js";
import { slotsOf, valuesOf, type Thresholds, type Values } from "./values.js";

/** The ids of one object's label set and series. An object that keeps them has its labels encoded only once. */
export class SeriesIds {
  /** The `generation` of the table in which the ids are valid. */
  generation = -1;
  labelSet: LabelSet = -1;
  /** The id of the series for each of `slotsOf(table)` that has been reported. */
  bySlot: (number | undefined)[] = [];
}

/** Reports the values of one object, and returns the id of its label set. */
export function reportValues(
  out: Collection,
  table: Table,
  values: Values,
  labels: Labels,
  ids = new SeriesIds(),
): LabelSet {
  const slots = slotsOf(table);
  if (ids.generation !== out.table.generation) {
    ids.generation = out.table.generation;
    ids.labelSet = out.labelSet(labels);
    ids.bySlot = new Array<number | undefined>(slots.length);
  }
  const { labelSet, bySlot } = ids;
  for (let index = 0; index < slots.length; index++) {
    const { metric, labels: more, sparse } = slots[index]!;
    const value = values[index]!;
    if (!Number.isFinite(value) || (sparse && value === 0)) continue;
    out.addById((bySlot[index] ??= out.seriesOf(metric, more ? { ...labels, ...more } : labelSet)), value);
  }
  return labelSet;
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
