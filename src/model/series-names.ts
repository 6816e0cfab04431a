/** Derives the names and labels of Prometheus series from a point, for both `/metrics` and remote write. */
import type { Labels, Metric, MetricKind, Part } from "./metric.js";
import { prometheusLabelName } from "./prometheus-names.js";

const TYPES: Record<MetricKind, string> = {
  gauge: "gauge",
  updown: "gauge",
  counter: "counter",
  histogram: "histogram",
  summary: "summary",
};

/** The metric's type as written after `# TYPE`. */
export function typeOf({ kind, prometheusType }: Metric): string {
  return prometheusType === "unknown" ? "untyped" : TYPES[kind];
}

/** Renames labels as Prometheus does. The values of keys that get the same name are joined with `;`. */
export function prometheusLabels(labels: Labels): Map<string, string> {
  const merged = new Map<string, string>();
  for (const [key, value] of Object.entries(labels)) {
    const name = prometheusLabelName(key);
    merged.set(name, merged.has(name) ? `${merged.get(name)};${value}` : value);
  }
  return merged;
}

/** The suffix, such as `_sum` or `_bucket`, that one component of a histogram or summary adds to the metric's name. */
export function suffixOf(kind: MetricKind, part: Part): string {
  if (typeof part === "number") return kind === "histogram" ? "_bucket" : "";
  return part === "value" ? "" : `_${part}`;
}

/** The label that holds a histogram's bucket bound or a summary's quantile. */
export const BOUND_LABELS: Partial<Record<MetricKind, string>> = { histogram: "le", summary: "quantile" };

export function formatNumber(value: number): string {
  return value === Infinity ? "+Inf" : value === -Infinity ? "-Inf" : String(value);
}

/**
 * The value of `le` or `quantile`. Prometheus 3 stores a scraped bound as a Go float that always has a point or an
 * exponent, such as `1.0` or `1e+06`, but leaves a bound that it received by OTLP as a plain number.
 */
export function formatBound({ prometheusType }: Metric, bound: number): string {
  if (prometheusType === undefined || !Number.isFinite(bound)) return formatNumber(bound);
  const [digits, exponent] = bound.toExponential().split("e") as [string, string];
  if (Number(exponent) < -4 || Number(exponent) >= 6) return `${digits}e${exponent.replace(/\b\d$/, "0$&")}`;
  return Number.isInteger(bound) ? bound.toFixed(1) : String(bound);
}
