import assert from "node:assert/strict";
import { test } from "node:test";
import { tune } from "../../../src/checks/check.js";
import { History } from "../../../src/checks/history.js";
import { allChecks } from "../../../src/checks/table.js";
import { parseConfig } from "../../../src/config/load.js";
import { queueCounters } from "../../../src/catalog/ledger-inputs.js";
import { broker } from "../../../src/catalog/broker.js";
import { mappingTable } from "../../../tools/reference/mapping-table.js";
import { prometheusName } from "../../../src/model/prometheus-names.js";
import { seeded } from "../../../tools/rig/basics.js";
import { capture, watchReplay } from "../../support/captures.js";
import { judged, MINUTE } from "../../support/checks/judged.js";
import { EVERY_CHECK, SLOW, timelines } from "../../support/checks/timelines.js";
import { startGateway } from "../../support/gateway.js";
import { startLavinmqSimulator } from "../../../tools/simulators/lavinmq.js";
import { queue as solaceQueue, startSolace } from "../../../tools/simulators/solace/simulator.js";

const GIB = 2 ** 30;
const ORDERS = { vhost: "/", queue: "orders" };

function queueSeries(name, ready, consumers, acknowledged) {
  const labels = { vhost: "/", queue: name };
  return [
    [broker.queueDepth, ready, labels],
    [broker.queueReady, ready, labels],
    [broker.queueConsumers, consumers, labels],
    [queueCounters.consumed, acknowledged, labels],
  ];
}

/** A rule aggregates away the labels that a metric declares, so any other would split an alert that the gateway joins. */
function assertLabelsDeclared({ targets: [{ runner }] }) {
  for (const metric of Object.values(broker).filter(({ labels }) => !labels?.includes("queue"))) {
    for (const key of runner.resource.samples(metric).flatMap(({ labels }) => Object.keys(labels))) {
      assert.ok(metric.labels?.includes(key), `${metric.name} does not declare ${key}`);
    }
  }
}

for (const { alert, kind, minutes } of timelines) {
  test(`${alert} ignores a near miss, fires through a reload, a kill and a change of role, and is resolved`, async () => {
    const recoveryAt = minutes.findIndex(({ phase }) => phase === "recovery");
    const [killAt, reloadAt] = [recoveryAt - 3, recoveryAt - 5];
    const firingIn = ({ store }) => store.firing().filter(({ check }) => check === alert);
    let node = judged(kind, { checks: EVERY_CHECK });
    let [story, restarted, fired] = [""];
    for (const [at, { phase, role, series }] of minutes.entries()) {
      if (at === reloadAt) node = node.reloaded();
      if (at === killAt) [restarted, fired] = [node.killed(), firingIn(node)[0]];
      await node.round(series, role);
      const confirmed = firingIn(node).filter(({ unconfirmed }) => !unconfirmed);
      story += confirmed.length > 0 ? phase[0] : firingIn(node).length > 0 ? "?" : ".";
      if (phase === "healthy") assert.deepEqual(node.source.holding(), []);
      for (const { summary } of confirmed) assert.doesNotMatch(summary, /[{}[\]]|NaN| {2}/);
      if (/[r?f]\.{3}$/.test(story)) break;
    }
    // A reload restarts the ledger's short windows, which leaves an alert unconfirmed. The long trends continue.
    assert.match(story, SLOW.includes(alert) ? /^\.+f{9,}r*\.+$/ : /^\.+f{4,}[f?]{5}[r?]*\.+$/);
    assert.equal(node.store.endOf(fired.id, fired.target).reason, "resolved");

    for (let at = killAt; firingIn(restarted).length > 0; at++) {
      assert.ok(at < minutes.length + 10, "it is still open long after the recovery");
      const { series, role } = minutes[at] ?? minutes.at(-1);
      assert.equal(firingIn(restarted)[0].startsAtMs, fired.startsAtMs);
      await restarted.round(series, role);
      if (at < recoveryAt) assert.equal(firingIn(restarted).length, 1, "the restart ended it");
    }
    assert.equal(restarted.store.endOf(fired.id, fired.target).reason, "resolved");
  });
}

test("the gateway exports firing, passing and unjudged checks, and the queue that fires", async (t) => {
  const node = await startLavinmqSimulator(t, { queues: [{ name: "orders", ready: 9, consumers: 0 }] });
  const { round } = await startGateway(t, { brokers: [{ ...node.config, management: undefined }] });
  const alert = { alert: "QueueWithoutConsumers", severity: "warning", "broker.role": "standalone" };
  assert.equal((await round()).value("broker.alert", alert), 0);

  const points = await round(5 * MINUTE);
  assert.equal(points.value("broker.alert", alert), 1);
  assert.equal(points.value("broker.alert.subject", { ...alert, ...ORDERS }), 1);
  assert.equal(points.value("broker.alert", { alert: "QueueClosed" }), undefined);
  assert.equal(points.value("broker.alert.unjudged", { alert: "QueueClosed" }), 1);
  assert.deepEqual(
    points.all.filter(({ labels }) => labels.alert === "MemoryNearWatermark"),
    [],
  );

  node.traffic.queue("orders").consumers = 1;
  const mended = await round();
  assert.equal(mended.value("broker.alert", alert), 0);
  assert.equal(mended.ended("broker.alert.subject").length, 1);
});

for (const platform of ["software", "appliance"]) {
  for (const role of ["standalone", "active", "standby", "monitor"]) {
    test(`a healthy ${role} Solace ${platform} has every check passing`, async (t) => {
      const queues = [solaceQueue("orders"), solaceQueue("#REPLAY_LOG_default", { depth: 50, consumers: 0 })];
      const { config } = await startSolace(t, { role, platform, queues });
      const { round, gateway } = await startGateway(t, { brokers: [config] }, { exporter: false });
      for (let rounds = 0; rounds < 5; rounds++) await round(4 * MINUTE);
      const { checks } = gateway.status().resources[0];
      assert.ok(checks.length > 0);
      assertLabelsDeclared(gateway);
      assert.deepEqual(
        checks.filter(({ state }) => state !== "passing").map(({ alert, state }) => `${alert} ${state}`),
        [],
      );
    });
  }
}

for (const [type, metrics, detailed, abandoned] of [
  ["lavinmq", "cluster/1-follower-metrics.prom", "cluster/1-follower-detailed.prom", []],
  ["lavinmq", "preview-2.11/leader-metrics.prom", "preview-2.11/leader-detailed.prom", []],
  ["rabbitmq", "4.3.6-small-metrics.prom.gz", "4.3.6-small-detailed-all.prom.gz", ["backlog", "orders"]],
]) {
  test(`in the recorded ${metrics}, only queues that are no streams and have no consumer fire`, async (t) => {
    const replies = { metrics: capture(`${type}/${metrics}`), detailed: capture(`${type}/${detailed}`) };
    const { round, gateway } = await watchReplay(t, type, replies, { exporter: false });
    for (let rounds = 0; rounds < 3; rounds++) await round(4 * MINUTE);
    const firing = gateway.status().resources[0].checks.filter(({ state }) => state === "firing");
    assert.deepEqual(
      firing.map(({ labels }) => labels.queue),
      abandoned,
    );
    assertLabelsDeclared(gateway);
  });
}

test("a check lists no broker that lacks all of its input", () => {
  const { LavinMQ, RabbitMQ, Solace, Host, Logs, Ledger, Checks, Gateway } = mappingTable;
  const own = { lavinmq: LavinMQ, rabbitmq: RabbitMQ, solace: Solace, host: [], gateway: Gateway };
  const unfed = tune(allChecks, EVERY_CHECK).flatMap(({ name, kinds, condition }) => {
    const read = new Set(condition.promql(name).match(/\w+/g));
    const isFed = (kind) =>
      [...own[kind], ...Host, ...Logs, ...Ledger, ...Checks].some(({ metric }) => read.has(prometheusName(metric)));
    return kinds.filter((kind) => !isFed(kind)).map((kind) => `${name} on ${kind}`);
  });
  assert.deepEqual(unfed, []);
});

test("a Solace endpoint that is shut down has an alert, and a topic endpoint is called one", async (t) => {
  const down = (name, way) => solaceQueue(name, { info: { [`${way}-config-status`]: "Down" } });
  const { config } = await startSolace(t, {
    queues: [down("orders", "ingress")],
    topicEndpoints: [down("orders", "egress")],
  });
  const { round, gateway } = await startGateway(t, { brokers: [config] }, { exporter: false });
  await round();
  const { checks } = gateway.status().resources[0];
  assert.deepEqual(
    checks.filter(({ sinceMs }) => sinceMs).map(({ summary }) => summary),
    ["Queue orders in vhost default is closed", "Queue orders (topic_endpoint) in vhost default is paused"],
  );
});

test("a Solace replay log that fills is no growing backlog", async (t) => {
  const log = solaceQueue("#REPLAY_LOG_default", { consumers: 0 });
  const { config } = await startSolace(t, { queues: [solaceQueue("orders", { depth: 3 }), log] });
  const { round } = await startGateway(t, { brokers: [config] });
  let points;
  for (; log.depth < 500; log.depth += 100) points = await round(20 * MINUTE);
  assert.equal(points.value("broker.messages.ready"), 3);
  assert.equal(points.value("broker.alert", { alert: "QueueGrowing" }), 0);
});

test("a scrape has no checks", () => {
  assert.deepEqual(judged("scrape").source.endpoints, []);
});

test("a follower's queues are not checked, and its disk is", async () => {
  const node = judged("lavinmq");
  await node.round([[broker.dataDiskAvailable, GIB / 2]], "follower");
  assert.deepEqual(["QueueClosed", "QueueGrowing", "DiskLow"].map(node.state, node), ["", "", "pending"]);
});

test("the default disk threshold suits the size of the disk", async () => {
  for (const [freeGib, sizeGib, state] of [
    [4, 10, "passing"],
    [1, 10, "pending"],
    [16, 2000, "passing"],
    [14, 2000, "pending"],
    [4, undefined, "passing"],
    [0.9, undefined, "pending"],
  ]) {
    const node = judged("rabbitmq");
    await node.round([
      [broker.diskAvailable, freeGib * GIB],
      [broker.dataDiskSize, sizeGib && sizeGib * GIB],
    ]);
    assert.equal(node.state("DiskLow"), state, `${freeGib} of ${sizeGib}`);
  }
});

test("an alert outlives a change of role after which its input is late, but not the loss of its input", async () => {
  const node = judged("rabbitmq");
  const alarm = [[broker.alarm, 1, { kind: "disk" }]];
  await node.round(alarm, "standalone");
  const [{ sinceMs }] = node.results("ResourceAlarm");
  await node.round([], "peer");
  assert.match(await node.page(), /^broker_alert\{alert="ResourceAlarm".*broker_role="peer".*\} 1$/m);
  await node.round(alarm, "peer");
  assert.equal(node.results("ResourceAlarm")[0].sinceMs, sinceMs);
  for (let round = 0; round < 2; round++) await node.round([], "peer");
  assert.equal(node.state("ResourceAlarm"), "unjudged");
});

test("a step of the wall clock does not fire a check early", async () => {
  const node = judged("lavinmq");
  await node.round(queueSeries("orders", 5, 0));
  node.clock.step(60 * MINUTE);
  await node.round(queueSeries("orders", 5, 0));
  assert.equal(node.state("QueueWithoutConsumers"), "pending");
});

test("a counter that restarts is no negative rate, and its new count is an increase", async () => {
  const node = judged("lavinmq");
  for (const count of [5000, 5000, 60]) await node.round([[broker.unroutable, count, { outcome: "returned" }]]);
  assert.match(node.results("UnroutableMessages")[0].summary, /^0\.5 messages a second/);
});

test("a reload tunes a check without restarting its timer, or turns it off", async () => {
  const node = judged("lavinmq");
  const series = [...queueSeries("orders", 5, 0), ...queueSeries("orders.dlq", 9, 0)];
  for (let round = 0; round < 2; round++) await node.round(series);
  node.configure({ QueueWithoutConsumers: { for: "2m", severity: "critical", exclude: "*.dlq" } });
  await node.round(series);
  assert.deepEqual(
    node.results("QueueWithoutConsumers").map(({ state, severity, labels }) => [state, severity, labels.queue]),
    [["firing", "critical", "orders"]],
  );
  node.configure({ QueueWithoutConsumers: "off" });
  await node.round(series);
  assert.doesNotMatch(await node.page(), /QueueWithoutConsumers/);
});

test("of any number of queues the deepest 50 that qualify are listed, and the rest are counted", async () => {
  for (let seed = 0; seed < 20; seed++) {
    const random = seeded(seed);
    const depths = random.shuffled(Array.from({ length: 1 + random.below(900) }, (_, index) => index));
    const queues = depths.map((ready) => ({ ready, name: random.pick(["q", "q", "dlq", "stream"]) + ready }));
    const node = judged("rabbitmq", { checks: { QueueWithoutConsumers: { exclude: ["dlq*"] } } });
    await node.round([
      ...queues.flatMap(({ name, ready }) => queueSeries(name, ready, ready % 3 ? 0 : 1)),
      ...queues.map(({ name }) => [
        broker.queueInfo,
        1,
        { vhost: "/", queue: name, queue_type: name.replace(/\d+/, "") },
      ]),
      [broker.queueReady, 1e6, { vhost: "/", folded: "true" }],
      [broker.queueConsumers, 0, { vhost: "/", folded: "true" }],
    ]);
    const expected = queues.filter(({ name, ready }) => name[0] === "q" && ready % 3).sort((a, b) => b.ready - a.ready);
    const results = node.results("QueueWithoutConsumers").filter(({ state }) => state === "pending");
    assert.deepEqual(
      results.map(({ labels }) => labels.queue),
      expected.slice(0, 50).map(({ name }) => name),
    );
    assert.ok((results[0]?.omitted ?? 0) >= expected.length - 50);
  }
});

test("queues that come and go do not crowd out one that is waiting to fire", async () => {
  const node = judged("lavinmq");
  await node.round(queueSeries("orders", 1, 0));
  for (let round = 0; round < 5; round++) {
    const passing = Array.from({ length: 400 }, (_, index) => queueSeries(`reply-${round}-${index}`, 1000, 0));
    await node.round([...queueSeries("orders", 1, 0), ...passing.flat()]);
  }
  const firing = node.results("QueueWithoutConsumers").filter(({ state }) => state === "firing");
  assert.deepEqual(
    firing.map(({ labels }) => labels.queue),
    ["orders"],
  );
});

test("trends are evaluated at an interval of ten minutes too", async () => {
  const node = judged("lavinmq");
  for (let round = 0; round < 6; round++) await node.round([[broker.ready, round]], "leader", 10 * MINUTE);
  assert.equal(node.state("QueueGrowing"), "firing");
});

test("six hours of history at one value a second stay small and true", () => {
  const history = new History(360 * MINUTE);
  for (let second = 0; second < 24 * 3600; second++) history.add(second * 1000, 7 + second * 3);
  assert.ok(history.length <= 63);
  assert.deepEqual([history.rate(), Math.round(history.slope(0) * 1e6) / 1e6], [3, 3]);
});

test("thresholds are read in their check's unit", () => {
  const checks = {
    DiskLow: { threshold: "5GiB" },
    DataDiskSlow: { threshold: "20ms" },
    HostMemoryLow: { threshold: "10%" },
    CpuUserHigh: { threshold: 0.9 },
    QueueGrowing: { threshold: 1000 },
  };
  assert.deepEqual(
    Object.fromEntries(Object.entries(parseConfig({ checks }).checks).map(([name, own]) => [name, own.threshold])),
    { DiskLow: 5 * GIB, DataDiskSlow: 0.02, HostMemoryLow: 0.1, CpuUserHigh: 0.9, QueueGrowing: 1000 },
  );
});

test("a setting that could not work is refused, with its place", () => {
  for (const [checks, message] of [
    [{ DiskLo: false }, /checks\.DiskLo: unknown key; did you mean "DiskLow"/],
    [{ DiskLow: { treshold: "1GiB" } }, /did you mean "threshold"/],
    [{ DiskLow: { threshold: 15 } }, /checks\.DiskLow\.threshold: expected a size/],
    [{ DiskWillFill: { threshold: 6 } }, /expected a duration with its unit/],
    [{ CpuUserHigh: { threshold: 80 } }, /expected a share/],
    [{ QueueStuck: { exclude: ["^dlq"] } }, /is a regular expression: use the wildcards/],
    [{ BrokerDown: { threshold: 1 } }, /has no threshold/],
    [{ DiskLow: { exclude: ["a"] } }, /checks\.DiskLow\.exclude: this check is not about single queues/],
  ]) {
    assert.throws(() => parseConfig({ checks }), { code: "CONFIG_INVALID", message });
  }
});
