import assert from "node:assert/strict";
import { test } from "node:test";
import { HISTORY_MS, SLOTS, Timeline } from "../../../../src/alerting/incidents/timeline.js";
import { startGateway } from "../../../support/gateway.js";
import { simulateHost } from "../../../../tools/simulators/host.js";
import { startRabbitmqSimulator } from "../../../../tools/simulators/rabbitmq.js";

async function watch(t, settings = {}, brokerSettings = {}) {
  const node = await startRabbitmqSimulator(t, { queues: [{ name: "jobs" }], startedMs: 1_000_000 });
  const brokers = [{ ...node.config, management: undefined, ...brokerSettings }];
  const running = await startGateway(t, { brokers, interval: "10s", ...settings }, { exporter: false });
  node.now = running.clock.now;
  const recorder = () => running.gateway.alerting.source("rabbitmq/rabbit-1").recorder;
  return { ...running, node, brokers, recorder, step: running.round, lines: () => recorder().nodeChart().lines };
}

test("depths are as reported, and rates are per second from the second collection on", async (t) => {
  const { node, step, lines } = await watch(t);
  await step();
  node.traffic.flow("jobs", 500, 200);
  await step();
  assert.deepEqual(lines().ready, [0, 300]);
  assert.deepEqual(lines().published, [null, 50]);
  assert.deepEqual(lines().delivered, [null, 20]);
  assert.equal(lines()["disk.write"], undefined);
});

test("a failed collection is a gap, not the last value again", async (t) => {
  const { node, step, lines } = await watch(t);
  node.traffic.flow("jobs", 5);
  for (const down of [false, true, false]) {
    node.down = down;
    await step();
  }
  assert.deepEqual(lines().ready, [5, null, 5]);
});

for (const [where, published] of Object.entries({ below: 10, above: 5000 })) {
  test(`a restart makes no spike when the new count is ${where} the old one`, async (t) => {
    const { node, clock, step, lines } = await watch(t);
    node.traffic.flow("jobs", 1000);
    await step();
    node.startedMs = clock.now() + 1000;
    node.traffic.resetCounters();
    node.traffic.flow("jobs", published);
    await step();
    node.traffic.flow("jobs", 100);
    await step();
    assert.deepEqual(lines().published, [null, null, 10]);
  });
}

test("times only rise when the clock steps back, and a suspension is a gap", async (t) => {
  const { clock, recorder, step, lines } = await watch(t);
  await step();
  await step(3_600_000);
  assert.deepEqual(lines().ready, [0, null, 0]);
  clock.step(-1_800_000);
  await step();
  const { timesMs } = recorder().nodeChart();
  assert.deepEqual(
    timesMs,
    timesMs.toSorted((a, b) => a - b),
  );
  assert.equal(timesMs.at(-1), clock.now());
});

test("the history is bounded, and reaches back half an hour however short the interval", () => {
  for (const intervalMs of [1000, 15_000, 60_000]) {
    const timeline = new Timeline();
    for (let timeMs = 0; timeMs <= 6 * HISTORY_MS; timeMs += intervalMs) timeline.add(timeMs);
    const { timesMs } = timeline.read([]);
    assert.equal(timesMs.length, SLOTS);
    assert.ok(timesMs.at(-1) - timesMs[0] >= HISTORY_MS);
    assert.equal(timesMs.at(-1) - timesMs.at(-2), intervalMs);
  }
});

test("a reload keeps the history of a broker that stays, and drops one that goes", async (t) => {
  const { brokers, gateway, reconfigure, step, lines } = await watch(t);
  await step();
  await reconfigure({ brokers: [{ ...brokers[0], interval: "5s" }] });
  await step(5000);
  assert.deepEqual(lines().ready, [0, 0]);
  await reconfigure({});
  assert.equal(gateway.alerting.source("rabbitmq/rabbit-1"), undefined);
});

test("the host has CPU by mode, and the broker its data disk's latency", async (t) => {
  const host = simulateHost(t);
  const { gateway, step, lines } = await watch(t, { host: host.config }, { data_dir: host.dataDir });
  await step();
  host.advance(10, { user: 0.5, iowait: 0.25, writeMs: 4 });
  await step();
  const { key } = gateway.status().resources.find(({ kind }) => kind === "host");
  const cpu = gateway.alerting.source(key).recorder.nodeChart().lines;
  assert.deepEqual([cpu["cpu.user"].at(-1), cpu["cpu.iowait"].at(-1)], [0.5, 0.25]);
  assert.equal(lines()["disk.write"].at(-1), 0.004);
});

test("the deepest queues have a history, and so does any other from when it is asked for", async (t) => {
  const { node, clock, recorder, step } = await watch(t);
  for (let ready = 1; ready <= 300; ready++) node.traffic.declare({ name: `q${ready}`, ready });
  const depths = (queue) => recorder().queueChart({ queue, vhost: "/" }).lines.depth;
  await step();
  assert.deepEqual([depths("q300"), depths("q1")], [[300], undefined]);
  recorder().queues.want({ queue: "q1", vhost: "/" }, clock.now());
  node.traffic.flow("q300", 0, 300);
  node.traffic.flow("q2", 5000);
  for (let rounds = 0; rounds < 4; rounds++) await step();
  assert.deepEqual(depths("q1"), [null, 1, 1, 1, 1]);
  assert.deepEqual(depths("q300"), [300, 0, 0, 0, 0]);
  assert.equal(depths("q2").at(-1), 5002);
});
