/**
 * Reads what a broker's other endpoints have committed. The store keeps the last values of an endpoint that fails, and
 * nothing may be derived from those, so these functions leave them out.
 */
import { broker } from "../../catalog/broker.js";
import type { Labels, Metric } from "../../model/metric.js";
import type { Column } from "../../store/column.js";
import type { Resource, Sample } from "../../store/resource.js";

/** Whether the latest collection of the broker's first endpoint succeeded. */
export function isAnswering(resource: Resource): boolean {
  return resource.value(broker.up) === 1;
}

export function currentColumns(resource: Resource, metric: Metric): Column[] {
  return resource.columns(metric).filter(({ failing }) => !failing);
}

/** For a metric that has few series. */
export function currentSamples(resource: Resource, metric: Metric): Sample[] {
  return currentColumns(resource, metric).flatMap((column) =>
    Array.from({ length: column.length }, (_, at) => ({ labels: column.cachedLabels(at), value: column.value(at) })),
  );
}

export function currentValue(resource: Resource, metric: Metric, labels: Labels = {}): number | undefined {
  for (const column of resource.columns(metric)) {
    const value = column.failing ? undefined : column.find(labels);
    if (value !== undefined) return value;
  }
  return undefined;
}

/** The broker's version as it was last reported. */
export function versionOf(resource: Resource): string | undefined {
  return resource.columns(broker.info)[0]?.cachedLabels(0)["broker.version"];
}
