import assert from "node:assert/strict";
import { test } from "node:test";
import { broker } from "../../../../src/catalog/broker.js";
import { markIncomplete } from "../../../../src/catalog/checks.js";
import { events } from "../../../../src/catalog/events.js";
import { management } from "../../../../src/catalog/management.js";
import { fakeClock, fixture } from "../../../../tools/rig/basics.js";
import { memoryState } from "../../../support/checks/judged.js";
import { DISCOVERY, INTERVAL_MS, startAlerts } from "./rig.js";

const MINUTE_ROUNDS = 4;
const GIB = 2 ** 30;
const MANAGED = { endpoints: ["metrics", "api"], settings: { management: {} } };
const AT_ONCE = { QueuePaused: { for: "0s" }, LinkDown: { for: "0s" } };

const link = (name, up = 0) => [broker.linkUp, up, { kind: "shovel", link: name, vhost: "/" }];
const paused = (...queues) => [
  [broker.queuesUnhealthy, queues.length],
  ...queues.map((queue) => [broker.queueUnhealthy, 1, { vhost: "/", queue, state: "paused" }]),
];
const namesOf = (alerts) => alerts.map(({ subject }) => subject.queue ?? subject.link);

/** A gateway on which the link `east` has an alert. */
async function withLinkDown(config = {}, target = {}, role = undefined) {
  const rig = startAlerts({ checks: AT_ONCE, ...config });
  const node = rig.watch({ ...MANAGED, ...target });
  await rig.play(1, node, { metrics: [], api: [link("east"), link("west", 1)] }, role);
  return { rig, node, alert: rig.firing("LinkDown")[0] };
}

test("a refused login leaves an alert open, and the alert says why it cannot be confirmed", async () => {
  const { rig, node, alert } = await withLinkDown();
  await rig.play(40, node, { metrics: [], api: "LOGIN_REFUSED" });
  assert.deepEqual([rig.endOf(alert), rig.firing("LinkDown")], [undefined, [alert]]);
  assert.match(alert.unconfirmed, /^needs a login that the broker accepts/);
  assert.equal(node.resource.value(broker.alert, { alert: "LinkDown", severity: "warning" }), 1);
  const [{ state, interrupted, lastSummary }] = rig.results(node, "LinkDown");
  assert.deepEqual([state, interrupted, lastSummary], ["unjudged", true, "The shovel link east in vhost / is down"]);

  await rig.play(1, node, { metrics: [], api: [link("east", 1)] });
  assert.deepEqual(rig.endOf(alert), { reason: "resolved", timeMs: rig.clock.now(), lastSeenMs: alert.startsAtMs });
});

test("a subject is deleted only if it stays missing from a complete list", async () => {
  const { rig, node, alert } = await withLinkDown();
  const hidden = (out) => markIncomplete(out, broker.linkUp, "a user who may list shovels");
  await rig.play(10, node, { metrics: [], api: [hidden] });
  assert.equal(alert.unconfirmed, "needs a user who may list shovels");

  await rig.play(4, node, { metrics: "CONNECTION_REFUSED", api: "CONNECTION_REFUSED" });
  await rig.play(MINUTE_ROUNDS - 1, node, { metrics: [], api: [] });
  assert.equal(alert.unconfirmed, "needs the broker to finish starting");
  await rig.play(2, node, { metrics: [], api: [] });
  assert.equal(rig.endOf(alert), undefined);
  await rig.play(1, node, { metrics: [], api: [] });
  assert.equal(rig.endOf(alert).reason, "deleted");
});

test("a link that a node of a cluster no longer lists may only have moved", async () => {
  const { rig, node, alert } = await withLinkDown({}, { kind: "rabbitmq" }, "peer");
  await rig.play(3, node, { metrics: [], api: [] }, "peer");
  assert.equal(rig.endOf(alert).reason, "unwatched");
  assert.match(rig.endOf(alert).detail, /moved to another node/);
});

test("a value from a fallback resolves nothing while the endpoint that showed the fault fails", async () => {
  const rig = startAlerts({ checks: { DiskLow: { for: "0s", threshold: "5GiB" } } });
  const node = rig.watch(MANAGED);
  const disk = [[broker.diskAvailable, 12 * GIB]];
  await rig.play(1, node, { metrics: disk, api: [[broker.diskFloor, 10 * GIB]] });
  await rig.play(10, node, { metrics: disk, api: "TIMEOUT" });
  assert.equal(rig.firing("DiskLow")[0].unconfirmed, "needs an answer from `api`");
});

test("publishers stay blocked when the last client leaves", async () => {
  const rig = startAlerts();
  const node = rig.watch(MANAGED);
  await rig.play(1, node, { metrics: [], api: [[broker.publishingBlocked, 1]] });
  const noClients = (out) => markIncomplete(out, broker.publishingBlocked, "a client connection to observe");
  await rig.play(40, node, { metrics: [], api: [noClients] });
  assert.equal(rig.firing("PublishersBlocked")[0].unconfirmed, "needs a client connection to observe");
});

test("whatever takes an alert out of the configuration ends it as no longer watched, also across a restart", async () => {
  const changes = [
    [/turned off/, { checks: { QueuePaused: false } }],
    [/excludes it/, { checks: { QueuePaused: { exclude: ["job*"] } } }],
    [/excludes it/, { owners: [{ team: "a", checks: { QueuePaused: false } }] }],
    [/`vhosts` or `queues`/, {}, { ...MANAGED, settings: { management: {}, vhosts: ["other"] } }, paused()],
    [/setting .* was removed/, {}, { endpoints: ["metrics"] }],
    [/target was removed/, {}, null],
  ];
  for (const [detail, config, target = MANAGED, api = paused("jobs")] of changes) {
    for (const restarts of [false, true]) {
      let rig = startAlerts({ checks: AT_ONCE });
      const before = rig.watch(MANAGED);
      await rig.play(1, before, { metrics: [], api: paused("jobs") });
      const [alert] = rig.firing("QueuePaused");
      if (restarts) rig = startAlerts(config, rig);
      else rig.reload(config);
      if (!target) rig.unwatch(before);
      else await rig.play(1, rig.watch(target), { metrics: [], ...(target.endpoints.includes("api") && { api }) });
      assert.equal(rig.endOf(alert).reason, "unwatched");
      assert.match(rig.endOf(alert).detail, detail);
    }
  }
});

test("a discovered target's alerts wait five minutes for it, through a restart too", async () => {
  const config = { checks: AT_ONCE, discovery: DISCOVERY };
  const { rig: first, node, alert } = await withLinkDown(config, { isDiscovered: true });
  first.unwatch(node);
  await first.play(4 * MINUTE_ROUNDS);
  assert.match(alert.unconfirmed, /discovery no longer lists/);
  await first.play(1, first.watch({ ...MANAGED, isDiscovered: true }), { metrics: [], api: [link("east")] });
  assert.deepEqual([alert.unconfirmed, first.firing("LinkDown")], [undefined, [alert]]);

  const second = startAlerts(config, first);
  second.store.retain(new Set());
  await second.play(5 * MINUTE_ROUNDS - 1);
  assert.equal(second.firing("LinkDown")[0].startsAtMs, alert.startsAtMs);
  await second.play(1);
  assert.equal(second.endOf(alert).reason, "unwatched");
  await second.play(62 * MINUTE_ROUNDS);
  assert.deepEqual([...second.state.documents], [["alerts/targets", "[]"]]);
});

test("every subject has an alert, and each team has its own 50 places in the list", async () => {
  const owners = ["big", "small"].map((team) => ({ team, queues: [`${team}.*`] }));
  const rig = startAlerts({ checks: { QueuePaused: { for: "1m", exclude: ["*.dlq"] } }, owners });
  const node = rig.watch(MANAGED);
  const many = (count, suffix = "") => Array.from({ length: count }, (_, index) => `big.${index}${suffix}`);
  await rig.play(5, node, { metrics: [], api: paused(...many(70), ...many(200, ".dlq"), "small.0") });
  const listed = () => rig.results(node, "QueuePaused");
  assert.deepEqual(
    [rig.firing("QueuePaused").length, listed().length, listed()[0].omitted, listed().at(-1).labels.team],
    [71, 51, 20, "small"],
  );

  const shown = listed().map(({ labels }) => labels.queue);
  const rest = many(70).filter((queue) => !shown.includes(queue));
  await rig.play(1, node, { metrics: [], api: paused(...rest) });
  assert.deepEqual(namesOf(rig.firing("QueuePaused")), rest);
  assert.deepEqual(new Set(listed().map(({ state }) => state)), new Set(["firing"]));
});

test("a trend is pending from its first evaluation, and an unjudged one says how long it still has to wait", async () => {
  const rig = startAlerts();
  const node = rig.watch();
  for (let round = 0; round < 5; round++) {
    const metrics = [
      [broker.diskAvailable, 60 * GIB - round * 300 * 2 ** 20],
      [broker.memoryHeap, GIB],
    ];
    await rig.play(1, node, { metrics });
  }
  const [{ state, sinceMs, fluctuates }] = rig.results(node, "DiskWillFill");
  assert.deepEqual([state, sinceMs, fluctuates], ["pending", rig.clock.now(), true]);
  const [{ summary, readyAtMs }] = rig.results(node, "HeapGrowing");
  assert.deepEqual([summary, readyAtMs - rig.clock.now()], ["needs 44 min more of history", 44 * 60_000]);
});

test("values that are left over from a failing endpoint do not make a pending alert fire", async () => {
  const rig = startAlerts();
  const node = rig.watch(MANAGED);
  await rig.play(4, node, { metrics: [], api: [link("east")] });
  await rig.play(4, node, { metrics: [], api: "TIMEOUT" });
  assert.deepEqual(rig.firing("LinkDown"), []);
  await rig.play(1, node, { metrics: [], api: [link("east")] });
  assert.deepEqual(namesOf(rig.firing("LinkDown")), ["east"]);
});

test("a broker's exit records the alerts that were open, with their culprits, and lists what it inhibits", async () => {
  const rig = startAlerts();
  const node = rig.watch({ endpoints: ["metrics", "port"] });
  const leak = [[broker.limitUtilization, 0.97, { limit: "file_descriptors" }]];
  await rig.play(2, node, { metrics: leak, port: [[management.portOpen, 1]] });
  rig.store
    .target(node.key)
    .listed()[0]
    .setCulprits([{ name: "leaker", connections: 950 }]);
  await rig.play(10, node, { metrics: "CONNECTION_REFUSED", port: [[management.portOpen, 0]] });

  const notified = (some) => some.store.firing().filter(({ inhibitedBy }) => !inhibitedBy);
  for (const gateway of [rig, startAlerts({}, rig)]) {
    const [down, ...others] = notified(gateway);
    assert.deepEqual([down.check, others], ["BrokerDown", []]);
    assert.deepEqual(down.related, [
      "FileDescriptorsHigh was pending just before: 97% of the file descriptors are in use. " +
        "Culprit: leaker has 950 connections open.",
      "ClientPortClosed: The client port accepts no connection.",
    ]);
  }

  // A broker serves its metrics a little before it opens its client port. A port that stays closed is a fault.
  const starting = { metrics: [], port: [[management.portOpen, 0]] };
  for (let round = 0; round < MINUTE_ROUNDS; round++) {
    await rig.play(1, node, starting);
    assert.deepEqual(notified(rig), []);
  }
  await rig.play(1, node, starting);
  assert.equal(notified(rig)[0].check, "ClientPortClosed");
});

test("an unreachable peer is inhibited only while dead or drained nodes account for all of them", async () => {
  const rig = startAlerts();
  const node = rig.watch({ kind: "rabbitmq", cluster: "orders" });
  const remote = (cluster) => ({
    ...{ key: "rabbitmq/mq-2", node: "mq-2", gateway: "http://mq-2:9464", cluster },
    alerts: [{ check: "BrokerDown", subject: {}, isFiring: false }],
  });
  for (const [unreachable, cluster, inhibitedBy] of [
    [1, "orders", "BrokerDown"],
    [1, "other", undefined],
    [2, "orders", undefined],
  ]) {
    await rig.play(9, node, { metrics: [[broker.peersUnreachable, unreachable]] }, "peer");
    rig.store.setRemote([remote(cluster)]);
    assert.equal(rig.firing("PeerUnreachable")[0].inhibitedBy, inhibitedBy);
  }
});

test("a paused queue that is deleted ends as deleted, and one that is resumed as resolved", async () => {
  const rig = startAlerts({ checks: AT_ONCE });
  const node = rig.watch(MANAGED);
  const depths = (...queues) => queues.map((queue) => [broker.queueDepth, 0, { vhost: "/", queue }]);
  await rig.play(1, node, { metrics: depths("gone", "resumed"), api: paused("gone", "resumed") });
  const alerts = rig.firing("QueuePaused");
  await rig.play(3, node, { metrics: depths("resumed"), api: paused() });
  assert.deepEqual(
    alerts.map((alert) => rig.endOf(alert).reason),
    ["deleted", "resolved"],
  );
});

test("a node whose own log says that it was drained pages nobody, without any other node's word", async () => {
  const rig = startAlerts();
  const node = rig.watch({ kind: "rabbitmq", endpoints: ["metrics", "logs"] });
  const drained = (value) => [[events.state, value, { event: "maintenance_started" }]];
  await rig.play(1, node, { metrics: [[broker.clusterSize, 3]], logs: [] }, "peer");
  await rig.play(20, node, { metrics: "CONNECTION_REFUSED", logs: drained(1) }, "peer");
  const notified = () => rig.store.firing().flatMap(({ inhibitedBy, summary }) => (inhibitedBy ? [] : summary));
  assert.deepEqual(notified(), ["Node rabbit@mq-1 is in maintenance"]);

  // The node was revived, but does not come back.
  await rig.play(MINUTE_ROUNDS + 1, node, { metrics: "CONNECTION_REFUSED", logs: drained(0) }, "peer");
  await rig.play(1, node, { metrics: "CONNECTION_REFUSED", logs: drained(0) }, "peer");
  assert.deepEqual(notified(), ["The broker cannot be read"]);
});

test("advice is for the alert's own kind of broker", async () => {
  for (const [kind, other] of Object.entries({
    lavinmq: /rabbitmq/i,
    rabbitmq: /lavinmq/i,
    solace: /(rabbit|lavin)mq/i,
  })) {
    const rig = startAlerts();
    const { key } = rig.watch({ kind });
    for (const { check } of rig.store.target(key).checks) {
      const advice = [check.advice, check.adviceFor?.[kind]].join(" ");
      assert.doesNotMatch(advice, other, `${check.name} on ${kind}`);
      if (kind !== "solace") assert.doesNotMatch(advice, /solace/i, `${check.name} on ${kind}`);
    }
  }
});

test("a fault that ends while the gateway is stopped ends at an unknown time", async () => {
  const { rig: first, node, alert } = await withLinkDown();
  await first.play(8, node, { metrics: [], api: [link("east")] });
  const lastSeenMs = first.clock.now();
  node.source.close();
  const second = startAlerts({}, { state: first.state, clock: fakeClock(lastSeenMs + 3_600_000) });
  await second.play(1, second.watch(MANAGED), { metrics: [], api: [link("east", 1)] });
  assert.deepEqual(second.endOf(alert), {
    reason: "resolved",
    timeMs: lastSeenMs + 3_600_000 + INTERVAL_MS,
    lastSeenMs,
  });
});

test("saved alerts open whole", () => {
  const documents = Object.entries(JSON.parse(fixture("checks/alerts-1.json")));
  const state = memoryState(new Map(documents.map(([key, data]) => [key, JSON.stringify(data)])));
  const { store } = startAlerts({}, { state });
  const [{ labels, summary, culprits, cluster }, ...others] = store.firing();
  assert.deepEqual(
    [labels.broker_node, summary, culprits[0].name, cluster, others],
    ["mq-1", "Publishers are blocked: mq-1 has a disk alarm", "importer", "orders", []],
  );
  assert.equal(store.endOf("BrokerDown rabbitmq/mq-1 []", "rabbitmq/mq-1").reason, "resolved");
});
