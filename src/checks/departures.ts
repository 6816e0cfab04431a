/** How a node can tell that messages leave its queues. */
import { broker, unexported } from "../catalog/broker.js";
import type { Metric } from "../model/metric.js";
import type { View } from "./view.js";

export interface Witness {
  readonly metrics: readonly Metric[];
  /** What a queue without such a series has counted. */
  readonly absent: number;
  readonly areArrivals: boolean;
  /** The management API's count, which overrules the others for the few queues that it is asked about. */
  readonly overruling?: Metric;
}

/** RabbitMQ has no counters for a queue that it has never delivered from. */
const OWN_COUNTERS: Witness = {
  metrics: [broker.queueDelivered, broker.queueAcknowledged],
  absent: 0,
  areArrivals: false,
};
const ARRIVALS: Witness = { metrics: [broker.queuePublished], absent: NaN, areArrivals: true };
const PROGRESS: Witness = { metrics: [], absent: NaN, areArrivals: false, overruling: unexported.queueProgress };
const BOTH: Witness = { ...OWN_COUNTERS, overruling: unexported.queueProgress };

export function isAlone(view: View): boolean {
  return view.value(broker.clusterSize) === 1;
}

/** In a RabbitMQ cluster it is the consumer's node that counts, and only AMQP 0-9-1 moves a queue's own counters. */
export function witnessOf(view: View): Witness | undefined {
  const seesAll = view.resource.role !== "peer" || isAlone(view);
  const hasOwn = seesAll && OWN_COUNTERS.metrics.some((metric) => view.has(metric));
  if (view.has(unexported.progressWatched))
    return hasOwn && !view.value(unexported.uncountedDepartures) ? BOTH : PROGRESS;
  if (hasOwn) return OWN_COUNTERS;
  return seesAll && view.has(broker.queuePublished) ? ARRIVALS : undefined;
}
