import { broker } from "../../../src/catalog/broker.js";
import {
  clients,
  counting,
  holders,
  queueCounters,
  queueSettings,
  watching,
} from "../../../src/catalog/ledger-inputs.js";

export const ORDERS = { vhost: "/", queue: "orders" };
const STREAM = { vhost: "/", queue: "audit" };

const WORK = { vhost: "/", queue: "work" };

/** The healthy values of what `queueSeries` reads: gauges, and for what accumulates the step of each minute. */
export const QUEUES_HEALTHY = {
  ...{ minutes: 1, workIn: 600, workStep: 0, workExpired: 0, workRejected: 0, workRefused: 0, workLimit: 1e9 },
  ...{ workRedelivered: 0, workOverflowed: 0, workExhausted: 0, workDeadLetters: undefined, holderSettled: 1 },
  ...{ channelStep: 0, refusedLogins: 0, misrouted: 0 },
};

/** What the ledger reads: the counters of both queues, and a busy queue for the stories of losses and of clients. */
function queueSeries(now, sum) {
  const depth = 10 + sum.workStep;
  const lost = sum.workExpired + sum.workRejected + sum.workOverflowed + sum.workExhausted;
  const consumed = sum.workIn - lost - sum.workStep;
  const listedMs = sum.minutes * 60_000;
  const holder = { ...WORK, id: "1", name: "worker-1" };
  return [
    [counting.everyQueue, 1],
    [queueSettings.listedTime, listedMs],
    [queueCounters.consumed, sum.taken, ORDERS],
    [broker.queueDepth, depth, WORK],
    [broker.queueReady, depth, WORK],
    [broker.queueConsumers, 2, WORK],
    [broker.queueRedelivered, sum.workRedelivered, WORK],
    [queueSettings.maxLength, now.workLimit, WORK],
    [queueSettings.deadLetters, now.workDeadLetters, WORK],
    ...Object.entries({
      published: sum.workIn,
      consumed,
      delivered: consumed + sum.workRejected + sum.workRedelivered,
      redelivered: sum.workRedelivered,
      expired: sum.workExpired,
      overflowed: sum.workOverflowed,
      exhausted: sum.workExhausted,
      refused: sum.workRefused,
    }).map(([name, value]) => [queueCounters[name], value, WORK]),
    [holders.listedTime, listedMs],
    [holders.unacked, 5, holder],
    [holders.settled, sum.holderSettled, holder],
    [clients.listedTime, listedMs],
    [clients.open, 10 + sum.channelStep, { kind: "channels", id: "2", name: "api-1", user: "app" }],
    [watching.logins, 1],
    [broker.loginsRefused, sum.refusedLogins, { user: "app" }],
    [watching.exchanges, 1],
    [broker.exchangeUnroutable, sum.misrouted, { vhost: "/", exchange: "events", outcome: "dropped" }],
  ];
}

/** What every kind of broker reports in one minute of a timeline. `sum` adds up `now` over the minutes so far. */
export function brokerSeries(now, sum) {
  const [ready, retained] = [1000 + sum.readyStep, 5000 + sum.streamStep];
  return [
    ...queueSeries(now, sum),
    [broker.up, now.up],
    [broker.ready, ready + retained + 10],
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
