import type { Metric } from "../model/metric.js";
import type { Folding } from "./queue-budget.js";
import { broker } from "../catalog/broker.js";

/** Gauges under a broker's own name that say something of one queue and mean nothing when added up. */
const NATIVE_RATIO = /_(?:utilisation|capacity)$/;
const NATIVE_MARK = /_(?:info|timestamp)$|_raft_/;

/** How the series of a queue that the budget left out joins the folded series of its vhost. */
export function folding(metric: Metric): Folding {
  // Few by nature, and what an operator is paged for.
  if (metric === broker.queueUnhealthy || metric.name.startsWith("broker.alert")) return "keep";
  if (metric.prometheusType !== undefined) {
    return NATIVE_MARK.test(metric.name) ? "drop" : NATIVE_RATIO.test(metric.name) ? "max" : "sum";
  }
  if (metric.kind !== "gauge") return "sum";
  if (metric.unit === "" || metric.name === broker.limitThreshold.name) return "drop";
  return metric.unit === "1" || metric.unit === "s" ? "max" : "sum";
}

/** Words in the name of a gauge that keeps its own: those of an amount, and those that make it something else. */
const AMOUNT =
  /(?:^|_)(?:bytes|count|total|sum|bucket|size|length|depth|messages|consumers|connections|channels|queues|items|jobs|requests)(?:_|$)/;
const NO_AMOUNT =
  /(?:^|_)(?:ratio|percent|utili[sz]ation|capacity|timestamp|info|raft|limit|max|min|avg|average|mean|per|age)(?:_|$)/;

/** Whether several series of a metric that rules have made identical may be summed. In doubt they may not. */
export function addsUp(metric: Metric): boolean {
  if (metric.kind !== "gauge") return !metric.name.endsWith("_info");
  if (metric.prometheusType !== undefined) return AMOUNT.test(metric.name) && !NO_AMOUNT.test(metric.name);
  return folding(metric) === "sum";
}
