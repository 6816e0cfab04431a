import { grown, sharedArray } from "../../bytes/shared-array.js";
import type { Metric } from "../../model/metric.js";

/**
 * The labels of a sample that OTLP carries on the scope or the resource instead of on the data point: `otel_scope_*`,
 * and with `honor_labels` the sample's own `job` and `instance`.
 */
export type Variant = Pick<Metric, "scope" | "identity">;

/**
 * Keeps one copy of each metric's description for each combination of OpenTelemetry scope, `job` and `instance` that
 * the samples of a response have.
 */
export class MetricVariants {
  /**
   * For each distinct label text, the position of its scope, `job` and `instance` in `#all` plus one, or zero if the
   * text sets none of them.
   */
  #ofText: Int32Array = sharedArray(Int32Array, 0);
  readonly #numbers = new Map<string, number>();
  readonly #all: { variant: Variant; metrics: Map<Metric, Metric> }[] = [];

  set(text: number, variant: Variant): void {
    const key = JSON.stringify(variant);
    if (!this.#numbers.has(key)) this.#numbers.set(key, this.#all.push({ variant, metrics: new Map() }));
    (this.#ofText = grown(this.#ofText, text + 1))[text] = this.#numbers.get(key)!;
  }

  /**
   * Returns a copy of `metric` with the scope, `job` and `instance` that a sample's label text sets, or `metric` itself
   * if the text sets none.
   */
  metricFor(text: number, metric: Metric): Metric {
    if (!this.#ofText[text]) return metric;
    const { variant, metrics } = this.#all[this.#ofText[text] - 1]!;
    if (!metrics.has(metric)) metrics.set(metric, { ...metric, ...variant });
    return metrics.get(metric)!;
  }
}
