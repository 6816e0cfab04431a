/**
 * Extracts from an XML element of a SEMP reply the numbers that a mapping table names. The numbers can be kept, or sent
 * to another thread, without keeping the reply.
 */
import { broker } from "../../../catalog/broker.js";
import type { Metric } from "../../../model/metric.js";
import { find, findAll, numberOf, wordOf, type Element } from "../xml/element.js";
import type { Field, Limit, Quantity, Table } from "./fields.js";

/**
 * The numbers extracted for one queue, client or other object: one for each series that `slotsOf(table)` lists. NaN
 * means that the reply had no value.
 */
export type Values = ArrayLike<number>;
export type Slot = Pick<Field, "metric" | "labels" | "sparse">;

/**
 * The levels at which the broker raises and clears an event, as a percentage of the limit or in the limit's own unit.
 */
export interface Threshold {
  readonly percent: boolean;
  readonly set?: number;
  readonly clear?: number;
}

export type Thresholds = (name: string) => Threshold | undefined;

const slotsByTable = new Map<Table, Slot[]>();

/**
 * The series that a mapping table gives for each object, in order: one for each field, and then the utilization and the
 * two thresholds of each limit.
 */
export function slotsOf(table: Table): readonly Slot[] {
  let slots = slotsByTable.get(table);
  if (slots) return slots;
  const ofLimits = (table.limits ?? []).flatMap(({ limit }): Slot[] => [
    { metric: broker.limitUtilization, labels: { limit } },
    ...["set", "clear"].map((level) => ({ metric: broker.limitThreshold, labels: { limit, level } })),
  ]);
  slots = [...table.fields, ...ofLimits].map(({ metric, labels, sparse }) => ({ metric, labels, sparse }));
  slotsByTable.set(table, slots);
  return slots;
}

/**
 * Returns a function that reads one metric from the numbers extracted for an object, such as a client. If the metric
 * has several series, the function sums them, either all or only those with the given `direction` label.
 */
export function readerOf(table: Table, metric: Metric, direction?: string): (values: Values) => number {
  const indexes = slotsOf(table).flatMap((slot, index) =>
    slot.metric === metric && (!direction || slot.labels?.direction === direction) ? [index] : [],
  );
  return (values) => {
    let sum = NaN;
    for (const index of indexes) if (!Number.isNaN(values[index])) sum = (sum || 0) + values[index]!;
    return sum;
  };
}

/** @param thresholds The thresholds to use if they are in another reply than `object`. */
export function valuesOf(table: Table, object: Element | undefined, thresholds?: Thresholds): number[] {
  const element = table.at === undefined ? object : find(object, table.at);
  const values = table.fields.map((field) => valueOf(field, element) ?? NaN);
  for (const limit of table.limits ?? []) {
    values.push(...sharesOf(limit, element, (thresholds ??= thresholdsIn(table, element))));
  }
  return values;
}

function valueOf(quantity: Quantity, element: Element | undefined): number | undefined {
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

export function thresholdsIn({ thresholds: path }: Table, element: Element | undefined): Thresholds {
  const all = (path === undefined ? [] : findAll(element, path)).map((found) => {
    const name = wordOf(found, "name");
    const set = numberOf(found, "set-percentage");
    if (set !== undefined) return { name, percent: true, set, clear: numberOf(found, "clear-percentage") };
    return {
      name,
      percent: false,
      set: numberOf(found, "set-value") ?? numberOf(found, "set-value-float"),
      clear: numberOf(found, "clear-value") ?? numberOf(found, "clear-value-float"),
    };
  });
  return (name) => all.find((threshold) => threshold.name === name);
}

const NO_LIMIT = [NaN, NaN, NaN];

function sharesOf(limit: Limit, element: Element | undefined, thresholds: Thresholds): number[] {
  const { max } = limit;
  const used = valueOf(limit.used, element);
  const maximum = max === "percent" ? 100 : max === "threshold" ? undefined : (valueOf(max, element) ?? 0);
  if (used === undefined || maximum === 0) return NO_LIMIT;
  const threshold = thresholds(limit.threshold ?? limit.limit);
  const whole = maximum ?? (threshold?.percent ? undefined : threshold?.set);
  if (!whole) return NO_LIMIT;
  // An absolute threshold cannot be turned into a share if the reply gives the utilization only as a percentage.
  if (!threshold || (max === "percent" && !threshold.percent)) return [used / whole, NaN, NaN];
  const { percent, set = NaN, clear = NaN } = threshold;
  return [used / whole, set / (percent ? 100 : whole), clear / (percent ? 100 : whole)];
}
