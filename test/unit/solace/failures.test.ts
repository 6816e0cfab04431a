import assert from "node:assert/strict";
import { test } from "node:test";
import { answer } from "../../../tools/simulators/solace/answer.js";
import { startRig } from "../../support/solace-rig.js";
import { envelope, queue, refusals, vpn } from "../../../tools/simulators/solace/simulator.js";

const queues = (count) => Array.from({ length: count }, (_, index) => queue(`q${index}`, { depth: 1 }));
const isDepthWalk = ({ command, fields }) => command === "queue" && "detail" in fields;
/** Leaves the role, the totals and the queues, which keeps a round short. */
const intervals = Object.fromEntries(
  [
    "vpns",
    "queue_stats",
    "queue_rates",
    "clients",
    "client_buffers",
    "spool_stats",
    "unmatched_topics",
    "platform",
  ].map((key) => [key, false]),
);

test("a walk that fails midway is a failed collection, never a shorter list", async (t) => {
  const rig = await startRig(t, { queues: queues(5) }, { page_size: 2, intervals });
  assert.equal((await rig.round()).find("broker.queue.depth").length, 5);
  const replies = [
    503,
    envelope(refusals.parse),
    envelope(refusals.permission),
    envelope(refusals.fail("message-spool operational status is not AD-ACTIVE", "fail", 2)),
    "<rpc-reply><rpc><show><queue><queues>",
    envelope('<execute-result code="ok"/>'),
  ];
  for (const reply of replies) {
    rig.state.intercept = (request) => (isDepthWalk(request) && "following" in request.fields ? reply : undefined);
    const points = await rig.round(1000);
    assert.deepEqual(rig.problems(), ["queues: WALK_INCOMPLETE"]);
    assert.deepEqual(
      points.all.filter(({ name }) => /^broker\.(queue\.depth|messages\.ready)$/.test(name)),
      [],
    );
    assert.equal(points.value("broker.up"), 1);
  }
});

test("paging drops repeats, and stops at a loop, at max_pages and at a cookie that is no show request", async (t) => {
  const rig = await startRig(t, { queues: queues(5) }, { page_size: 2, max_pages: 4, intervals });
  const rewrite = (from, to) => {
    rig.state.intercept = (request) =>
      isDepthWalk(request) ? answer(rig.state, request).replace(from, to) : undefined;
    return rig.round();
  };
  assert.equal((await rewrite("at:2", "at:1")).value("broker.messages.ready"), 5);
  await rewrite("at:4", "at:2");
  assert.match(rig.endpoint("queues").error.message, /leads back/);
  await rewrite(/<more-cookie>.*<\/more-cookie>/s, "<more-cookie><rpc><admin/></rpc></more-cookie>");
  assert.match(rig.endpoint("queues").error.message, /not a show request/);
  assert.ok(rig.solace.requests.every(({ command }) => command));
  rig.state.queues = queues(9);
  await rewrite("", "");
  assert.match(rig.endpoint("queues").error.message, /after page 4.*max_pages/);
});

test("failures that arrive as HTTP 200 give the broker's own words", async (t) => {
  const rig = await startRig(t, {}, { intervals });
  const cases = [
    [
      envelope(refusals.fail("The disk\nis on fire.", "invalid parameter", 11)),
      "SEMP_FAILED",
      /The disk is on fire\. \(invalid parameter, reason code 11\)/,
    ],
    [envelope(refusals.limit), "SEMP_REPLY_LIMIT", /response too big/],
    ["<html><body>Log in</body></html>", "SEMP_BAD_REPLY", /no rpc-reply/],
    [envelope("<rpc><show><queue/></show></rpc>"), "SEMP_BAD_REPLY", /no execute-result/],
  ];
  for (const [reply, code, words] of cases) {
    rig.state.intercept = (request) => (isDepthWalk(request) ? reply : undefined);
    await rig.round();
    assert.deepEqual(rig.problems(), [`queues: ${code}`]);
    assert.match(rig.endpoint("queues").error.message, words);
  }
});

test("a command that the platform lacks turns off that group alone, until the broker restarts", async (t) => {
  const rig = await startRig(t, { role: "active", lacks: ["config-sync"], queues: queues(1) }, { intervals });
  await rig.round();
  rig.state.uptimeSeconds += 15;
  assert.equal((await rig.round()).value("broker.queue.depth"), 1);
  assert.deepEqual(rig.problems(), ["config_sync: SEMP_UNSUPPORTED"]);
  assert.match(rig.endpoint("config_sync").warnings[0].message, /show config-sync.*schema validation error/);
  assert.equal(rig.asked("config-sync").length, 1);
  Object.assign(rig.state, { lacks: [], uptimeSeconds: 3 });
  assert.equal((await rig.round()).value("solace.config_sync.up"), 1);
});

for (const vhosts of [undefined, ["mine", "theirs"]]) {
  test(`an account limited to one VPN gets that one, and no node totals (vhosts: ${vhosts})`, async (t) => {
    const state = {
      role: "active",
      visibleVpns: ["mine"],
      vpns: [vpn("mine"), vpn("theirs")],
      queues: [queue("a", { vpn: "mine", depth: 3, rates: { ingress: 4 } }), queue("b", { vpn: "theirs", depth: 5 })],
    };
    const rig = await startRig(t, state, { vhosts });
    const points = await rig.round();
    assert.equal(points.value("broker.queue.depth", { "broker.role": "active" }), 3);
    assert.equal(points.value("solace.vpn.endpoints.message_rate", { direction: "ingress" }), vhosts && 4);
    assert.deepEqual([...points.find("broker.messages.ready"), ...points.find("solace.endpoints.message_rate")], []);
    assert.deepEqual(
      rig.problems().filter((problem) => !problem.endsWith("SEMP_PERMISSION")),
      [],
    );
    assert.match(rig.endpoint("totals").warnings[0].message, /show stats client.*insufficient/);
    if (vhosts) assert.match(rig.endpoint("queues").warnings[0].message, /message-vpn theirs/);
    rig.state.role = "standby";
    assert.equal((await rig.round()).value("broker.up", { "broker.role": "unknown" }), 1);
  });
}

test("a wrong password costs one login a round", async (t) => {
  const rig = await startRig(
    t,
    { login: { username: "monitor", password: "right" } },
    { username: "monitor", password: "hunter2" },
  );
  assert.equal((await rig.round()).value("broker.up"), 0);
  assert.equal(rig.endpoint("status").error.code, "LOGIN_REFUSED");
  assert.equal(rig.solace.requests.length, 1);
  assert.doesNotMatch(JSON.stringify([rig.logs, rig.gateway.status()]), /hunter2/);
  rig.state.login.password = "hunter2";
  assert.equal((await rig.round()).value("broker.up"), 1);
});
