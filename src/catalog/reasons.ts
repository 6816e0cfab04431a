/**
 * Lets a source attach a text to a series, such as the broker's error for a link that is down, for the checks to show.
 */
import type { Labels, Metric } from "../model/metric.js";
import { quoted } from "../model/remote-text.js";
import type { Collection } from "../store/collection.js";
import type { Resource } from "../store/resource.js";
import { gauge } from "./broker.js";

/**
 * Carries the explanatory texts as label values. The metric is not exported, because a label that changes freely would
 * create many series in a backend.
 */
const reasons: Metric = { ...gauge("broker.reason", "", "1, with why another series has its value."), hidden: true };

/**
 * Records why the series of `metric` with these labels has its value. The text is shortened and made printable here.
 */
export function explain(out: Collection, metric: Metric, text: string | undefined, labels: Labels = {}): void {
  if (text) out.add(reasons, 1, { ...labels, "reason.of": metric.name, "reason.text": quoted(text) });
}

/** The text that a source has recorded for the series of `metric` that has all of `labels`. */
export function reasonFor(resource: Resource, metric: Metric, labels: Labels = {}): string | undefined {
  const wanted = Object.entries({ ...labels, "reason.of": metric.name });
  const found = resource.samples(reasons).find((one) => wanted.every(([key, value]) => one.labels[key] === value));
  return found?.labels["reason.text"];
}
