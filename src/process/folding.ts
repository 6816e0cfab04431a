import type { Metric } from "../model/metric.js";
import type { Folding } from "./queue-budget.js";
import { broker } from "../catalog/broker.js";

/** These patterns match a broker's native gauges that make no sense when they are added up over queues. */
const NATIVE_RATIO = /_(?:utilisation|capacity)$/;
const NATIVE_MARK = /_(?:info|timestamp)$|_raft_/;

/** How a metric is aggregated for the queues beyond `queues.max`, which are combined into one series for each vhost. */
export function folding(metric: Metric): Folding {
  // These metrics have few series, and operators are paged on them, so they are exported for every queue, even beyond
  // `queues.max`.
  if (metric === broker.queueUnhealthy || metric.name.startsWith("broker.alert")) return "keep";
  if (metric.prometheusType !== undefined) {
    return NATIVE_MARK.test(metric.name) ? "drop" : NATIVE_RATIO.test(metric.name) ? "max" : "sum";
  }
  if (metric.kind !== "gauge") return "sum";
  if (metric.unit === "" || metric.name === broker.limitThreshold.name) return "drop";
  return metric.unit === "1" || metric.unit === "s" ? "max" : "sum";
}

/**
 * For a scraped or received gauge, only its name tells whether it is a quantity that can be summed. `AMOUNT` matches
 * the words that suggest so, and `NO_AMOUNT` the words that rule it out.
 */
const AMOUNT =
  /(?:^|_)(?:bytes|count|total|sum|bucket|size|length|depth|messages|consumers|connections|channels|queues|items|jobs|requests)(?:_|$)/;
const NO_AMOUNT =
  /(?:^|_)(?:ratio|percent|utili[sz]ation|capacity|timestamp|info|raft|limit|max|min|avg|average|mean|per|age)(?:_|$)/;

/**
 * Whether the series of a metric may be added up when relabel rules have made them identical. If that is unclear, the
 * answer is no.
 */
export function addsUp(metric: Metric): boolean {
  if (metric.kind !== "gauge") return !metric.name.endsWith("_info");
  if (metric.prometheusType !== undefined) return AMOUNT.test(metric.name) && !NO_AMOUNT.test(metric.name);
  return folding(metric) === "sum";
}
