import assert from "node:assert/strict";
import { test } from "node:test";
import { fakeClock, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { capture, replayBroker, watchReplay, withValue } from "../../../support/captures.js";
import { startGateway } from "../../../support/gateway.js";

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
