import assert from "node:assert/strict";
import { test } from "node:test";
import { Pacer } from "../../../../src/runtime/pacer.js";
import { eventually, fakeClock } from "../../../../tools/rig/basics.js";
import { startLavinmqSimulator } from "../../../../tools/simulators/lavinmq.js";
import { startOnCall } from "../harness.js";

const BROKERS = 50;
const QUEUES = 6;
const list = async ({ get }) => (await get("/api/incidents")).json();
const alertsIn = (incidents) => incidents.reduce((sum, { subjectCount = 1 }) => sum + subjectCount, 0);

/** One simulator answers for all the brokers. */
async function watchFleet(t, checks = {}) {
  const clock = fakeClock();
  const queues = Array.from({ length: QUEUES }, (_, index) => ({ name: `q${index}`, ready: 5 }));
  const node = await startLavinmqSimulator(t, { name: "mq", queues, now: clock.now, startedMs: clock.now() - 1e7 });
  const brokers = Array.from({ length: BROKERS }, (_, index) => ({
    ...node.config,
    node: `mq-${index}`,
    management: undefined,
  }));
  const settings = { brokers, checks: { QueueWithoutConsumers: { for: "0s" }, QueueStuck: false, ...checks } };
  const running = await startOnCall(t, settings, clock);
  const abandon = () => node.traffic.queues.forEach((queue) => (queue.consumers = 0));
  return { ...running, node, clock, abandon };
}

test("past 200 open incidents, the queues of a broker share one, and a broker that is down still gets its own", async (t) => {
  const fleet = await watchFleet(t, { BrokerDown: { for: "0s" } });
  fleet.abandon();
  await fleet.step();
  await eventually(async () => assert.equal(alertsIn(await list(fleet)), BROKERS * QUEUES));
  const incidents = await list(fleet);
  const shared = incidents.filter(({ subjectCount }) => subjectCount);
  assert.equal(incidents.length - shared.length, 200);
  assert.equal(new Set(shared.map(({ source }) => source)).size, shared.length);

  fleet.node.down = true;
  await fleet.step();
  await eventually(async () => {
    const down = (await list(fleet)).filter(({ alert, subjectCount }) => alert === "BrokerDown" && !subjectCount);
    assert.equal(down.length, BROKERS);
  });
});

test("alerts that wait for a spaced-out dispatch are recorded without another round", async (t) => {
  const fleet = await watchFleet(t);
  t.mock.getter(Pacer.prototype, "waitMs", () => 50);
  fleet.abandon();
  await fleet.step();
  await eventually(async () => assert.equal(alertsIn(await list(fleet)), BROKERS * QUEUES));
});

test("alerts that wait for a spaced-out dispatch are recorded when the gateway stops", async (t) => {
  const fleet = await watchFleet(t);
  t.mock.getter(Pacer.prototype, "waitMs", () => 3_600_000);
  fleet.abandon();
  await fleet.step();
  assert.deepEqual(await list(fleet), []);
  await fleet.stop();
  assert.equal(alertsIn(await list(fleet)), BROKERS * QUEUES);
});
