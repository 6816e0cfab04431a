import assert from "node:assert/strict";
import { test } from "node:test";
import { folding } from "../../../src/process/folding.js";
import { broker } from "../../../src/catalog/broker.js";
import { FoldedTotals } from "../../../src/process/folded-totals.js";
import { QueueBudget } from "../../../src/process/queue-budget.js";
import { Resource } from "../../../src/store/resource.js";
import { fakeClock, seeded } from "../../../tools/rig/basics.js";

function budgeted(max, named = [], saved = new Map(), lost = false) {
  const totals = new FoldedTotals({
    lost,
    load: (name) => saved.get(name),
    save: (name, data) => saved.set(name, data),
  });
  const identity = { service: "test", instance: "a", attributes: {} };
  const resource = new Resource({
    identity,
    labels: {},
    hasRole: false,
    maxSeries: Infinity,
    clock: fakeClock(),
    publish: async () => {},
  });
  const budget = new QueueBudget({
    max,
    depth: broker.queueDepth,
    isNamed: (queue) => named.includes(queue),
    folding,
    totals,
  });
  const commit = async (table, fill) => {
    const collection = await resource.open(table);
    fill(collection);
    budget.apply(table, resource.starts);
    await resource.transact(() => ({ commit: [{ collection }] }));
    await resource.flush();
  };
  const [depths, other] = [resource.addTable(), resource.addTable()];
  return {
    resource,
    budget,
    commitOther: (fill) => commit(other, fill),
    /** Queues are `name: [depth, delivered, vhost]`. */
    round: (queues) =>
      commit(depths, (out) => {
        for (const [queue, [depth, delivered, vhost = "/"]] of Object.entries(queues)) {
          out.add(broker.queueDepth, depth, { vhost, queue });
          out.add(broker.queueDelivered, delivered, { vhost, queue });
        }
      }),
    read: (metric = broker.queueDepth) =>
      Object.fromEntries(
        resource
          .samples(metric)
          .map(({ labels, value }) => [labels.queue ?? `${labels.folded} ${labels.vhost}`, value]),
      ),
  };
}

test("the named and the deepest queues are kept, and the rest fold into one series per vhost", async () => {
  const { round, read } = budgeted(3, ["vip"]);
  await round({ vip: [0], a: [500], b: [400], c: [30], d: [20], e: [5, undefined, "other"] });
  assert.deepEqual(read(), { vip: 0, a: 500, b: 400, "true /": 50, "true other": 5 });
});

test("a near tie does not swap a kept queue, and a clear lead does", async () => {
  const { round, read } = budgeted(1);
  await round({ a: [100], b: [99] });
  await round({ a: [100], b: [110] });
  assert.deepEqual(read(), { a: 100, "true /": 110 });
  await round({ a: [100], b: [200] });
  assert.deepEqual(read(), { b: 200, "true /": 100 });
});

test("other endpoints follow the same choice, and an unhealthy queue is never folded", async () => {
  const { round, commitOther, read } = budgeted(1);
  await round({ a: [100], b: [1], c: [1] });
  await commitOther((out) => {
    for (const [queue, used] of [
      ["a", 0.1],
      ["b", 0.9],
      ["c", 0.5],
    ])
      out.add(broker.limitUtilization, used, { vhost: "/", queue });
    out.add(broker.queueUnhealthy, 1, { vhost: "/", queue: "b", state: "closed" });
  });
  assert.deepEqual(read(broker.limitUtilization), { a: 0.1, "true /": 0.9 });
  assert.deepEqual(read(broker.queueUnhealthy), { b: 1 });
});

test("under random churn the depths add up exactly, and the folded counter rises by just what its queues did", async () => {
  const random = seeded(3);
  const { round, read } = budgeted(20);
  let queues = {};
  let serial = 0;
  let folded;
  for (let step = 0; step < 60; step++) {
    const before = queues;
    queues = {};
    for (const [name, [, delivered]] of Object.entries(before)) {
      if (random.next() > 0.2) queues[name] = [random.below(1000), delivered + random.below(50)];
    }
    for (let added = 0; added < 40; added++) queues[`q${serial++}`] = [random.below(1000), random.below(50)];
    await round(queues);

    const depths = read();
    const sum = (values) => values.reduce((total, value) => total + value, 0);
    assert.equal(Object.keys(depths).length, 21);
    assert.equal(sum(Object.values(depths)), sum(Object.values(queues).map(([depth]) => depth)));
    const increase = sum(
      Object.entries(queues).map(([name, [, delivered]]) =>
        name in depths ? 0 : delivered - (before[name]?.[1] ?? 0),
      ),
    );
    assert.equal(read(broker.queueDelivered)["true /"], (folded = (folded ?? 0) + increase));
  }
});

test("a folded counter does not fall after a round in which nothing was folded", async () => {
  const { round, read } = budgeted(1);
  await round({ a: [100, 0], b: [1, 50] });
  await round({ a: [100, 0] });
  await round({ a: [100, 0], c: [1, 5] });
  assert.equal(read(broker.queueDelivered)["true /"], 55);
});

test("a folded counter starts over with its broker", async () => {
  const { round, read, resource } = budgeted(1);
  await round({ a: [100, 0], b: [1, 50] });
  resource.starts = { service: 1 };
  await round({ a: [100, 0], b: [1, 5] });
  assert.equal(read(broker.queueDelivered)["true /"], 5);
});

test("a folded counter goes on from where it was when the gateway restarts", async () => {
  const saved = new Map();
  const before = budgeted(1, [], saved);
  await before.round({ a: [100, 0], b: [1, 500], c: [1, 1000] });
  await before.round({ a: [100, 0], b: [1, 500] });
  const after = budgeted(1, [], saved);
  await after.round({ a: [100, 0], b: [1, 500] });
  await after.round({ a: [100, 0], b: [1, 507] });
  assert.equal(after.read(broker.queueDelivered)["true /"], 1507);
});

test("a folded counter whose saved total is lost starts from zero, which is no spike", async () => {
  const { round, read } = budgeted(1, [], new Map(), true);
  await round({ a: [100, 0], b: [1, 500] });
  await round({ a: [100, 0], b: [1, 507] });
  assert.equal(read(broker.queueDelivered)["true /"], 7);
});
