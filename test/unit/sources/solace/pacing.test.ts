import assert from "node:assert/strict";
import { test } from "node:test";
import { parseConfig } from "../../../../src/config/load.js";
import { RateLimiter, PRIORITY } from "../../../../src/sources/solace/semp/rate-limiter.js";
import { eventually } from "../../../../tools/rig/basics.js";
import { startRig } from "../../../support/solace-rig.js";
import { queue } from "../../../../tools/simulators/solace/simulator.js";

const turnOfLoop = () => new Promise(setImmediate);

test("by default the broker gets fewer than 10 requests a second", async (t) => {
  const { requests_per_second } = parseConfig({ brokers: [{ type: "solace" }] }).brokers[0];
  let nowMs = 0;
  t.mock.timers.enable({ apis: ["setTimeout"] });
  t.mock.method(performance, "now", () => nowMs);
  const pacer = new RateLimiter(1000 / requests_per_second);
  const starts = [];
  for (let index = 0; index < 30; index++)
    void pacer.run(PRIORITY.details, new AbortController().signal, async () => starts.push(nowMs));
  while (starts.length < 30) {
    nowMs += 5;
    t.mock.timers.tick(5);
    await turnOfLoop();
  }
  assert.ok(starts.slice(9).every((start, index) => start - starts[index] > 1000));
});

test("the role's requests follow each other while pages wait, and stopping sends nothing more", async () => {
  const pacer = new RateLimiter(0);
  const stopping = new AbortController();
  const order = [];
  const ask = (name) => pacer.run(PRIORITY[name], stopping.signal, async () => order.push(name));
  await Promise.all([ask("details"), ask("depths"), ask("totals"), ask("role").then(() => ask("role"))]);
  assert.deepEqual(order, ["role", "role", "totals", "depths", "details"]);
  const waiting = ask("details");
  stopping.abort();
  await assert.rejects(waiting);
  assert.equal(order.length, 5);
});

test("a walk longer than the interval neither overlaps nor holds back the role and the totals", async (t) => {
  const queues = Array.from({ length: 5000 }, (_, index) => queue(`q${index}`));
  const rig = await startRig(t, { role: "active", queues }, { page_size: 1, interval: "1s" });
  rig.state.intercept = () => rig.clock.advance(10);
  void rig.gateway.start();
  await eventually(() => assert.ok(rig.endpoint("status").successes >= 3 && rig.endpoint("totals").successes >= 3));
  assert.equal(rig.endpoint("queues").ok, undefined);
  const firstPages = rig.asked("queue").filter(({ fields }) => "detail" in fields && !("following" in fields));
  assert.equal(firstPages.length, 1);
  assert.ok(new Set(rig.solace.requests.map(({ port }) => port)).size <= 2);
});

test("a slow group that hangs delays neither the role nor the depths", async (t) => {
  const rig = await startRig(t, { role: "active", queues: [queue("q")] }, { interval: "1s", timeout: "5m" });
  rig.state.intercept = ({ command }) => (command === "client" ? new Promise(() => {}) : rig.clock.advance(200));
  void rig.gateway.start();
  await eventually(() => assert.equal(rig.asked("client").length, 1));
  const before = rig.endpoint("queues").successes;
  rig.clock.advance(60_000);
  await eventually(() => assert.ok(rig.endpoint("queues").successes > before));
  assert.equal(rig.asked("client").length, 1);
});

test("a listing that takes minutes without failing gives a warning until it is fast again", async (t) => {
  const rig = await startRig(t, { queues: [queue("q")] }, { interval: "1s", timeout: "5m" });
  const warnings = () => rig.endpoint("queue_stats").warnings.map(({ code }) => code);
  let answer;
  rig.state.intercept = ({ command, fields }) =>
    command === "queue" && "stats" in fields ? new Promise((resolve) => (answer = resolve)) : undefined;
  void rig.gateway.start();
  await eventually(() => assert.ok(answer));
  assert.deepEqual(warnings(), []);
  rig.clock.advance(180_000);
  await eventually(() => assert.deepEqual(warnings(), ["COLLECTION_SLOW"]));

  rig.state.intercept = undefined;
  answer();
  await eventually(() => assert.equal(rig.endpoint("queue_stats").successes, 1));
  assert.deepEqual(warnings(), ["COLLECTION_SLOW"]);
  rig.clock.advance(180_000);
  await eventually(() => assert.deepEqual(warnings(), []));
  assert.equal(
    rig.logs.filter(({ code, endpoint }) => code === "COLLECTION_SLOW" && endpoint === "queue_stats").length,
    1,
  );
});

test("a listing that has not finished after five minutes counts as failed, and its old values end", async (t) => {
  const rig = await startRig(t, { queues: [queue("q", { depth: 7 })] }, { timeout: "1h" });
  const hasDepth = async () => /^broker_queue_depth\{.*\} 7$/m.test(await rig.page());
  const waitMinutes = async (minutes) => {
    for (let minute = 0; minute < minutes; minute++) {
      rig.clock.advance(60_000);
      await rig.gateway.collect(100);
    }
  };
  await rig.round();
  let answer;
  rig.state.intercept = ({ command, fields }) =>
    command === "queue" && "detail" in fields ? new Promise((resolve) => (answer = resolve)) : undefined;
  rig.clock.advance(60_000);
  await eventually(() => rig.gateway.collect(100).then(() => assert.ok(answer)));
  await waitMinutes(4);
  assert.deepEqual([rig.endpoint("queues").ok, await hasDepth()], [true, true]);

  await waitMinutes(2);
  const { ok, error, series, failures } = rig.endpoint("queues");
  assert.deepEqual([ok, error.code, series, failures, await hasDepth()], [false, "COLLECTION_SLOW", 0, 1, false]);
  await eventually(async () => {
    await waitMinutes(1);
    const { checks } = rig.gateway.status().resources.at(-1);
    assert.ok(
      checks.some(
        ({ alert, state, labels }) =>
          alert === "CollectionFailing" && state === "firing" && labels.endpoint === "queues",
      ),
    );
  });

  rig.state.intercept = undefined;
  answer();
  await eventually(async () => assert.deepEqual([rig.endpoint("queues").ok, await hasDepth()], [true, true]));
});

test("slow groups that a starting spool put off are asked as soon as it is active", async (t) => {
  const rig = await startRig(
    t,
    { role: "active", spool: { "operational-status": "AD-Activating" } },
    { interval: "1s" },
  );
  await rig.gateway.start();
  await eventually(() => assert.ok(rig.endpoint("spool_stats").ok));
  rig.state.spool = {};
  rig.clock.advance(1000);
  await eventually(() => assert.ok(rig.endpoint("spool_stats").series > 0));
});
