import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { lavinmqMappings } from "../../../../src/sources/lavinmq/mapping.js";
import { rabbitmqIdentity, rabbitmqMappings } from "../../../../src/sources/rabbitmq/mapping.js";
import { broker as shared } from "../../../../src/catalog/broker.js";
import { temporaryDirectory } from "../../../../tools/rig/basics.js";
import { capture, watchReplay, withValue } from "../../../support/captures.js";

const LAVINMQ = {
  metrics: capture("lavinmq/standalone/metrics.prom"),
  detailed: capture("lavinmq/standalone/detailed-all.prom"),
};
const PREVIEW = {
  metrics: capture("lavinmq/preview-2.11/leader-metrics.prom"),
  detailed: capture("lavinmq/preview-2.11/leader-detailed.prom"),
};
const RABBITMQ = {
  metrics: capture("rabbitmq/4.3.6-small-metrics.prom.gz"),
  detailed: capture("rabbitmq/4.3.6-small-detailed-all.prom"),
};
const ORDERS = { vhost: "/", queue: "orders" };

async function collect(t, type, replies, options) {
  return (await watchReplay(t, type, replies, options)).round();
}

function assertValues(points, expected) {
  for (const [name, labels, value] of expected) assert.equal(points.value(name, labels), value, name);
}

function assertAbsent(points, names) {
  for (const name of names) assert.deepEqual(points.find(name), [], name);
}

test("LavinMQ's series get the shared names, in base units", async (t) => {
  const points = await collect(t, "lavinmq", LAVINMQ);
  assertValues(points, [
    ["broker.info", { "broker.system": "lavinmq", "broker.version": "2.9.0-24-g044c24158" }, 1],
    ["broker.messages.ready", {}, 139],
    ["broker.messages.unacked", {}, 15],
    ["broker.messages.published", {}, 360],
    ["broker.messages.delivered", {}, 230],
    ["broker.consumers.opened", {}, 2],
    ["broker.queue.depth", ORDERS, 80],
    ["broker.queue.messages.ready", ORDERS, 70],
    ["broker.queue.messages.unacked", ORDERS, 10],
    ["broker.queue.consumers", ORDERS, 1],
    ["lavinmq_detailed_vhost_messages_published_total", { vhost: "production" }, 106],
  ]);
  assertAbsent(points, [
    "lavinmq_queue_messages",
    "lavinmq_queue_messages_ready",
    "lavinmq_detailed_queue_messages",
    "lavinmq_detailed_connections_opened_total",
    "broker.replicas.connected",
  ]);
  for (const name of ["broker.uptime", "lavinmq_detailed_connection_channels"]) {
    assert.equal(points.find(name)[0].type, "gauge", name);
  }
  assert.deepEqual(
    points.find("telemetry_scrape_mem").map(({ labels }) => labels.endpoint),
    ["metrics", "detailed"],
  );
});

test("a leader reports each follower's lag and throughput, and a follower what it has received", async (t) => {
  assertValues(await collect(t, "lavinmq", PREVIEW), [
    ["broker.replicas.connected", {}, 2],
    ["broker.replica.lag", { replica: "1pi4ep" }, 0],
    ["broker.replica.sent", { replica: "9pc50i" }, 92274],
    ["broker.replica.acknowledged", { replica: "9pc50i" }, 92274],
    ["broker.queue.messages.delivered", ORDERS, 132],
    ["broker.queue.messages.acknowledged", ORDERS, 120],
    ["broker.cpu.time", { "cpu.mode": "user" }, 0.129],
  ]);
  const follower = {
    metrics: capture("lavinmq/preview-2.11/follower-metrics.prom"),
    headers: { "lavinmq-version": "2.11.0" },
  };
  assertValues(await collect(t, "lavinmq", follower), [
    ["broker.replication.received", { leader: "127.0.0.11:21105" }, 92274],
    ["broker.info", { "broker.version": "2.11.0" }, 1],
  ]);
});

test("the series that LavinMQ 2.11 adds are mapped, and unknown ones keep their names", async (t) => {
  const expired = "lavinmq_global_messages_dead_lettered_expired_total";
  const metrics = `${LAVINMQ.metrics}# TYPE lavinmq_global_messages_unroutable_returned_total counter
lavinmq_global_messages_unroutable_returned_total 3
# TYPE ${expired} counter
${expired}{dead_letter_strategy="at_most_once"} 5
${expired}{dead_letter_strategy="disabled"} 7
# TYPE lavinmq_raft_term gauge
lavinmq_raft_term 4
`;
  assertValues(await collect(t, "lavinmq", { metrics }), [
    ["broker.messages.unroutable", { outcome: "returned" }, 3],
    ["broker.messages.dead_lettered", { reason: "expired" }, 5],
    ["broker.messages.discarded", { reason: "expired" }, 7],
    ["lavinmq_raft_term", { "broker.role": "standalone" }, 4],
  ]);
});

test("LavinMQ has limits on files and memory maps, but no watermark", async (t) => {
  const root = temporaryDirectory(t);
  mkdirSync(join(root, "proc/sys/vm"), { recursive: true });
  writeFileSync(join(root, "proc/sys/vm/max_map_count"), "8\n");
  const { broker, round } = await watchReplay(t, "lavinmq", PREVIEW, { settings: { host: { root } } });
  const limits = async () =>
    Object.fromEntries(
      (await round()).find("broker.limit.utilization").map(({ labels, value }) => [labels.limit, value]),
    );
  const { memory, memory_heap, ...others } = await limits();
  assert.deepEqual(others, { file_descriptors: 33 / 20000, memory_maps: 2 / 8 });
  broker.metrics = withValue(broker.metrics, "lavinmq_process_open_fds", -1);
  assert.deepEqual(await limits(), { memory, memory_heap, memory_maps: 2 / 8 });
});

test("RabbitMQ's series get the shared names, added up where they are parts", async (t) => {
  const points = await collect(t, "rabbitmq", RABBITMQ);
  assertValues(points, [
    ["broker.info", { "broker.system": "rabbitmq", "broker.version": "4.3.6" }, 1],
    [rabbitmqIdentity.name, { node: "rabbit1@localhost" }, 1],
    ["broker.messages.ready", {}, 382],
    ["broker.messages.unacked", {}, 10],
    ["broker.messages.published", {}, 1002],
    ["broker.messages.delivered", {}, 610],
    ["broker.messages.acknowledged", {}, 600],
    ["broker.messages.unroutable", { outcome: "returned" }, 3],
    ["broker.messages.unroutable", { outcome: "dropped" }, 7],
    ["broker.queue.messages.delivered", ORDERS, 600],
    ["broker.queue.depth", { vhost: "/", queue: "stuck" }, 30],
    ["broker.queue.info", { queue: "audit.stream", queue_type: "stream", membership: "leader" }, 1],
    ["broker.disk.floor", {}, 50_000_000],
    ["broker.memory.heap", {}, 48579624 + 18298144],
    ["broker.alarm", { kind: "memory" }, 0],
  ]);
  assertAbsent(points, [
    "rabbitmq_channel_messages_published_total",
    "rabbitmq_queue_messages_delivered_total",
    "rabbitmq_queue_consumer_utilisation",
    "rabbitmq_detailed_process_resident_memory_bytes",
    "rabbitmq_detailed_queue_messages_delivered_ack_total",
  ]);
  assert.ok(points.find("rabbitmq_detailed_raft_term").every(({ labels }) => labels.queue));
  assert.equal(points.find("rabbitmq_raft_snapshot_index")[0].type, "gauge");
  assert.equal(points.find("rabbitmq_message_size_bytes")[0].type, "histogram");
  const wallClock = points.value("erlang_vm_statistics_wallclock_time_seconds_total");
  assert.ok(Math.abs(wallClock - points.value("broker.uptime")) < 10, `${wallClock} is in seconds`);
});

test("a memory alarm shows with its watermark, and a message without a dead-letter exchange is discarded", async (t) => {
  const alarm = await collect(t, "rabbitmq", { metrics: capture("rabbitmq/4.3.6-memory-alarm-metrics.prom.gz") });
  assert.equal(alarm.value("broker.alarm", { kind: "memory" }), 1);
  assert.equal(alarm.value("broker.alarm", { kind: "disk" }), 0);
  assertValues(await collect(t, "rabbitmq", { metrics: capture("rabbitmq/4.3.6-overflow-metrics.prom.gz") }), [
    ["broker.messages.discarded", { reason: "maxlen" }, 15],
    ["broker.messages.dead_lettered", { reason: "maxlen" }, 0],
  ]);
  assert.equal(alarm.value("broker.limit.utilization", { limit: "memory_watermark" }), 1);
});

test("free disk that RabbitMQ prints as unknown is absent, and costs nothing else", async (t) => {
  const metrics = withValue(RABBITMQ.metrics, "rabbitmq_disk_space_available_bytes", "unknown");
  assertValues(await collect(t, "rabbitmq", { metrics }), [
    ["broker.disk.available", {}, undefined],
    ["broker.messages.ready", {}, 382],
  ]);
});

test("native naming exports the broker's own names, and the checks still see the shared ones", async (t) => {
  const { round, gateway, page } = await watchReplay(t, "lavinmq", PREVIEW, { settings: { naming: "native" } });
  const points = await round();
  assertValues(points, [
    ["lavinmq_queue_messages", {}, 80],
    ["lavinmq_cpu_user_time_total", {}, 129],
    ["lavinmq_follower_lag_in_bytes", { id: "1pi4ep" }, 0],
    ["lavinmq_detailed_queue_messages", { ...ORDERS, "broker.role": "leader" }, 80],
  ]);
  assertAbsent(points, ["broker.queue.depth", "broker.info", "broker.limit.utilization"]);
  assert.doesNotMatch(await page(), /broker_queue_depth/);
  assert.equal(gateway.targets[0].runner.resource.total(shared.queueDepth), 80);
});

for (const [type, replies, mapping] of [
  ["lavinmq", LAVINMQ, lavinmqMappings],
  ["rabbitmq", RABBITMQ, rabbitmqMappings],
]) {
  test(`both namings of ${type} are the union of the two, each series once`, async (t) => {
    const series = {};
    const listed = new Set(mapping.map(({ metric }) => metric.name));
    for (const naming of ["normalized", "native", "both"]) {
      const { all } = await collect(t, type, replies, { settings: { naming } });
      const own = all.filter(
        ({ name, resource }) => resource["service.name"] === type && (listed.has(name) || !name.startsWith("broker.")),
      );
      series[naming] = own.map(({ name, labels }) => name + JSON.stringify(labels)).sort();
      assert.equal(new Set(series[naming]).size, own.length);
    }
    assert.deepEqual(series.both, [...new Set([...series.normalized, ...series.native])].sort());
  });
}
