import { broker } from "../../../src/catalog/broker.js";

export const ORDERS = { vhost: "/", queue: "orders" };
const STREAM = { vhost: "/", queue: "audit" };

/** What every kind of broker reports in one minute of a timeline. `sum` adds up `now` over the minutes so far. */
export function brokerSeries(now, sum) {
  const [ready, retained] = [1000 + sum.readyStep, 5000 + sum.streamStep];
  return [
    [broker.up, now.up],
    [broker.ready, ready + retained],
    [broker.unacked, 1000 + sum.unackedStep],
    [broker.queueDepth, ready, ORDERS],
    [broker.queueReady, ready, ORDERS],
    [broker.queueConsumers, now.consumers, ORDERS],
    [broker.queueAcknowledged, sum.taken, ORDERS],
    [broker.queueDepth, retained, STREAM],
    [broker.queueReady, retained, STREAM],
    [broker.queueConsumers, 0, STREAM],
    [broker.queueInfo, 1, { ...STREAM, queue_type: "stream" }],
    [broker.unroutable, sum.unroutable, { outcome: "returned" }],
    [broker.delivered, sum.taken],
    [broker.redelivered, sum.redelivered],
    [broker.deadLettered, 0, { reason: "delivery_limit" }],
    [broker.discarded, sum.exhausted, { reason: "delivery_limit" }],
  ];
}
