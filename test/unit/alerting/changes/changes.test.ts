import assert from "node:assert/strict";
import { test } from "node:test";
import { pino } from "pino";
import { Changes } from "../../../../src/alerting/changes/changes.js";
import { mergeTimelines } from "../../../../src/alerting/changes/merge.js";
import { StateStore } from "../../../../src/runtime/state/saved-state.js";
import { defer, fakeClock, seeded, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { startService } from "../../../support/services.js";
import { MINUTE, watchQueues } from "../harness.js";
import { binding, fakeBroker, figuresOf, queue } from "./brokers.js";

function startRecording(t, clock = fakeClock(), directory = temporaryDirectory(t)) {
  const log = pino({ level: "silent" });
  const state = new StateStore(directory, log, false);
  defer(t, () => state.close());
  const changes = new Changes({
    state,
    clock,
    log,
    teamOf: (labels) => (labels.queue?.startsWith("pay") ? "payments" : undefined),
  });
  const entries = () => mergeTimelines(changes.timeline.all());
  return {
    ...{ clock, changes, entries },
    texts: () =>
      entries()
        .map(({ text }) => text)
        .reverse(),
    /** Lets a minute pass, gives the broker new readings of its lists, and waits until they have been compared. */
    async observe(broker, lists = {}, elapsedMs = MINUTE) {
      clock.advance(elapsedMs);
      broker.list(lists);
      await changes.observe(broker);
    },
    restart: async () => (await state.close(), startRecording(t, clock, directory)),
  };
}

test("queues, bindings and policies that come, go or change are recorded, but not the first reading", async (t) => {
  const { observe, texts, entries, clock } = startRecording(t);
  const broker = fakeBroker(clock, "mq-1");
  const policy = { vhost: "/", name: "cap", pattern: "^pay", definition: { "max-length": 5 } };
  await observe(broker, {
    queues: [queue("pay"), queue("old")],
    bindings: [binding("orders", "pay", "eu.#"), binding("orders", "old")],
    policies: [],
  });
  await observe(broker, {
    queues: [queue("pay", { policy: "cap", maxLength: 5 }), queue("new"), queue("excluded")],
    bindings: [binding(undefined, "new", "a/>")],
    policies: [policy],
  });
  assert.deepEqual(texts(), [
    "Policy cap was added (pattern ^pay, max-length 5)",
    "Queue new was declared",
    "Queue old was deleted",
    "Queue pay changed: policy from none to cap, length limit from none to 5",
    "The subscription of queue new to a/> was added",
    "The binding from orders to queue pay (key eu.#) was removed",
  ]);
  const { kind, change, labels } = entries()[0];
  assert.deepEqual(
    [kind, change, labels],
    ["binding", "removed", { broker_node: "mq-1", vhost: "/", exchange: "orders", queue: "pay", team: "payments" }],
  );
});

test("short-lived queues, hidden vhosts and queues whose node is down make no entry", async (t) => {
  const { observe, texts, clock } = startRecording(t);
  const broker = fakeBroker(clock, "mq-1");
  const steady = { queues: [queue("a", { policy: "cap" })], bindings: [binding("x", "a")] };
  const hiddenVhosts = new Set(["/"]);
  await observe(broker, { queues: { items: [], hiddenVhosts }, bindings: { items: [], hiddenVhosts } });
  await observe(broker, steady);
  await observe(broker, { bindings: [...steady.bindings, binding("x", "reply")] });
  await observe(broker, {
    queues: [
      ...steady.queues,
      queue("reply", { temporary: true }),
      queue("amq.gen-1"),
      queue("ttl", { expiresMs: MINUTE }),
    ],
  });
  await observe(broker, { queues: { items: [], hiddenVhosts }, bindings: { items: [], hiddenVhosts } });
  await observe(broker, steady);
  await observe(broker, {
    queues: [queue("a", {}, { state: "down" })],
    bindings: { items: [], coversQueue: () => false },
  });
  await observe(broker, steady);
  assert.deepEqual(texts(), []);
});

test("ten thousand queues make one entry, even if several readings catch them", async (t) => {
  const { observe, entries, clock } = startRecording(t);
  const broker = fakeBroker(clock, "mq-1");
  const settings = {};
  const queues = Array.from({ length: 10_000 }, (_, index) => queue(`q${index}`, settings));
  for (const count of [0, 3, 6000, 9999, 10_000]) await observe(broker, { queues: queues.slice(0, count) });
  await observe(broker, { queues: [...queues, queue("billing")] });
  assert.deepEqual(
    entries().map(({ text, count }) => [text, count]),
    [
      ["Queue billing was declared", undefined],
      ["10,000 queues were declared, such as q0, q1, q2", 10_000],
    ],
  );
});

test("what changes while the gateway is stopped is recorded when it starts, and the timeline is bounded", async (t) => {
  const first = startRecording(t);
  const broker = fakeBroker(first.clock, "mq-1");
  await first.observe(broker, { queues: [queue("a")], bindings: [binding("x", "a")] });
  const second = await first.restart();
  broker.version = "4.1.0";
  broker.resource.starts = { process: first.clock.now() };
  await second.observe(broker, { queues: [queue("a")], bindings: [] });
  assert.deepEqual(second.texts(), [
    "mq-1 restarted",
    "mq-1 changed from version 4.0.0 to 4.1.0",
    "The binding from x to queue a was removed",
  ]);

  for (let round = 0; round < 40; round++) {
    const counts = { before: 1 - (round % 2), after: round % 2 };
    broker.consumerChanges = Array.from({ length: 15 }, (_, index) => ({ ...figuresOf(`q${index}`), ...counts }));
    await second.observe(broker);
  }
  const third = await second.restart();
  assert.deepEqual(
    [third.texts().length, third.texts()[0], third.texts().at(-1)],
    [303, "mq-1 restarted", "The consumers of queue q14 went from 0 to 1"],
  );
  third.clock.advance(31 * 24 * 60 * MINUTE);
  assert.deepEqual(third.texts(), []);
});

test("a failover says who took over from whom, whether the old leader is this gateway's or a peer's", async (t) => {
  const { observe, entries, changes, clock } = startRecording(t);
  const nodes = ["leader", "follower"].map((role, index) =>
    fakeBroker(clock, `mq-${index + 1}`, { type: "lavinmq", cluster: "orders", role }),
  );
  for (const node of nodes) await observe(node);
  nodes[0].isUp = false;
  nodes[1].resource.role = "leader";
  for (const node of nodes) await observe(node);
  assert.deepEqual(
    entries().map(({ text }) => text),
    ["mq-2 is leader since 00:04:00 UTC, took over from mq-1"],
  );

  nodes[1].resource.role = "follower";
  await observe(nodes[1]);
  changes.notePeerRoles([
    { kind: "lavinmq", node: "mq-3", cluster: "orders", role: "leader", endpoints: [{ ok: true }] },
  ]);
  nodes[1].resource.role = "leader";
  await observe(nodes[1]);
  assert.deepEqual(entries()[0].labels, {
    broker_node: "mq-2",
    broker_cluster: "orders",
    role: "leader",
    previous_node: "mq-3",
  });
});

test("a change that every node of a cluster sees is listed once, and one that is repeated is listed each time", async (t) => {
  const random = seeded(5);
  const { observe, texts, clock } = startRecording(t);
  const nodes = [1, 2, 3].map((number) => fakeBroker(clock, `mq-${number}`, { cluster: "orders", role: "peer" }));
  const expected = [];
  for (let [turn, exists] = [0, false]; turn < 30; turn++) {
    if (turn > 0 && random.below(2) === 0) {
      exists = !exists;
      expected.push(`Queue a was ${exists ? "declared" : "deleted"}`);
    }
    for (const node of nodes) await observe(node, { queues: exists ? [queue("a")] : [] }, 1 + random.below(20_000));
  }
  assert.deepEqual(texts(), expected);
});

test("a notification and its incident name what changed before the fault, and a reload is a change", async (t) => {
  const hook = await startService(t, "webhook");
  const checks = { QueueWithoutConsumers: { for: "2m" } };
  const { step, abandon, get, change, node } = await watchQueues(t, ["jobs", "other"], {
    notify: [hook.config],
    checks,
  });
  await step();
  node.traffic.queue("jobs").consumers = 3;
  node.traffic.queue("other").consumers = 2;
  await step();
  await step(3 * MINUTE);
  abandon(["jobs"]);
  for (let rounds = 0; rounds < 4; rounds++) await step(MINUTE);
  assert.deepEqual(hook.taken[0].alerts[0].annotations.changes.split("\n"), [
    "The consumers of queue jobs went from 3 to 0 (at about the same time)",
    "The consumers of queue jobs went from 1 to 3 (4 min before)",
  ]);
  const [{ id }] = (await get("/api/incidents")).json();
  const { course } = (await get(`/api/incidents/${id}`)).json();
  assert.equal(course.filter(({ kind }) => kind === "change").length, 2);

  await change({ notify: [] });
  assert.match(
    (await get("/api/changes?limit=1")).json()[0].text,
    /^The configuration of the gateway on .* changed: notify$/,
  );
  assert.equal((await get("/api/changes?queue=other&since=30d")).json().length, 1);
  for (const query of ["since=soon", "kind=other"]) assert.equal((await get(`/api/changes?${query}`)).status, 400);
});
