/** The shapes of the rows that turn SEMP fields into metrics. A path is element names joined by slashes. */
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

export interface Row extends Quantity {
  readonly metric: Metric;
  /** Beside the object's own. Rows that share this object share the work of encoding it. */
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

/** The rows for one kind of element. */
export interface Table {
  /** The command whose reply has the element, as typed at the broker's command line. */
  readonly command: string;
  readonly rows: readonly Row[];
  readonly limits?: readonly Limit[];
  /** The path of the `event-thresholds` elements. */
  readonly thresholds?: string;
  readonly note?: string;
}

export const TRUE = /^true$/;
export const UP = /^up$/i;
export const OWNER_ONLY = "Only from the node that owns the spool.";
