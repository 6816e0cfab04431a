/** What requests cost LavinMQ, in milliseconds of CPU time. The costs per queue were measured with 10,500 queues. */
import { broker } from "../../catalog/broker.js";
import type { Resource } from "../../store/resource.js";
import type { CostModel } from "../shared/json-api.js";

const REQUEST_MS = 0.5;
const ITEM_MS = { plain: 0.01, withStatistics: 0.025 };
/**
 * The CPU time per queue of a request that visits every queue. LavinMQ does that to apply a name filter, and for
 * `/api/overview`.
 */
const VISIT_MS = 0.001;
const SCRAPE_MS = { fixed: 2, perQueue: 0.009 };

export function lavinmqCosts(resource: Resource): CostModel {
  return {
    request: (path) =>
      REQUEST_MS + (/^\/api\/(?:overview|queues\?.*&name=)/.test(path) ? queuesOf(resource) * VISIT_MS : 0),
    item: (path) => (path.includes("message_stats") ? ITEM_MS.withStatistics : ITEM_MS.plain),
  };
}

/** Estimates LavinMQ's CPU time for one scrape of `/metrics` and of the default families of `/metrics/detailed`. */
export function scrapeCostMs(resource: Resource): number {
  return SCRAPE_MS.fixed + queuesOf(resource) * SCRAPE_MS.perQueue;
}

function queuesOf(resource: Resource): number {
  return resource.value(broker.queues) ?? 0;
}
