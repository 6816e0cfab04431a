import { grown, sharedArray } from "../../bytes/shared-array.js";
import type { Metric } from "../../model/metric.js";

/** The labels of a sample that OTLP puts above the point: `otel_scope_*`, and an honored `job` and `instance`. */
export type Variant = Pick<Metric, "scope" | "identity">;

/** Keeps one copy of each metric for each variant that the label texts of a reply have. */
export class MetricVariants {
  /** By label text: the index of its variant plus one, or zero if it has none. */
  #ofText: Int32Array = sharedArray(Int32Array, 0);
  readonly #numbers = new Map<string, number>();
  readonly #all: { variant: Variant; metrics: Map<Metric, Metric> }[] = [];

  set(text: number, variant: Variant): void {
    const key = JSON.stringify(variant);
    if (!this.#numbers.has(key)) this.#numbers.set(key, this.#all.push({ variant, metrics: new Map() }));
    (this.#ofText = grown(this.#ofText, text + 1))[text] = this.#numbers.get(key)!;
  }

  /** The copy of a metric for the variant of a label text. */
  metricFor(text: number, metric: Metric): Metric {
    if (!this.#ofText[text]) return metric;
    const { variant, metrics } = this.#all[this.#ofText[text] - 1]!;
    if (!metrics.has(metric)) metrics.set(metric, { ...metric, ...variant });
    return metrics.get(metric)!;
  }
}
