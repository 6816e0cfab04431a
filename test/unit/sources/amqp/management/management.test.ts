import assert from "node:assert/strict";
import { test } from "node:test";
import { counting, queueCounters, queueReading, queueSettings } from "../../../../../src/catalog/ledger-inputs.js";
import { startLavinmqSimulator } from "../../../../../tools/simulators/lavinmq.js";
import { fakeClock } from "../../../../../tools/rig/basics.js";
import { capture, watchReplay, withValue } from "../../../../support/captures.js";
import { startGateway } from "../../../../support/gateway.js";
import { age, by, culpritsOf, json, replay, replayLavinmq, resourceOf, watch } from "./brokers.js";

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

test("RabbitMQ: who holds and who lags, from one request for each list", async (t) => {
  const sidecar = await recordedRabbitmq(t);
  sidecar.clock.advance(15_000);
  const [invoices, refunds, all, lag] = await culpritsOf(
    sidecar,
    ["unacked", payments("invoices")],
    ["unacked", payments("refunds")],
    ["unacked"],
    ["lag", payments("events")],
  );
  assert.deepEqual(invoices, [
    {
      name: "invoice-worker-stuck",
      user: "billing",
      address: "127.0.0.1:56590",
      connection: "127.0.0.1:56590 -> 127.0.0.1:22102",
      unacked: 50,
    },
  ]);
  assert.equal(refunds[0].name, "refund-worker-stuck");
  assert.deepEqual(
    all.slice(0, 2).map(({ name }) => name),
    ["refund-worker-stuck", "invoice-worker-stuck"],
  );
  assert.deepEqual(figures(lag, "lag"), [["analytics-lagging", 450]]);
  assert.equal(sidecar.broker.requests.length, 4);
});

test("LavinMQ: the holder of each queue, by its own name or else its consumer's tag", async (t) => {
  const routes = lists("lavinmq/incidents/stuck-consumer");
  const sidecar = await watch(t, "lavinmq", await replayLavinmq(t, undefined, routes));
  await sidecar.round();
  const holders = async (queue) => (await culpritsOf(sidecar, ["unacked", { vhost: "/", queue }]))[0];
  assert.deepEqual(figures(await holders("invoices"), "address"), [["billing-worker-2", "127.0.0.1:41114"]]);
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

test("a leak is named among thousands of connections, a churning client once the node churns", async (t) => {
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
    connection("per-message", 9000, nowMs + 44_950),
  ];
  const sidecar = await recordedRabbitmq(t, { "/api/connections": { body } });
  const { broker } = sidecar;
  sidecar.clock.advance(15_000);
  const [leak] = await culpritsOf(sidecar, ["connections"]);
  assert.deepEqual(leak, [{ name: "factory#*:*", user: "app", address: "10.0.0.7", connections: 400, opened: 0 }]);

  age(broker, 30);
  broker.metrics = withValue(broker.metrics, "rabbitmq_connections_opened_total", 9000);
  await sidecar.round();
  assert.equal((await culpritsOf(sidecar, ["connections"]))[0][0].name, "per-message");
});

const OWN = "rabbit1@localhost";
const idOf = (port) => `10.0.0.7:${port} -> 10.0.0.1:5672`;
const connectionAt = (port, name, more) => ({
  name: idOf(port),
  node: OWN,
  user: "app",
  vhost: "/",
  user_provided_name: name,
  ...more,
});
const channelAt = (port, more) => ({
  name: `${idOf(port)} (1)`,
  node: OWN,
  vhost: "/",
  connection_details: { name: idOf(port) },
  ...more,
});
const publishing = (publish, rate) => ({ message_stats: { publish, publish_details: { rate } } });

/** Three publishers. Two are replicas with one name, and only the second of those publishes to `capped`. */
async function withPublishers(t) {
  const sidecar = await recordedRabbitmq(t, {
    "/api/connections": { body: [connectionAt(1, "api"), connectionAt(2, "api"), connectionAt(3, "typo")] },
    "/api/channels": {
      body: [
        channelAt(1, { reductions: 1001, ...publishing(9000, 50) }),
        channelAt(2, { reductions: 1002, ...publishing(100, 2) }),
        channelAt(3, { reductions: 1003, ...publishing(70, 1) }),
      ],
    },
    "/api/consumers": { body: [] },
  });
  const line = (name, id, labels, value) =>
    `rabbitmq_detailed_${name}_total{channel="<0.${id}.0>"${labels}} ${value}\n`;
  const published = (id, exchange, queue, count) =>
    line("channel_process_reductions", id, "", 1000 + id) +
    line("channel_messages_published", id, `,vhost="/",exchange="${exchange}"`, count) +
    (queue
      ? line(
          "queue_messages_published",
          id,
          `,queue_vhost="/",queue="${queue}",exchange_vhost="/",exchange="${exchange}"`,
          count,
        )
      : line("channel_messages_unroutable_dropped", id, `,vhost="/",exchange="${exchange}"`, count));
  sidecar.broker.detailed =
    published(1, "", "busy", 9000) + published(2, "metrics", "capped", 100) + published(3, "orders", "", 70);
  sidecar.clock.advance(15_000);
  return sidecar;
}

test("only a connection that published to the queue or exchange is its culprit, however busy the others are", async (t) => {
  const answers = await culpritsOf(
    await withPublishers(t),
    ["publishing", { vhost: "/", queue: "capped" }],
    ["unroutable", { vhost: "/", exchange: "orders" }],
    ["unroutable", { vhost: "/", exchange: "metrics" }],
    ["publishing", { vhost: "/", queue: "unused" }],
    ["publishing"],
  );
  const expected = {
    name: "api",
    user: "app",
    address: "10.0.0.7:2",
    connection: idOf(2),
    published: 100,
    publishRate: 2,
  };
  assert.deepEqual(answers[0], [expected]);
  assert.deepEqual(figures(answers[1], "unroutable"), [["typo", 70]]);
  assert.deepEqual(answers.slice(2), [[], [], []]);
});

test("a queue's clients cost the broker the same few requests however many people look", async (t) => {
  const { broker, gateway } = await withPublishers(t);
  const source = gateway.targets[0].runner.sources.find((one) => one.queueClients);
  broker.urls.length = 0;
  const answers = await Promise.all(
    Array.from({ length: 200 }, (_, at) => source.queueClients("/", at % 2 ? "busy" : "capped")),
  );
  assert.deepEqual(
    answers[0].publishers.map(({ address, publish_rate, exchanges }) => [address, publish_rate, exchanges]),
    [["10.0.0.7:2", 2, ["metrics"]]],
  );
  assert.deepEqual(answers[1].exchanges, [{ name: "", publish_rate: 50 }]);
  assert.deepEqual([broker.requests.length, broker.urls.length], [3, 1]);
});

test("for memory and disk, the sender of the most bytes is first, also once the alarm has blocked it", async (t) => {
  const sending = (port, name, bytes, rate) =>
    connectionAt(port, name, { recv_oct: bytes, recv_oct_details: { rate } });
  const connections = {
    body: [sending(1, "chatty", 9e6, 20_000), sending(2, "heavy", 5e8, 2e6), sending(3, "consumer", 9e9, 9e6)],
  };
  const channels = { body: [channelAt(1, publishing(90_000, 200)), channelAt(2, publishing(500, 2)), channelAt(3)] };
  const sidecar = await recordedRabbitmq(t, { "/api/connections": connections, "/api/channels": channels });
  connections.body[1].recv_oct_details.rate = 0;
  sidecar.clock.advance(120_000);
  assert.deepEqual(figures((await culpritsOf(sidecar, ["bytes"]))[0], "bytes"), [["heavy", 5e8]]);
});

test("consumers of MQTT and AMQP 1.0 are named by their client id and container id", async (t) => {
  const consumer = (name, channel_details) => ({ queue: { vhost: "/", name }, channel_details });
  const sidecar = await recordedRabbitmq(t, {
    "/api/connections": {
      body: [
        connectionAt(1, undefined, { protocol: "MQTT 5-0", client_properties: { client_id: "meter-7" } }),
        connectionAt(2, undefined, { protocol: "AMQP 1-0", container_id: "ledger-2" }),
      ],
    },
    "/api/channels": { body: [] },
    "/api/consumers": { body: [consumer("stuck", { name: "", connection_name: idOf(1) }), consumer("amqp10", {})] },
    [`/api/connections/${encodeURIComponent(idOf(2))}/sessions`]: {
      body: [{ outgoing_unsettled_deliveries: 8, outgoing_links: [{ queue_name: "amqp10", delivery_count: 8 }] }],
    },
  });
  sidecar.broker.detailed = capture("rabbitmq/4.3.6-small-detailed-all.prom.gz");
  await sidecar.round();
  const answers = await culpritsOf(sidecar, ...["stuck", "amqp10"].map((queue) => ["unacked", { vhost: "/", queue }]));
  assert.deepEqual(
    answers.map((culprits) => figures(culprits, "unacked")),
    [[["meter-7", 5]], [["ledger-2", 8]]],
  );
});

test("a connection that is allowed one channel is not at a limit", async (t) => {
  const body = [
    connectionAt(1, "meter", { user: "device", protocol: "MQTT 3.1.1", channels: 1, channel_max: 1 }),
    connectionAt(2, "worker", { channels: 1, channel_max: 4 }),
  ];
  const sidecar = await recordedRabbitmq(t, { "/api/connections": { body } });
  const byUser = by(await sidecar.round(), "broker.limit.utilization", "user");
  assert.deepEqual([byUser.device, byUser.app], [undefined, 0.25]);
});

test("the limits of a vhost, a user and a connection are compared with their use, and name who uses them", async (t) => {
  const body = [1, 2, 3].map((port) => connectionAt(port, "leak", { channels: port * 10, channel_max: 40 }));
  const sidecar = await recordedRabbitmq(t, {
    "/api/connections": { body: [...body, connectionAt(4, "other", { vhost: "b", user: "ops" })] },
    "/api/queues": { body: [{ vhost: "/", name: "a" }] },
    "/api/vhost-limits": { body: [{ vhost: "/", value: { "max-connections": 4, "max-queues": 10 } }] },
    "/api/user-limits": { body: [{ user: "app", value: { "max-connections": 3, "max-channels": 120 } }] },
  });
  const { vhost_connections, vhost_queues, user_connections, user_channels, connection_channels } = by(
    await sidecar.round(),
    "broker.limit.utilization",
    "limit",
  );
  assert.deepEqual(
    [vhost_connections, vhost_queues, user_connections, user_channels, connection_channels],
    [0.75, 0.1, 1, 0.5, 0.75],
  );
  const [ofVhost] = await culpritsOf(sidecar, ["publishing", { limit: "vhost_connections", vhost: "/" }]);
  assert.deepEqual(figures(ofVhost, "connections"), [["leak", 3]]);
});

const valuesOf = (sidecar, metric) =>
  Object.fromEntries(
    resourceOf(sidecar)
      .samples(metric)
      .map(({ labels, value }) => [labels.queue, value]),
  );

test("a queue's settings combine its arguments with its policy as the broker does", async (t) => {
  const queue = (name, type, args, policy) => ({
    vhost: "/",
    name,
    type,
    node: OWN,
    arguments: args,
    effective_policy_definition: policy,
  });
  const both = [
    { "x-max-length": 50, "x-overflow": "reject-publish" },
    { "max-length": 10, overflow: "drop-head" },
  ];
  const sidecar = await recordedRabbitmq(t, {
    "/api/queues": {
      body: [
        queue("classic", "classic", ...both),
        queue("quorum", "quorum", ...both),
        queue("unlimited", "quorum", { "x-delivery-limit": -1 }, {}),
        queue("stream", "stream", { "x-max-length-bytes": 9 }, {}),
      ],
    },
  });
  const { maxLength, refusesWhenFull, deliveryLimit, maxBytes } = queueSettings;
  assert.deepEqual(
    [maxLength, refusesWhenFull, deliveryLimit, maxBytes].map((metric) => valuesOf(sidecar, metric)),
    [{ classic: 10, quorum: 10 }, { classic: 1 }, { quorum: 20 }, {}],
  );
});

test("a RabbitMQ 4 without a cluster gives the ledger its counters without the management API", async (t) => {
  const replies = {
    metrics: capture("rabbitmq/4.3.6-small-metrics.prom.gz"),
    detailed: capture("rabbitmq/4.3.6-small-detailed-all.prom.gz"),
  };
  const sidecar = await watchReplay(t, "rabbitmq", replies);
  const points = await sidecar.round();
  const total = (values) => Object.values(values).reduce((sum, value) => sum + value);
  assert.equal(resourceOf(sidecar).value(counting.everyQueue), 1);
  assert.equal(total(valuesOf(sidecar, queueCounters.consumed)), 600);
  assert.deepEqual(valuesOf(sidecar, queueCounters.published), by(points, "broker.queue.messages.published", "queue"));
  assert.equal(total(points.find("broker.exchange.messages.unroutable").map(({ value }) => value)), 10);
});

test("among 10,000 queues, a crashed one is seen within two rounds without a new listing", async (t) => {
  const queues = Array.from({ length: 10_000 }, (_, index) => ({
    vhost: "/",
    name: `q${index}`,
    state: "running",
    node: OWN,
  }));
  const metrics = withValue(capture("rabbitmq/4.3.6-small-metrics.prom.gz"), "rabbitmq_queues", queues.length);
  const broker = await replay(t, metrics, {
    "/api/queues": { body: queues },
    "/api/queues/%2F/q7": { body: queues[7] },
  });
  const info = (membership) =>
    `# TYPE rabbitmq_detailed_queue_info gauge\nrabbitmq_detailed_queue_info{vhost="/",queue="q7",queue_type="rabbit_classic_queue",membership="${membership}"} 1\n`;
  const sidecar = await watch(t, "rabbitmq", broker);
  const unhealthyWith = async (state, membership) => {
    [queues[7].state, broker.detailed] = [state, info(membership)];
    age(broker, 30);
    await sidecar.round();
    return by(await sidecar.round(), "broker.queue.unhealthy", "queue", "state");
  };
  assert.deepEqual(await unhealthyWith("running", "leader"), {});
  assert.deepEqual(await unhealthyWith("crashed", "undefined"), { q7: "down" });
  assert.deepEqual(await unhealthyWith("running", "leader"), {});
  assert.equal(broker.asked("/api/queues"), 1);
});

test("on a large LavinMQ, every full queue is read in turn, and none of them causes a listing", async (t) => {
  const clock = fakeClock();
  const full = Array.from({ length: 150 }, (_, index) => ({
    name: `ring-${index}`,
    ready: 10,
    arguments: { "x-max-length": 10 },
  }));
  const quiet = Array.from({ length: 5000 }, (_, index) => ({ name: `q${index}`, consumers: 0 }));
  const node = await startLavinmqSimulator(t, {
    queues: [...full, ...quiet],
    now: clock.now,
    startedMs: clock.now() - 3_600_000,
  });
  const sidecar = await startGateway(
    t,
    { brokers: [{ ...node.config, families: ["queue_coarse_metrics"] }] },
    { clock, exporter: false },
  );
  for (let count = 0; count < 2; count++) await sidecar.round();
  const { listedTime } = queueSettings;
  assert.equal(resourceOf(sidecar).value(listedTime), 15_000);
  assert.deepEqual(Object.keys(valuesOf(sidecar, queueReading.depth)).sort(), full.map(({ name }) => name).sort());
});
