import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { incomplete } from "../../../../src/catalog/checks.js";
import { eventually, fixture, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { capture, rewriteDocument, watchReplay, withValue } from "../../../support/captures.js";
import {
  age,
  by,
  HANG,
  json,
  rabbitmqMetrics,
  rabbitmqRoutes,
  replay,
  replayRabbitmq,
  resourceOf,
  watch,
} from "../amqp/management/brokers.js";

const BLOCKED = "broker.publishing.blocked";
const unhealthy = (points) => by(points, "broker.queue.unhealthy", "queue", "state");
const throttled = (points) => by(points, "broker.connections.throttled", "state");
const peers = (points) => by(points, "broker.peer.unavailable", "peer", "state");

const CLUSTERS = {
  "3.10.8": ["rabbit6@localhost", "rabbit7@localhost", "rabbit8@localhost"],
  "4.3.6": ["rabbit3@localhost", "rabbit4@localhost", "rabbit5@localhost"],
};

for (const [version, [, node2, node3]] of Object.entries(CLUSTERS)) {
  describe(`RabbitMQ ${version}`, () => {
    const old = version === "3.10.8";
    const firstRound = async (t, scenario, settings) =>
      (await watch(t, "rabbitmq", await replayRabbitmq(t, `${version}-${scenario}`), settings)).round();

    test("a healthy cluster gives zeros", async (t) => {
      const points = await firstRound(t, "cluster-healthy-node1");
      assert.equal(points.value("broker.queues.unhealthy"), 0);
      assert.equal(points.value("broker.peers.unreachable"), 0);
      assert.equal(points.value(BLOCKED), 0);
      assert.deepEqual(throttled(points), { blocked: 0, blocking: 0, flow: 0 });
      assert.deepEqual([unhealthy(points), peers(points)], [{}, {}]);
    });

    for (const alarm of ["memory-alarm", "disk-alarm"]) {
      test(`a ${alarm} blocks publishers, with or without the API`, async (t) => {
        const points = await firstRound(t, alarm);
        assert.equal(points.value(BLOCKED), 1);
        assert.deepEqual(throttled(points), { blocked: 1, blocking: 3, flow: 0 });
        assert.deepEqual(points.find("broker.peer.alarm"), []);
        assert.equal((await firstRound(t, alarm, { management: false })).value(BLOCKED), 1);
      });
    }

    test("a connection in flow is counted, and blocks nobody", async (t) => {
      const broker = await replay(t, rabbitmqMetrics(`${version}-small`), rabbitmqRoutes(`${version}-flow`));
      const points = await (await watch(t, "rabbitmq", broker)).round();
      assert.deepEqual(throttled(points), { blocked: 0, blocking: 0, flow: 1 });
      assert.equal(points.value(BLOCKED), 0);
    });

    test("an alarm on another node blocks this one, and only this node's connections count", async (t) => {
      const points = await firstRound(t, "cluster-alarm-on-node3-node1");
      assert.equal(points.value("broker.alarm", { kind: "memory" }), 0);
      assert.equal(points.value(BLOCKED), 1);
      assert.deepEqual(by(points, "broker.peer.alarm", "peer", "kind"), { [node3]: "memory" });
      const rows = rabbitmqRoutes(`${version}-cluster-alarm-on-node3-node1`)["/api/connections"].body;
      const counted = Object.values(throttled(points)).reduce((a, b) => a + b);
      assert.equal(throttled(points).blocked, 1);
      assert.equal(counted, rows.filter(({ node }) => node !== node2 && node !== node3).length);
      assert.ok(counted < rows.length);
    });

    test("without the API, a clustered node cannot know that nobody is blocked", async (t) => {
      const points = await firstRound(t, "cluster-alarm-on-node3-node1", { management: false });
      assert.equal(points.value("broker.up"), 1);
      assert.equal(points.value(BLOCKED), undefined);
    });

    test("a dead node is named, and so is the classic queue that it took along", async (t) => {
      const points = await firstRound(t, "cluster-node3-down-node1");
      assert.deepEqual(peers(points), { [node3]: "unreachable" });
      assert.equal(points.value("broker.peers.unreachable"), 1);
      assert.deepEqual(unhealthy(points), { "classic.3": "down", ...(old && { "qq.single": "down" }) });
    });

    test("replicated queues that lost their majority are unhealthy", async (t) => {
      const points = await firstRound(t, "cluster-minority-node1");
      assert.deepEqual(peers(points), { [node2]: "unreachable", [node3]: "unreachable" });
      assert.deepEqual(unhealthy(points), {
        "classic.3": "down",
        ...Object.fromEntries(["qq.a", "qq.b", "qq.c", "qq.d"].map((queue) => [queue, "minority"])),
        ...(old ? { "qq.single": "down", "stream.s": "down" } : { "stream.s": "minority" }),
      });
      assert.equal(points.value("broker.queues.unhealthy"), old ? 7 : 6);
    });

    test("the lists that a frozen peer hangs cost only their own series", async (t) => {
      const broker = await replayRabbitmq(t, `${version}-cluster-node3-frozen-node1`);
      const { round, endpoint } = await watch(t, "rabbitmq", broker, { management: { timeout: "200ms" } });
      const points = await round();
      assert.ok(points.value("broker.messages.ready") > 0);
      assert.equal(points.value("broker.queues.unhealthy"), undefined);
      assert.deepEqual(throttled(points), {});
      for (const name of ["queues", "connections", "peers"]) assert.match(endpoint(name).error.hint, /frozen/);
    });
  });
}

const HEALTHY = "4.3.6-cluster-healthy-node1";

test("a node's own alarm shows while every API call hangs", async (t) => {
  const routes = Object.fromEntries(Object.keys(rabbitmqRoutes(HEALTHY)).map((path) => [path, HANG]));
  const broker = await replay(t, rabbitmqMetrics("4.3.6-cluster-alarm-on-node3-node3"), routes);
  const settings = { interval: "1s", management: { timeout: "10m" } };
  const { gateway, page, endpoint } = await watch(t, "rabbitmq", broker, settings);
  await gateway.start();
  await eventually(async () => assert.match(await page(), /^broker_publishing_blocked\{.*\} 1$/m));
  assert.equal(endpoint("alarms").ok, undefined);
});

test("what was known of the cluster's alarms is dropped when the health check fails", async (t) => {
  const broker = await replayRabbitmq(t, HEALTHY);
  const { round, endpoint } = await watch(t, "rabbitmq", broker);
  assert.equal((await round()).value(BLOCKED), 0);
  broker.routes["/api/health/checks/alarms"] = { status: 503, body: { status: "failed", reason: "timeout" } };
  assert.equal((await round()).ended(BLOCKED).length, 1);
  assert.equal(endpoint("alarms").error.code, "UNEXPECTED_REPLY");
});

test("an alarm on file descriptors blocks no publisher", async (t) => {
  const broker = await replayRabbitmq(t, HEALTHY);
  const alarms = [{ node: "rabbit4@localhost", resource: "file descriptors" }];
  broker.routes["/api/health/checks/alarms"] = { status: 503, body: { alarms } };
  assert.equal((await (await watch(t, "rabbitmq", broker)).round()).value(BLOCKED), 0);
});

test("nothing is derived from metrics that have stopped coming", async (t) => {
  const broker = await replayRabbitmq(t, "4.3.6-memory-alarm");
  const { round } = await watch(t, "rabbitmq", broker, { management: false });
  assert.equal((await round()).value(BLOCKED), 1);
  broker.metrics = undefined;
  assert.equal((await round()).ended(BLOCKED).length, 1);
});

test("a drained peer is in maintenance even once it is stopped, and a partitioned one is unreachable", async (t) => {
  const broker = await replayRabbitmq(t, HEALTHY);
  const [own, second, third] = broker.routes["/api/nodes"].body;
  own.partitions = [third.name];
  Object.assign(second, { being_drained: true, running: false });
  const points = await (await watch(t, "rabbitmq", broker)).round();
  assert.deepEqual(peers(points), { [second.name]: "maintenance", [third.name]: "unreachable" });
});

for (const version of ["3.10.8", "3.12.0", "4.0.0"]) {
  test(`on ${version}, a stream has one broker.queue.info, and the checks spare it from the first round`, async (t) => {
    const broker = await replayRabbitmq(t, "3.10.8-cluster-healthy-node1");
    const name = 'odd "stream"';
    const printed = version === "3.10.8" ? name : name.replaceAll('"', '\\"');
    broker.metrics = String(broker.metrics).replaceAll("3.10.8", version);
    broker.detailed = String(fixture("rabbitmq/3.10.8-cluster-healthy-node1-detailed-all.prom.gz")).replaceAll(
      'queue="classic.1"',
      `queue="${printed}"`,
    );
    Object.assign(broker.routes["/api/queues"].body.at(-1), { name, node: "rabbit6@localhost" });
    const { round, gateway } = await watch(t, "rabbitmq", broker);
    for (const type of [undefined, "stream", "stream"]) {
      const found = (await round()).find("broker.queue.info", { queue: name });
      assert.deepEqual(
        found.map(({ labels }) => [labels.queue_type, labels.membership]),
        [[type, "leader"]],
      );
      assert.ok(!gateway.status().resources[0].checks.some(({ labels }) => labels.queue === name));
    }
  });
}

test("on 3.10 without Raft series, the node that leads a stream marks it", async (t) => {
  const broker = await replayRabbitmq(t, "3.10.8-cluster-healthy-node1");
  const { round } = await watch(t, "rabbitmq", broker, { families: ["queue_coarse_metrics"] });
  const streams = async () => (await round()).find("broker.queue.info", { queue_type: "stream" });
  assert.deepEqual(await streams(), []);
  broker.routes["/api/queues"].body.at(-1).node = "rabbit6@localhost";
  assert.deepEqual(
    (await streams()).map(({ labels }) => labels.queue),
    ["stream.s"],
  );
});

test("a 3.10 with many queues is spared the statistics, and its dead queues are still found", async (t) => {
  const broker = await replayRabbitmq(t, "3.10.8-cluster-minority-node1");
  broker.metrics = String(broker.metrics).replace(/^rabbitmq_queues .*/m, "rabbitmq_queues 30000");
  const members = CLUSTERS["3.10.8"];
  const body = [
    { vhost: "/", name: "classic", type: "classic", state: "down", node: members[2] },
    { vhost: "/", name: "quorum", type: "quorum", state: "live", members, online: [members[0]] },
    { vhost: "/", name: "stream", type: "stream", state: "live", node: members[1] },
    { vhost: "/", name: "fine", type: "classic", state: "live", node: members[0] },
  ];
  broker.routes["/api/queues"] = (query) => (query.has("disable_stats") ? { body } : { status: 500 });
  const points = await (await watch(t, "rabbitmq", broker)).round();
  assert.deepEqual(unhealthy(points), { classic: "down", quorum: "minority", stream: "down" });
});

test("a user without any permission gets a message, not a healthy zero", async (t) => {
  for (const status of [401, 404]) {
    const broker = await replayRabbitmq(t, HEALTHY);
    Object.assign(broker.routes, { "/api/queues": { body: [] }, "/api/queues/%2F": { status, body: {} } });
    const { round, endpoint } = await watch(t, "rabbitmq", broker);
    assert.equal((await round()).value("broker.queues.unhealthy"), undefined);
    assert.equal(endpoint("queues").error.code, "NO_VHOST_ACCESS");
    assert.match(endpoint("queues").error.hint, /set_permissions/);
  }
});

test("a vhost that is only empty is healthy, and is not asked about every round", async (t) => {
  const broker = await replayRabbitmq(t, HEALTHY);
  broker.routes["/api/queues"] = { body: [] };
  const { round } = await watch(t, "rabbitmq", broker);
  await round();
  assert.equal((await round()).value("broker.queues.unhealthy"), 0);
  assert.equal(broker.asked("/api/queues/%2F"), 1);
});

test("one hidden vhost is named, unless vhosts leaves it out", async (t) => {
  const broker = await replayRabbitmq(t, HEALTHY);
  broker.routes["/api/vhosts"] = { body: [{ name: "/" }, { name: "billing" }] };
  const { round, endpoint } = await watch(t, "rabbitmq", broker);
  assert.equal((await round()).value("broker.queues.unhealthy"), undefined);
  assert.match(endpoint("queues").warnings[0].message, /"billing"/);
  const narrowed = await watch(t, "rabbitmq", broker, { vhosts: ["/"] });
  assert.equal((await narrowed.round()).value("broker.queues.unhealthy"), 0);

  broker.routes["/api/queues"].body[0].state = "crashed";
  assert.equal((await round()).value("broker.queues.unhealthy"), 1);
});

test("connections that the API does not list are unknown, not unblocked", async (t) => {
  const cases = {
    STATISTICS_DISABLED: { "/api/overview": { body: { disable_stats: true } } },
    NOT_MONITORING_USER: { "/api/whoami": { body: { tags: ["management"] } } },
  };
  for (const [code, routes] of Object.entries(cases)) {
    const recorded = rabbitmqRoutes("4.3.6-collector-disabled");
    const broker = await replay(t, rabbitmqMetrics("4.3.6-memory-alarm"), { ...recorded, ...routes });
    const { round, endpoint } = await watch(t, "rabbitmq", broker);
    assert.deepEqual(throttled(await round()), {});
    const { error, warnings } = endpoint("connections");
    assert.equal((error ?? warnings[0]).code, code);
  }
});

test("one passive collection shows every state, under native names too", async (t) => {
  const broker = await replayRabbitmq(t, "4.3.6-cluster-alarm-on-node3-node1");
  const { gateway, page, reconfigure } = await watch(t, "rabbitmq", broker, {}, { passive: true });
  const brokers = [{ type: "rabbitmq", url: broker.url, management: { url: broker.apiUrl } }];
  for (const naming of ["normalized", "native"]) {
    await reconfigure({ naming, brokers });
    await gateway.collect();
    assert.match(await page(), /^broker_publishing_blocked\{.*\} 1$/m);
    assert.match(await page(), /^broker_connections_throttled\{.*state="blocked".*\} 1$/m);
  }
});

const outcomes = (points) => by(points, "broker.messages.unroutable", "outcome");
const stateOf = ({ gateway }, name) => gateway.status().resources[0].checks.find(({ alert }) => alert === name).state;

/** A 3.10 whose channels drop messages, each on one exchange. */
async function watchDrops(t) {
  const recorded = capture("rabbitmq/3.10.8-small-metrics.prom");
  const TOTAL = 'rabbitmq_global_messages_unroutable_dropped_total{protocol="amqp091"}';
  const DROPPED = "rabbitmq_detailed_channel_messages_unroutable_dropped_total";
  const LOGINS = "rabbitmq_auth_attempts_succeeded_total";
  const channels = new Map();
  let total = 0;
  const lines = () =>
    [...channels].map(
      ([to, count]) => `${DROPPED}{channel="<0.${to.length}.0>",vhost="/",exchange="${to}"} ${count}\n`,
    );
  const detailed = (query) =>
    query.get("family") === "channel_exchange_metrics" ? `# TYPE ${DROPPED} counter\n${lines().join("")}` : "";
  const stateDir = temporaryDirectory(t);
  const replies = { metrics: withValue(recorded, TOTAL, 0), detailed };
  const running = await watchReplay(t, "rabbitmq", replies, { settings: { state_dir: stateDir } });
  const { broker } = running;
  return {
    ...running,
    stateDir,
    logIn: () => (broker.metrics = broker.metrics.replace(`\n${LOGINS}{`, `\n${LOGINS}{protocol="mqtt"} 1$&`)),
    drop(exchange, count) {
      channels.set(exchange, (channels.get(exchange) ?? 0) + count);
      broker.metrics = withValue(broker.metrics, TOTAL, (total += count));
    },
    /** A client connects, drops messages and leaves, all between two collections. */
    dropAndLeave(protocol, count) {
      const raise = (series, by) =>
        (broker.metrics = withValue(
          broker.metrics,
          series,
          Number(broker.metrics.split(`\n${series} `)[1].split("\n")[0]) + by,
        ));
      raise(`${LOGINS}{protocol="${protocol}"}`, 1);
      raise("rabbitmq_channels_opened_total", 1);
      broker.metrics = withValue(broker.metrics, TOTAL, (total += count));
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
  const { round, drop, logIn, stop, start } = await watchDrops(t);
  drop("amq.topic", 5);
  assert.deepEqual(outcomes(await round()), { returned: 3, dropped: 5 });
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

test("before 3.12, drops of a client that has left count for the protocol whose clients came and went", async (t) => {
  const { round, logIn, drop, dropAndLeave, gateway } = await watchDrops(t);
  const after = async (play) => (play(), await round(), outcomes(await round()));
  logIn();
  await round();
  assert.deepEqual(await after(() => dropAndLeave("mqtt", 4)), { returned: 3, dropped: 0, unsubscribed: 4 });
  assert.deepEqual(await after(() => (dropAndLeave("amqp091", 9), drop("amq.topic", 1))), {
    returned: 3,
    dropped: 9,
    unsubscribed: 5,
  });
  const isIncomplete = () =>
    resourceOf({ gateway })
      .samples(incomplete)
      .some(({ labels }) => labels.metric === "broker.messages.unroutable");
  assert.equal(isIncomplete(), false);
  await after(() => (dropAndLeave("amqp091", 1), dropAndLeave("mqtt", 1)));
  assert.equal(isIncomplete(), true);
});

test("before 4.0 the channels give each exchange's unroutable messages, and the totals outlive a restart", async (t) => {
  const { round, drop, stop, start } = await watchDrops(t);
  await round();
  drop("orders", 5);
  drop("", 2);
  const expected = { orders: 5, "amq.default": 2 };
  assert.deepEqual(by(await round(), "broker.exchange.messages.unroutable", "exchange"), expected);
  await stop();
  assert.deepEqual(by(await (await start()).round(), "broker.exchange.messages.unroutable", "exchange"), expected);
});

test("the shares that the released gateway saved go on", async (t) => {
  const { round, drop, logIn, stop, start, stateDir } = await watchDrops(t);
  logIn();
  drop("amq.topic", 30);
  await round();
  await stop();
  await rewriteDocument(stateDir, "mqtt-drops", ({ totals: [{ startMs }] }) => ({
    serviceMs: startMs,
    settled: 30,
    dropped: 11,
    unsubscribed: 19,
  }));
  assert.deepEqual(outcomes(await (await start()).round()), { returned: 3, dropped: 11, unsubscribed: 19 });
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
async function stuckStateOf(t, channel_details, routes, eachMinute) {
  const figures = { messages_ready: 2, messages_unacknowledged: 10, message_stats: { publish: 12 } };
  const queue = { vhost: "production", name: "orders.new", node: "rabbit@mq-1", ...figures };
  const broker = await replay(t, capture("rabbitmq/field/node-1.prom"), {
    ...json("rabbitmq/field/stopped-peer.api.json"),
    "/api/overview": { body: { node: "rabbit@mq-1", cluster_name: "orders" } },
    "/api/queues": { body: [queue] },
    "/api/consumers": { body: [{ queue, channel_details }] },
    "/api/queues/production/orders.new": { body: { ...queue, consumer_details: [{ channel_details }] } },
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

test("in a cluster, an MQTT consumer is stuck if it is sent only heartbeats, and is not called stuck otherwise", async (t) => {
  const stateWith = (packetBytes, more) => {
    const body = { send_cnt: 20, send_oct: 900, ...more };
    const send = () => Object.assign(body, { send_cnt: body.send_cnt + 1, send_oct: body.send_oct + packetBytes });
    return stuckStateOf(t, { name: "", connection_name: "meter" }, { "/api/connections/meter": { body } }, send);
  };
  assert.equal(await stateWith(2), "firing");
  assert.equal(await stateWith(24, { ssl_protocol: "tlsv1.3" }), "firing");
  assert.notEqual(await stateWith(4), "firing");
  assert.equal(await stateWith(2, { send_oct: undefined }), "unjudged");
});

test("in a cluster, an AMQP 1.0 consumer is stuck if its link delivers nothing, and is not called stuck without a link", async (t) => {
  const stateWith = (queue_name) => {
    const other = { queue_name: "busy", delivery_count: 0 };
    const routes = {
      "/api/connections": { body: [{ name: "worker", vhost: "production", protocol: "AMQP 1-0" }] },
      "/api/connections/worker/sessions": { body: [{ outgoing_links: [{ queue_name, delivery_count: 10 }, other] }] },
    };
    return stuckStateOf(t, {}, routes, () => other.delivery_count++);
  };
  assert.equal(await stateWith("orders.new"), "firing");
  assert.equal(await stateWith("another"), "unjudged");
});
