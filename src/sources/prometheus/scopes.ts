import { grown, sharedArray } from "../../bytes/shared-array.js";
import type { Labels, Metric } from "../../model/metric.js";

/** The `otel_scope_*` labels of a reply, which belong to a metric and not to its points. */
export class Scopes {
  /** By label text: the number of its scope, plus one. */
  #ofText: Int32Array = sharedArray(Int32Array, 0);
  readonly #numbers = new Map<string, number>();
  readonly #all: { scope: Labels; metrics: Map<Metric, Metric> }[] = [];

  note(text: number, labels: [string, string][]): void {
    const key = JSON.stringify(labels);
    if (!this.#numbers.has(key))
      this.#numbers.set(key, this.#all.push({ scope: Object.fromEntries(labels), metrics: new Map() }));
    (this.#ofText = grown(this.#ofText, text + 1))[text] = this.#numbers.get(key)!;
  }

  /** A metric in the scope of a label text. */
  metricFor(text: number, metric: Metric): Metric {
    if (!this.#ofText[text]) return metric;
    const { scope, metrics } = this.#all[this.#ofText[text] - 1]!;
    if (!metrics.has(metric)) metrics.set(metric, { ...metric, scope });
    return metrics.get(metric)!;
  }
}
