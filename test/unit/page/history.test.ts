import assert from "node:assert/strict";
import { test } from "node:test";
import { ChartHistory, MOST_SAMPLES } from "../../../src/server/page-history.js";
import { startGateway } from "../../support/gateway.js";
import { simulateHost } from "../../../tools/simulators/host.js";
import { startRabbitmqSimulator } from "../../../tools/simulators/rabbitmq.js";

async function watch(t, settings = {}, brokerSettings = {}) {
  const node = await startRabbitmqSimulator(t, { queues: [{ name: "jobs" }], startedMs: 1_000_000 });
  const brokers = [{ ...node.config, management: undefined, ...brokerSettings }];
  const running = await startGateway(t, { brokers, interval: "10s", ...settings }, { exporter: false });
  node.now = running.clock.now;
  const history = new ChartHistory(running.gateway, running.clock.now);
  const step = async (elapsedMs) => {
    await running.round(elapsedMs);
    history.record();
  };
  return { ...running, node, brokers, history, step, lines: () => history.read().sources["rabbitmq/rabbit-1"] };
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
  const { clock, history, step, lines } = await watch(t);
  await step();
  await step(3_600_000);
  assert.deepEqual(lines().ready, [0, null, 0]);
  clock.step(-1_800_000);
  await step();
  const { timesMs } = history.read();
  assert.deepEqual(
    timesMs,
    timesMs.toSorted((a, b) => a - b),
  );
  assert.equal(timesMs.at(-1), clock.now());
});

test("the history is bounded", async (t) => {
  const { clock, history } = await watch(t);
  for (let count = 0; count < MOST_SAMPLES * 2; count++) {
    history.record();
    clock.advance(10_000);
  }
  assert.equal(history.read().timesMs.length, MOST_SAMPLES + 1);
});

test("a reload keeps the history of a broker that stays, and drops one that goes", async (t) => {
  const { brokers, history, reconfigure, step, lines } = await watch(t);
  await step();
  await reconfigure({ brokers: [{ ...brokers[0], interval: "5s" }] });
  await step(5000);
  assert.deepEqual(lines().ready, [0, 0]);
  assert.equal(history.read().intervalMs, 5000);
  await reconfigure({});
  assert.deepEqual(history.read().sources, {});
});

test("the host has CPU by mode, and the broker its data disk's latency", async (t) => {
  const host = simulateHost(t);
  const { history, step, lines } = await watch(t, { host: host.config }, { data_dir: host.dataDir });
  await step();
  host.advance(10, { user: 0.5, iowait: 0.25, writeMs: 4 });
  await step();
  const cpu = Object.entries(history.read().sources).find(([key]) => key.startsWith("host/"))[1];
  assert.deepEqual([cpu["cpu.user"].at(-1), cpu["cpu.iowait"].at(-1)], [0.5, 0.25]);
  assert.equal(lines()["disk.write"].at(-1), 0.004);
});

test("it records with nobody looking, until it is stopped", async (t) => {
  const { clock, history } = await watch(t);
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const pass = () => {
    t.mock.timers.tick(10_000);
    clock.advance(10_000);
  };
  history.start();
  pass();
  pass();
  history.stop();
  pass();
  t.mock.timers.reset();
  assert.equal(history.read().timesMs.length, 3);
});
