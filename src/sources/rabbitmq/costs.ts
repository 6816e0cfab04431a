/** What requests cost RabbitMQ, in milliseconds of CPU time. Measured on 4.3 with 10,000 queues and 1,000 connections. */
import { broker } from "../../catalog/broker.js";
import type { Resource } from "../../store/resource.js";
import type { CostModel } from "../shared/json-api.js";

const REQUEST_MS = 1.4;
/** RabbitMQ's CPU time for each item that it lists, by the name of the list in the management API. */
const ITEM_MS: Record<string, number> = { connections: 0.035, channels: 0.025, consumers: 0.013, bindings: 0.011 };
const OTHER_ITEM_MS = 0.02;
const QUEUE_MS = { withStatistics: 0.07, without: 0.02, filteredOut: 0.009 };
const SCRAPE_MS = { fixed: 8, perQueue: 0.012 };
/** RabbitMQ's CPU time for printing one line of `/metrics/detailed`. */
export const LINE_MS = 0.002;

export function rabbitmqCosts(resource: Resource): CostModel {
  return {
    // RabbitMQ builds the whole list of queues before it applies a filter.
    request: (path) =>
      REQUEST_MS + (/^\/api\/queues\?.*&name=/.test(path) ? queuesOf(resource) * QUEUE_MS.filteredOut : 0),
    item(path) {
      const list = /^\/api\/([\w-]+)/.exec(path)?.[1] ?? "";
      if (list !== "queues") return ITEM_MS[list] ?? OTHER_ITEM_MS;
      return path.includes("disable_stats") ? QUEUE_MS.without : QUEUE_MS.withStatistics;
    },
  };
}

/** Estimates RabbitMQ's CPU time for one scrape of `/metrics` and of the default families of `/metrics/detailed`. */
export function scrapeCostMs(resource: Resource): number {
  return SCRAPE_MS.fixed + queuesOf(resource) * SCRAPE_MS.perQueue;
}

function queuesOf(resource: Resource): number {
  return resource.value(broker.queues) ?? 0;
}
