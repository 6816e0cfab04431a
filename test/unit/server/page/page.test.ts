/** The parts of the status page that need no browser. test/integration/page.test.ts drives the rest in Chromium. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { incidentLink, queueLink, silenceLink } from "../../../../src/model/page-links.js";
import { flowGraph } from "../../../../src/server/page/flow-graph.js";
import { problemsOf, tallyOf } from "../../../../src/server/page/problems.js";
import { queueSummary } from "../../../../src/server/page/queue-summary.js";
import { resourcesOf } from "../../../../src/server/page/resources.js";
import { parseRoute } from "../../../../src/server/page/route.js";
import { seeded } from "../../../../tools/rig/basics.js";

const QUEUE = { broker: "rabbitmq/a", node: "a", vhost: "/", name: "orders", depth: 0, rates: {} };
const BACKLOG = { ...QUEUE, depth: 1000, ready: 990, unacked: 10, consumers: 1, waitSeconds: 250 };
const LIMITS = { refusesWhenFull: false, deadLetterTarget: "none" };

test("a link to a queue, an incident or a silence leads back to exactly its names", () => {
  const random = seeded(5);
  for (let count = 0; count < 200; count++) {
    const [vhost, name] = [0, 1].map(() => `x${random.text([..."#?&=%+/ \né😀"], 6)}`);
    const hashOf = (link) => new URL(link).hash;
    const route = parseRoute(hashOf(queueLink("https://mq.example/scope", { vhost, name, cluster: "c", broker: "b" })));
    assert.deepEqual(route, { view: "queue", parameters: { vhost, name, cluster: "c" } });
    assert.equal(JSON.parse(parseRoute(hashOf(silenceLink("http://a/", { name }))).parameters.filter).name, name);
  }
  assert.equal(incidentLink("https://mq.example/scope", "x-1"), "https://mq.example/scope/#incident?id=x-1");
});

test("the addresses of sections, and those that version 0.1 gave out, open the right view", () => {
  assert.deepEqual(parseRoute(""), { view: "overview", parameters: {} });
  assert.deepEqual(parseRoute("#sources"), { view: "gateway", parameters: {}, section: "sources" });
  assert.deepEqual(parseRoute("#incident=x-1"), { view: "incident", parameters: { id: "x-1" } });
  assert.deepEqual(parseRoute("#source=lavinmq%2Fa"), { view: "broker", parameters: { key: "lavinmq/a" } });
  assert.deepEqual(parseRoute("#source=lavinmq%2Fa&vhost=%2F&queue=jobs").parameters, {
    vhost: "/",
    name: "jobs",
    type: undefined,
    broker: "lavinmq/a",
  });
});

test("a queue's sentence states what is known of it, and nothing else", () => {
  const cases = [
    [
      { ...BACKLOG, arrivalRate: 6, consumeRate: 2, growthRate: 4, fillSeconds: 1510 },
      "Messages wait 4 min and rising: 6 arrive a second and 2 are consumed. Full in 25 min.",
    ],
    [
      { ...BACKLOG, arrivalRate: 1, consumeRate: 11, growthRate: -10, drainSeconds: 100 },
      "Messages wait 4 min, and the backlog is shrinking: 1 arrives a second and 11 are consumed. Empty in 100 s.",
    ],
    [
      { ...BACKLOG, arrivalRate: 100, consumeRate: 99, growthRate: 1 },
      "Messages wait 4 min: 100 arrive a second and 99 are consumed.",
    ],
    [
      { ...BACKLOG, consumers: 0, arrivalRate: 0.1, consumeRate: 0, growthRate: 0.1 },
      "Messages wait 4 min and rising: 6 arrive a minute and there is no consumer.",
    ],
    [
      { ...BACKLOG, arrivalRate: 0, consumeRate: 0, growthRate: 0, state: "paused" },
      "The queue is paused, so it delivers nothing. Messages wait 4 min and rising: nothing arrives and nothing is consumed.",
    ],
    [
      { ...BACKLOG, waitSeconds: 0.2, arrivalRate: 500, consumeRate: 501, growthRate: -1 },
      "The queue keeps up: 500 arrive a second and 501 are consumed.",
    ],
    [{ ...BACKLOG, waitSeconds: undefined }, "The queue holds 1,000 messages."],
    [
      { ...BACKLOG, waitSeconds: undefined, growthRate: 3, consumeRate: 2 },
      "The queue holds 1,000 messages and is growing: 2 are consumed a second.",
    ],
    [
      { ...QUEUE, depth: 7, ready: 0, unacked: 7, consumeRate: 0 },
      "Consumers hold 7 messages unacknowledged, and no other is waiting: nothing is consumed.",
    ],
    [
      { ...BACKLOG, limits: { ...LIMITS, maxLength: 990 }, rates: { refused: 3 } },
      "Messages wait 4 min. It is full, at its limit of 990. It refuses 3 a second.",
    ],
    [
      { ...BACKLOG, usage: "delay", rates: { expired: 3 } },
      "Messages wait 4 min. This is a delay queue, whose messages are meant to wait for their TTL.",
    ],
    [
      { ...BACKLOG, staleSinceMs: 1 },
      "The current state is not known. The queue held 1,000 messages when it was last seen.",
    ],
    [{ ...QUEUE, arrivalRate: 0, consumeRate: 0 }, "The queue is empty: nothing arrives and nothing is consumed."],
    [{ ...BACKLOG, mayHaveWaitedLonger: true }, "Messages wait at least 4 min."],
    [{ ...BACKLOG, waitSeconds: 0, consumeRate: 2 }, "The queue holds 1,000 messages: 2 are consumed a second."],
    [
      { ...BACKLOG, waitSeconds: 6, consumeRate: 0, growthRate: 0, rates: { overflowed: 6 } },
      "Messages wait at least 6 s: nothing is consumed. Its length limit pushes out 6 a second.",
    ],
    [
      { ...BACKLOG, waitSeconds: 0, arrivalRate: 775, consumeRate: 770, growthRate: 5, fillSeconds: 700_000 },
      "The queue keeps up: 775 arrive a second and 770 are consumed.",
    ],
    [QUEUE, "The queue is empty."],
  ];
  for (const [queue, expected] of cases) assert.equal(queueSummary(queue), expected);
});

/** Each arrow as "from > to rate", by the titles of its boxes. */
function arrowsOf({ boxes, arrows }) {
  const title = (id) => boxes.find((box) => box.id === id).title;
  return arrows.map(({ from, to, rate, reason }) =>
    [title(from), ">", title(to), reason, rate].filter((part) => part !== undefined).join(" "),
  );
}

test("the flow leads from publishers through exchanges to consumers, and adds up those that do not fit", () => {
  const clients = {
    publishers: [
      { name: "shop", publish_rate: 5, exchanges: ["events"] },
      { name: "admin", publish_rate: 3, exchanges: ["", "events"] },
    ],
    exchanges: [
      { name: "events", publish_rate: 6 },
      { name: "", publish_rate: 2 },
    ],
    consumers: [0, 1, 2, 3].map((ack_rate) => ({
      name: `w${ack_rate}`,
      unacked: 10,
      prefetch: 10,
      ack_rate,
      isCulprit: ack_rate === 0,
    })),
  };
  const queue = {
    ...BACKLOG,
    rates: { expired: 1.5, deadLettered: 1.5, refused: 4 },
    limits: { ...LIMITS, deadLetterTarget: "present" },
    setup: { bindings: [], deadLetterQueues: ["orders.dead"] },
  };
  const graph = flowGraph(queue, clients, 3);
  assert.deepEqual(arrowsOf(graph), [
    "events > orders 6",
    "default > orders 2",
    "shop > events 5",
    "admin > events",
    "admin > default",
    "orders > w0 0",
    "orders > w1 1",
    "orders > 2 other consumers 5",
    "orders > orders.dead expired 1.5",
    "orders > Refused refused 4",
  ]);
  assert.deepEqual(
    graph.boxes.filter(({ isCulprit }) => isCulprit).map(({ title }) => title),
    ["w0"],
  );
  assert.equal(parseRoute(graph.boxes.find(({ href }) => href).href).parameters.name, "orders.dead");
});

test("without clients the flow has the queue's own rates, and a rate that is unknown is not drawn as 0", () => {
  const dropping = { ...BACKLOG, consumers: 0, consumeRate: 0, limits: LIMITS, rates: { overflowed: 2 } };
  assert.deepEqual(arrowsOf(flowGraph(dropping, undefined, 4)), [
    "Publishers > orders",
    "orders > No consumer 0",
    "orders > Dropped over the limit 2",
  ]);
});

test("alerts are counted by cause: inhibited ones go under it, and a fluctuating trend is not counted", () => {
  const alert = (name, more) => ({
    alert: name,
    severity: "warning",
    state: "firing",
    labels: {},
    sinceMs: 1,
    ...more,
  });
  const broker = (node, checks, endpoints = []) => ({
    kind: "rabbitmq",
    key: node,
    node,
    role: "peer",
    cluster: "c",
    checks,
    endpoints,
  });
  const refused = [{ name: "metrics", error: { code: "CONNECTION_REFUSED", message: "refused" }, warnings: [] }];
  const status = {
    resources: [
      broker("a", [alert("BrokerDown", { severity: "critical" })], refused),
      broker("b", [
        alert("PeerUnreachable", { inhibitedBy: "BrokerDown" }),
        alert("Partition"),
        alert("DiskWillFill", { state: "pending", fluctuates: true }),
      ]),
      broker("c", [alert("Partition"), alert("QueueStuck", { silencedBy: ["id"] })]),
    ],
    clusterWide: ["Partition"],
    ...{ peers: [], exporters: [], notifiers: [] },
  };
  const cards = problemsOf(status, resourcesOf(status));
  assert.deepEqual(
    cards.map(({ level, title, where, effects }) => [level, title, where.join(), ...effects.map(({ title }) => title)]),
    [
      ["critical", "BrokerDown", "a", "PeerUnreachable", "Cannot collect metrics"],
      ["warning", "Partition", "b,c"],
      ["silenced", "QueueStuck", "c"],
      ["watching", "DiskWillFill", "b"],
    ],
  );
  assert.deepEqual(tallyOf(cards), { level: "critical", text: "1 critical, 1 warning, 1 silenced" });
  assert.equal(tallyOf(cards.slice(3)), undefined);
});
