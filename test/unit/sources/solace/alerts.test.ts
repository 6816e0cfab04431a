/** From the broker's replies and its log to what is alerted. The lines of the log are synthetic. */
import assert from "node:assert/strict";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { eventually, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { link, queue, vpn } from "../../../../tools/simulators/solace/simulator.js";
import { startRig } from "../../../support/solace-rig.js";

const MINUTE = 60_000;
const raised = (rig) =>
  rig.gateway.status().resources[0].checks.flatMap(({ alert, state }) => (/pending|firing/.test(state) ? alert : []));
const shut = { "ingress-config-status": "Down", "egress-config-status": "Down" };
const unread = (name, more) => queue(name, { depth: 4000, consumers: 0, ...more });

for (const platform of ["software", "appliance"]) {
  test(`an estate that works as intended raises nothing (${platform})`, async (t) => {
    const rig = await startRig(t, {
      platform,
      role: "active",
      vpns: [
        vpn("default"),
        vpn("off", { enabled: false }),
        vpn("far", { replication: { role: "standby", up: true } }),
      ],
      links: ["bridge", "dmr", "rdp"].flatMap((kind) => [link(kind, "on"), link(kind, "off", { enabled: false })]),
      queues: [
        ...["#REPLAY_LOG_log", "#REPLAY_TOPICS_log"].map((name) => unread(name, { info: shut, quotaMb: 0 })),
        ...["#CFGSYNC/OWNER/a/RTR/site/CFG", "#mqtt/away/1", "#DEAD_MSG_QUEUE", "#pq/1/00000"].map((name) =>
          unread(name),
        ),
      ],
      topicEndpoints: [queue("te", { info: { "reject-msg-to-sender-on-discard": "No" } })],
      replayLogs: [queue("log", { bytes: 2 ** 20, quotaMb: 1 })],
    });
    for (const role of ["active", "active", "standby", "standby"]) {
      rig.state.role = role;
      await rig.round();
      assert.deepEqual([raised(rig), rig.problems()], [[], []]);
    }
  });
}

test("a backlog in the broker's other queues is real, and so is a state that is not known", async (t) => {
  const real = ["#MSGVPN_REPLICATION_DATA_QUEUE", "#cluster:far", "#telemetry-traces"];
  const queues = [
    ...real.map((name) => unread(name)),
    queue("#mqtt/a/1", { info: { "ingress-config-status": "Sideways" } }),
  ];
  const rig = await startRig(t, { queues });
  await rig.round();
  assert.deepEqual(
    rig
      .alerts("QueueWithoutConsumers")
      .map((summary) => summary.split(" ")[1])
      .sort(),
    real,
  );
  assert.equal(rig.alerts("QueueClosed").length, 1);
});

const FAULTS = [
  ["VpnDown", { vpns: [vpn("default", { up: false })] }, /VPN default is down.*Synthetic fault/],
  ["LinkDown", { links: [link("bridge", "east", { up: false, reason: "Connect Timeout" })] }, /east.*Connect Timeout/],
  ["CertificateExpiring", { certificateEndsMs: [Date.UTC(2027, 0, 3)] }, /server/],
  ["HardwareFault", { hardware: { disk: "down" } }, /raid/],
  ["HardwareFault", { hardware: { powerModule: "Failed" } }, /power_supply/],
  ["HardwareFault", { hardware: { mateLink: "LOS" } }, /blade_mate_link/],
  ["ApplianceAlarm", { hardware: { alarms: ["Fan stopped"] } }, /Chassis 1\/3 Fan stopped/],
  ["InterfaceDown", { hardware: { members: 1 } }, /1\/6\/lag1/],
  ["ConfigOutOfSync", { vpns: [vpn("default", { table: "Blocked" })] }, /VPN default/],
];

test("each fault raises its own check and no other, with the broker's words", async (t) => {
  for (const [alert, state, words] of FAULTS) {
    const rig = await startRig(t, { platform: "appliance", role: "active", ...state });
    await rig.round();
    assert.deepEqual([...new Set(raised(rig))], [alert]);
    assert.match(rig.alerts(alert).join(), words);
    await rig.stop();
  }
});

test("a mate link without a module is no fault on an appliance that has no mate", async (t) => {
  const rig = await startRig(t, { platform: "appliance", hardware: { mateLink: "No SFP Module" } });
  await rig.round();
  assert.deepEqual(raised(rig), []);
});

test("a queue that refuses publishes is not resolved while its counters cannot be read", async (t) => {
  const queues = [queue("full")];
  const rig = await startRig(t, { queues });
  const stateAfter = async (minutes, refusalsAMinute) => {
    for (let minute = 0; minute < minutes; minute++) {
      queues[0].stats["spool-usage-exceeded"] = (queues[0].stats["spool-usage-exceeded"] ?? 0) + refusalsAMinute;
      await rig.round(MINUTE);
    }
    const { state, interrupted } = rig.gateway
      .status()
      .resources[0].checks.find(({ alert }) => alert === "QueueRefusing");
    return interrupted ? "unconfirmed" : state;
  };
  assert.equal(await stateAfter(7, 600), "firing");
  rig.state.intercept = ({ command, fields }) => (command === "queue" && "stats" in fields ? 500 : undefined);
  assert.equal(await stateAfter(12, 600), "unconfirmed");
  rig.state.intercept = undefined;
  assert.equal(await stateAfter(3, 600), "firing");
  assert.equal(await stateAfter(12, 0), "passing");
});

test("a queue is reported when it drops messages without telling the sender", async (t) => {
  const queues = [queue("silent", { info: { "reject-msg-to-sender-on-discard": "No" } }), queue("honest")];
  const rig = await startRig(t, { queues });
  for (let minute = 0; minute < 7; minute++) {
    for (const { stats } of queues) stats["spool-usage-exceeded"] = 600 * minute;
    await rig.round(MINUTE);
  }
  assert.deepEqual(rig.alerts("QueueDropsSilently"), [
    "Queue silent in VPN default drops 10 messages a second without telling the sender",
  ]);
});

async function startWithLog(t, state) {
  const file = join(temporaryDirectory(t), "event.log");
  writeFileSync(file, "");
  const rig = await startRig(t, state, { logs: { file } });
  await rig.round();
  let written = 0;
  const active = (points) =>
    points
      .find("broker.event.state")
      .flatMap(({ labels, value }) => (value ? (labels.subject ?? labels.client_username ?? labels.bridge ?? "") : []));
  /** Returns the subjects whose states hold once the lines have been read, before any poll can overrule them. */
  const log = (...lines) => {
    appendFileSync(file, lines.map((line) => `event: ${line.split("_")[0]}: ${line}\n`).join(""));
    written += lines.length;
    return eventually(async () => {
      const points = await rig.round(1);
      assert.equal(points.value("broker.log.lines"), written);
      return active(points).sort();
    });
  };
  return { rig, log, after: async (ms) => (await rig.round(ms), active(await rig.round()).sort()) };
}

test("one object's end does not end another's state", async (t) => {
  const { log } = await startWithLog(t, { platform: "appliance" });
  const pairs = [
    ["SYSTEM_CHASSIS_POWER_MODULE_%: - - Power Module # changed", "1", "2"],
    ["SYSTEM_CHASSIS_BLADE_%: - - Slot # Assured Delivery Blade", "1/3", "1/4"],
    ["SYSTEM_LINK_PATH_TO_DISK_ARRAY_%: - - Path #", "1:0:0:1", "1:0:1:1"],
    ["SYSTEM_ROUTING_CSPF_NBR_%: - - CSPF Neighbour # changed", "192.0.2.1:55555", "192.0.2.1:55003"],
    ["SYSTEM_CLUSTERING_LINK_%: - - Cluster mesh link to node '#' changed", "east", "west"],
    ["SYSTEM_NTP_SERVER_%: - - NTP server # changed.", "a.example.com", "192.0.2.2"],
    ["SYSTEM_SERVICE_LISTEN_PORT_%: - - Service SMF listen port #", "55555", "55443", "DISABLE", "ENABLE", "SMF "],
    ["VPN_BRIDGING_LINK_%: default - Message VPN (1) default Bridge # from v:far", "b1", "b2"],
    ["VPN_SOLCACHE_LOST_MSG_%: default - Cache Instance (0) # changed", "c1", "c2", "STATE", "STATE_CLEAR"],
    [
      "VPN_CLIENT_USERNAME_CONNECTIONS_%: default - Message VPN (1) default Client username # is",
      "u1",
      "u2",
      "HIGH",
      "HIGH_CLEAR",
    ],
  ];
  const lines = pairs.flatMap(([line, first, second, raise = "DOWN", end = "UP"]) =>
    [
      [raise, first],
      [raise, second],
      [end, second],
    ].map(([word, object]) => line.replace("%", word).replace("#", object)),
  );
  const vague = "SYSTEM_CHASSIS_BLADE_UP: - - A blade";
  assert.deepEqual(await log(...lines, vague), pairs.map(([, first, , , , prefix = ""]) => prefix + first).sort());
});

test("a state raises an alert until its line, a poll or a day ends it", async (t) => {
  const state = { platform: "appliance", hardware: { powerModule: "Failed" }, links: [link("bridge", "b")] };
  const { rig, log, after } = await startWithLog(t, state);
  await log(
    ...[1, 2].map((module) => `SYSTEM_CHASSIS_POWER_MODULE_DOWN: - - Power Module ${module} down`),
    "VPN_BRIDGING_LINK_DOWN: default - Message VPN (1) default Bridge b from v:far",
    "SYSTEM_DNS_NAME_SERVER_DOWN: - - Name server 192.0.2.53 is down",
  );
  assert.deepEqual(await after(MINUTE), ["192.0.2.53", "2"]);
  assert.match(rig.alerts("EventRaised").join(), /SYSTEM_DNS_NAME_SERVER_DOWN for 192.0.2.53/);
  assert.deepEqual(await after(25 * 60 * MINUTE), ["2"]);
});

test("an event that has no end raises an alert for a while", async (t) => {
  const { rig, log, after } = await startWithLog(t, {});
  for (let minute = 0; minute < 5; minute++) await rig.round(MINUTE);
  await log("SYSTEM_AD_MAX_INGRESS_FLOWS_EXCEEDED: - - text");
  await after(MINUTE);
  assert.deepEqual(rig.alerts("EventLogged"), ["The broker logged SYSTEM_AD_MAX_INGRESS_FLOWS_EXCEEDED"]);
  for (let minute = 0; minute < 6; minute++) await rig.round(MINUTE);
  assert.deepEqual(rig.alerts("EventLogged"), []);
});
