import assert from "node:assert/strict";
import { test } from "node:test";
import { audit, mergeReports } from "../../../src/audit/audit.js";
import { fakeClock } from "../../../tools/rig/basics.js";
import { binding, fakeBroker, figuresOf, queue } from "../alerting/changes/brokers.js";

const DAY = 86_400;
const BOUNDED = { maxLength: 10, overflow: "reject-publish" };
const exchange = (name, type = "direct", fields = {}) => ({ vhost: "/", name, type, ...fields });
const teamOf = ({ queue: name }) => (name?.startsWith("pay") ? "payments" : undefined);

async function auditOf(lists, fields = {}, options = {}) {
  const broker = Object.assign(fakeBroker(fakeClock(), "mq-1", options), fields);
  broker.list(lists);
  const report = await audit({ brokers: [broker], idleMs: 7 * DAY * 1000, nowMs: fakeClock().now(), teamOf });
  return {
    ...report,
    found: report.findings.map(({ finding, labels }) => `${finding} ${labels.queue ?? labels.exchange ?? ""}`.trim()),
  };
}

test("a queue is unused only if it was seen idle for long enough, and the report says how long it has observed", async () => {
  const idle = (days, fields) => ({ idleTime: days * DAY, observedTime: 9 * DAY, ...fields });
  const figures = [
    figuresOf("unused", idle(8, { depth: 12 })),
    figuresOf("recent", idle(6)),
    figuresOf("unknown", idle(NaN)),
    figuresOf("dead", idle(8, { usage: "dead-letter" })),
  ];
  const { findings, observed, notes } = await auditOf({}, { figures });
  assert.deepEqual(
    findings.map(({ text }) => text),
    ["Queue unused has had no messages in or out and no consumer for 8 d, of 9 d observed, and holds 12 messages"],
  );
  assert.deepEqual(observed, [{ broker: "mq-1", observedMs: 9 * DAY * 1000 }]);
  assert.match(notes[0], /queues of mq-1 have not been listed/);
  assert.match((await auditOf({}, { figures, isUp: false })).notes[0], /does not answer/);
});

test("findings are grouped by team and ordered by risk", async () => {
  const queues = [
    queue("plain"),
    queue("filling"),
    queue("pay.drops", { maxLength: 5 }),
    queue("pay.stream", { type: "stream" }),
    queue("retries", BOUNDED),
    queue("solace", { maxBytes: 5, rejectsToSender: false }),
    ...[
      queue("good", BOUNDED),
      queue("ttl", { messageTtlMs: 1 }),
      queue("reply", { temporary: true }),
      queue("excluded"),
    ],
  ];
  const figures = [figuresOf("filling", { growthRate: 1 }), figuresOf("retries", { rate: () => 1 })];
  assert.deepEqual((await auditOf({ queues }, { figures, diskFloor: 5e7 })).found, [
    "UnboundedQueue pay.stream",
    "SilentDiscard pay.drops",
    "UnboundedQueue filling",
    "LowDiskLimit",
    "NoDeliveryLimit retries",
    "SilentDiscard solace",
    "UnboundedQueue plain",
  ]);
});

test("LavinMQ's disk limit is not audited while the gateway only assumes it", async () => {
  assert.deepEqual((await auditOf({}, { diskFloor: 2e7 }, { type: "lavinmq" })).found, []);
});

test("dead letters lead nowhere only if the lists show that no queue gets them", async () => {
  const to = (name, deadLetterExchange, deadLetterRoutingKey) =>
    queue(name, { ...BOUNDED, deadLetterExchange, deadLetterRoutingKey });
  const queues = [
    ...[to("missing", "none"), to("unbound", "empty"), to("wrong key", "dlx", "b"), to("no queue", "", "none")],
    queue("no dmq", { ...BOUNDED, deadLetterQueue: "#DEAD_MSG_QUEUE" }),
    ...[
      to("right key", "dlx", "a"),
      to("own key", "dlx"),
      to("default", "", "missing"),
      to("alternate", "spare"),
      to("policy", "governed"),
    ],
  ];
  const exchanges = [
    exchange(""),
    exchange("amq.topic"),
    exchange("empty"),
    exchange("dlx"),
    exchange("spare", "direct", { alternateExchange: "dlx" }),
    exchange("governed", "direct", { hasUnknownPolicy: true }),
  ];
  const lost = (...names) => names.map((name) => `MissingDeadLetterTarget ${name}`);
  assert.deepEqual((await auditOf({ queues, exchanges, bindings: [binding("dlx", "missing", "a")] })).found, [
    ...lost("missing", "unbound", "wrong key", "no queue", "no dmq"),
    "UnboundExchange empty",
  ]);
  const hidden = { items: [], hiddenVhosts: new Set(["/"]) };
  assert.deepEqual((await auditOf({ queues, exchanges: hidden, bindings: hidden })).found, lost("no queue", "no dmq"));
});

test("a prefetch that is unknown, or that does not apply, is not unlimited", async () => {
  const consumer = (name, fields) => ({ vhost: "/", queue: name, acknowledges: true, prefetch: 10, ...fields });
  const consumers = [
    ...[consumer("greedy", { prefetch: Infinity, user: "app" }), consumer("greedy", { prefetch: Infinity })],
    ...[consumer("auto", { prefetch: Infinity, acknowledges: false }), consumer("unknown", { prefetch: undefined })],
    consumer("both", { connectionPublishes: true }),
  ];
  const { found, findings } = await auditOf({ consumers });
  assert.deepEqual(found, ["UnlimitedPrefetch greedy", "SharedConnection both"]);
  assert.match(findings[0].text, /^2 consumers of queue greedy \(such as user app\) have no prefetch limit/);
});

test("leaders are uneven when one node has far more than its share", async () => {
  const members = ["a", "b", "c"];
  const led = (leaders) => [...leaders].map((leader, index) => queue(`q${index}`, BOUNDED, { leader, members }));
  const inCluster = { cluster: "orders", role: "peer" };
  assert.deepEqual((await auditOf({ queues: led("aaabbcc") }, {}, inCluster)).found, []);
  const queues = [...led("aaaaab"), queue("lone", BOUNDED, { leader: "a", members: ["a"] })];
  assert.deepEqual((await auditOf({ queues }, {}, inCluster)).found, ["UnreplicatedQueue lone", "UnevenLeaders"]);
});

test("a long list is cut for each team and counted, and peers' equal findings are listed once", async () => {
  const report = await auditOf({
    queues: [...Array.from({ length: 1000 }, (_, index) => queue(`q${index}`)), queue("pay")],
  });
  assert.deepEqual(
    [report.found[0], report.found.length, report.findings.at(-1).omitted],
    ["UnboundedQueue pay", 201, 800],
  );
  assert.deepEqual(mergeReports([report, report], 1).findings, report.findings);
});
