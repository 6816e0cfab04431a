/** Scraping LavinMQ and RabbitMQ: a wrong url, the roles, and the choice of details. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { fakeClock, serve, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { freePort } from "../../../../tools/rig/programs.js";
import { capture, replayBroker, watchReplay, withValue } from "../../../support/captures.js";
import { startGateway } from "../../../support/gateway.js";

const RELAYED = capture("lavinmq/cluster/1-follower-mgmt-port-metrics.prom");
const HSTS = { "strict-transport-security": "max-age=31536000" };
const LOGIN = { username: "monitor", password: "secret" };

/** Collects once from a broker that must be refused, and returns why it was. */
async function refusal(t, broker) {
  const { round, endpoint } = await startGateway(t, { brokers: [broker] });
  const points = await round();
  assert.equal(points.value("broker.up", { "broker.role": "unknown" }), 0);
  assert.deepEqual(
    points.all.filter(({ name }) => /^(?:broker\.(?:queue|messages)|lavinmq|rabbitmq)/.test(name)),
    [],
  );
  return endpoint("metrics").error;
}

test("LavinMQ's management port is refused with the fix, with a login or without", async (t) => {
  const url = await serve(t, (request, response) => {
    if (!request.headers.authorization) return void response.writeHead(401, HSTS).end();
    const isApi = request.url.startsWith("/api/");
    response.writeHead(200, { ...HSTS, "content-type": isApi ? "application/json" : "text/plain" });
    response.end(
      isApi ? "{}" : request.url === "/metrics" ? RELAYED : capture("lavinmq/cluster/1-leader-detailed.prom"),
    );
  });
  for (const login of [LOGIN, {}]) {
    const { code, hint } = await refusal(t, { type: "lavinmq", url, ...login });
    assert.equal(code, "MANAGEMENT_PORT");
    assert.match(hint, /15692/);
  }
});

test("the metrics port behind a proxy with a login is not mistaken for it, and is probed once", async (t) => {
  const { broker, round } = await watchReplay(t, "lavinmq", { metrics: RELAYED, headers: HSTS }, { config: LOGIN });
  for (let count = 0; count < 2; count++) assert.equal((await round()).value("broker.up"), 1);
  assert.equal(broker.requests.filter((url) => url === "/api/overview").length, 1);
});

test("a proxy that refuses the login is reported as that", async (t) => {
  const url = await serve(t, (_, response) => response.writeHead(401, { ...HSTS, "www-authenticate": "Basic" }).end());
  assert.equal((await refusal(t, { type: "lavinmq", url })).code, "LOGIN_REFUSED");
});

test("RabbitMQ's management port is told from any other 404", async (t) => {
  for (const status of [404, 406]) {
    const url = await serve(t, (request, response) =>
      response.writeHead(request.url === "/metrics" ? status : 401).end(),
    );
    assert.equal((await refusal(t, { type: "rabbitmq", url })).code, "MANAGEMENT_PORT");
  }
  const { code, hint } = await refusal(t, { type: "rabbitmq", url: (await replayBroker(t, {})).url });
  assert.equal(code, "NOT_FOUND");
  assert.match(hint, /15692/);
});

test("a closed port of RabbitMQ points to the plugin", async (t) => {
  const { hint } = await refusal(t, { type: "rabbitmq", url: `http://127.0.0.1:${await freePort()}` });
  assert.match(hint, /rabbitmq-plugins enable rabbitmq_prometheus/);
});

test("the wrong type is refused with the right one", async (t) => {
  for (const [type, metrics, hint] of [
    ["rabbitmq", RELAYED, /type: lavinmq/],
    ["lavinmq", capture("rabbitmq/4.3.6-small-metrics.prom.gz"), /type: rabbitmq/],
    ["lavinmq", "# TYPE node_load1 gauge\nnode_load1 1\n", /scrapes/],
  ]) {
    const error = await refusal(t, { type, url: (await replayBroker(t, { metrics })).url });
    assert.equal(error.code, "WRONG_BROKER");
    assert.match(error.hint, hint);
  }
});

test("a url may end in /metrics", async (t) => {
  const { round } = await watchReplay(
    t,
    "lavinmq",
    { metrics: RELAYED },
    { config: ({ url }) => ({ url: `${url}/metrics` }) },
  );
  assert.equal((await round()).value("broker.up"), 1);
});

const cluster = (name) => capture(`lavinmq/cluster/${name}.prom`);
const FOLLOWER = { metrics: cluster("1-follower-metrics"), detailed: cluster("1-follower-detailed") };
const LEADER = { metrics: cluster("1-leader-metrics"), detailed: cluster("1-leader-detailed") };
const NEW_LEADER = { metrics: cluster("6-new-leader-metrics"), detailed: cluster("6-new-leader-detailed") };
const STANDALONE = capture("lavinmq/standalone/metrics.prom");

const roleOf = (points) => points.find("broker.up")[0].labels["broker.role"];
const rolesOf = (points) => [...new Set(points.flatMap(({ labels }) => labels["broker.role"] ?? []))];
const valueIn = (text, name) => Number(new RegExp(`^${name} (.+)`, "m").exec(text)[1]);

/** A follower, then a closed port, then the leader, which has confirmed nothing but opened three connections. */
async function failover(t, options) {
  const watch = await watchReplay(t, "lavinmq", FOLLOWER, options);
  const follower = await watch.round();
  watch.broker.closed = true;
  const closed = await watch.round();
  const metrics = withValue(NEW_LEADER.metrics, "lavinmq_connections_opened_total", 3);
  Object.assign(watch.broker, NEW_LEADER, { metrics, closed: false });
  return { ...watch, follower, closed, leader: await watch.round() };
}

test("through a failover every point has the role of its moment, the host's too", async (t) => {
  const { follower, closed, leader, broker } = await failover(t, { settings: { host: {} } });
  assert.deepEqual(rolesOf(follower.all), ["follower"]);
  assert.deepEqual(follower.find("broker.messages.ready"), []);
  assert.equal(closed.value("broker.up", { "broker.role": "follower" }), 0);
  assert.deepEqual(closed.find("broker.memory.heap"), []);
  assert.deepEqual(rolesOf(leader.all.filter(({ ended }) => !ended)), ["leader"]);
  assert.deepEqual(rolesOf(leader.all.filter(({ ended }) => ended)), ["follower"]);
  assert.equal(leader.ended("broker.memory.heap").length, 1);
  assert.ok(leader.find("system.cpu.time", { "broker.role": "leader" }).length > 0);
  assert.equal(broker.requests.filter((url) => url.includes("detailed")).length, 1, "a follower has no details");
});

test("message and churn counters start at the promotion, and the process's counters at its start", async (t) => {
  const { follower, leader, round, broker } = await failover(t);
  const opened = leader.find("broker.connections.opened")[0];
  assert.ok(opened.startMs > follower.find("broker.up")[0].timeMs && opened.startMs < opened.timeMs);
  assert.equal(leader.find("broker.messages.published")[0].startMs, opened.startMs);
  for (const name of ["broker.cpu.time", "lavinmq_gc_cycles_total"]) {
    assert.equal(leader.find(name)[0].startMs, opened.timeMs - 80_000, name);
  }
  broker.metrics = withValue(broker.metrics, "lavinmq_uptime", 81);
  assert.equal((await round()).find("broker.connections.opened")[0].startMs, opened.startMs);
});

test("deltas count a new leader's messages from zero, and its collections from the follower's", async (t) => {
  const { leader } = await failover(t, { exporter: { temporality: "delta" } });
  const cycles = (text) => valueIn(text, "lavinmq_gc_cycles_total");
  assert.equal(leader.value("broker.connections.opened"), 3);
  assert.equal(leader.value("lavinmq_gc_cycles_total"), cycles(NEW_LEADER.metrics) - cycles(FOLLOWER.metrics));
});

test("a promotion while the gateway was down is still where the counters start", async (t) => {
  const clock = fakeClock();
  const first = await watchReplay(t, "lavinmq", FOLLOWER, { clock, settings: { state_dir: temporaryDirectory(t) } });
  const followedMs = (await first.round()).find("broker.up")[0].timeMs;
  await first.stop();
  Object.assign(first.broker, NEW_LEADER);
  const points = await (await first.start()).round(5000);
  assert.equal(points.find("broker.connections.opened")[0].startMs, followedMs + 1);
});

test("a sum over all nodes never counts a message twice", async (t) => {
  const nodes = [await replayBroker(t, LEADER), await replayBroker(t, FOLLOWER)];
  const brokers = nodes.map(({ url }, index) => ({ type: "lavinmq", url, node: `lavinmq-${index + 1}` }));
  const { round } = await startGateway(t, { interval: "1s", brokers });
  const reporters = async () =>
    (await round()).find("broker.messages.ready").map(({ labels }) => labels["broker.node"]);
  assert.deepEqual(await reporters(), ["lavinmq-1"]);
  nodes[0].closed = true;
  assert.deepEqual(await reporters(), []);
  Object.assign(nodes[1], NEW_LEADER);
  assert.deepEqual(await reporters(), ["lavinmq-2"]);
  Object.assign(nodes[0], FOLLOWER, { metrics: cluster("7-old-leader-rejoined"), closed: false });
  const rejoined = await round();
  assert.equal(rejoined.find("broker.messages.ready").length, 1);
  assert.ok(rejoined.find("broker.queue.depth").every(({ labels }) => labels["broker.node"] === "lavinmq-2"));
});

test("details that contradict the role are dropped", async (t) => {
  const { broker, round, endpoint } = await watchReplay(t, "lavinmq", { ...FOLLOWER, detailed: LEADER.detailed });
  assert.deepEqual((await round()).find("broker.queue.depth"), []);
  Object.assign(broker, LEADER);
  await round();
  broker.detailed = FOLLOWER.detailed;
  assert.deepEqual((await round()).find("telemetry_scrape_mem", { endpoint: "detailed" }), []);
  assert.equal(endpoint("detailed").error.code, "FAMILY_MISSING");
});

test("a leader that loses its followers stays a leader, also after a restart of the gateway", async (t) => {
  const first = await watchReplay(t, "lavinmq", LEADER, { settings: { state_dir: temporaryDirectory(t) } });
  assert.equal(roleOf(await first.round()), "leader");
  await first.stop();
  first.broker.metrics = STANDALONE;
  const points = await (await first.start()).round();
  assert.equal(points.value("broker.replicas.connected", { "broker.role": "leader" }), 0);
});

const rabbitmq = (name) => capture(`rabbitmq/${name}`);
const SMALL = rabbitmq("4.3.6-small-metrics.prom.gz");
const VISITED = `${SMALL}# TYPE erlang_vm_dist_node_state gauge\nerlang_vm_dist_node_state{peer="rabbitmqcli-512-rabbit1@localhost"} 3\n`;
for (const [what, type, metrics, role, config] of [
  ["LavinMQ alone", "lavinmq", STANDALONE, "standalone"],
  ["LavinMQ with `cluster` set", "lavinmq", STANDALONE, "leader", { cluster: "orders" }],
  ["RabbitMQ 4 alone", "rabbitmq", SMALL, "standalone"],
  ["RabbitMQ 3.10 alone", "rabbitmq", rabbitmq("3.10.8-small-metrics.prom"), "standalone"],
  ["RabbitMQ while rabbitmqctl runs", "rabbitmq", VISITED, "standalone"],
  ["RabbitMQ 4 with peers", "rabbitmq", rabbitmq("4.3.6-cluster-healthy-node1-metrics.prom.gz"), "peer"],
  ["RabbitMQ 3.10 with peers", "rabbitmq", rabbitmq("3.10.8-cluster-healthy-node1-metrics.prom.gz"), "peer"],
  ["RabbitMQ 4 with all peers dead", "rabbitmq", rabbitmq("4.3.6-cluster-minority-node1-metrics.prom.gz"), "peer"],
  ["RabbitMQ 3.10 with all peers dead", "rabbitmq", rabbitmq("3.10.8-cluster-minority-node1-metrics.prom.gz"), "peer"],
]) {
  test(`${what} is ${role}`, async (t) => {
    assert.equal(roleOf(await (await watchReplay(t, type, { metrics }, { config })).round()), role);
  });
}

const LAVINMQ = {
  metrics: capture("lavinmq/standalone/metrics.prom"),
  detailed: capture("lavinmq/standalone/detailed-all.prom"),
};
const packed = (name) => capture(`rabbitmq/${name}.prom.gz`);
const node1 = (version, detailed = "healthy-node1") => ({
  metrics: packed(`${version}-cluster-healthy-node1-metrics`),
  // The details of the other nodes stand in for those that the first would give after its leaders have moved.
  detailed: packed(`${version}-cluster-${detailed}-detailed-all`).replace(/(?<=rabbitmq_node="rabbit)[78]/, "6"),
});

const queries = ({ requests }) => requests.flatMap((url) => /detailed\?(.*)/.exec(url)?.[1] ?? []).sort();
const queuesIn = (points) => [...new Set(points.all.flatMap(({ labels }) => labels.queue ?? []))].sort();
const hosted = (points) =>
  Object.fromEntries(points.find("broker.queues.hosted").map(({ labels, value }) => [labels.membership, value]));
const warnings = (status) => Object.fromEntries(status.warnings.map(({ code, message }) => [code, message]));

test("all families go in one request, each once", async (t) => {
  const families = ["queue_coarse_metrics", "channel_metrics", "queue_coarse_metrics"];
  const { broker, round } = await watchReplay(t, "lavinmq", LAVINMQ, { config: { families } });
  await round();
  assert.deepEqual(queries(broker), ["family=queue_coarse_metrics&family=channel_metrics"]);
});

test("the default families of RabbitMQ follow its release", async (t) => {
  const counters = "queue_delivery_metrics&family=queue_exchange_metrics&family=exchange_metrics";
  for (const [version, last] of Object.entries({ "3.10.8": "ra_metrics", "4.3.6": counters })) {
    const { broker, round } = await watchReplay(t, "rabbitmq", node1(version));
    await round();
    assert.deepEqual(queries(broker), [`family=queue_coarse_metrics&family=queue_consumer_count&family=${last}`]);
  }
});

test("vhosts and queue patterns narrow the details under every name, but no node total", async (t) => {
  const config = { vhosts: ["production", "a b&c"], queues: { include: ["*s"], exclude: ["em*"] } };
  const detailed = (query) =>
    query.has("vhost") ? LAVINMQ.detailed.replace(/^.*vhost="\/".*\n/gm, "") : LAVINMQ.detailed;
  const { broker, round, endpoint } = await watchReplay(
    t,
    "lavinmq",
    { ...LAVINMQ, detailed },
    { config, settings: { naming: "both" } },
  );
  const points = await round();
  assert.deepEqual(queuesIn(points), ["payments"]);
  assert.deepEqual(
    points.all.filter(({ labels }) => labels.vhost === "/"),
    [],
  );
  assert.equal(points.value("broker.messages.published"), 360);
  assert.equal(points.value("broker.messages.ready"), 139);
  assert.equal(points.value("lavinmq_detailed_vhost_messages_published_total"), 106);
  assert.match(queries(broker)[0], /&vhost=production&vhost=a%20b%26c$/);
  assert.equal(queries(broker)[1], "family=vhost_message_stats&family=connection_churn_metrics");
  assert.match(warnings(endpoint("detailed")).VHOST_UNANSWERED, /vhost "a b&c"$/);
});

test("a configured family that never answers is a warning", async (t) => {
  const families = ["queue_consumer_count", "queue_corse_metrics", "channel_metrics"];
  const detailed = LAVINMQ.detailed.replace(/^(?!.*queue_consumers).*\n/gm, "");
  const { round, endpoint } = await watchReplay(t, "lavinmq", { ...LAVINMQ, detailed }, { config: { families } });
  assert.equal((await round()).find("broker.queue.consumers").length, 7);
  assert.match(warnings(endpoint("detailed")).FAMILY_UNANSWERED, /"queue_corse_metrics", "channel_metrics"$/);
});

test("a 200 that lacks a family given before is a failure, and a family without objects is none", async (t) => {
  const { broker, round, endpoint } = await watchReplay(t, "lavinmq", LAVINMQ);
  await round();
  broker.detailed = LAVINMQ.detailed.replace(/^.*queue_consumers.*\n/gm, "");
  assert.deepEqual((await round()).find("broker.queue.depth"), []);
  assert.match(endpoint("detailed").error.message, /lacks lavinmq_detailed_queue_consumers/);
  broker.detailed = LAVINMQ.detailed.replace(/^.*\{queue=.*\n/gm, "");
  assert.equal((await round()).ended("broker.queue.depth").length, 8);

  for (const lost of [/^.*lavinmq_g.*\n/gm, /^.*lavinmq_identity.*\n/gm, /^.*lavinmq_.*\n/gm]) {
    broker.metrics = LAVINMQ.metrics.replace(lost, "");
    assert.equal((await round()).value("broker.up", { "broker.role": "standalone" }), 0);
    assert.equal(endpoint("metrics").error.code, "FAMILY_MISSING");
  }
});

test("queues.max keeps the named and the deepest queues, and the totals exact", async (t) => {
  const config = { queues: { include: ["*", "damaged"], max: 3 } };
  const points = await (await watchReplay(t, "lavinmq", LAVINMQ, { config })).round();
  assert.deepEqual(queuesIn(points), ["damaged", "orders", "payments"]);
  assert.equal(points.value("broker.queue.depth", { vhost: "/", folded: "true" }), 19);
  assert.equal(
    points.find("broker.queue.depth").reduce((sum, { value }) => sum + value, 0),
    154,
  );
});

test("RabbitMQ 4 tells its part in each queue", async (t) => {
  const { broker, round } = await watchReplay(t, "rabbitmq", node1("4.3.6"));
  const points = await round();
  assert.deepEqual(hosted(points), { leader: 4, follower: 3 });
  assert.equal(points.value("broker.queue.info", { queue: "qq.c", queue_type: "quorum", membership: "follower" }), 1);
  assert.equal(points.value("broker.peers.unreachable"), 0);
  Object.assign(broker, node1("4.3.6", "revived-node1"));
  assert.deepEqual(hosted(await round()), { leader: 2, follower: 4, unknown: 1 });
});

test("RabbitMQ 3.10 shows its part by which series it has, as leaders move", async (t) => {
  const { broker, round } = await watchReplay(t, "rabbitmq", node1("3.10.8"));
  const points = await round();
  assert.deepEqual(hosted(points), { leader: 5, follower: 2 });
  assert.equal(points.find("broker.queue.info", { queue: "classic.1" })[0].labels.queue_type, undefined);
  assert.equal(points.value("broker.peers.unreachable"), undefined);

  const leaders = points.find("broker.queue.info", { queue_type: "quorum", membership: "leader" });
  for (const node of ["node2", "node3"]) {
    Object.assign(broker, node1("3.10.8", `healthy-${node}`));
    const next = await round();
    assert.equal(next.value("broker.queue.info", { queue: "qq.a", membership: "follower" }), 1);
    leaders.push(...next.find("broker.queue.info", { queue_type: "quorum", membership: "leader" }));
  }
  assert.deepEqual(leaders.map(({ labels }) => labels.queue).sort(), ["qq.a", "qq.b", "qq.c", "qq.d", "qq.single"]);
});

test("the count of led and followed queues ignores the filters", async (t) => {
  for (const [version, counts] of Object.entries({
    "3.10.8": { leader: 5, follower: 2 },
    "4.3.6": { leader: 4, follower: 3 },
  })) {
    for (const config of [{ vhosts: ["other"] }, { queues: { exclude: ["*"] } }]) {
      const points = await (await watchReplay(t, "rabbitmq", node1(version), { config })).round();
      assert.deepEqual(hosted(points), counts);
      assert.deepEqual(queuesIn(points), []);
    }
  }
});

test("in per-object mode /metrics gives the queues and their totals, and no details are asked for", async (t) => {
  const metrics = packed("4.3.6-small-per-object");
  const config = { vhosts: ["production"], queues: { include: ["orders"] } };
  const { broker, round } = await watchReplay(t, "rabbitmq", { metrics }, { config });
  const points = await round();
  assert.equal(points.value("broker.queue.depth"), 12);
  assert.equal(points.value("broker.messages.ready"), 382);
  assert.equal(points.value("broker.messages.unacked"), 10);
  assert.deepEqual(hosted(points), { leader: 9, follower: 0 });
  assert.deepEqual(queries(broker), []);
  broker.metrics = metrics.replace(/^.*queue=.*\n/gm, "");
  assert.equal((await round()).value("broker.messages.ready"), 0);
});
