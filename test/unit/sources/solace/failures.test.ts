import assert from "node:assert/strict";
import { test } from "node:test";
import { answer } from "../../../../tools/simulators/solace/answer.js";
import { startRig } from "../../../support/solace-rig.js";
import { envelope, queue, refusals } from "../../../../tools/simulators/solace/simulator.js";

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

test("a long listing, whose pages are parsed later, still posts only show requests and misses no damage", async (t) => {
  const rig = await startRig(t, { queues: queues(1300), lacks: ["v2"] }, { page_size: 600, intervals });
  const rewrite = (from, to) => {
    rig.state.intercept = (request) =>
      isDepthWalk(request) && !("following" in request.fields)
        ? answer(rig.state, request).replace(from, to)
        : undefined;
    return rig.round();
  };
  assert.equal((await rewrite("", "")).value("broker.messages.ready"), 1300);
  await rewrite(/<more-cookie>.*<\/more-cookie>/s, "<more-cookie><rpc><admin/></rpc></more-cookie>");
  assert.match(rig.endpoint("queues").error.message, /not a show request/);
  assert.ok(rig.solace.requests.every(({ command }) => command));
  assert.equal((await rewrite("</quota>", "</other>")).value("broker.messages.ready"), undefined);
  assert.match(rig.endpoint("queues").error.message, /closing tag mismatch/);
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
  const state = { role: "active", lacks: ["stats", "config-sync"], queues: queues(1) };
  const rig = await startRig(t, state, { intervals });
  await rig.round();
  rig.state.uptimeSeconds += 15;
  assert.equal((await rig.round()).value("broker.queue.depth"), 1);
  assert.deepEqual(rig.problems(), ["totals: SEMP_UNSUPPORTED"]);
  assert.match(rig.endpoint("totals").warnings[0].message, /show stats client.*schema validation error/);
  assert.deepEqual([rig.asked("stats").length, rig.asked("config-sync").length], [1, 1]);
  Object.assign(rig.state, { lacks: [], uptimeSeconds: 3 });
  const points = await rig.round();
  assert.deepEqual([points.value("solace.config_sync.up"), points.value("broker.connections")], [1, 0]);
});

test("a secret that the broker repeats is taken out, wherever it stands", async (t) => {
  const password = "s3cret&<word>";
  const sent = btoa(`monitor:${password}`);
  const echo = `${"x".repeat(390)} Basic ${sent} s3cret&amp;&lt;word&gt;`;
  const rig = await startRig(t, { queues: queues(60) }, { username: "monitor", password, page_size: 1000 });
  for (const words of [echo, echo.slice(390)]) {
    for (const inner of [
      refusals.fail(words, words, 11),
      `<limit-error>${words}</limit-error>`,
      `<parse-error>${words}</parse-error>`,
      `<permission-error>${words}</permission-error>`,
    ]) {
      rig.state.intercept = ({ command }) => (/queue|stats/.test(command) ? envelope(inner) : undefined);
      await rig.round(3_600_000);
      assert.notDeepEqual(rig.problems(), []);
      assert.doesNotMatch(JSON.stringify([rig.logs, rig.gateway.status()]), new RegExp(`s3cret|${sent.slice(0, 3)}`));
    }
  }
  assert.match(rig.endpoint("totals").warnings[0].message, /Basic \*\*\* \*\*\*/);
});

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
