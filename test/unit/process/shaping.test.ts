import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { explain } from "../../../src/cli/explain.js";
import { broker } from "../../../src/catalog/broker.js";
import { fixture, seeded, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { startGateway } from "../../support/gateway.js";
import { lines, startScrape } from "../../support/scrape.js";

const dropLabel = (regex) => ({ action: "labeldrop", regex });
const counters = (values) =>
  `# TYPE c_total counter\n${Object.entries(values)
    .map(([queue, value]) => `c_total{queue="${queue}"} ${value}\n`)
    .join("")}`;
const HISTOGRAM = (id, scale) =>
  `h_bucket{id="${id}",le="1"} ${scale}\nh_bucket{id="${id}",le="+Inf"} ${3 * scale}\nh_sum{id="${id}"} ${5 * scale}\nh_count{id="${id}"} ${3 * scale}\n`;
const shown = (page, prefix) =>
  page
    .split("\n")
    .filter((line) => line.startsWith(prefix))
    .map((line) => line.replace(/,?job="app",instance="[^"]*"/, "").replace("{,", "{"));

/** A LavinMQ whose queues are `name: ready`, all in the vhost `production`. */
async function startBroker(t, settings, own = {}) {
  const node = { queues: {}, metrics: fixture("lavinmq/standalone/metrics.prom") };
  const family = (name, valueOf) =>
    `# TYPE lavinmq_detailed_${name} gauge\n${Object.entries(node.queues)
      .map(([queue, ready]) => `lavinmq_detailed_${name}{queue="${queue}", vhost="production"} ${valueOf(ready)}\n`)
      .join("")}`;
  const url = await serve(t, ({ url }, response) => {
    if (!url.includes("detailed")) return void response.end(node.metrics);
    response.end(
      family("queue_messages_ready", (ready) => ready) +
        family("queue_messages_unacked", () => 0) +
        family("queue_messages", (ready) => ready),
    );
  });
  const brokers = [{ type: "lavinmq", url, node: "mq-1", families: ["queue_coarse_metrics"], ...own }];
  return { node, ...(await startGateway(t, { brokers, ...settings })) };
}

test("rules drop, rename and label series, alike on /metrics and in OTLP", async (t) => {
  const { scrape, page } = await startScrape(t, {
    relabel: [
      { source_labels: ["__name__"], regex: "gone_.*", action: "drop" },
      { source_labels: ["queue"], regex: "(?P<app>[a-z]+)\\..*", target_label: "app", replacement: "${app}-${1}" },
      { source_labels: ["job", "__name__"], regex: "app;old", target_label: "__name__", replacement: "new" },
      { source_labels: ["queue"], target_label: "__tmp" },
    ],
  });
  const expected = ['a{app="pay-pay",queue="pay.in"} 2', "new 3"];
  assert.deepEqual(lines(await scrape('gone_a 1\na{queue="pay.in"} 2\nold 3\n')), expected);
  assert.deepEqual(shown(await page(), "a{"), [expected[0]]);
  assert.deepEqual(lines(await scrape("gone_a 1\nold 4\n")), ['a{app="pay-pay",queue="pay.in"} ended', "new 4"]);
  assert.doesNotMatch(await page(), /gone_a|^old/m);
});

test("a source's rules run first, see the spelling of /metrics, and leave the checks their data", async (t) => {
  const { node, round, gateway } = await startBroker(
    t,
    { relabel: [{ source_labels: ["app"], regex: "tmp", action: "drop" }, dropLabel("broker_node")] },
    {
      labels: { "cost.center": "7" },
      relabel: [{ source_labels: ["broker_role", "queue"], regex: "standalone;(\\w+)\\..*", target_label: "app" }],
    },
  );
  node.queues = { "pay.in": 5, "tmp.1": 7 };
  const depths = (await round()).find("broker.queue.depth");
  assert.deepEqual(
    depths.map(({ labels }) => labels),
    [{ vhost: "production", queue: "pay.in", app: "pay", "broker.role": "standalone", "cost.center": "7" }],
  );
  assert.equal(depths[0].metric.unit, "{message}");
  assert.equal(gateway.targets[0].runner.resource.total(broker.queueDepth), 12);
});

test("the first owner that matches names the team, and a configured team stays on the rest", async (t) => {
  const owners = [
    { team: "staging", vhosts: ["staging"] },
    { team: "payments", queues: ["pay.*"] },
    { team: "late", queues: ["pay.in"] },
  ];
  const { node, round, page } = await startBroker(t, { labels: { team: "platform" }, owners });
  node.queues = { "pay.in": 1, payout: 2 };
  const points = await round();
  assert.equal(points.value("broker.queue.depth", { queue: "pay.in", team: "payments" }), 1);
  assert.equal(points.value("broker.queue.depth", { queue: "payout", team: "platform" }), 2);
  assert.equal(points.value("broker.up", { team: "platform" }), 1);
  assert.doesNotMatch(await page(), /team=.*team=/);
});

test("a change of role ends the shaped series of the old one", async (t) => {
  for (const relabel of [
    [dropLabel("vhost")],
    [{ source_labels: ["broker_role"], regex: "(l|f).*", target_label: "broker_role" }],
  ]) {
    const { node, round } = await startBroker(t, { relabel }, { cluster: "c" });
    node.metrics = fixture("lavinmq/cluster/1-leader-metrics.prom");
    node.queues = { a: 1 };
    const [{ labels }] = (await round()).find("broker.queue.depth");
    assert.match(labels["broker.role"], /^l(eader)?$/);
    node.metrics = fixture("lavinmq/cluster/1-follower-metrics.prom");
    node.queues = {};
    const points = await round();
    assert.equal(points.ended("broker.queue.depth", labels).length, 1);
    assert.match(points.find("broker.up")[0].labels["broker.role"], /^f(ollower)?$/);
    assert.equal(points.ended("broker.up").length, 1);
  }
});

test("amounts that become identical are summed", async (t) => {
  const { node, round } = await startBroker(t, { relabel: [dropLabel("queue")] });
  node.queues = { a: 5, b: 7 };
  assert.equal((await round()).value("broker.queue.depth"), 12);
  node.queues = { b: 2 };
  assert.equal((await round()).value("broker.queue.depth"), 2);
});

test("a summed counter gains exactly what its members gain, as they come, go, skip a round and reset", async (t) => {
  const { scrape } = await startScrape(t, { relabel: [dropLabel("queue")] });
  const random = seeded(3);
  const queues = { first: 10, second: 20 };
  let [total, serial] = [30, 0];
  assert.equal((await scrape(counters(queues))).value("c_total"), total);
  for (let round = 0; round < 25; round++) {
    for (const name of Object.keys(queues)) if (random.next() < 0.4) delete queues[name];
    for (const name of Object.keys(queues)) {
      const gain = random.below(5);
      queues[name] = queues[name] > 5 && random.next() < 0.1 ? gain : queues[name] + gain;
      total += gain;
    }
    for (let count = 0; count < 150; count++) total += queues[`q${serial++}`] = random.below(9);
    assert.equal((await scrape(counters(queues))).value("c_total"), total);
  }
  await scrape(counters({ ...queues, skips: 1000 }));
  await scrape(counters(queues));
  assert.equal((await scrape(counters({ ...queues, skips: 1002 }))).value("c_total"), total + 1002);
});

test("a summed counter goes on after a restart, though its members are gone", async (t) => {
  const settings = { relabel: [dropLabel("queue")], state_dir: temporaryDirectory(t) };
  const first = await startScrape(t, settings);
  await first.scrape(counters({ a: 100, b: 5 }));
  assert.equal((await first.scrape(counters({ b: 6 }))).value("c_total"), 106);
  await first.stop();
  const second = await startGateway(t, { ...settings, scrapes: [{ name: "app", url: first.url }] });
  await first.scrape(counters({ b: 9 }));
  assert.equal((await second.round()).value("c_total"), 109);
});

test("a summed counter whose saved total is lost starts from zero, which is no spike", async (t) => {
  const state_dir = temporaryDirectory(t);
  writeFileSync(join(state_dir, "state-behind"), "");
  const { scrape } = await startScrape(t, { relabel: [dropLabel("queue")], state_dir });
  assert.equal((await scrape(counters({ a: 100, b: 5 }))).value("c_total"), 0);
  assert.equal((await scrape(counters({ a: 103, b: 6 }))).value("c_total"), 4);
});

test("what does not add up is dropped, named and counted, and costs no other series", async (t) => {
  const relabel = [
    dropLabel("id"),
    { source_labels: ["__name__"], regex: "x", target_label: "__name__", replacement: "" },
  ];
  const { scrape, status, page, logs } = await startScrape(t, { relabel });
  const body = 'temperature{id="1"} 20\ntemperature{id="2"} 30\nused_bytes{id="1"} 1\nused_bytes{id="2"} 2\nx 1\n';
  await scrape(body);
  assert.deepEqual(lines(await scrape(body)), ["used_bytes 3"]);
  assert.match(status().warnings[0].message, /x, temperature/);
  assert.equal(logs.filter(({ code }) => code === "RELABEL_COLLISION").length, 1);
  assert.match(await page(), /^brokerscope_points_dropped_total\{.*reason="relabel_collision".* 6$/m);
  assert.deepEqual(lines(await scrape('temperature{id="2"} 31\n')), ["temperature 31", "used_bytes ended"]);
  assert.deepEqual(status().warnings, []);
});

test("a metric renamed to another's name joins it, and one from another endpoint never doubles it", async (t) => {
  const rename = (regex, replacement) => ({
    source_labels: ["__name__"],
    regex,
    target_label: "__name__",
    replacement,
  });
  const { node, round, page, gateway } = await startBroker(t, {
    relabel: [
      rename("broker_queue_depth", "broker_queue_messages_ready"),
      rename("broker_queue_messages_unacked", "broker_messages_unacked"),
      { source_labels: ["__name__"], regex: "broker_messages_unacked", target_label: "queue", replacement: "" },
      dropLabel("vhost"),
    ],
  });
  node.queues = { a: 4 };
  await round();
  assert.equal((await round()).value("broker.queue.messages.ready"), 8);
  const series = (await page()).split("\n").filter((line) => line.startsWith("broker_messages_unacked{"));
  assert.equal(series.length, 1);
  const warnings = gateway.status().resources[0].endpoints.flatMap(({ warnings }) => warnings);
  assert.ok(warnings.some(({ message }) => message.includes("broker_messages_unacked")));
});

test("histograms are summed, renamed and thinned as their series are on /metrics", async (t) => {
  const { scrape, page } = await startScrape(t, {
    relabel: [
      dropLabel("id"),
      { source_labels: ["__name__"], regex: "h(_.*)", target_label: "__name__", replacement: "wait$1" },
      { source_labels: ["le"], regex: "2\\.0", action: "drop" },
    ],
  });
  const [{ name, point }] = (
    await scrape(`# TYPE h histogram\nh_bucket{id="a",le="2"} 2\n${HISTOGRAM("a", 1)}${HISTOGRAM("b", 10)}`)
  ).all;
  assert.deepEqual(
    [name, point.count, point.sum, point.explicitBounds, point.bucketCounts],
    ["wait", "33", 55, [1], ["11", "22"]],
  );
  assert.equal(shown(await page(), "wait_").length, 4);
});

test("buckets that rules part from their count still reach OTLP", async (t) => {
  const { scrape } = await startScrape(t, {
    relabel: [{ source_labels: ["__name__"], regex: "h_(sum|count)", action: "drop" }],
  });
  assert.deepEqual(lines(await scrape(`# TYPE h histogram\n${HISTOGRAM("a", 1)}`)), [
    'h_bucket{id="a",le="+Inf"} 3',
    'h_bucket{id="a",le="1.0"} 1',
  ]);
});

test("shaped series keep their timestamps and scopes, and end when their endpoint fails", async (t) => {
  const { scrape, page } = await startScrape(t, { relabel: [{ target_label: "env", replacement: "prod" }] });
  const points = await scrape('a 1 1700000000000\nb{otel_scope_name="lib"} 2\n');
  assert.equal(points.find("a", { env: "prod" })[0].timeMs, 1_700_000_000_000);
  assert.deepEqual([points.find("b")[0].scope.name, points.find("b")[0].labels], ["lib", { env: "prod" }]);
  const fail = (response) => response.writeHead(500).end();
  await scrape(fail);
  assert.doesNotMatch(await page(), /^b\{/m);
  await scrape(fail);
  assert.deepEqual(lines(await scrape(fail)), ['b{env="prod"} ended']);
});

test("under churn, shaped series stay exact and what has vanished is freed", async (t) => {
  const relabel = [
    { source_labels: ["id"], regex: ".*7", action: "drop" },
    { source_labels: ["id"], target_label: "copy" },
  ];
  const { scrape, gateway } = await startScrape(t, { relabel });
  for (let round = 0; round < 12; round++) {
    const ids = Array.from({ length: 400 }, (_, index) => String(round * 200 + index));
    const points = await scrape(ids.map((id) => `a{id="${id}"} ${Number(id) + round}\n`).join(""));
    const expected = ids.filter((id) => !id.endsWith("7")).map((id) => `${id} ${Number(id) + round}`);
    assert.deepEqual(
      points
        .find("a")
        .map(({ labels, value }) => `${labels.copy} ${value}`)
        .sort(),
      expected.sort(),
    );
    assert.equal(points.ended("a").length, round === 0 ? 0 : 180);
  }
  assert.ok(gateway.targets[0].runner.resource.shown()[0].staging.count < 1100);
});

test("explain tells where a metric came from and what each rule did", async (t) => {
  const { node, round, gateway } = await startBroker(
    t,
    { owners: [{ team: "payments", queues: ["pay.*"] }], relabel: [dropLabel("queue")] },
    { relabel: [{ source_labels: ["queue"], regex: "tmp.*", action: "drop" }] },
  );
  node.queues = { "pay.a": 1, "pay.b": 2, tmp: 3 };
  await round();
  const text = explain(gateway.targets, "broker_queue_messages_ready").join("\n");
  assert.match(text, /lavinmq\/mq-1, endpoint \w+, out of lavinmq_detailed_queue_messages_ready\./);
  assert.match(
    text,
    /queue="pay.a".* 1\n.*sets team="payments"\n.*broker's relabel\[0\] \(drop\): no change\n.*relabel\[0\] \(labeldrop\): removes queue\n.*summed with others into .* 3\n/,
  );
  assert.match(text, /queue="tmp".* 3\n.*\(drop\): drops it/);
  assert.equal(explain(gateway.targets, "broker.queue.messages.ready").join("\n"), text);
  assert.throws(() => explain(gateway.targets, "broker_queue_dept"), { hint: "did you mean broker_queue_depth?" });
});
