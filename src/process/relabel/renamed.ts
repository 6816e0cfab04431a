import type { Metric } from "../../model/metric.js";
import { prometheusName } from "../../model/prometheus-names.js";

/**
 * Gives a metric the name that a rule set. The unit is removed if Prometheus would otherwise append it to that name.
 */
export function renamed(metric: Metric, name: string): Metric {
  const derive = (unit: string): string => prometheusName({ ...metric, name, unit, prometheusType: undefined });
  return {
    ...metric,
    name,
    unit: derive(metric.unit) === derive("") ? metric.unit : "",
    prometheusType: metric.prometheusType ?? (metric.kind === "updown" ? "gauge" : metric.kind),
  };
}
