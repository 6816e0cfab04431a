import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { broker as shared } from "../../../../src/catalog/broker.js";
import { lavinmqMappings } from "../../../../src/sources/lavinmq/mapping.js";
import { rabbitmqIdentity, rabbitmqMappings } from "../../../../src/sources/rabbitmq/mapping.js";
import { fakeClock, seeded, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { capture, rewriteDocument, watchReplay, withValue } from "../../../support/captures.js";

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
  detailed: capture("rabbitmq/4.3.6-small-detailed-all.prom.gz"),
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
    ["broker.messages.delivered", {}, 232],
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
  assert.equal(alarm.value("broker.limit.utilization", { limit: "memory_watermark" }).toFixed(2), "3.41");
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

const drop = (name) => withValue(capture(`lavinmq/standalone/counter-drop-${name}.prom`), REDELIVERED, 0);
const REDELIVERED = "lavinmq_global_messages_redelivered_total";
const BEFORE = drop("before");
const DELIVERED = "lavinmq_global_messages_delivered_total";
const at = (uptime, delivered) => withValue(withValue(BEFORE, "lavinmq_uptime", uptime), DELIVERED, delivered);
const delivered = (points) => points.find("broker.messages.delivered")[0];

test("totals hold when a queue or vhost is deleted, under either name, and rise from there", async (t) => {
  const { broker, round } = await watchReplay(t, "lavinmq", { metrics: BEFORE }, { settings: { naming: "both" } });
  const before = await round();
  // The broker says 190, then 191.
  for (const [name, total] of Object.entries({ "after-queue-delete": 230, "after-vhost-delete": 231 })) {
    broker.metrics = drop(name);
    const points = await round();
    for (const metric of ["broker.messages.delivered", DELIVERED]) assert.equal(points.value(metric), total);
    assert.equal(delivered(points).startMs, delivered(before).startMs);
    assert.equal(points.value("broker.connections.opened"), 6);
  }
});

test("a fall is a delta of zero", async (t) => {
  const { broker, round } = await watchReplay(
    t,
    "lavinmq",
    { metrics: at(7, 230) },
    { exporter: { temporality: "delta" } },
  );
  await round();
  broker.metrics = at(8, 190);
  assert.equal(delivered(await round()).value, 0);
  broker.metrics = at(9, 200);
  assert.equal(delivered(await round()).value, 10);
});

test("the publish counter holds when a vhost goes", async (t) => {
  const detailed = capture("lavinmq/standalone/detailed-vhost_message_stats.prom");
  const { broker, round } = await watchReplay(t, "lavinmq", { metrics: BEFORE, detailed });
  assert.equal((await round()).value("broker.messages.published"), 360);
  broker.detailed = detailed.replace(/^.*"production".*\n/gm, "");
  assert.equal((await round()).value("broker.messages.published"), 360);
  broker.detailed = withValue(broker.detailed, 'lavinmq_detailed_vhost_messages_published_total{vhost="/"}', 260);
  assert.equal((await round()).value("broker.messages.published"), 366);
});

test("over random falls and restarts of both, a total is the sum of the rises since the broker started", async (t) => {
  const random = seeded(3);
  const options = { clock: fakeClock(), settings: { state_dir: temporaryDirectory(t) } };
  const { broker, start, ...first } = await watchReplay(t, "lavinmq", { metrics: at(1000, 0) }, options);
  let gateway = first;
  let [uptime, raw, total] = [1000, 0, 0];
  let startMs = delivered(await gateway.round()).startMs;
  for (let step = 0; step < 30; step++) {
    if (random.below(5) === 0) {
      await gateway.stop();
      gateway = await start();
    }
    // After a long silence, a restarted broker can be older than it was, and its counter higher.
    const restarts = random.below(6) === 0;
    const elapsed = restarts ? uptime + 100 : 15;
    const next = random.below(300);
    total = restarts ? next : total + Math.max(0, next - raw);
    uptime = restarts ? random.pick([3, uptime + 50]) : uptime + elapsed;
    broker.metrics = at(uptime, (raw = next));
    const point = delivered(await gateway.round(elapsed * 1000));
    assert.equal(point.value, total, `step ${step}`);
    assert.equal(point.startMs !== startMs, restarts, `step ${step}`);
    startMs = point.startMs;
  }
});

test("a promotion is a reset", async (t) => {
  const { broker, round } = await watchReplay(t, "lavinmq", { metrics: at(7, 230) });
  await round();
  broker.metrics = capture("lavinmq/cluster/7-old-leader-rejoined.prom");
  await round();
  broker.metrics = at(9, 4);
  assert.equal(delivered(await round()).value, 4);
});

test("RabbitMQ's sums over channels are repaired, and no counter that the table does not mark", async (t) => {
  const metrics = capture("rabbitmq/3.10.8-small-metrics.prom");
  const { broker, round } = await watchReplay(t, "rabbitmq", { metrics }, { settings: { naming: "both" } });
  await round();
  broker.metrics = withValue(
    capture("rabbitmq/3.10.8-after-channel-close-metrics.prom"),
    "rabbitmq_channels_opened_total",
    1,
  );
  const points = await round();
  assert.match(broker.metrics, /^rabbitmq_channel_messages_published_total 902$/m);
  assert.equal(points.value("rabbitmq_channel_messages_published_total"), 1002);
  assert.equal(points.value("broker.channels.opened"), 1);
});

test("a counter that is stuck at 0 in a release is left out there, until it moves", async (t) => {
  const valueOf = async (type, metrics, name) =>
    (await (await watchReplay(t, type, { metrics }, { settings: { naming: "both" } })).round()).value(name);
  const confirmed = "lavinmq_global_messages_confirmed_total";
  assert.equal(await valueOf("lavinmq", BEFORE, "broker.messages.confirmed"), undefined);
  assert.equal(await valueOf("lavinmq", BEFORE, confirmed), undefined);
  assert.equal(await valueOf("lavinmq", withValue(BEFORE, confirmed, 9), "broker.messages.confirmed"), 9);
  assert.equal(await valueOf("lavinmq", BEFORE.replace("2.9.0-24", "2.11.0"), "broker.messages.confirmed"), 0);
  const reopens = "rabbitmq_io_reopen_ops_total";
  assert.equal(await valueOf("rabbitmq", capture("rabbitmq/4.3.6-small-metrics.prom.gz"), reopens), undefined);
  assert.equal(await valueOf("rabbitmq", capture("rabbitmq/3.10.8-small-metrics.prom"), reopens), 0);
});

test("a gateway that starts with a wrong clock believes in a restart only if the totals show one", async (t) => {
  for (const [raw, total] of [
    [995_000, 1_005_000],
    [40, 40],
  ]) {
    const options = { clock: fakeClock(), settings: { state_dir: temporaryDirectory(t) } };
    const { broker, start, round, stop } = await watchReplay(t, "lavinmq", { metrics: at(3600, 1_002_000) }, options);
    await round();
    broker.metrics = at(3601, 992_000);
    await round();
    await stop();
    broker.metrics = at(3602, raw);
    const rebooted = await start({ clock: fakeClock(options.clock.now() + 86_400_000) });
    assert.equal(delivered(await rebooted.round()).value, total);
  }
});

test("a gateway that starts with its clock far ahead counts only the restarts that happened", async (t) => {
  const DAY = 86_400_000;
  const rebooted = (clock, aheadMs) => fakeClock(clock.now() + aheadMs);
  const cases = {
    "the clock leapt": [(clock) => (clock.step(DAY), clock), 3630, 0],
    "the host came back with a wrong clock": [(clock) => rebooted(clock, DAY), 3700, 0],
    "the clock leapt, and the broker restarted": [(clock) => (clock.step(DAY), clock), 5, 1],
    "the broker restarted in a long absence": [(clock) => (clock.advance(DAY), clock), 7200, 1],
    "the broker started with its host": [
      (clock) => ((clock = rebooted(clock, DAY)).advance(7_200_000), clock),
      7200,
      1,
    ],
  };
  for (const [name, [meanwhile, uptime, restarts]] of Object.entries(cases)) {
    const options = { clock: fakeClock(), settings: { state_dir: temporaryDirectory(t) } };
    const { broker, start, round, stop } = await watchReplay(t, "lavinmq", { metrics: at(3600, 230) }, options);
    await round();
    await stop();
    broker.metrics = at(uptime, 230);
    const next = await start({ clock: meanwhile(options.clock) });
    assert.equal((await next.round()).value("broker.restarts"), restarts, name);
  }
});

test("totals go on when a clock that was ahead at the first reply is put right", async (t) => {
  const clock = fakeClock();
  const { broker, round } = await watchReplay(t, "lavinmq", { metrics: at(3600, 230) }, { clock });
  await round();
  clock.step(-86_400_000);
  broker.metrics = at(3615, 240);
  assert.equal(delivered(await round())?.value, 240);
});

test("LavinMQ's deliveries include its redeliveries, which join a total of the released gateway without a jump", async (t) => {
  const options = { clock: fakeClock(), settings: { state_dir: temporaryDirectory(t) } };
  const metrics = (uptime, total, again) => withValue(at(uptime, total), REDELIVERED, again);
  const { broker, start, round, stop } = await watchReplay(t, "lavinmq", { metrics: metrics(3600, 230, 900) }, options);
  const { value, startMs } = delivered(await round());
  assert.equal(value, 1130);
  await stop();

  const totals = { "broker.messages.delivered": { "{}": [230, 40] }, "broker.connections.opened": { "{}": [6, 3] } };
  await rewriteDocument(options.settings.state_dir, "counters", ({ totals: [{ startMs }] }) => ({
    serviceMs: startMs,
    totals,
  }));
  const upgraded = await start();
  broker.metrics = metrics(3602, 235, 905);
  const points = await upgraded.round();
  assert.deepEqual([delivered(points).value, delivered(points).startMs], [275, startMs]);
  assert.equal(points.value("broker.connections.opened"), 9);
  broker.metrics = metrics(3603, 235, 915);
  assert.equal(delivered(await upgraded.round()).value, 285);
});
