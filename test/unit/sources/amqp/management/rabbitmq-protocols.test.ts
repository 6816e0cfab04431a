/** MQTT and AMQP 1.0, which RabbitMQ counts wrongly or not at all. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { temporaryDirectory } from "../../../../../tools/rig/basics.js";
import { capture, watchReplay, withValue } from "../../../../support/captures.js";
import { age, by, json, replay, watch } from "./brokers.js";

const outcomes = (points) => by(points, "broker.messages.unroutable", "outcome");
const stateOf = ({ gateway }, name) => gateway.status().resources[0].checks.find(({ alert }) => alert === name).state;

/** A 3.10 whose channels drop messages, each on one exchange. */
async function watchDrops(t) {
  const recorded = capture("rabbitmq/3.10.8-small-metrics.prom");
  const TOTAL = 'rabbitmq_global_messages_unroutable_dropped_total{protocol="amqp091"}';
  const DROPPED = "rabbitmq_detailed_channel_messages_unroutable_dropped_total";
  const LOGINS = "rabbitmq_auth_attempts_succeeded_total";
  const channels = new Map();
  const lines = () =>
    [...channels].map(
      ([to, count]) => `${DROPPED}{channel="<0.${to.length}.0>",vhost="/",exchange="${to}"} ${count}\n`,
    );
  const detailed = (query) =>
    query.get("family") === "channel_exchange_metrics" ? `# TYPE ${DROPPED} counter\n${lines().join("")}` : "";
  const replies = { metrics: withValue(recorded, TOTAL, 0), detailed };
  const running = await watchReplay(t, "rabbitmq", replies, { settings: { state_dir: temporaryDirectory(t) } });
  const { broker } = running;
  return {
    ...running,
    logIn: () => (broker.metrics = broker.metrics.replace(`\n${LOGINS}{`, `\n${LOGINS}{protocol="mqtt"} 1$&`)),
    drop(exchange, count) {
      channels.set(exchange, (channels.get(exchange) ?? 0) + count);
      const total = [...channels.values()].reduce((sum, each) => sum + each);
      broker.metrics = withValue(broker.metrics, TOTAL, total);
    },
  };
}

test("before 3.12, MQTT publishes without subscribers raise no alert, and AMQP's drops beside them do", async (t) => {
  const running = await watchDrops(t);
  running.logIn();
  const play = async (exchanges, rounds) => {
    for (let round = 0; round < rounds; round++) {
      for (const exchange of exchanges) running.drop(exchange, 10);
      age(running.broker);
      await running.round(15_000);
    }
    return [outcomes(await running.round()), stateOf(running, "UnroutableMessages")];
  };
  assert.deepEqual(await play(["amq.topic"], 10), [{ returned: 3, dropped: 0, unsubscribed: 100 }, "passing"]);
  assert.deepEqual(await play(["amq.topic", "orders"], 8), [{ returned: 3, dropped: 80, unsubscribed: 180 }, "firing"]);
});

test("the dropped total goes on through the first MQTT login and a restart of the gateway", async (t) => {
  const { round, drop, logIn, stop, start, broker } = await watchDrops(t);
  drop("amq.topic", 5);
  assert.deepEqual(outcomes(await round()), { returned: 3, dropped: 5 });
  assert.ok(!broker.requests.some((url) => url.includes("channel_exchange_metrics")));
  logIn();
  await round();
  drop("amq.topic", 7);
  drop("orders", 2);
  await round();
  await stop();
  const next = await start();
  await next.round();
  assert.deepEqual(outcomes(await next.round()), { returned: 3, dropped: 7, unsubscribed: 7 });
});

test("the management port alone tells them apart too, by the port that a channel's client has called", async (t) => {
  const [mqtt, amqp] = [1883, 5672].map((port) => ({
    name: `10.0.0.7:50000 -> 10.0.0.1:${port} (1)`,
    message_stats: { drop_unroutable: 0 },
  }));
  const overview = {
    rabbitmq_version: "3.10.8",
    listeners: [
      { protocol: "amqp", port: 5672 },
      { protocol: "mqtt", port: 1883 },
    ],
    message_stats: { drop_unroutable: 0 },
  };
  const broker = await replay(t, "", {
    "/api/overview": { body: overview },
    "/api/nodes": { body: [] },
    "/api/channels": { body: [mqtt, amqp] },
  });
  const { round } = await watch(t, "rabbitmq", broker, { url: false });
  await round();
  mqtt.message_stats.drop_unroutable = 7;
  amqp.message_stats.drop_unroutable = 2;
  overview.message_stats.drop_unroutable = 9;
  await round();
  assert.deepEqual(outcomes(await round()), { returned: 0, dropped: 2, unsubscribed: 7 });
});

/** The state of `QueueStuck` on a node of a cluster, after its queue has kept its depth for long. */
async function judgeConsumer(t, channel_details, routes, eachMinute) {
  const broker = await replay(t, capture("rabbitmq/field/node-1.prom"), {
    ...json("rabbitmq/field/stopped-peer.api.json"),
    "/api/overview": { body: { node: "rabbit@mq-1", cluster_name: "orders" } },
    "/api/queues/production/orders.new": {
      body: { messages_unacknowledged: 10, consumer_details: [{ channel_details }] },
    },
    ...routes,
  });
  broker.detailed = capture("rabbitmq/field/detailed.prom");
  const sidecar = await watch(t, "rabbitmq", broker, {}, { exporter: false });
  for (let minute = 0; minute < 22; minute++) {
    eachMinute();
    age(broker, 60);
    await sidecar.round(60_000);
  }
  return stateOf(sidecar, "QueueStuck");
}

test("in a cluster, an MQTT consumer is stuck if it is sent only heartbeats, and is else not judged", async (t) => {
  const judge = (packetBytes, more) => {
    const body = { send_cnt: 20, send_oct: 900, ...more };
    const send = () => Object.assign(body, { send_cnt: body.send_cnt + 1, send_oct: body.send_oct + packetBytes });
    return judgeConsumer(t, { name: "", connection_name: "meter" }, { "/api/connections/meter": { body } }, send);
  };
  assert.equal(await judge(2), "firing");
  assert.equal(await judge(24, { ssl_protocol: "tlsv1.3" }), "firing");
  assert.equal(await judge(4), "unjudged");
  assert.equal(await judge(2, { send_oct: undefined }), "unjudged");
});

test("in a cluster, an AMQP 1.0 consumer is stuck if its link delivers nothing, and not judged without a link", async (t) => {
  const judge = (queue_name) => {
    const other = { queue_name: "busy", delivery_count: 0 };
    const routes = {
      "/api/connections": { body: [{ name: "worker", vhost: "production", protocol: "AMQP 1-0" }] },
      "/api/connections/worker/sessions": { body: [{ outgoing_links: [{ queue_name, delivery_count: 10 }, other] }] },
    };
    return judgeConsumer(t, {}, routes, () => other.delivery_count++);
  };
  assert.equal(await judge("orders.new"), "firing");
  assert.equal(await judge("another"), "unjudged");
});
