/** Helpers that build the PromQL expressions of the generated rule file. */
import { prometheusLabelName } from "../model/prometheus-names.js";

/** The labels that identify a target. Prometheus uses the first two, and VictoriaMetrics's OTLP receiver the others. */
const IDENTITY = ["job", "instance", "service_name", "service_instance_id"];

const UNITS = [
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
] as const;

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;

export function durationText(ms: number): string {
  const [unit, size] = ms === 0 ? ["s", 1] : (UNITS.find(([, size]) => ms % size === 0) ?? ["ms", 1]);
  return `${ms / size}${unit}`;
}

/** Drops the role label, so that an alert survives a change of role. `without` keeps the operator's own labels. */
export function aggregate(how: "min" | "max" | "sum", expression: string, dropped: readonly string[] = []): string {
  return `${how} without (${["broker.role", ...dropped].map(prometheusLabelName).join(", ")}) (${expression})`;
}

export function sumForEachResource(expression: string): string {
  return `sum by (${IDENTITY.join(", ")}) (${expression})`;
}

/** An `on (...)` clause that matches series of the same target with the same values for `labels`. */
export function onResource(labels: readonly string[]): string {
  return `on (${[...IDENTITY, ...labels].join(", ")})`;
}
