/** What the tables that turn SEMP fields into metrics are made of. A path is element names joined by slashes. */
import type { Labels, Metric } from "../../../model/metric.js";

/** SEMP's MB and KB are binary. */
export const MB = 2 ** 20;
export const KB = 2 ** 10;
export const INGRESS = { direction: "ingress" } as const;
export const EGRESS = { direction: "egress" } as const;

/** A number in a reply. It is absent when none of its fields has a value. */
export interface Quantity {
  /** A field, or several to add up. */
  readonly path: string | readonly string[];
  /** A field to subtract. The result is never below 0. */
  readonly minus?: string;
  readonly scale?: number;
  /** Makes the value 1 if the field's text matches and 0 if it does not. */
  readonly is?: RegExp;
  /** Stands in on brokers that lack the field. */
  readonly or?: Quantity;
  /** There is no value while this field's text matches. */
  readonly unless?: readonly [path: string, text: RegExp];
}

export interface Field extends Quantity {
  readonly metric: Metric;
  /** Beside the object's own. Fields that share this object share the work of encoding it. */
  readonly labels?: Labels;
  /** Left out while it is 0. For the reasons under a total that is always there. */
  readonly sparse?: boolean;
}

export interface Limit {
  /** The value of the `limit` label. */
  readonly limit: string;
  readonly used: Quantity;
  /**
   * In the unit of `used`; 0 means no limit. `percent` if `used` is a percentage. `threshold` for a rate, which has no
   * maximum and is measured against the value that raises the broker's event.
   */
  readonly max: Quantity | "percent" | "threshold";
  /** The `name` of its `event-thresholds`, where the reply has them. */
  readonly threshold?: string;
}

/** The fields for one kind of element. */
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

/** A field for each value of a label. @param paths By that value, and under `parent`. */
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
