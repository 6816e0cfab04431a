import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { eventually, fixture } from "../../../../../tools/rig/basics.js";
import { by, HANG, rabbitmqMetrics, rabbitmqRoutes, replay, replayRabbitmq, watch } from "./brokers.js";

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
    assert.equal(endpoint("connections").error.code, code);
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
