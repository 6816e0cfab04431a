import assert from "node:assert/strict";
import { test } from "node:test";
import { broker } from "../../../../src/catalog/broker.js";
import { holders, queueCounters, queueReading, queueSettings } from "../../../../src/catalog/ledger-inputs.js";
import { seeded } from "../../../../tools/rig/basics.js";
import { client, queue, vpn } from "../../../../tools/simulators/solace/simulator.js";
import { startRig } from "../../../support/solace-rig.js";

const MINUTE = 60_000;
const resourceOf = (rig) => rig.gateway.targets[0].runner.resource;
const sourceOf = (rig) => rig.gateway.targets[0].runner.sources[0];
const manyQueues = () => Array.from({ length: 800 }, (_, index) => queue(`q${index}`, { spooled: index }));
const fullListings = (rig) =>
  rig.asked("queue").filter(({ fields }) => ["detail", "stats", "rates"].some((view) => view in fields));

/** The exported values of all queues, as sorted lines. */
const queueLines = async (rig) =>
  (await rig.page())
    .split("\n")
    .filter((line) =>
      /^(?:solace_queue|broker_limit|broker_queue_(?:depth|consumers|unhealthy|messages_(?:re|un|pub)))/.test(line),
    )
    .sort();

test("between full listings, a large broker gives the values that a full listing would", async (t) => {
  const random = seeded(7);
  const queues = manyQueues();
  const lean = await startRig(t, { queues });
  const full = await startRig(t, { queues, lacks: ["v2"] });
  for (const rig of [lean, full]) await rig.round();
  lean.solace.requests.length = 0;

  for (let round = 0; round < 3; round++) {
    for (const one of queues) one.rates = { ingress: 0, egress: 0, ingressBytes: 0, egressBytes: 0 };
    for (const one of random.shuffled(queues).slice(0, 30)) {
      const [arrived, consumed] = [random.below(2) * 50, random.below(2) * Math.min(one.depth, 20)];
      one.spooled += arrived;
      one.depth += arrived - consumed;
      one.bytes = one.depth * 512;
      one.unacked = random.below(one.depth + 1);
      one.consumers = random.below(3);
      one.rates = { ingress: arrived, egress: consumed, ingressBytes: arrived * 9, egressBytes: consumed * 9 };
      if (one.depth > 0) one.stats["total-ttl-expired-discard-messages"] = round + 1;
    }
    queues[round].info["egress-config-status"] = "Down";
    for (const rig of [lean, full]) await rig.round(MINUTE);
    assert.deepEqual(await queueLines(lean), await queueLines(full));
  }
  assert.deepEqual(fullListings(lean), []);
  assert.deepEqual([lean.problems(), full.problems()], [[], []]);
});

test("what an idle queue counts, and new and deleted queues, show at once", async (t) => {
  const rig = await startRig(t, { queues: manyQueues() });
  await rig.round();
  rig.state.queues[1].stats["spool-shutdown-discard"] = 4;
  rig.state.queues.splice(2, 1);
  let points = await rig.round();
  assert.equal(points.value("solace.queue.discarded", { queue: "q1" }), 4);
  assert.equal(points.ended("broker.queue.depth", { queue: "q2" }).length, 1);
  assert.equal(points.ended("broker.queue.messages.published", { queue: "q2" }).length, 1);
  assert.deepEqual((await rig.round()).find("solace.queue.data_rate", { queue: "q2" }), []);

  rig.state.queues.push(queue("new", { depth: 3, spooled: 3, bytes: 30 }));
  points = await rig.round();
  assert.equal(points.value("broker.queue.depth", { queue: "new" }), 3);
  assert.equal(points.value("broker.queue.messages.published", { queue: "new" }), 3);
  points = await rig.round(MINUTE);
  assert.equal(points.value("solace.queue.spool.quota", { queue: "new" }), 5000 * 2 ** 20);
  assert.equal(points.find("solace.queue.data_rate", { queue: "new" }).length, 2);
});

const NO_EXPORT = { exporter: false };
const NO_RATES = { ingress: 0, egress: 0, ingressBytes: 0, egressBytes: 0 };

test("on a large broker, depths and counters are always current", async (t) => {
  const random = seeded(11);
  const rig = await startRig(t, { queues: manyQueues() }, {}, NO_EXPORT);
  const { state } = rig;
  const values = (metric) =>
    new Map(
      resourceOf(rig)
        .samples(metric)
        .map(({ labels, value }) => [labels.queue, value]),
    );
  let deleted = [];
  const declare = (name) => state.queues.push(queue(name, { spooled: 1 }));

  for (let round = 0; round < 32; round++) {
    for (const one of state.queues) one.rates = NO_RATES;
    const chosen = random.shuffled(state.queues);
    for (const one of chosen.splice(0, 20)) {
      one.spooled += 50;
      one.depth = random.below(2) * 50;
      one.bytes = one.depth * 512;
      one.unacked = random.below(one.depth + 1);
      one.rates = { ...NO_RATES, ingressBytes: 400 };
    }
    // These queues pass on so few messages that their depth and rates stay 0.
    for (const one of chosen.splice(0, 10)) one.spooled++;
    for (const { name } of deleted.splice(0)) declare(name);
    if (round === 1 || round === 15) deleted = chosen.splice(0, 3);
    // These are declared again between two collections.
    const replaced = round === 21 ? chosen.splice(0, 3) : [];
    state.queues = state.queues.filter((one) => !deleted.includes(one) && !replaced.includes(one));
    for (const { name } of replaced) declare(name);
    if (round === 27) declare("new");
    await rig.round(MINUTE / 2);

    const all = (field) => new Map(state.queues.map((one) => [one.name, one[field]]));
    assert.deepEqual(values(broker.queueDepth), all("depth"));
    assert.deepEqual(values(broker.queueUnacked), all("unacked"));
    assert.deepEqual(values(broker.queuePublished), all("spooled"));
  }
  assert.ok(fullListings(rig).length < (32 * 3 * 8) / 2, "most rounds go without a full listing");
  assert.deepEqual(rig.problems(), []);
});

test("idle queues beyond queues.max stay in their vhost's counters", async (t) => {
  const rig = await startRig(t, { queues: manyQueues() }, { queues: { max: 10 } }, NO_EXPORT);
  const totals = [];
  for (const minutes of [1, 1, 5]) {
    await rig.round(minutes * MINUTE);
    const exported = (await rig.page()).match(/(?<=^broker_queue_messages_published_total\{.*\} )\d+$/gm);
    totals.push(exported.reduce((sum, value) => sum + Number(value), 0));
  }
  assert.deepEqual(totals, Array(3).fill((800 * 799) / 2));
});

test("a broker whose queues are all active has its depths and rates listed once a collection, without filters", async (t) => {
  const busy = { depth: 2, unacked: 1, bytes: 64, rates: { ingressBytes: 9 } };
  const rig = await startRig(t, { queues: manyQueues().map(({ name }) => queue(name, busy)) }, {}, NO_EXPORT);
  for (let round = 0; round < 3; round++) await rig.round();
  rig.solace.requests.length = 0;
  for (let round = 0; round < 2; round++) await rig.round();
  assert.equal(fullListings(rig).length, 2 * 2 * 8);
  assert.equal(rig.asked("v2").filter(({ body }) => body.includes("where=")).length, 0);
});

test("the first queue of a VPN has its unacknowledged messages at once", async (t) => {
  const rig = await startRig(t, { vpns: [vpn("default"), vpn("late")], queues: manyQueues() });
  await rig.round();
  rig.state.queues.push(queue("first", { vpn: "late", depth: 5, unacked: 4 }));
  assert.equal((await rig.round()).value("broker.queue.messages.unacked", { queue: "first" }), 4);
});

test("the ledger gets a queue's counters, settings and holders", async (t) => {
  const info = { "respect-ttl": "Yes", "max-ttl": 20, "max-redelivery": 3, "dead-message-queue": "failed" };
  const stats = {
    "total-ttl-expired-discard-messages": 1,
    "total-ttl-expired-to-dmq-messages": 2,
    "max-redelivery-exceeded-to-dmq-messages": 4,
    "spool-usage-exceeded": 8,
  };
  const flows = [{ client: "hung", unacked: 5, acked: 70 }];
  const rig = await startRig(t, {
    vpns: [vpn("default"), vpn("copy", { replication: { role: "standby", up: true } })],
    queues: [
      queue("work", { depth: 9, unacked: 5, spooled: 100, quotaMb: 1, info, stats, flows }),
      queue("failed"),
      queue("work", { vpn: "copy" }),
    ],
  });
  await rig.round();
  await rig.round();
  const value = (metric, more) => resourceOf(rig).value(metric, { vhost: "default", queue: "work", ...more });
  const { published, expired, exhausted, deadLettered, refused } = queueCounters;
  assert.deepEqual(
    [published, expired, exhausted, deadLettered, refused].map((metric) => value(metric)),
    [100, 3, 4, 6, 8],
  );
  assert.equal(value(queueReading.uncountedProgress), 2 * 91);
  const { maxBytes, messageTtl, deliveryLimit, deadLetters, standby } = queueSettings;
  assert.deepEqual(
    [maxBytes, messageTtl, deliveryLimit, deadLetters, standby].map((metric) => value(metric)),
    [2 ** 20, 20, 3, 1, undefined],
  );
  assert.equal(value(queueSettings.deadLetterRoute, { target: "failed" }), 1);
  assert.equal(value(standby, { vhost: "copy" }), 1);
  assert.deepEqual(
    [holders.unacked, holders.settled].map((metric) => value(metric, { id: "0", name: "hung" })),
    [5, 70],
  );
});

test("subscriptions are listed again when their number changes", async (t) => {
  const rig = await startRig(t, { queues: [queue("work", { topics: ["orders/>", "a&b"] })] });
  const topics = () => [...sourceOf(rig).topology().bindings.items].map(({ routingKey }) => routingKey);
  const listings = () => rig.asked("queue").filter(({ fields }) => "subscriptions" in fields).length;
  for (let round = 0; round < 3; round++) await rig.round();
  assert.deepEqual([topics(), listings()], [["orders/>", "a&b"], 1]);
  rig.state.queues[0].topics.pop();
  for (let round = 0; round < 2; round++) await rig.round();
  assert.deepEqual([topics(), listings()], [["orders/>"], 2]);
  assert.deepEqual(
    [...sourceOf(rig).topology().queues.items].map(({ name }) => name),
    ["work"],
  );
});

test("a queue's consumers are asked for once, however many people look", async (t) => {
  const flows = [
    { client: "fine", unacked: 1 },
    { client: "hung", unacked: 9 },
  ];
  const clients = [client("hung", { username: "billing", address: "192.0.2.7:5000" })];
  const rig = await startRig(t, { queues: [queue("work", { depth: 10, unacked: 10, flows })], clients });
  await rig.round();
  rig.solace.requests.length = 0;
  const answers = await Promise.all(Array.from({ length: 20 }, () => sourceOf(rig).queueClients("default", "work")));
  assert.deepEqual(answers[19].consumers[0], { name: "hung", unacked: 9, user: "billing", address: "192.0.2.7:5000" });
  assert.equal(rig.solace.requests.length, 3);
  assert.equal(await sourceOf(rig).queueClients("default", "missing"), undefined);
});
