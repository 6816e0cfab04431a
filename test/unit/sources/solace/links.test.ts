import assert from "node:assert/strict";
import { test } from "node:test";
import { link, vpn } from "../../../../tools/simulators/solace/simulator.js";
import { startRig } from "../../../support/solace-rig.js";

const DAY_MS = 86_400_000;
const KINDS = ["bridge", "dmr", "rdp", "kafkaSender", "kafkaReceiver"];
const byLink = (points, name = "broker.link.up") =>
  Object.fromEntries(points.find(name).map(({ labels, value }) => [`${labels.kind} ${labels.link}`, value]));

for (const refusesV1 of [false, true]) {
  test(`each kind of link is up, down, or off on purpose, through SEMP ${refusesV1 ? "v2" : "v1"}`, async (t) => {
    const links = KINDS.flatMap((kind) => [
      link(kind, `${kind}-up`),
      link(kind, `${kind}-down`, { up: false, reason: `${kind} refused` }),
      ...(kind === "dmr" && refusesV1 ? [] : [link(kind, `${kind}-off`, { enabled: false })]),
    ]);
    const sites = ["active", "standby"].flatMap((role) =>
      [true, false].map((up) => vpn(`${role}-${up ? "up" : "down"}`, { replication: { role, up } })),
    );
    const rig = await startRig(t, { links, vpns: [vpn("default"), ...sites], refusesV1 }, { page_size: 2 });
    const points = await rig.round();
    const expected = [
      ...links.filter(({ enabled }) => enabled).map(({ kind, name }) => `${kind.replace(/[SR].*/, "")} ${name}`),
      ...sites.map(({ name }) => `replication ${name}`),
    ];
    assert.deepEqual(byLink(points), Object.fromEntries(expected.map((key) => [key, Number(key.endsWith("-up"))])));
    assert.equal(points.value("solace.link.enabled", { link: "bridge-off" }), 0);
    assert.deepEqual(
      points
        .find("solace.vpn.up")
        .map(({ labels }) => labels.vhost)
        .sort(),
      ["active-down", "active-up", "default"],
    );
    for (const kind of KINDS) assert.match(rig.reason(`${kind}-down`), new RegExp(`${kind} refused`));
    assert.equal(rig.reason("standby-down"), "the local bridge is down");
    assert.deepEqual(rig.problems(), refusesV1 ? ["status: SEMP_PERMISSION"] : []);
  });
}

test("a bridge is judged by its state, and an unknown one is not healthy", async (t) => {
  const bridge = (name, inbound, reason, more) =>
    link("bridge", name, {
      fields: { "inbound-operational-state": inbound, "inbound-operational-failure-reason": reason, ...more },
    });
  const links = [
    bridge("one-way", "NotApplicable"),
    bridge("new", "Readying"),
    bridge("mute", undefined),
    bridge("broken", "Shutdown", "SMF service is disabled"),
    bridge("meant", "Shutdown", "Replication standby"),
    bridge("#bridge/far-end", "NotApplicable", "", { "admin-state": "-" }),
    bridge("pair", "Ready-InSync", "", { redundancy: "primary", surprise: { deep: 1 } }),
    bridge("pair", "NotReady-Connecting", "", { redundancy: "backup" }),
    link("dmr", "#ACTIVE", { up: false }),
  ];
  const rig = await startRig(t, { links });
  const expected = { "bridge one-way": 1, "bridge new": 0, "bridge mute": 0, "bridge broken": 0, "bridge pair": 0 };
  assert.deepEqual(byLink(await rig.round()), expected);
  assert.equal(rig.reason("broken"), "Shutdown: SMF service is disabled");
  rig.state.role = "standby";
  assert.deepEqual(byLink(await rig.round()), {});
});

test("names repeat across VPNs, each with its own state and traffic", async (t) => {
  const links = [
    link("bridge", "b", { vpn: "east", received: 5, egressDiscards: { "transmit-congestion": 2 } }),
    link("bridge", "b", { vpn: "west", up: false, received: 7 }),
    link("rdp", "b", { vpn: "east", sent: 11 }),
    link("kafkaSender", "b", { vpn: "east", sent: 13 }),
    link("kafkaReceiver", "b", { vpn: "east", received: 17, up: false }),
  ];
  const vpns = [vpn("east", { replication: { role: "active", up: true, messages: 19 } }), vpn("west")];
  const points = await (await startRig(t, { links, vpns })).round();
  const value = (name, kind, vhost, more) => points.value(name, { kind, vhost, ...more });
  const [ingress, egress] = [{ direction: "ingress" }, { direction: "egress" }];
  assert.deepEqual(
    [
      ...["east", "west"].map((vhost) => value("broker.link.up", "bridge", vhost)),
      value("broker.link.up", "kafka", "east"),
      ...["east", "west"].map((vhost) => value("solace.link.messages", "bridge", vhost, ingress)),
      value("solace.link.discards", "bridge", "east", { reason: "transmit_congestion" }),
      value("solace.link.peer.up", "bridge", "west", { peer: "far@v:far" }),
      value("solace.rdp.outcomes", "rdp", "east", { outcome: "success" }),
      value("solace.rest_consumer.requests", "rdp", "east", { subject: "hook" }),
      ...[egress, ingress].map((way) => value("solace.link.messages", "kafka", "east", way)),
      value("solace.link.messages", "replication", "east", egress),
      points.value("solace.replication.messages", { operation: "queued_async" }),
    ],
    [1, 0, 0, 5, 7, 2, 0, 11, 11, 13, 17, 19, 5],
  );
});

test("a DMR link has the traffic of its channels, for which no other client is listed", async (t) => {
  const links = [
    link("dmr", "north", { vpn: "east", received: 5, sent: 3, egressDiscards: { "transmit-congestion": 2 } }),
    link("dmr", "south", { vpn: "west", received: 7, sent: 11 }),
    link("dmr", "lost", { vpn: "west", up: false, received: 13 }),
  ];
  const settings = { page_size: 2, intervals: { clients: false, client_buffers: false } };
  const rig = await startRig(t, { links, vpns: [vpn("east"), vpn("west")] }, settings);
  const points = await rig.round();
  assert.deepEqual(
    points
      .find("solace.link.messages", { kind: "dmr" })
      .map(({ labels, value }) => `${labels.link} ${labels.vhost} ${labels.direction} ${value}`)
      .sort(),
    ["north east egress 3", "north east ingress 5", "south west egress 11", "south west ingress 7"],
  );
  assert.equal(points.value("solace.link.discards", { link: "north", reason: "transmit_congestion" }), 2);
  assert.deepEqual(
    rig.solace.requests.filter(({ command }) => command === "client").map(({ fields }) => fields.name),
    ["#bridge/remote/#cluster:*"],
  );
  assert.deepEqual(rig.problems(), []);
});

test("a link that is up without all its parts is degraded, not down", async (t) => {
  const links = [
    ...KINDS.map((kind) => link(kind, kind, { whole: false })),
    link("bridge", "#CFGSYNC_REPLICATION_BRIDGE", { whole: false }),
  ];
  const vpns = [vpn("default", { replication: { role: "active", up: true, eligible: false } })];
  const rig = await startRig(t, { links, vpns });
  await rig.round();
  assert.deepEqual(rig.alerts("LinkDown"), []);
  assert.deepEqual(
    rig
      .alerts("LinkDegraded")
      .map((summary) => summary.split(" ").at(-1))
      .sort(),
    ["bindings", "bindings", "channels", "consumers", "queue", "sync"],
  );
});

test("a certificate counts down to the first end in its chain", async (t) => {
  const rig = await startRig(t);
  const inDays = (days) => rig.clock.now() + 15_000 + days * DAY_MS;
  rig.state.certificateEndsMs = [inDays(300), inDays(2), inDays(900)];
  rig.state.links = [link("bridge", "b", { certificateEndMs: inDays(-1) }), link("bridge", "plain")];
  const found = (await rig.round(15_000)).find("broker.certificate.remaining");
  assert.deepEqual(
    found.map(({ labels, value }) => [labels.listener, value / 86_400]),
    [
      ["server", 2],
      ["bridge/default/b", -1],
    ],
  );
});

for (const lacks of [[], ["bridge", "cluster", "replication", "replay-log", "ssl", "kafka"], ["v2"]]) {
  test(`features that are unused or lacking (${lacks}) are no problem, and are seldom asked about`, async (t) => {
    const rig = await startRig(t, { lacks });
    await rig.round();
    rig.solace.requests.length = 0;
    assert.equal((await rig.round()).value("solace.config_sync.enabled"), 0);
    const features = /bridge|cluster|replication|replay|ssl|kafka|rest|config-sync|msgVpns/;
    assert.deepEqual(
      rig.solace.requests.filter(({ body }) => features.test(body)),
      [],
    );
    assert.deepEqual(rig.problems(), []);
    rig.state.links = [link("rdp", "new")];
    assert.equal((await rig.round(300_000)).value("broker.link.up"), 1);
  });
}
