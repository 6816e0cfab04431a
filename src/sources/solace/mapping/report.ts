import type { Labels } from "../../../model/metric.js";
import type { Collection, LabelSet } from "../../../store/collection.js";
import type { Element } from "../xml/element.js";
import type { Table } from "./fields.js";
import { slotsOf, valuesOf, type Thresholds, type Values } from "./values.js";

/**
 * The positions in an object's array of ids: the `generation` of the table in which the ids are valid, the id of its
 * label set, and then the id of the series for each of `slotsOf(table)`. An id that is not known yet is -1.
 */
const [GENERATION, LABEL_SET, FIRST_SERIES] = [0, 1, 2];

export const seriesIdCount = (table: Table): number => FIRST_SERIES + slotsOf(table).length;

/**
 * Reports the values of one object, and returns the id of its label set.
 * @param ids An object that keeps this array between collections has its labels encoded only once.
 */
export function reportValues(
  out: Collection,
  table: Table,
  values: Values,
  labels: Labels,
  ids?: Int32Array,
): LabelSet {
  const slots = slotsOf(table);
  if (ids && ids[GENERATION] !== out.table.generation) {
    ids.fill(-1);
    ids[GENERATION] = out.table.generation;
    ids[LABEL_SET] = out.labelSet(labels);
  }
  const labelSet = ids?.[LABEL_SET] ?? out.labelSet(labels);
  for (let index = 0; index < slots.length; index++) {
    const { metric, labels: more, sparse } = slots[index]!;
    const value = values[index]!;
    if (!Number.isFinite(value) || (sparse && value === 0)) continue;
    let id = ids?.[FIRST_SERIES + index] ?? -1;
    if (id < 0) id = out.seriesOf(metric, more ? { ...labels, ...more } : labelSet);
    if (ids) ids[FIRST_SERIES + index] = id;
    out.addById(id, value);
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
