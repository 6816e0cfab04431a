/** How a point becomes Prometheus series. `/metrics` and remote write must agree on all of it. */
import type { Labels, Metric, MetricKind, Part } from "./metric.js";
import { prometheusLabelName } from "./prometheus-names.js";

const TYPES: Record<MetricKind, string> = {
  gauge: "gauge",
  updown: "gauge",
  counter: "counter",
  histogram: "histogram",
  summary: "summary",
};

/** The word after `# TYPE`. */
export function typeOf({ kind, prometheusType }: Metric): string {
  return prometheusType === "unknown" ? "untyped" : TYPES[kind];
}

/** Labels under Prometheus's names. Keys that come to one name are merged, as Prometheus merges them. */
export function prometheusLabels(labels: Labels): Map<string, string> {
  const merged = new Map<string, string>();
  for (const [key, value] of Object.entries(labels)) {
    const name = prometheusLabelName(key);
    merged.set(name, merged.has(name) ? `${merged.get(name)};${value}` : value);
  }
  return merged;
}

/** What the series of a part adds to its metric's name. */
export function suffixOf(kind: MetricKind, part: Part): string {
  if (typeof part === "number") return kind === "histogram" ? "_bucket" : "";
  return part === "value" ? "" : `_${part}`;
}

/** The label that holds a part which is a number. */
export const BOUND_LABELS: Partial<Record<MetricKind, string>> = { histogram: "le", summary: "quantile" };

export function formatNumber(value: number): string {
  return value === Infinity ? "+Inf" : value === -Infinity ? "-Inf" : String(value);
}
