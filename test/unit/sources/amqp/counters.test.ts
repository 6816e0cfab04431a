import assert from "node:assert/strict";
import { test } from "node:test";
import { fakeClock, seeded, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { capture, watchReplay, withValue } from "../../../support/captures.js";

const drop = (name) => capture(`lavinmq/standalone/counter-drop-${name}.prom`);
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
