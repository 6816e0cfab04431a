/**
 * Reads the values that other requests to the same broker have collected. The store keeps the last values of a request
 * that is now failing, and these functions leave those outdated values out.
 */
import { broker } from "../../catalog/broker.js";
import type { Labels, Metric } from "../../model/metric.js";
import type { Column } from "../../store/column.js";
import type { Resource, Sample } from "../../store/resource.js";

/** Whether `broker.up` is 1, which means that the latest main request to the broker succeeded. */
export function isAnswering(resource: Resource): boolean {
  return resource.value(broker.up) === 1;
}

export function currentColumns(resource: Resource, metric: Metric): Column[] {
  return resource.columns(metric).filter(({ failing }) => !failing);
}

/**
 * The series of a metric, without those whose request is now failing. It allocates an object for each series, so use it
 * only for a metric that has few.
 */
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
