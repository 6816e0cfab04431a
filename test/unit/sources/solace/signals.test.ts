import assert from "node:assert/strict";
import { test } from "node:test";
import { solaceMappings } from "../../../../src/sources/solace/mapping.js";
import { solace } from "../../../../src/catalog/solace.js";
import { prometheusName } from "../../../../src/model/prometheus-names.js";
import { Pool } from "../../../../src/runtime/pool.js";
import { startRig } from "../../../support/solace-rig.js";
import { client, envelope, queue, refusals, vpn } from "../../../../tools/simulators/solace/simulator.js";

const MB = 2 ** 20;
const rates = (n) => ({
  ingress: n,
  egress: 2 * n,
  ingressBytes: 100 * n,
  egressBytes: 200 * n,
  average: { ingress: 60 * n },
});

test("rates and their counters at all six levels", async (t) => {
  const counts = (n) => ({ rates: rates(n), received: 10 * n, sent: 20 * n, receivedBytes: 30 * n, sentBytes: 40 * n });
  const rig = await startRig(t, {
    vpns: [vpn("default", counts(5)), vpn("other")],
    queues: [queue("q", { rates: rates(1), spooled: 9 }), queue("far", { vpn: "other", rates: rates(4) })],
    topicEndpoints: [queue("q", { rates: rates(2) })],
    clients: [client("c", { ...counts(6), router: "backup" })],
    traffic: counts(8),
  });
  const points = await rig.round();
  const levels = [
    ["solace.queue", { queue: "q", queue_type: undefined }, 1],
    ["solace.queue", { queue: "q", queue_type: "topic_endpoint" }, 2],
    ["solace.vpn.endpoints", { vhost: "default" }, 3],
    ["solace.endpoints", {}, 7],
    ["solace.client", { client: "c", vhost: "default" }, 6],
    ["solace.vpn.clients", { vhost: "default" }, 5],
    ["solace.clients", {}, 8],
  ];
  const both = (name, labels) => ["ingress", "egress"].map((direction) => points.value(name, { ...labels, direction }));
  for (const [prefix, labels, n] of levels) {
    const found = ["message_rate", "data_rate", "message_rate.average"].flatMap((name) =>
      both(`${prefix}.${name}`, labels),
    );
    assert.deepEqual(found, [n, 2 * n, 100 * n, 200 * n, 60 * n, 2 * n], prefix);
  }
  for (const [prefix, labels, n] of levels.slice(4)) {
    assert.deepEqual(
      [...both(`${prefix}.messages`, labels), ...both(`${prefix}.io`, labels)],
      [10 * n, 20 * n, 30 * n, 40 * n],
    );
  }
  assert.equal(points.value("broker.queue.messages.published", { queue: "q", queue_type: undefined }), 9);
  assert.deepEqual(both("solace.vpn.endpoints.messages", { vhost: "default" }), [9, 0]);
  assert.deepEqual(rig.problems(), []);
});

test("limits come with the broker's own thresholds, and only where there is a limit", async (t) => {
  const byValue = { event: { "event-thresholds": { name: "spool-usage", "set-value": 50, "clear-value": 20 } } };
  const lowPriority = { "reject-low-priority-msg": "Yes", "reject-low-priority-msg-limit": 40 };
  const rig = await startRig(t, {
    platform: "appliance",
    thresholds: { set: 25, clear: 18 },
    spool: { "spool-files-utilization-percentage": "91.50", "message-count-utilization-percentage": "-" },
    traffic: { rates: { ingress: 1e6 } },
    vpns: [vpn("default", { quotaMb: 100, rates: { egress: 2e6 } })],
    queues: [
      queue("half", { bytes: 50 * MB, quotaMb: 100, depth: 10, info: lowPriority }),
      queue("valued", { bytes: 10 * MB, quotaMb: 200, info: byValue }),
      queue("unlimited", { quotaMb: 0 }),
    ],
  });
  const points = await rig.round();
  const limit = (name, labels) => [
    points.value("broker.limit.utilization", { limit: name, ...labels }),
    ...["set", "clear"].map((level) => points.value("broker.limit.threshold", { limit: name, level, ...labels })),
  ];
  assert.deepEqual(limit("spool"), [0.006, 0.25, 0.18]);
  assert.deepEqual(limit("spool_files"), [0.915, 0.25, 0.18]);
  assert.deepEqual(limit("vpn_spool"), [0.6, 0.25, 0.18]);
  assert.deepEqual(limit("vpn_egress_flows"), [3 / 16_000, 0.25, 0.18]);
  assert.deepEqual(limit("queue_spool", { queue: "half" }), [0.5, 0.25, 0.18]);
  assert.deepEqual(limit("queue_spool", { queue: "valued" }), [0.05, 0.25, 0.1]);
  assert.deepEqual(limit("queue_low_priority"), [0.25, 0.25, 0.18]);
  assert.deepEqual(limit("vpn_egress_message_rate"), [0.5, 1, 0.75]);
  assert.deepEqual(limit("ingress_message_rate"), [0.25, 1, 0.75]);
  assert.deepEqual(limit("chassis_disk", { disk: "/usr/sw" }), [0.2, 0.25, 0.18]);
  for (const absent of [limit("message_count"), limit("cache"), limit("queue_spool", { queue: "unlimited" })]) {
    assert.deepEqual(absent, [undefined, undefined, undefined]);
  }
});

test("each lost message is counted once under the shared names", async (t) => {
  const losses = {
    "total-ttl-expired-discard-messages": 7,
    "total-deleted-messages": 11,
    "total-ttl-expired-to-dmq-messages": 13,
  };
  const rig = await startRig(t, {
    traffic: {
      ingressDiscards: { "no-subscription-match": 2, "msg-spool-discards": 3 },
      egressDiscards: { "transmit-congestion": 5, "msg-spool-egress-discards": 18 },
    },
    spoolStats: { ...losses, "discard-qendpt-over-quota": 3 },
    queues: [queue("q", { stats: { ...losses, "spool-usage-exceeded": 3 } }), queue("clean")],
  });
  const points = await rig.round();
  const reasons = (name) =>
    Object.fromEntries(
      points
        .find(name)
        .flatMap(({ labels, value }) => (value ? [[`${labels.direction} ${labels.reason}`, value]] : [])),
    );
  const egress = { "egress expired": 7, "egress deleted": 11 };
  assert.deepEqual(reasons("broker.messages.discarded"), {
    "ingress spool": 3,
    "egress transmit_congestion": 5,
    ...egress,
  });
  assert.deepEqual(reasons("solace.queue.discards"), { "ingress queue_quota": 3, ...egress });
  assert.deepEqual(
    points.find("solace.queue.discarded").map(({ value }) => value),
    [21, 0],
  );
  assert.equal(points.value("broker.messages.unroutable", { outcome: "dropped" }), 2);
  assert.equal(points.value("broker.messages.dead_lettered", { reason: "expired" }), 13);
  assert.equal(points.value("solace.spool.refused", { reason: "queue_quota" }), 3);
});

test("filters and the budget narrow the details but not the totals", async (t) => {
  const state = {
    vpns: [vpn("a&b"), vpn("other")],
    queues: [
      queue("007", { vpn: "a&b", depth: 100, unacked: 40 }),
      queue("-", { vpn: "a&b", depth: 20 }),
      queue("tmp.1", { vpn: "a&b", depth: 3 }),
      queue("far", { vpn: "other", depth: 4, info: { "ingress-config-status": "Down" } }),
    ],
    topicEndpoints: [queue("te", { vpn: "other", depth: 5 })],
  };
  const rig = await startRig(t, state, { vhosts: ["a&b", "typo"], queues: { exclude: ["tmp.*"], max: 1 } });
  const points = await rig.round();
  const depths = points
    .find("broker.queue.depth")
    .map(({ labels, value }) => [labels.vhost, labels.queue ?? labels.folded, value]);
  assert.deepEqual(depths, [
    ["a&b", "007", 100],
    ["a&b", "true", 20],
  ]);
  assert.equal(points.value("broker.queue.messages.ready", { queue: "007" }), 60);
  const totals = ["broker.messages.ready", "broker.messages.unacked", "broker.queues.unhealthy"];
  assert.deepEqual(
    totals.map((name) => points.value(name)),
    [92, 40, 1],
  );
  assert.deepEqual(
    points.all.filter(({ labels }) => labels.vhost === "other"),
    [],
  );
  assert.match(rig.endpoint("vpns").warnings[0].message, /Message VPN 'typo' not found/);
});

test("values stay with their queues while queues come and go", async (t) => {
  const rig = await startRig(t);
  for (let round = 0; round < 4; round++) {
    const numbers = Array.from({ length: 60 }, (_, index) => round * 50 + index);
    rig.state.queues = numbers.map((n) => queue(String(n), { rates: { egress: n } }));
    const found = (await rig.round()).find("solace.queue.message_rate", { direction: "egress" });
    assert.deepEqual(
      new Map(found.map(({ labels, value }) => [labels.queue, value])),
      new Map(numbers.map((n) => [String(n), n])),
    );
  }
});

test("clients are capped: slow subscribers first, then the busiest, and near-ties hold still", async (t) => {
  const clients = Array.from({ length: 30 }, (_, index) => client(`c${index}`, { rates: { egress: 100 + index } }));
  clients[0].slow = true;
  clients[7].buffer = { "length-work": 10_000, "discards-msgs": 4 };
  const rig = await startRig(t, { clients }, { clients: { max: 3 }, page_size: 8 });
  const kept = (points) =>
    points
      .find("solace.client.slow")
      .map(({ labels }) => labels.client)
      .sort();
  const points = await rig.round();
  assert.deepEqual(kept(points), ["c0", "c28", "c29"]);
  assert.deepEqual([points.value("solace.vpn.clients.slow"), points.value("solace.vpn.clients.omitted")], [1, 27]);
  const buffer = (name) => points.value(`solace.client.buffer.${name}`, { client: "c7", priority: "D-1" });
  assert.deepEqual([buffer("usage"), buffer("size"), buffer("discarded")], [10_000 * 2048, 20_000 * 2048, 4]);
  assert.equal(points.find("solace.client.buffer.usage").length, 3 * 5);

  clients[27].rates.egress = 135;
  clients[5].rates.egress = 5000;
  assert.deepEqual(kept(await rig.round()), ["c0", "c29", "c5"]);
});

test("unmatched topics are a short list, newest first, and a few series that hold still", async (t) => {
  const entry = (index) => ({
    time: new Date(Date.UTC(2027, 0, 1, 0, 0, index)).toISOString(),
    topic: `<lost>/${Math.min(index, 990)}`,
  });
  const rig = await startRig(t, { unmatchedTopics: Array.from({ length: 1000 }, (_, index) => entry(index)) });
  await rig.round();
  const { unmatchedTopics } = rig.gateway.status().resources[0];
  assert.equal(unmatchedTopics.length, 50);
  assert.deepEqual(unmatchedTopics[0], { ...entry(999), vhost: "default", client: "publisher", username: "app" });
  assert.equal(unmatchedTopics[1].topic, "<lost>/989");
  assert.doesNotMatch(await rig.page(), /publisher"/);

  const counts = async (elapsedMs) =>
    new Map(
      (await rig.round(elapsedMs))
        .find("solace.unmatched_topic")
        .map(({ labels, value }) => [labels.solace_topic, value]),
    );
  const first = await counts();
  assert.deepEqual([first.size, first.get("<lost>/990"), first.get("<lost>/989")], [20, 10, 1]);
  rig.state.unmatchedTopics.push(
    ...Array.from({ length: 100 }, (_, index) => ({ ...entry(1000), topic: `new/${index}` })),
  );
  assert.deepEqual(await counts(), first);
  assert.equal((await counts(3_600_000)).size, 0);
});

test("the platform decides what is asked", async (t) => {
  const hardware = { bladeUp: false, mateLink: "LOS", diskPath: "Linkdown", disk: "down" };
  const rig = await startRig(t, { platform: "appliance" });
  const health = (points) =>
    ["blade.up", "blade.mate_link.up", "disk_path.up", "disk_array.ready", "disk.up", "raid.redundant"].map(
      (name) => points.find(`solace.${name}`).at(-1)?.value,
    );
  assert.deepEqual(health(await rig.round()), [1, 1, 1, 1, 1, 1]);
  Object.assign(rig.state.hardware, hardware);
  assert.deepEqual(health(await rig.round()), [0, 0, 0, 0, 0, 0]);
  assert.deepEqual(rig.problems(), []);

  rig.state.platform = "software";
  const points = await rig.round();
  assert.deepEqual(points.find("solace.blade.up"), []);
  assert.equal(points.value("broker.limit.utilization", { limit: "storage", disk: "spool" }), 0.2);
  assert.equal(points.value("solace.latency", { subject: "disk", statistic: "current" }), 0.00025);
  assert.deepEqual(rig.problems(), []);
});

test("an appliance's power, sensors, alarms and interfaces", async (t) => {
  const rig = await startRig(t, { platform: "appliance" });
  const health = (points) => [
    points.value("solace.power.redundant"),
    points.value("solace.power_module.up", { slot: "2" }),
    points.value("solace.sensor.ok", { subject: "Chassis Fan 1" }),
    points.value("solace.interface.complete"),
    points.value("solace.alarms"),
  ];
  const points = await rig.round();
  assert.deepEqual(health(points), [1, 1, 1, 1, 0]);
  const values = (name) => points.find(`solace.${name}`).map(({ value }) => value);
  assert.deepEqual(
    [
      "sensor.fan_speed",
      "sensor.voltage",
      "sensor.temperature",
      "ntp.reachable",
      "interface.up",
      "raid.reload_required",
    ].map(values),
    [[120], [12.1], [-60, 45], [1], [1], [0]],
  );
  assert.equal(points.value("solace.interface.io", { port: "eth2", direction: "egress" }), 3000);
  Object.assign(rig.state.hardware, { powerModule: "Not Operational", fan: "Wobbly", members: 1, alarms: ["a", "b"] });
  assert.deepEqual(health(await rig.round()), [0, 0, 0, 0, 2]);
});

test("config-sync tables, replay logs and client profiles", async (t) => {
  const vpns = [vpn("default", { table: "Out-Of-Sync" }), vpn("local", { table: "Down" }), vpn("left out")];
  const replayLogs = [queue("log", { depth: 7, bytes: 100 * MB, quotaMb: 100 })];
  const points = await (
    await startRig(t, { role: "active", vpns, replayLogs }, { vhosts: ["default", "local"] })
  ).round();
  assert.deepEqual(
    points.find("solace.config_sync.table.in_sync").map(({ labels, value }) => [labels.vhost, value]),
    [
      [undefined, 1],
      ["default", 0],
    ],
  );
  const log = (name) => points.value(`solace.replay_log.${name}`, { subject: "log" });
  assert.deepEqual([log("messages"), log("usage"), log("quota")], [7, 100 * MB, 100 * MB]);
  assert.equal(points.value("solace.client_profile.maximum", { vhost: "default", limit: "connections" }), 100);
});

test("connections, flows and MQTT sessions are off by default, and capped as clients are", async (t) => {
  const state = {
    clients: [client("mqtt-1", { received: 9 }), client("mqtt-2"), client("mqtt-3")],
    queues: [queue("q", { flows: [{ client: "mqtt-1", unacked: 5 }] })],
  };
  const perClient = ({ name }) => /^solace\.(client\.(tcp|flow|bound)|mqtt)/.test(name);
  assert.deepEqual((await (await startRig(t, state)).round()).all.filter(perClient), []);
  const intervals = { client_connections: "1m", client_flows: "1m", mqtt_sessions: "1m" };
  const rig = await startRig(t, state, { intervals, clients: { max: 1 }, page_size: 2 });
  const points = await rig.round();
  assert.deepEqual(new Set(points.all.filter(perClient).map(({ labels }) => labels.client)), new Set(["mqtt-1"]));
  assert.deepEqual(
    [
      points.value("solace.client.tcp.round_trip"),
      points.value("solace.client.flow.unacked"),
      points.value("solace.client.flow.window", { direction: "ingress" }),
      points.value("solace.client.flow.window", { direction: "egress" }),
      points.value("solace.client.flow.refused", { reason: "queue_quota" }),
      points.value("solace.client.bound_at", { subject: "q" }),
      points.value("solace.mqtt_session.subscriptions", { client_username: "app" }),
      points.value("solace.mqtt_session.enabled"),
    ],
    [0.00025, 5, 50, 255, 2, 1_798_761_600, 4, 1],
  );
  assert.deepEqual(rig.problems(), []);
});

test("the mapping lists every metric, each under a Prometheus name of its own", () => {
  const metricsIn = (value) => ("kind" in value ? [value] : Object.values(value).flatMap(metricsIn));
  const listed = new Set(solaceMappings.map(({ metric }) => metric));
  assert.deepEqual(
    metricsIn(solace).filter((metric) => !listed.has(metric)),
    [],
  );
  assert.equal(new Set([...listed].map(prometheusName)).size, listed.size);
});

test("a long listing is read by a worker, with the same values and the same refusals", async (t) => {
  const queues = Array.from({ length: 700 }, (_, depth) => queue(`é${depth}`, { depth }));
  const intervals = { queue_stats: false, queue_rates: false };
  const rig = await startRig(t, { queues }, { intervals, password: "only-the-main-thread-knows", username: "u" });
  const tasks = t.mock.method(Pool.prototype, "run");
  const found = (await rig.round()).find("broker.queue.depth");
  assert.deepEqual(
    new Map(found.map(({ labels, value }) => [labels.queue, value])),
    new Map(queues.map(({ name, depth }) => [name, depth])),
  );
  assert.equal(tasks.mock.calls.filter((call) => call.arguments[0] === "parse-semp").length, 1);
  const refusal = envelope(" ".repeat(100_000) + refusals.fail("not only-the-main-thread-knows", "fail", 2));
  rig.state.intercept = ({ body }) => (body.includes("at:600") ? refusal : undefined);
  await rig.round();
  assert.match(rig.endpoint("queues").error.message, /after page 6.*not \*\*\*/);
});
