/** The checks at their default thresholds and durations, which the tests on real brokers have to shorten. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { broker, unexported } from "../../../src/catalog/broker.js";
import { counting, queueCounters, queueReading, queueSettings, watching } from "../../../src/catalog/ledger-inputs.js";
import { ledgerMetrics } from "../../../src/catalog/ledger.js";
import { shownWaitTime } from "../../../src/ledger/figures.js";
import { fixture, seeded } from "../../../tools/rig/basics.js";
import { judged, memoryState, MINUTE } from "../../support/checks/judged.js";
import { acking, SimulatedQueue, Simulation } from "../../support/checks/simulated-queues.js";

const ORDERS = { vhost: "/", queue: "orders" };
const GIB = 2 ** 30;

/** A queue that gets `arrivals(second)` messages, with a consumer that acknowledges `perSecond` if that is given. */
function queue(name, settings, arrivals, perSecond) {
  const made = new SimulatedQueue(name, settings, (self, second) => self.publish(arrivals(second, self) || 0, second));
  if (perSecond !== undefined) made.subscribe("worker", 1, acking(perSecond));
  return made;
}

/** Runs a simulation, and gives the minute in which each alert first fired. */
async function firstFired(simulation, minutes) {
  const fired = {};
  await simulation.run(minutes, () => {
    for (const name of simulation.firing()) fired[name] ??= Math.ceil(simulation.second / 60);
  });
  return fired;
}

const levels = (depth, consumers, labels = ORDERS) => [
  [broker.queueDepth, depth, labels],
  [broker.queueReady, depth, labels],
  [broker.queueConsumers, consumers, labels],
];

test("a queue that will reach its limit is told of half an hour before, and promises no drain while it is full", async () => {
  const orders = queue("orders", { maxLength: 4200, refusesWhenFull: 1 }, () => 3, 1);
  const simulation = new Simulation("rabbitmq", [orders], seeded(1));
  const fired = await firstFired(simulation, 40);
  assert.ok(fired["QueueWillFill orders"] <= 9, JSON.stringify(fired));
  assert.ok(fired["QueueRefusing orders"] >= 35);
  assert.deepEqual(simulation.firing(), ["QueueRefusing orders"]);
  assert.equal(simulation.find(orders).drainTime, Infinity);
});

test("a steady publisher that stops is missed, and one that comes every 20 minutes is not", async () => {
  const steady = queue("steady", {}, (second) => second < 600 && 1, 1);
  const rare = queue("rare", {}, (second) => second % 1200 === 0 && 1, 1);
  const once = queue("once", {}, (second) => second < 120 && 1, 1);
  const simulation = new Simulation("lavinmq", [steady, rare, once], seeded(1));
  assert.deepEqual(await firstFired(simulation, 45), { "QueueSilent steady": 22 });
  assert.match(simulation.node.results("QueueSilent")[0].summary, /for 35 min; the longest usual gap is 15 s/);
});

test("a long gap between runs is usual from its second time, and a run that stays away is missed", async () => {
  const batch = queue("batch", {}, (second, self) => {
    if (second % 900 === 0 && second <= 2700) self.poll();
    return second % 30 === 0 && 1;
  });
  const simulation = new Simulation("rabbitmq", [batch], seeded(1));
  await simulation.run(31);
  assert.deepEqual(await firstFired(simulation, 45), {});
  assert.equal(simulation.node.resource.value(broker.queueHolding, { ...batch.labels, kind: "polled" }), undefined);
  assert.deepEqual(Object.keys(await firstFired(simulation, 6)), ["QueueWithoutConsumers batch"]);
  assert.match(simulation.node.results("QueueWithoutConsumers")[0].summary, /it usually waits at most 15 min/);
});

test("one outage of a worker does not excuse the next", async () => {
  const work = queue("work", {}, (second, self) => {
    if (second === 900) self.subscribe("worker", 1000, acking(100));
    if (second === 1020) self.unsubscribe();
    return second % 5 === 0 && 1;
  });
  const simulation = new Simulation("lavinmq", [work], seeded(1));
  await simulation.run(17);
  assert.deepEqual(await firstFired(simulation, 6), { "QueueWithoutConsumers work": 22 });
});

test("a dead-letter queue fires while it grows, and a still backlog fires if nothing says that it is one", async () => {
  const source = (name, target) => queue(name, { deadLetters: 1, target }, () => 0, 1);
  const queues = [
    ...[source("a", "parked"), queue("parked", {}, (second) => second > 30 && second < 66 && second % 5 === 0 && 1)],
    ...[source("b", "filling"), queue("filling", {}, (second) => second % 60 === 0 && 1)],
    queue("forgotten", {}, (second) => second === 30 && 7),
  ];
  const fired = await firstFired(new Simulation("lavinmq", queues, seeded(1)), 15);
  assert.deepEqual(Object.keys(fired).sort(), ["QueueWithoutConsumers filling", "QueueWithoutConsumers forgotten"]);
});

test("a work queue that loses its worker in a failover is no delay queue, since a peer has told its habits", async () => {
  for (const shares of [true, false]) {
    const work = queue("work", { messageTtl: 1800, deadLetters: 1 }, () => 1, 1);
    const simulation = new Simulation("lavinmq", [work], seeded(1));
    await simulation.run(1);
    const habits = JSON.parse(JSON.stringify(simulation.node.ledger.sharedHabits()));
    work.unsubscribe();
    simulation.resetCounters();
    simulation.startGateway({ state: memoryState() });
    for (const malformed of [null, "x", { version: 1, queues: [[-1]] }]) simulation.node.ledger.learnHabits(malformed);
    if (shares) simulation.node.ledger.learnHabits(habits);
    assert.deepEqual(Object.keys(await firstFired(simulation, 6)), shares ? ["QueueWithoutConsumers work"] : []);
  }
});

test("a purge is unexplained, also while another queue of the node expires as many messages", async () => {
  const purge = (second, self) => (second === 300 ? self.purge() : second === 60 ? 1000 : 1);
  const queues = [
    queue("plain", {}, purge, 2),
    queue("with-ttl", { messageTtl: 3600, maxLength: 100_000, deadLetters: 1 }, purge, 2),
    queue("delay", { messageTtl: 20, deadLetters: 1 }, () => 10),
  ];
  const simulation = new Simulation("rabbitmq", queues, seeded(1));
  await simulation.run(6.5);
  for (const purged of queues.slice(0, 2)) {
    assert.ok(simulation.find(purged).recentCount("unexplained") > 0.8 * purged.counts.purged);
  }
  assert.deepEqual(await firstFired(simulation, 5), {});
});

for (const prefetch of [10, 1000]) {
  test(`a few rejections among much traffic are unknown and then found (prefetch ${prefetch})`, async () => {
    const settings = { maxLength: 100_000, refusesWhenFull: 1, deadLetters: 1, deliveryLimit: 20 };
    const orders = queue("orders", settings, (second) => (second === 0 ? 2000 : 6));
    let settled = 0;
    const everyEighth = () => (++settled % 8 === 0 ? "reject" : "ack");
    orders.subscribe("worker", prefetch, (held, second) => acking(2.5)(held, second).map(everyEighth));
    const random = seeded(2);
    const innocent = Array.from({ length: 10 }, (_, at) => {
      const made = queue(`innocent-${at}`, settings, () => random.below(10 * at));
      made.subscribe("worker", 100, acking(6 * at));
      return made;
    });
    const simulation = new Simulation("rabbitmq", [orders, ...innocent], seeded(1));
    await simulation.run(8, ({ second }) => {
      for (const term of ["rejected", "deadLettered"]) {
        const rate = simulation.find(orders).rate(term);
        assert.ok(second < 120 ? rate !== 0 : rate > 0, `${term} is ${rate} at ${second} s`);
        if (second >= 360) assert.ok(Math.abs(rate - 2.5 / 8) < 0.04, `${term} is ${rate} at ${second} s`);
        for (const each of innocent) assert.ok(!(simulation.find(each).rate(term) > 0), each.labels.queue);
      }
    });
    assert.equal(simulation.find(orders).rate("overflowed"), 0);
  });
}

test("a backlog at a short TTL shows neither a wait of 0 nor an expiry rate of 0", async () => {
  const brief = queue("brief", { messageTtl: 10 }, (second) => (second % 3 === 0 ? 4 : 3), 1);
  const empty = queue("empty", { messageTtl: 10 }, () => 0, 1);
  const simulation = new Simulation("rabbitmq", [brief, empty], seeded(1));
  await simulation.run(5, ({ second }) => {
    const wait = shownWaitTime(simulation.find(brief));
    assert.ok(Number.isNaN(wait) || (wait >= 1 && wait <= 10), `${wait} s at ${second} s`);
    assert.notEqual(simulation.find(brief).rate("expired"), 0, `at ${second} s`);
  });
  assert.deepEqual([shownWaitTime(simulation.find(empty)), simulation.find(empty).rate("expired")], [0, 0]);
});

test("wait_time is within a tenth of the truth for a backlog of many bursts, and goes on after a restart", async () => {
  const random = seeded(7);
  const orders = queue("orders", {}, () => random.next() < 1 / 60 && random.below(90), 0.4);
  const simulation = new Simulation("rabbitmq", [orders], random, { state: memoryState() });
  await simulation.run(60, ({ second }) => {
    const [truth, soon] = [orders.history[second].age, second - (orders.ready[3] ?? second)];
    const { waitTime } = simulation.find(orders);
    assert.ok(soon - waitTime <= Math.max(45, truth / 10), `${waitTime} s for ${truth} s at ${second} s`);
    if (second !== 2400) return;
    simulation.node.ledger.close();
    simulation.startGateway();
  });
  assert.ok(simulation.node.resource.value(ledgerMetrics.waitTime, ORDERS) > 900);
});

test("a full queue that refuses publishes has no overstated wait after a purge, however fast it fills again", async () => {
  for (const perSecond of [1, 5, 8, 20, 100]) {
    for (let purgeSecond = 600; purgeSecond < 615; purgeSecond += 4) {
      const arrivals = (second, self) => (second === purgeSecond ? self.purge() : second > 30 && perSecond);
      const orders = queue("orders", { maxLength: 100, refusesWhenFull: 1 }, arrivals);
      const simulation = new Simulation("rabbitmq", [orders], seeded(purgeSecond));
      await simulation.run(13, ({ second }) => {
        const [{ waitTime }, truth] = [simulation.find(orders), orders.history[second].age];
        const where = `${waitTime} s for ${truth} s at ${second} s, with ${perSecond} a second`;
        if (second >= 645) assert.ok(!(waitTime > truth + 1), where);
        if (second === 585) assert.ok(perSecond === 1 ? waitTime > 500 : Number.isNaN(waitTime), where);
      });
    }
  }
});

test("stuck time runs from the last consumption, and drain time follows the net rate", async () => {
  const node = judged("lavinmq");
  const round = (depth, consumed) => node.round([...levels(depth, 1), [queueCounters.consumed, consumed, ORDERS]]);
  const times = () =>
    [ledgerMetrics.stuckTime, ledgerMetrics.drainTime].map((each) => node.resource.value(each, ORDERS));
  for (const depth of [500, 600, 700]) await round(depth, 40);
  assert.deepEqual(times(), [120, undefined]);
  for (let minute = 1; minute <= 6; minute++) await round(700 - minute * 60, 40 + minute * 90);
  assert.deepEqual(times(), [0, 340]);
  await round(0, 2000);
  assert.deepEqual(times(), [undefined, undefined]);
});

test("without counters QueueStuck is unjudged and names the queue, and their failure resolves nothing", async () => {
  const node = judged("rabbitmq");
  const rounds = async (count, series) => {
    for (let round = 0; round < count; round++) await node.round([...levels(50, 1), ...series], "peer");
    return node.results("QueueStuck")[0];
  };
  const unjudged = await rounds(2, []);
  assert.deepEqual([unjudged.state, node.resource.total(ledgerMetrics.stuckTime)], ["unjudged", undefined]);
  assert.match(unjudged.summary, /queue orders in vhost \//);
  const counters = [[queueCounters.consumed, 9, ORDERS]];
  assert.equal((await rounds(18, counters)).state, "firing");
  assert.equal((await rounds(20, [])).interrupted, true);
  assert.equal((await rounds(1, counters)).state, "firing");
});

test("a consumer that moves no counter is stuck only if a figure that it would move stands still", async () => {
  const zeros = ["published", "consumed", "delivered"].map((counter) => [counting.zeroIfAbsent, 1, { counter }]);
  const uncounted = [queueReading.uncountedConsumers, 1, ORDERS];
  for (const [state, evidence] of [
    ["firing", () => [[unexported.uncountedDepartures, 5]]],
    ["unjudged", (minute) => [[unexported.uncountedDepartures, minute]]],
    ["unjudged", () => [uncounted]],
    ["firing", () => [uncounted, [queueReading.uncountedProgress, 5, ORDERS]]],
    ["passing", (minute) => [uncounted, [queueReading.uncountedProgress, minute, ORDERS]]],
  ]) {
    const node = judged("rabbitmq");
    for (let minute = 0; minute < 19; minute++) {
      await node.round([...levels(50, 1), [counting.everyQueue, 1], ...zeros, ...evidence(minute)]);
    }
    assert.equal(node.state("QueueStuck"), state, String(evidence));
  }
});

test("statistics that have frozen while the depth moves make no queue stuck", async () => {
  const node = judged("rabbitmq");
  for (let minute = 0; minute < 20; minute++) {
    await node.round([
      ...levels(50 + (minute % 3), 1),
      [queueReading.depth, 50, ORDERS],
      [queueCounters.consumed, 9, ORDERS],
    ]);
    assert.notEqual(node.state("QueueStuck"), "firing");
  }
});

test("a delayed exchange's queue, an MQTT session and a standby replica need no consumer", async () => {
  const node = judged("lavinmq");
  const named = (queue) => ({ vhost: "/", queue });
  for (let minute = 0; minute < 50; minute++) {
    await node.round([
      ...["amq.delayed-reminders", "replica"].flatMap((name) => levels(minute * 99, 0, named(name))),
      ...levels(9, 0, named("mqtt.sensor")),
      [queueSettings.standby, 1, named("replica")],
      [broker.ready, 9 + minute * 198],
    ]);
    assert.deepEqual(node.source.holding(), []);
  }
});

test("a node's drops that no queue accounts for are reported for the node", async () => {
  const node = judged("rabbitmq");
  const states = [];
  for (let minute = 0; minute < 6; minute++) {
    await node.round([
      ...levels(0, 1),
      [queueCounters.published, 0, ORDERS],
      [broker.discarded, minute, { reason: "maxlen" }],
    ]);
    states.push(node.state("MessagesDiscarded"));
  }
  assert.deepEqual(states, ["passing", "passing", "passing", "pending", "firing", "firing"]);
  assert.deepEqual(node.results("MessagesDiscarded")[0].labels, { reason: "maxlen" });
});

test("an owner has the exchanges that it names, and one that names only queues has none", async () => {
  const owners = [
    { team: "queues", queues: ["*"] },
    { team: "pay", exchanges: ["pay.*"], checks: { UnroutableMessages: { for: "0s" } } },
    { team: "mail", vhosts: ["mail"] },
  ];
  const node = judged("rabbitmq", { owners, checks: { UnroutableMessages: { exclude: ["news"] } } });
  const watched = [watching.exchanges, 1];
  await node.round([watched, [broker.unroutable, 0, { outcome: "dropped" }]]);
  const exchanges = ["/ pay.in", "/ other", "/ news", "mail out"].map((each) => each.split(" "));
  await node.round([
    watched,
    [broker.unroutable, 20, { outcome: "dropped" }],
    ...exchanges.map(([vhost, exchange]) => [broker.exchangeUnroutable, 5, { vhost, exchange, outcome: "dropped" }]),
  ]);
  const results = node
    .results("UnroutableMessages")
    .map(({ labels, state }) => `${labels.exchange} ${labels.team} ${state}`);
  assert.deepEqual(results.sort(), ["other undefined pending", "out mail pending", "pay.in pay firing"]);
});

test("a disk that lost much space and then little is not about to fill", async () => {
  const node = judged("rabbitmq");
  let free = 75 * GIB;
  for (let minute = 0; minute < 100; minute++) {
    free -= minute >= 20 && minute < 30 ? 1.1 * GIB : 0.08 * GIB;
    await node.round([[broker.diskAvailable, free]], "standalone", MINUTE);
    assert.notEqual(node.state("DiskWillFill"), "firing");
  }
});

test("the saved documents of version 1 give back habits, standstills, waits and counts", async () => {
  const documents = new Map(
    Object.entries(JSON.parse(fixture("ledger/saved-1.json"))).map(([name, data]) => [name, JSON.stringify(data)]),
  );
  const queues = [
    queue("hung", {}, (second) => second % 10 === 0 && 1, 0),
    queue("polled", {}, (second, self) => (second % 120 === 0 ? self.poll() : 1)),
    queue("capped", { maxLength: 10 }, (second) => second < 100 && 1, 0.5),
  ];
  const simulation = new Simulation("lavinmq", queues, seeded(1), { state: memoryState() });
  // The documents were saved after these ten minutes.
  await simulation.run(10);
  simulation.startGateway({ state: memoryState(documents) });
  await simulation.run(0.25);
  const [hung, polled] = queues.map((each) => simulation.find(each));
  assert.deepEqual([hung.stuckTime, hung.waitTime, hung.observedTime], [600, 600, 600]);
  assert.deepEqual([polled.usage, polled.usualConsumeGap], ["polled", 120]);
  const dropped = simulation.node.resource.value(ledgerMetrics.discarded, { ...queues[2].labels, reason: "maxlen" });
  assert.equal(dropped, queues[2].counts.overflowed);
});
