import type { Metric } from "../../model/metric.js";
import { prometheusName } from "../../model/prometheus-names.js";

/** A metric under a name that a rule gave it. It keeps its unit unless Prometheus would then append that to the name. */
export function renamed(metric: Metric, name: string): Metric {
  const derive = (unit: string): string => prometheusName({ ...metric, name, unit, prometheusType: undefined });
  return {
    ...metric,
    name,
    unit: derive(metric.unit) === derive("") ? metric.unit : "",
    prometheusType: metric.prometheusType ?? (metric.kind === "updown" ? "gauge" : metric.kind),
  };
}
