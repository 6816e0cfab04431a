/** Accounts without global access, as on Solace Cloud. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { client, queue, vpn } from "../../../../tools/simulators/solace/simulator.js";
import { startRig } from "../../../support/solace-rig.js";

const MINE = "mi#ne/1";
const estate = () => ({
  role: "active",
  visibleVpns: [MINE],
  vpns: [vpn(MINE, { received: 6 }), vpn("theirs")],
  queues: [
    queue("a/#", {
      vpn: MINE,
      depth: 3,
      unacked: 1,
      spooled: 900,
      bytes: 2 ** 20,
      quotaMb: 4,
      consumers: 0,
      rates: { ingress: 4 },
    }),
    ...["b", "c"].map((name) => queue(name, { vpn: MINE })),
    queue("far", { vpn: "theirs", depth: 5 }),
  ],
  topicEndpoints: [queue("te", { vpn: MINE, depth: 8, consumers: 2, info: { "egress-config-status": "Down" } })],
  clients: [client("c", { vpn: MINE, slow: true })],
});

const WAYS = {
  "v1 alone": { lacks: ["v2"] },
  "v1 and v2": {},
  "v2, where v1 is refused": { refusesV1: true },
  "v2, where v1 is forbidden": { intercept: ({ command }) => (command === "v2" ? undefined : 403) },
};

for (const [way, state] of Object.entries(WAYS)) {
  test(`an account gets its own VPN through ${way}, and is told once what it cannot see`, async (t) => {
    const rig = await startRig(t, { ...estate(), ...state }, { page_size: 2 });
    const points = await rig.round();
    const a = { queue: "a/#", vhost: MINE, "broker.role": "active" };
    assert.deepEqual(
      [
        ...["depth", "messages.ready", "consumers", "messages.published"].map((name) =>
          points.value(`broker.queue.${name}`, a),
        ),
        points.value("broker.limit.utilization", { ...a, limit: "queue_spool" }),
        points.value("broker.limit.threshold", { queue: "te", limit: "queue_spool", level: "set" }),
        points.value("solace.queue.message_rate", { ...a, direction: "ingress" }),
        points.value("broker.queue.consumers", { queue: "te" }),
        points.value("broker.queue.unhealthy", { queue: "te", state: "paused" }),
        points.value("solace.vpn.up"),
        points.value("solace.vpn.spool.messages"),
        points.value("solace.vpn.clients.messages", { direction: "ingress" }),
        points.value("solace.client.slow"),
        points.find("broker.queue.depth").length,
      ],
      [3, 2, 0, 900, 0.25, 0.8, 4, 2, 1, 1, 11, 6, 1, 4],
    );
    assert.deepEqual([...points.find("broker.messages.ready"), ...points.find("solace.endpoints.message_rate")], []);
    assert.deepEqual(rig.problems(), ["status: SEMP_PERMISSION"]);
    assert.equal(rig.logs.filter(({ code }) => code === "SEMP_PERMISSION").length, 1);
    assert.deepEqual(rig.asked("stats"), []);
    rig.state.role = "standby";
    assert.equal((await rig.round()).value("broker.up", { "broker.role": "unknown" }), 1);
  });
}

test("a VPN under `vhosts` that the account may not read is named, as is what only v1 has", async (t) => {
  const rig = await startRig(t, { ...estate(), refusesV1: true }, { vhosts: [MINE, "theirs"] });
  await rig.round();
  assert.equal((await rig.round()).value("broker.queue.depth", { queue: "a/#" }), 3);
  assert.deepEqual(rig.problems(), ["status: SEMP_PERMISSION"]);
  assert.match(rig.endpoint("status").warnings[0].message, /VPN theirs.*stats queues/);
  assert.deepEqual([...rig.asked("client"), ...rig.asked("bridge")], []);
});

test("without v2, the broker's own refusal names that VPN", async (t) => {
  const rig = await startRig(t, { ...estate(), lacks: ["v2"] }, { vhosts: [MINE, "theirs"] });
  const points = await rig.round();
  assert.equal(points.value("solace.vpn.endpoints.message_rate", { direction: "ingress" }), 4);
  assert.match(rig.endpoint("queues").warnings[0].message, /message-vpn theirs/);
});

test("an account that may read nothing is a refused login", async (t) => {
  const rig = await startRig(t, { intercept: () => 403 });
  assert.equal((await rig.round()).value("broker.up"), 0);
  assert.equal(rig.endpoint("status").error.code, "LOGIN_REFUSED");
});

test("a v2 listing that fails midway is a failed collection", async (t) => {
  const intercept = ({ body }) => (/\/queues.*cursor/.test(body) ? "<html>" : undefined);
  const rig = await startRig(t, { ...estate(), refusesV1: true, intercept }, { page_size: 2 });
  assert.deepEqual((await rig.round()).find("broker.queue.depth"), []);
  assert.equal(rig.endpoint("queues").error.code, "WALK_INCOMPLETE");
});

test("through v2, queues take turns at having their consumers counted", async (t) => {
  const queues = Array.from({ length: 25 }, (_, index) =>
    queue(`q${index}`, { depth: 100 - index, consumers: Number(index < 24) }),
  );
  const rig = await startRig(t, { queues, refusesV1: true });
  const counted = async () => (await rig.round()).find("broker.queue.consumers").length;
  assert.deepEqual([await counted(), await counted(), await counted()], [10, 20, 25]);
  assert.match(rig.alerts("QueueWithoutConsumers").join(), /q24/);
  assert.equal(rig.asked("v2").filter(({ body }) => body.includes("txFlows")).length, 30);
});

test("a proxy that passes only v1 costs only what v2 alone has, and says so", async (t) => {
  for (const status of [403, 502]) {
    const intercept = ({ command }) => (command === "v2" ? status : undefined);
    const limited = await startRig(t, { ...estate(), intercept });
    assert.equal((await limited.round()).find("broker.queue.depth").length, 4);
    const global = await startRig(t, { intercept });
    await global.round();
    assert.deepEqual(global.problems(), [`kafka: SEMP_${status === 403 ? "PERMISSION" : "FAILED"}`]);
  }
});
