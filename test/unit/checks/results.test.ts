import assert from "node:assert/strict";
import { test } from "node:test";
import { broker } from "../../../src/catalog/broker.js";
import { queueCounters } from "../../../src/catalog/ledger-inputs.js";
import { parseConfig } from "../../../src/config/load.js";
import { fakeClock, fixture, seeded } from "../../../tools/rig/basics.js";
import { judged, memoryState, MINUTE } from "../../support/checks/judged.js";

const MIB = 2 ** 20;

function queue(name, depth, consumers, acknowledged) {
  const labels = { vhost: "/", queue: name };
  return [
    [broker.queueDepth, depth, labels],
    [broker.queueReady, depth, labels],
    [broker.queueConsumers, consumers, labels],
    [queueCounters.consumed, acknowledged, labels],
  ];
}

async function rounds(node, count, series, role, elapsedMs) {
  const states = [];
  for (let round = 0; round < count; round++) {
    await node.round(series.call ? series(round) : series, role, elapsedMs);
    states.push(node.source.holding());
  }
  return states;
}

const queuesOf = (node, alert) =>
  node.results(alert).flatMap(({ state, labels }) => (state === "firing" ? labels.queue : []));

test("a pending check says when it will fire", async () => {
  const node = judged("lavinmq");
  await rounds(node, 2, queue("orders", 5, 0));
  const [{ sinceMs, firesAtMs }] = node.results("QueueWithoutConsumers");
  assert.equal(firesAtMs - sinceMs, 5 * MINUTE);
});

test("an unjudged check names what it truly lacks", async () => {
  const reason = async (series, options) => {
    const node = judged("lavinmq", options);
    await node.round(series);
    const [{ lacks, summary }] = node.results("QueueClosed");
    return `${lacks}: ${summary}`;
  };
  const failing = { settings: { management: {} }, endpoints: () => [{ name: "queues", ok: false }] };
  assert.match(await reason([[broker.up, 1]]), /^management: needs `management`/);
  assert.equal(await reason([[broker.up, 0]]), "broker: needs the broker to answer");
  assert.equal(await reason([[broker.up, 1]], failing), "endpoint: needs an answer from `queues`");
});

test("a check that loses its input is interrupted, and goes on or is resolved when that is back", async () => {
  const node = judged("lavinmq");
  await rounds(node, 7, [...queue("orders", 5, 0), ...queue("mail", 1, 0)]);
  const [{ sinceMs }] = node.results("QueueWithoutConsumers");
  await rounds(node, 30, [[broker.up, 0]]);
  const summary = () =>
    node
      .results("QueueWithoutConsumers")
      .map((each) => [each.labels.queue, each.state, each.interrupted, each.sinceMs]);
  assert.deepEqual(summary(), [
    ["orders", "unjudged", true, sinceMs],
    ["mail", "unjudged", true, sinceMs],
  ]);
  await node.round([...queue("orders", 5, 0), ...queue("mail", 1, 1)]);
  assert.deepEqual(summary(), [["orders", "firing", undefined, sinceMs]]);
});

test("a link that is deleted is resolved, and one whose endpoint fails is not", async () => {
  for (const ok of [true, false]) {
    const node = judged("rabbitmq", { settings: { management: {} }, endpoints: () => [{ name: "links", ok }] });
    await rounds(node, 5, [[broker.linkUp, 0, { kind: "shovel", link: "out", vhost: "/" }]]);
    await node.feed([]);
    node.input.failing = !ok;
    for (let round = 0; round < 3; round++) await node.evaluate();
    assert.equal(node.source.holding().length, ok ? 0 : 1);
  }
});

test("timers outlive a restart, and are written only when they change", async () => {
  const [state, clock] = [memoryState(), fakeClock()];
  const series = (round) => [...queue("orders", 5, 1, 40), ...queue("mail", 9 + round, 0, 0)];
  const before = judged("lavinmq", { state, clock });
  await rounds(before, 18, series);
  const open = () => state.documents.get("alerts/lavinmq%2Fmq-1/open");
  const [document, fired] = [open(), before.source.holding()];
  assert.deepEqual(
    fired.map(({ alert, state }) => `${alert} ${state}`),
    ["QueueWithoutConsumers firing", "QueueStuck firing"],
  );
  await rounds(before, 5, series);
  assert.equal(open(), document);

  const after = judged("lavinmq", { state, clock: fakeClock(clock.now() + MINUTE) });
  const episodes = (results) => results.map(({ alert, state, sinceMs }) => [alert, state, sinceMs]);
  assert.deepEqual(episodes((await rounds(after, 1, series))[0]), episodes(fired));
  assert.match(after.results("QueueStuck")[0].summary, /for 24 min/);

  const moved = judged("lavinmq", { state, clock: fakeClock(clock.now() + 5 * MINUTE) });
  await moved.round(queue("orders", 5, 1, 41));
  assert.equal(moved.state("QueueStuck"), "passing");
});

test("a gateway that starts beside a dead broker resolves nothing", async () => {
  const state = memoryState();
  await judged("rabbitmq", { state }).round([[broker.publishingBlocked, 1]]);
  const node = judged("rabbitmq", { state, endpoints: () => [{ name: "metrics", ok: false }] });
  await rounds(node, 9, [[broker.up, 0]]);
  assert.equal(node.results("PublishersBlocked")[0].interrupted, true);
});

test("saved timers of format 1 open whole", async () => {
  const { data } = JSON.parse(fixture("checks/timers-1.json"));
  const node = judged("lavinmq", { state: memoryState(new Map([["source/checks", JSON.stringify(data)]])) });
  await node.round(queue("orders", 5, 1, 40));
  const [{ state, sinceMs }] = node.results("QueueStuck");
  assert.deepEqual([state, sinceMs], ["firing", data.episodes[0].sinceMs]);
});

test("a healthy broker writes only what is usual for its queues, and seldom", async () => {
  const [state, random] = [memoryState(), seeded(1)];
  const node = judged("lavinmq", { state });
  const series = (round) => [[broker.ready, random.below(90)], ...queue("orders", random.below(9), 1, round * 10)];
  await rounds(node, 10, series);
  assert.deepEqual([...state.documents.keys()], ["source/queue-habits"]);
  assert.ok(state.writes <= 2);
});

test("what a node reports on taking over is no trend", async () => {
  const node = judged("lavinmq", { checks: { QueueGrowing: { for: "0s" }, HeapGrowing: { for: "0s" } } });
  const series = (size) => [
    [broker.ready, size],
    [broker.memoryHeap, size * MIB],
    [broker.unroutable, size, { outcome: "returned" }],
  ];
  await rounds(node, 60, series(0), "follower");
  assert.deepEqual((await rounds(node, 60, series(1000), "leader")).flat(), []);
});

test("the heap of an idle node, which warms up and then wavers, is never called growing", async () => {
  const [node, random] = [judged("rabbitmq"), seeded(2)];
  const heap = (minute) => [[broker.memoryHeap, (60 + Math.min(minute, 10) * 5 + random.below(30)) * MIB]];
  assert.deepEqual((await rounds(node, 600, heap)).flat(), []);
});

test("an alarm that comes and goes fires and stays, and one that clears ends within a minute", async () => {
  const story = async (alarms, elapsedMs) => {
    const series = (round) => [[broker.publishingBlocked, Number(alarms[round])]];
    const held = await rounds(judged("rabbitmq"), alarms.length, series, undefined, elapsedMs);
    return held.map(({ length }) => length).join("");
  };
  assert.equal(await story("0110000000", 15_000), "0111110000");
  assert.equal(await story("01001000100000000001", 15_000), "01111111111111111111");
  assert.equal(await story(`01${"0".repeat(8)}1${"0".repeat(12)}`, 1000), `0${"1".repeat(19)}000`);
  assert.match(await story(`010101${"0".repeat(45)}`, 15_000), /^01{30,}0+$/);
});

test("a stuck queue is found under any number of deeper ones, through their coming and going", async () => {
  const node = judged("lavinmq");
  const others = (round) =>
    Array.from({ length: 300 }, (_, index) => queue(`q-${index + round * 200}`, 1000, 1, round));
  await rounds(node, 18, (round) => [...others(round).flat(), ...queue("orders", 3, 1, 7)]);
  assert.ok(node.resource.tables[0].generation > 2, "the table was compacted");
  assert.deepEqual(queuesOf(node, "QueueStuck"), ["orders"]);
});

test("a queue that fills in bursts and drains again is not falling behind", async () => {
  const node = judged("lavinmq");
  const held = await rounds(node, 180, (minute) => queue("orders", 1 + (minute % 20) * 500, 1, minute));
  assert.deepEqual(
    held.flat().filter(({ state }) => state === "firing"),
    [],
  );
});

test("an owner's settings hold for its queues alone, and two owners share one broker.alert", async () => {
  const owners = [
    { team: "payments", queues: ["pay.*"], checks: { QueueDeep: { threshold: 10, for: "0s" } } },
    { team: "mail", queues: ["mail.*"], checks: { QueueDeep: { threshold: 10, for: "0s", exclude: ["*.dlq"] } } },
  ];
  const node = judged("lavinmq", { owners });
  await node.round([
    ...queue("pay.in", 5, 1),
    ...["mail.in", "mail.dlq", "other"].flatMap((name) => queue(name, 50, 1)),
  ]);
  assert.deepEqual(
    node.results("QueueDeep").map(({ labels }) => labels),
    [{ queue: "mail.in", vhost: "/", team: "mail" }],
  );
  assert.equal(node.resource.value(broker.alert, { alert: "QueueDeep", severity: "warning" }), 1);
  assert.throws(() => parseConfig({ owners: [{ team: "a", checks: { DiskLow: false } }] }), /owners.*DiskLow/);
});

test("any other kind of broker gets the checks that all kinds have", async () => {
  const node = judged("pigeon");
  await rounds(node, 2, [[broker.up, 0]]);
  assert.deepEqual(["BrokerDown", "DiskLow"].map(node.state, node), ["firing", ""]);
});
