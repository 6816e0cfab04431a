/** How a source's words on a series reach the checks: a broker's error, or the nodes behind a fault. */
import type { Labels, Metric } from "../model/metric.js";
import { quoted } from "../model/peer-text.js";
import type { Collection } from "../store/collection.js";
import type { Resource } from "../store/resource.js";
import { gauge } from "./broker.js";

/** Hidden, since such a text changes at will and would make a backend's series churn. It ends with its collection. */
const reasons: Metric = { ...gauge("broker.reason", "", "1, with why another series has its value."), hidden: true };

/** Says why the series of `metric` with these labels has its value. Give a peer's text uncut. */
export function explain(out: Collection, metric: Metric, text: string | undefined, labels: Labels = {}): void {
  if (text) out.add(reasons, 1, { ...labels, "reason.of": metric.name, "reason.text": quoted(text) });
}

/** What a source has said of the series of `metric` that has all of `labels`. */
export function reasonFor(resource: Resource, metric: Metric, labels: Labels = {}): string | undefined {
  const wanted = Object.entries({ ...labels, "reason.of": metric.name });
  const found = resource.samples(reasons).find((one) => wanted.every(([key, value]) => one.labels[key] === value));
  return found?.labels["reason.text"];
}
