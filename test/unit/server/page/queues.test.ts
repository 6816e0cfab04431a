import assert from "node:assert/strict";
import { test } from "node:test";
import { rankQueues } from "../../../../src/server/page-queues.js";
import { seeded } from "../../../../tools/rig/basics.js";
import { startGateway } from "../../../support/gateway.js";
import { startLavinmqSimulator } from "../../../../tools/simulators/lavinmq.js";
import { queue as solaceQueue, startSolace } from "../../../../tools/simulators/solace/simulator.js";

/** One LavinMQ for each list of queues. */
async function watch(t, lists, settings = {}) {
  const nodes = [];
  for (const queues of lists) nodes.push(await startLavinmqSimulator(t, { name: `mq-${nodes.length}`, queues }));
  const brokers = nodes.map(({ config }) => ({ ...config, management: undefined, ...settings }));
  const { gateway, round } = await startGateway(t, { brokers, interval: "10s" }, { exporter: false });
  await round();
  const resources = gateway.targets.slice(0, nodes.length).map(({ runner }) => runner.resource);
  return { nodes, resources, round, rank: (search = "") => rankQueues(resources, search) };
}

const names = (rows) => rows.map(({ queue }) => queue);

test("the rankings agree with sorting every queue of every broker", async (t) => {
  const random = seeded(7);
  const depths = random.shuffled(Array.from({ length: 300 }, (_, index) => index * 1000));
  const all = depths.map((ready, index) => ({ name: `${random.text(["a", "B", "é"], 4)}.${index}`, ready }));
  const { nodes, round, rank } = await watch(t, [all.slice(0, 200), all.slice(200)]);
  const queues = nodes.flatMap(({ traffic }) => traffic.queues);
  random.shuffled(queues).forEach((queue, index) => (queue.ready += queue.change = index - Math.min(250, queue.ready)));
  await round();

  for (const search of ["", "a", "ab", "BÉ", ".29", "none"]) {
    const found = queues.filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()));
    const top = (some, field) =>
      some
        .map((queue) => queue[field])
        .sort((a, b) => b - a)
        .slice(0, 10);
    const { total, matching, deepest, growing } = await rank(search);
    assert.deepEqual([total, matching], [300, found.length]);
    assert.deepEqual(
      deepest.map(({ depth }) => depth),
      top(found, "ready"),
    );
    assert.deepEqual(
      growing.map(({ growthPerSecond }) => Math.round(growthPerSecond * 10)),
      top(
        found.filter(({ change }) => change > 0),
        "change",
      ),
    );
  }
});

test("a search looks at names and vhosts, and not at the keys of labels", async (t) => {
  const { rank } = await watch(t, [[{ name: "jobs", vhost: "Shop" }, { name: "my.queue" }, { name: "mail" }]]);
  assert.deepEqual(names((await rank("queue")).deepest), ["my.queue"]);
  assert.deepEqual(names((await rank("shop")).deepest), ["jobs"]);
  assert.deepEqual(names((await rank(".*")).deepest), []);
});

test("a search folds case in every script", async (t) => {
  const searches = { Straße: "STRASSE", ΟΔΟΣ_1: "οδος", İzmir: "izmir", "cafe\u0301": "CAFÉ", Очередь: "оЧЕРЕДЬ" };
  const { rank } = await watch(t, [Object.keys(searches).map((name) => ({ name }))]);
  for (const [name, search] of Object.entries(searches)) assert.deepEqual(names((await rank(search)).deepest), [name]);
});

test("a new queue has no growth yet, and a broker that stops answering has stale rows", async (t) => {
  const { nodes, round, rank } = await watch(t, [[{ name: "old" }]]);
  nodes[0].traffic.declare({ name: "new", ready: 500, consumers: 3 });
  await round();
  const { deepest, growing } = await rank();
  const row = { source: "lavinmq/mq-0", vhost: "/", queue: "new", depth: 500, consumers: 3 };
  assert.deepEqual(deepest[0], { ...row, type: undefined, growthPerSecond: undefined, stale: false });
  assert.deepEqual(growing, []);

  nodes[0].down = true;
  await round();
  assert.equal((await rank()).deepest[0].stale, true);
});

test("a Solace topic endpoint is told from the queue of its name", async (t) => {
  const [queues, topicEndpoints] = [1, 2].map((consumers) => [solaceQueue("orders", { depth: consumers, consumers })]);
  const { config } = await startSolace(t, { queues, topicEndpoints });
  const { gateway, round } = await startGateway(t, { brokers: [config] }, { exporter: false });
  await round();
  const { deepest } = await rankQueues([gateway.targets[0].runner.resource], "");
  assert.deepEqual(
    deepest.map(({ queue, type, consumers }) => [queue, type, consumers]),
    [
      ["orders", "topic_endpoint", 2],
      ["orders", undefined, 1],
    ],
  );
});

test("the queues beyond the budget are one row without a name", async (t) => {
  const queues = [90, 2, 3].map((ready) => ({ name: `q${ready}`, ready }));
  const { rank } = await watch(t, [queues], { queues: { max: 1 } });
  assert.deepEqual(
    (await rank()).deepest.map(({ queue, depth }) => [queue, depth]),
    [
      ["q90", 90],
      [undefined, 5],
    ],
  );
});

test("a search that pauses gives the queues as they are when it ends", async (t) => {
  const queues = Array.from({ length: 10_050 }, (_, index) => ({ name: `q${index}`, ready: index }));
  const { resources, rank } = await watch(t, [queues], { families: ["queue_coarse_metrics"] });
  assert.deepEqual(names((await rank("q10049")).deepest), ["q10049"]);

  const searching = rank("q1");
  await resources[0].transact(() => ({ end: resources[0].tables }));
  assert.deepEqual(await searching, { total: 0, matching: 0, deepest: [], growing: [] });
});
