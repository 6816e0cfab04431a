import assert from "node:assert/strict";
import { test } from "node:test";
import { unexported } from "../../../../../src/catalog/broker.js";
import { startLavinmqSimulator } from "../../../../../tools/simulators/lavinmq.js";
import { startRabbitmqSimulator } from "../../../../../tools/simulators/rabbitmq.js";
import { fakeClock } from "../../../../../tools/rig/basics.js";
import { capture, withValue } from "../../../../support/captures.js";
import { startGateway } from "../../../../support/gateway.js";
import { age, culpritsOf, json, replay, replayLavinmq, resourceOf, watch } from "./brokers.js";

const lists = (folder) =>
  Object.fromEntries(
    ["connections", "channels", "consumers"].map((name) => [`/api/${name}`, { body: json(`${folder}/${name}.json`) }]),
  );
const figures = (culprits, figure) => culprits.map((culprit) => [culprit.name, culprit[figure]]);
const payments = (queue) => ({ vhost: "payments", queue });

async function recordedRabbitmq(t, routes = {}) {
  const streams = { "/api/stream/consumers": { body: json("rabbitmq/clients/stream-consumers.json") } };
  const metrics = capture("rabbitmq/4.3.6-small-metrics.prom.gz");
  const broker = await replay(t, metrics, { ...lists("rabbitmq/clients"), ...streams, ...routes });
  const sidecar = await watch(t, "rabbitmq", broker);
  await sidecar.round();
  broker.requests.length = 0;
  return { broker, ...sidecar };
}

test("RabbitMQ: who holds, who lags and who publishes, from one request for each list", async (t) => {
  const sidecar = await recordedRabbitmq(t);
  const [invoices, refunds, all, lag, publishing] = await culpritsOf(
    sidecar,
    ["unacked", payments("invoices")],
    ["unacked", payments("refunds")],
    ["unacked"],
    ["lag", payments("events")],
    ["publishing"],
  );
  assert.deepEqual(invoices, [
    { name: "invoice-worker-stuck", user: "billing", address: "127.0.0.1:56590", unacked: 50 },
  ]);
  assert.equal(refunds[0].name, "refund-worker-stuck");
  assert.deepEqual(
    all.slice(0, 3).map(({ name }) => name),
    ["refund-worker-stuck", "invoice-worker-stuck", "events-amqp-reader"],
  );
  assert.deepEqual(figures(lag, "lag"), [["analytics-lagging", 450]]);
  assert.equal(publishing[0].name, "checkout-api");
  assert.equal(sidecar.broker.requests.length, 4);
});

test("LavinMQ: the holder of each queue, by its own name or else its consumer's tag", async (t) => {
  const routes = lists("lavinmq/incidents/stuck-consumer");
  const sidecar = await watch(t, "lavinmq", await replayLavinmq(t, undefined, routes));
  await sidecar.round();
  const holders = async (queue) => (await culpritsOf(sidecar, ["unacked", { vhost: "/", queue }]))[0];
  assert.deepEqual(await holders("invoices"), [
    { name: "billing-worker-2", user: "guest", address: "127.0.0.1:41114", unacked: 50 },
  ]);
  assert.deepEqual(figures(await holders("mail"), "unacked"), [["mailer-1", 300]]);
  assert.deepEqual(await holders("ok-src"), []);

  for (const connection of routes["/api/connections"].body) connection.client_properties = {};
  sidecar.clock.advance(15_000);
  assert.equal((await holders("invoices"))[0].name, "billing-2");
});

test("a channel that consumes from two queues is charged with no more than each can account for", async (t) => {
  const channel = { name: "c (1)" };
  const consumer = (name, prefetch_count) => ({
    queue: { vhost: "/", name },
    prefetch_count,
    channel_details: channel,
  });
  const sidecar = await recordedRabbitmq(t, {
    "/api/channels": { body: [{ ...channel, messages_unacknowledged: 510, connection_details: { name: "c" } }] },
    "/api/consumers": { body: [consumer("small", 10), consumer("large", 500)] },
  });
  const answers = await culpritsOf(sidecar, ...["small", "large"].map((queue) => ["unacked", { vhost: "/", queue }]));
  assert.deepEqual(
    answers.map(([{ unacked }]) => unacked),
    [10, 500],
  );
});

test("a leak is named among thousands of connections, a churning client once the node churns, and the list is kept", async (t) => {
  const nowMs = fakeClock().now();
  const connection = (name, port, connected_at, node = "rabbit1@localhost") => ({
    name: `10.0.0.7:${port} -> 10.0.0.1:5672`,
    node,
    user: "app",
    user_provided_name: name,
    connected_at,
  });
  const body = [
    ...Array.from({ length: 400 }, (_, index) =>
      connection(`factory#6f2ca${index}:${index}`, index, nowMs - 3_600_000),
    ),
    ...Array.from({ length: 3000 }, (_, index) => connection("elsewhere", 1000 + index, nowMs, "rabbit2@localhost")),
    connection("per-message", 9000, nowMs + 29_950),
  ];
  const sidecar = await recordedRabbitmq(t, { "/api/connections": { body } });
  const { broker } = sidecar;
  sidecar.clock.advance(15_000);
  const [leak] = await culpritsOf(sidecar, ["connections"]);
  assert.deepEqual(leak, [
    { name: "factory#*:*", user: "app", address: "10.0.0.7", connections: 400, opened: 0 },
    { name: "per-message", user: "app", address: "10.0.0.7:9000", connections: 1, opened: 1 },
  ]);

  age(broker, 30);
  broker.metrics = withValue(broker.metrics, "rabbitmq_connections_opened_total", 9000);
  await sidecar.round();
  assert.equal((await culpritsOf(sidecar, ["connections"]))[0][0].name, "per-message");
  assert.equal(broker.requests.filter(({ query }) => query.get("columns")?.includes("user_provided_name")).length, 1);
});

for (const [type, start] of Object.entries({ lavinmq: startLavinmqSimulator, rabbitmq: startRabbitmqSimulator })) {
  async function watchQueues(t, queues) {
    const clock = fakeClock();
    const node = await start(t, { queues, now: clock.now, startedMs: clock.now() - 3_600_000 });
    // Without these counters, as in a cluster or an old release, only the API sees messages leave.
    const families = ["queue_coarse_metrics", "queue_consumer_count"];
    const sidecar = await startGateway(t, { brokers: [{ ...node.config, families }] }, { clock, exporter: false });
    const still = () =>
      resourceOf(sidecar)
        .samples(unexported.queueProgress)
        .map(({ labels }) => labels.queue);
    return { ...sidecar, traffic: node.traffic, still };
  }

  test(`${type}: every still queue gets its turn among many whose depth is steady, and keeps its place`, async (t) => {
    const steady = Array.from({ length: 60 }, (_, index) => ({ name: `steady (${index})`, ready: 1000 }));
    const { round, traffic, still } = await watchQueues(t, [
      ...steady,
      { name: "stuck", ready: 1, unacked: 5 },
      { name: "greedy", unacked: 1 },
    ]);
    const rounds = [];
    for (let count = 0; count < 18; count++) {
      for (const { name } of steady) traffic.flow(name, 10, 10);
      traffic.queue("greedy").unacked += 3;
      await round();
      rounds.push(still());
    }
    const lastSix = rounds.slice(-7);
    assert.deepEqual(lastSix[0].filter((name) => lastSix.every((names) => names.includes(name))).sort(), [
      "greedy",
      "stuck",
    ]);
  });
}
