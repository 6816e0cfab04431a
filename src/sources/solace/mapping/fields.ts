/** The types of the tables that map SEMP fields to metrics. A path is a list of element names joined by slashes. */
import type { Labels, Metric } from "../../../model/metric.js";

/** SEMP's MB and KB are binary. */
export const MB = 2 ** 20;
export const KB = 2 ** 10;
export const INGRESS = { direction: "ingress" } as const;
export const EGRESS = { direction: "egress" } as const;

/**
 * Says how to compute one number from the fields of a SEMP reply. The number is absent when none of those fields has a
 * value.
 */
export interface Quantity {
  /** A field, or several to add up. */
  readonly path: string | readonly string[];
  /** A field to subtract. The result is never below 0. */
  readonly minus?: string;
  readonly scale?: number;
  /** Makes the value 1 if the field's text matches and 0 if it does not. */
  readonly is?: RegExp;
  /** The fields to read instead on brokers whose reply lacks `path`. */
  readonly or?: Quantity;
  /** Another field and a pattern. While that field's text matches the pattern, no value is reported. */
  readonly unless?: readonly [path: string, text: RegExp];
}

export interface Field extends Quantity {
  readonly metric: Metric;
  /** Labels to add to those of the object. */
  readonly labels?: Labels;
  /**
   * The series is left out while its value is 0. This is used for per-reason counters, such as discards, whose total is
   * always exported.
   */
  readonly sparse?: boolean;
}

export interface Limit {
  /** The value of the `limit` label. */
  readonly limit: string;
  readonly used: Quantity;
  /**
   * The limit, in the unit of `used`, where 0 means that there is none. `percent` means that `used` is already a
   * percentage. `threshold` is for a rate, which has no maximum and is compared with the value at which the broker
   * raises its event.
   */
  readonly max: Quantity | "percent" | "threshold";
  /** The `name` of the limit's `event-thresholds` element, if the reply has one. */
  readonly threshold?: string;
}

/** Maps the fields of one kind of XML element in a SEMP reply, such as a queue or a VPN, to metrics. */
export interface Table {
  /** The command whose reply has the element, as typed at the broker's command line. */
  readonly command: string;
  /** The path from the listed object to the element that has the fields. */
  readonly at?: string;
  readonly fields: readonly Field[];
  readonly limits?: readonly Limit[];
  /** The path of the `event-thresholds` elements. */
  readonly thresholds?: string;
  readonly note?: string;
}

export const TRUE = /^true$/;
export const UP = /^up$/i;
export const YES = /^yes$/i;
export const FALSE = /^false$/;
export const OWNER_ONLY = "Only from the node that owns the spool.";

/**
 * Makes one field for each value of a label.
 * @param paths The path of the field for each label value, relative to `parent`.
 */
export function byLabel(
  metric: Metric,
  label: string,
  paths: Readonly<Record<string, string>>,
  labels: Labels = {},
  parent = "",
): Field[] {
  return Object.entries(paths).map(([value, path]) => ({
    metric,
    path: parent + path,
    labels: { ...labels, [label]: value },
  }));
}
