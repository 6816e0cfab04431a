import assert from "node:assert/strict";
import { test } from "node:test";
import { capture, watchReplay } from "../../../support/captures.js";

const LAVINMQ = {
  metrics: capture("lavinmq/standalone/metrics.prom"),
  detailed: capture("lavinmq/standalone/detailed-all.prom"),
};
const rabbitmq = (name) => capture(`rabbitmq/${name}.prom.gz`);
const node1 = (version, detailed = "healthy-node1") => ({
  metrics: rabbitmq(`${version}-cluster-healthy-node1-metrics`),
  // The details of the other nodes stand in for those that the first would give after its leaders have moved.
  detailed: rabbitmq(`${version}-cluster-${detailed}-detailed-all`).replace(/(?<=rabbitmq_node="rabbit)[78]/, "6"),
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
  for (const [version, last] of Object.entries({ "3.10.8": "ra_metrics", "4.3.6": "queue_delivery_metrics" })) {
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
  const metrics = rabbitmq("4.3.6-small-per-object");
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
