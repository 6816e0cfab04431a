import assert from "node:assert/strict";
import { test } from "node:test";
import { broker as shared, unexported } from "../../../../src/catalog/broker.js";
import { reasonFor } from "../../../../src/catalog/reasons.js";
import { parseConfig } from "../../../../src/config/load.js";
import { isInformational } from "../../../../src/model/informational.js";
import { serve, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { capture, watchReplay, withValue } from "../../../support/captures.js";
import { startGateway } from "../../../support/gateway.js";
import {
  age,
  by,
  HANG,
  json,
  rabbitmqRoutes,
  replay,
  replayRabbitmq,
  resourceOf,
  watch,
} from "../amqp/management/brokers.js";

const field = (name) => capture(`rabbitmq/field/${name}.prom`);
const NODE_1 = { metrics: field("node-1"), detailed: field("detailed") };
const HEALTHY = "4.3.6-cluster-healthy-node1";
const codes = ({ warnings }) => warnings.map(({ code }) => code);

async function withApi(t, api, more = {}, settings = {}) {
  const broker = await replay(t, field("node-1"), { ...json(`rabbitmq/field/${api}.api.json`), ...more });
  broker.detailed = NODE_1.detailed;
  return { broker, ...(await watch(t, "rabbitmq", broker, settings)) };
}

test("a second node behind one url is refused by name, and never shares a series", async (t) => {
  const { broker, round, endpoint } = await watchReplay(t, "rabbitmq", NODE_1);
  const published = [];
  for (const node of ["node-1", "node-2", "node-1", "node-2"]) {
    broker.metrics = field(node);
    published.push((await round()).value("broker.messages.published"));
  }
  assert.deepEqual(published, [5000, undefined, 5000, undefined]);
  assert.match(endpoint("metrics").error.message, /rabbit@mq-1 .* rabbit@mq-2, so it may be a load balancer/);

  broker.metrics = field("node-1");
  broker.detailed += /^rabbitmq_identity_info.*\n/m
    .exec(field("node-2"))[0]
    .replace(/^/, "# TYPE rabbitmq_identity_info untyped\n");
  assert.deepEqual((await round()).find("broker.queue.depth"), []);
  assert.equal(endpoint("detailed").error.code, "NODE_CHANGED");
});

test("a node that starts under a new name is a restart, and an address that has moved is followed in the end", async (t) => {
  const { broker, round } = await watchReplay(t, "rabbitmq", NODE_1);
  assert.equal((await round()).value("broker.restarts"), 0);
  broker.metrics = field("node-2").replace("7100.5", "20");
  assert.equal((await round(30_000)).value("broker.restarts"), 1);
  broker.metrics = field("node-1");
  assert.equal((await round()).value("broker.up"), 0);
  assert.equal((await round(300_000)).value("broker.messages.published"), 5000);
});

test("a busy node that leaves its alarms out is up", async (t) => {
  const { broker, round } = await watchReplay(t, "rabbitmq", NODE_1);
  await round();
  broker.metrics = field("node-1-no-alarms");
  const points = await round();
  assert.deepEqual([points.value("broker.up"), points.value("broker.messages.ready")], [1, 12]);
  assert.deepEqual(points.find("broker.alarm"), []);
});

test("a release without details is named, with the setting that gives its queues", async (t) => {
  const { round, endpoint } = await watchReplay(t, "rabbitmq", { metrics: field("rabbitmq-3.8"), detailed: undefined });
  await round();
  assert.match(endpoint("detailed").warnings[0].message, /3\.8\.19/);
  assert.match(endpoint("detailed").warnings[0].hint, /return_per_object_metrics/);
});

test("a url's path is that of the metrics, or a proxy's prefix", async (t) => {
  for (const path of ["/prom", "/prom/metrics"]) {
    const replies = { [path]: NODE_1.metrics, [`${path}/detailed`]: NODE_1.detailed };
    const url = await serve(t, (request, response) => {
      const reply = replies[request.url.split("?")[0]];
      response.writeHead(reply ? 200 : 404).end(reply);
    });
    const { round } = await startGateway(t, { brokers: [{ type: "rabbitmq", url: `${url}/prom` }] });
    assert.equal((await round()).value("broker.queue.depth"), 12);
  }
});

test("the management API and etcd are sought on the broker's host", () => {
  const parse = (entry) =>
    parseConfig({ brokers: [{ type: "lavinmq", management: {}, etcd: {}, ...entry }] }).brokers[0];
  const urls = ({ management, etcd }) => [management.url, etcd.url];
  assert.deepEqual(urls(parse({})), ["http://127.0.0.1:15672", "http://127.0.0.1:2379"]);
  assert.deepEqual(urls(parse({ url: "http://mq.example:15692" })), [
    "http://mq.example:15672",
    "http://mq.example:2379",
  ]);
  assert.deepEqual(urls(parse({ url: "https://mq.example:15691" })), [
    "https://mq.example:15671",
    "https://mq.example:2379",
  ]);
  assert.throws(() => parse({ url: false }), /management\.url must be given/);
  assert.throws(() => parse({ url: "mq.example:15692" }), /has no scheme/);
});

test("a pattern that matches no queue is reported, unless it only awaits one", async (t) => {
  for (const [queues, expected] of [
    [{ include: [".*"] }, /queues\.include \[".\*"\]/],
    [{ include: ["order"] }, /queues\.include \["order"\]/],
    [{ exclude: ["^amq\\.gen"] }, /queues\.exclude/],
    [{ include: ["orders.*", "later"], exclude: ["amq.gen-*"] }, /^$/],
  ]) {
    const { round, endpoint } = await watchReplay(t, "rabbitmq", NODE_1, { config: { queues } });
    await round();
    assert.match(endpoint("detailed").warnings[0]?.message ?? "", expected);
  }
});

test("RabbitMQ's own Raft members are no queues", async (t) => {
  const replies = { metrics: field("raft-4.0"), detailed: field("raft-4.0-detailed") };
  const points = await (await watchReplay(t, "rabbitmq", replies)).round();
  assert.deepEqual(by(points, "broker.queue.info", "queue", "membership"), { "orders.new": "leader" });
  assert.equal(points.value("broker.queues.hosted", { membership: "follower" }), 0);
});

test("3.10 tells a stream without the API, and its own Raft members raise no warning for looking alike", async (t) => {
  const detailed = capture("rabbitmq/3.10.8-cluster-healthy-node1-detailed-all.prom.gz")
    .replace(/(?<=reductions_total\{vhost="\/",queue="classic\.1"\} ).*/, "0")
    .replace(/^rabbitmq_detailed_raft_term_total .*\n/m, "$&rabbitmq_detailed_raft_term_total 77\n");
  assert.match(detailed, /raft_term_total 77/);
  const metrics = capture("rabbitmq/3.10.8-cluster-healthy-node1-metrics.prom.gz");
  const { round, endpoint } = await watchReplay(t, "rabbitmq", { metrics, detailed });
  assert.equal((await round()).value("broker.queue.info", { queue: "classic.1", queue_type: "stream" }), 1);
  assert.deepEqual(codes(endpoint("detailed")), []);
});

test("a stream is known in the per-object reply of 4.1, by its segments or from the API", async (t) => {
  const metrics = field("stream-4.1-per-object");
  for (const [text, management] of [
    [metrics, false],
    [metrics.replaceAll("stream_segments", "other"), {}],
  ]) {
    const { round } = await watch(t, "rabbitmq", await replay(t, text, json("rabbitmq/field/stream-4.1.api.json")), {
      management,
    });
    await round();
    assert.deepEqual(by(await round(), "broker.queue.info", "queue", "queue_type"), { "audit.stream": "stream" });
  }
});

test("MQTT's unroutable publishes and its deliveries are told from those of AMQP 0-9-1", async (t) => {
  const points = await (await watchReplay(t, "rabbitmq", { metrics: field("mqtt-unroutable") })).round();
  assert.deepEqual(by(points, "broker.messages.unroutable", "outcome"), { dropped: 0, unsubscribed: 300 });
  const consuming = await watchReplay(t, "rabbitmq", { metrics: field("mqtt-consumer") });
  assert.equal((await consuming.round()).value("broker.messages.delivered"), 4001);
  assert.equal(resourceOf(consuming).value(unexported.uncountedDepartures), 8000);
});

test("a peer that only the API knows to be stopped or partitioned is unreachable", async (t) => {
  for (const api of ["partition", "stopped-peer"]) {
    const sidecar = await withApi(t, api);
    const points = await sidecar.round();
    assert.deepEqual([points.value("broker.peers.unreachable"), points.value("broker.cluster.majority")], [1, 0]);
    assert.equal(reasonFor(resourceOf(sidecar), shared.peersUnreachable), "rabbit@mq-2");
  }
});

test("the metrics alone tell a lost majority, and a lone node from a cluster", async (t) => {
  for (const version of ["3.10.8", "4.3.6"]) {
    const expected = {
      "cluster-healthy-node1": [3, 1],
      "cluster-node3-down-node1": [3, 1],
      "cluster-minority-node1": [3, 0],
      "memory-alarm": [1, undefined],
    };
    for (const [scenario, figures] of Object.entries(expected)) {
      const broker = await replayRabbitmq(t, `${version}-${scenario}`);
      const points = await (await watch(t, "rabbitmq", broker, { management: false, cluster: "orders" })).round();
      assert.deepEqual(
        [points.value("broker.cluster.size"), points.value("broker.cluster.majority")],
        figures,
        scenario,
      );
    }
  }
});

test("blocked publishers come with the node and the resource behind them", async (t) => {
  const sidecar = await watch(t, "rabbitmq", await replayRabbitmq(t, "4.3.6-cluster-alarm-on-node3-node1"));
  await sidecar.round();
  assert.equal(reasonFor(resourceOf(sidecar), shared.publishingBlocked), "the memory alarm on rabbit5@localhost");
});

test("the API of another node or cluster is refused by name, until it is the right one", async (t) => {
  for (const body of [
    { node: "rabbit@mq-2", cluster_name: "orders" },
    { node: "rabbit@mq-1", cluster_name: "billing" },
  ]) {
    const { round, endpoint } = await withApi(t, "stopped-peer", { "/api/overview": { body } });
    assert.equal((await round()).value("broker.publishing.blocked"), undefined);
    assert.match(
      endpoint("alarms").error.message,
      new RegExp(`is ${body.node} of the cluster ${body.cluster_name}, but url is rabbit@mq-1`),
    );
    Object.assign(body, { node: "rabbit@mq-1", cluster_name: "orders" });
    assert.equal((await round()).value("broker.publishing.blocked"), 0);
    body.node = "rabbit@mq-3";
    assert.equal((await round(120_000)).value("broker.publishing.blocked"), undefined);
  }
});

test("the alarms are read while a frozen peer hangs the call for the API's name", async (t) => {
  const { broker, round } = await withApi(
    t,
    "stopped-peer",
    { "/api/overview": HANG },
    { management: { timeout: "10m" } },
  );
  for (let count = 0; count < 2; count++) assert.equal((await round()).value("broker.publishing.blocked"), 0);
  assert.equal(broker.asked("/api/overview"), 1);
});

test("a proxy that refuses or decodes %2F hides no vhost, and one that is hidden is still reported", async (t) => {
  const decoded = { "/api/queues/%2F": { status: 404, body: { error: "Object Not Found" } } };
  const exchanges = (...vhosts) => ({ "/api/exchanges": { body: { items: vhosts.map((vhost) => ({ vhost })) } } });
  for (const [routes, expected] of [
    [{}, []],
    [{ ...decoded, ...exchanges("/", "production") }, []],
    [exchanges("production"), ["VHOST_HIDDEN"]],
  ]) {
    const { round, endpoint } = await withApi(t, "encoded-slash", routes);
    await round();
    assert.deepEqual(codes(endpoint("queues")), expected);
  }
});

test("links come with the broker's reason, from the node that runs them", async (t) => {
  const here = (name) => ({
    body: json(`rabbitmq/clients/${name}.json`).map((link) => ({ ...link, node: "rabbit@mq-1" })),
  });
  const routes = { "/api/shovels": here("shovels"), "/api/federation-links": here("federation-links") };
  routes["/api/shovels"].body[0].node = "rabbit@mq-2";
  routes["/api/shovels"].body.push({
    node: "rabbit@mq-1",
    vhost: "/",
    name: "leaky",
    state: "terminated",
    reason: "amqp://app:hunter2@far failed",
  });
  const sidecar = await withApi(t, "stopped-peer", routes);
  assert.deepEqual(by(await sidecar.round(), "broker.link.up", "link"), {
    "outbox-ok": 1,
    "outbox-refused": 0,
    leaky: 0,
    "dc-ok/fed.events": 1,
    "dc-ok/fed.work": 1,
    "dc-refused/fed.events": 0,
    "dc-refused/fed.work": 0,
  });
  const reason = (link) => reasonFor(resourceOf(sidecar), shared.linkUp, { link });
  assert.deepEqual(
    [reason("outbox-refused"), reason("leaky")],
    ["failed to connect to destination", "amqp://far failed"],
  );
});

test("without the API, the metrics tell that some link is down, and how far a stream's consumer lags", async (t) => {
  const metrics = NODE_1.metrics + capture("rabbitmq/clients/node1-metrics-links-excerpt.prom");
  const detailed = (query) =>
    query.getAll("family").includes("stream_consumer_metrics")
      ? capture("rabbitmq/clients/node1-detailed-clients.prom").replace(/^.*identity_info.*\n/gm, "")
      : "";
  const points = await (await watchReplay(t, "rabbitmq", { metrics, detailed })).round();
  assert.deepEqual(by(points, "broker.link.up", "kind"), { shovel: 0, federation: 0 });
  assert.deepEqual(by(points, "broker.stream.lag", "queue"), { events: 450 });
});

test("before 4.1 the lag of a stream comes from the API", async (t) => {
  const consumers = json("rabbitmq/clients/stream-consumers.json");
  for (const { connection_details: connection } of consumers) connection.node = "rabbit@mq-1";
  const { round } = await withApi(t, "stream-4.1", { "/api/stream/consumers": { body: consumers } });
  await round();
  assert.deepEqual(by(await round(), "broker.stream.lag", "queue"), { events: 450 });
});

test("a certificate's time runs down between two looks", async (t) => {
  const path = "/api/health/checks/certificate-expiration/100/years";
  const body = json("rabbitmq/clients/certificate-expiration-503.json");
  body.expired[0].cacertfile_expires_on = ["2020-01-01 0:00:00", "2040-01-01 0:00:00"];
  const { broker, round, clock } = await withApi(t, "stopped-peer", { [path]: { status: 503, body } });
  for (let count = 0; count < 2; count++) {
    const remaining = (await round()).value("broker.certificate.remaining", { listener: "amqp/ssl:22151" });
    assert.equal(remaining, (Date.UTC(2027, 0, 5, 1, 25, 9) - clock.now()) / 1000);
  }
  assert.equal(broker.asked(path), 1);
});

test("a calm cluster is asked for its long lists seldom, and at once when a peer goes", async (t) => {
  const broker = await replayRabbitmq(t, HEALTHY);
  const queues = Array.from({ length: 10_000 }, (_, index) => ({ vhost: "/", name: `q${index}`, state: "running" }));
  broker.routes["/api/queues"] = { body: queues };
  broker.metrics = withValue(String(broker.metrics), "rabbitmq_queues", queues.length);
  const sidecar = await watch(t, "rabbitmq", broker);
  const round = () => (age(broker), sidecar.round());
  for (let count = 0; count < 8; count++) await round();
  const lists = () => broker.requests.filter(({ path, query }) => path === "/api/queues" && !query.has("name")).length;
  assert.deepEqual([lists(), broker.asked("/api/vhosts"), broker.asked("/api/shovels")], [1, 1, 1]);
  assert.ok(broker.asked("/api/connections") <= 3);

  broker.routes["/api/nodes"].body[2].running = false;
  queues[5].state = "down";
  await round();
  assert.equal((await round()).value("broker.queues.unhealthy"), 1);
});

test("a broker with only its management port gives the usual names", async (t) => {
  const broker = await replay(t, undefined, rabbitmqRoutes("4.3.6-small"));
  broker.routes["/api/queues"] = json("rabbitmq/4.3.6-small.api.json")["/api/queues"];
  const { round } = await watch(t, "rabbitmq", broker, { url: false, queues: { exclude: ["tasks"] } });
  const points = await round();
  assert.equal(points.value("broker.up", { "broker.role": "standalone" }), 1);
  const totals = ["ready", "unacked", "published", "delivered", "acknowledged"].map((name) =>
    points.value(`broker.messages.${name}`),
  );
  assert.deepEqual(totals, [382, 10, 1002, 610, 600]);
  assert.equal(points.value("broker.queue.depth", { queue: "stuck" }), 30);
  assert.equal(points.value("broker.queue.depth", { queue: "tasks" }), undefined);
  assert.equal(points.value("broker.queue.info", { queue: "audit.stream", queue_type: "stream" }), 1);
  assert.deepEqual([points.value("broker.disk.floor"), points.value("broker.publishing.blocked")], [50_000_000, 0]);

  // A node that restarts takes its share of the totals along.
  broker.routes["/api/overview"].body.message_stats.publish = 400;
  assert.equal((await round()).value("broker.messages.published"), 1002);
  assert.deepEqual(broker.urls, []);
});

test("a user of a shared plan, who cannot get the tag monitoring, causes a notice and no failure", async (t) => {
  const refused = { status: 401, body: { error: "not_authorised", reason: "Not monitor user" } };
  const broker = await replay(t, undefined, {
    ...rabbitmqRoutes("4.3.6-small"),
    "/api/whoami": { body: { name: "tenant", tags: ["management"] } },
    "/api/nodes": refused,
    "/api/shovels": refused,
  });
  broker.routes["/api/queues"] = json("rabbitmq/4.3.6-small.api.json")["/api/queues"];
  const { round, gateway } = await watch(t, "rabbitmq", broker, { url: false });
  await round();
  assert.equal((await round()).value("broker.queue.depth", { queue: "stuck" }), 30);
  const [{ endpoints, checks }] = gateway.status().resources;
  assert.deepEqual(
    endpoints.filter(({ ok }) => !ok),
    [],
  );
  assert.deepEqual(
    endpoints.flatMap(({ warnings }) => warnings).filter((warning) => !isInformational(warning)),
    [],
  );
  assert.match(checks.find(({ alert }) => alert === "FlowControlLasting").summary, /the tag monitoring/);
  assert.ok(broker.asked("/api/nodes") <= 2, "a refusal is remembered");
});

test("static shovels that the API hides from this user are reported from the metrics", async (t) => {
  const sidecar = await withApi(t, "stopped-peer", { "/api/shovels": { body: [] } });
  sidecar.broker.metrics += '# TYPE rabbitmq_shovel_static gauge\nrabbitmq_shovel_static{status="terminated"} 1\n';
  assert.deepEqual(by(await sidecar.round(), "broker.link.up", "link"), { "*": 0 });
  sidecar.broker.routes["/api/shovels"].body.push({
    node: "rabbit@mq-1",
    name: "dr",
    type: "static",
    state: "terminated",
  });
  assert.deepEqual(by(await sidecar.round(60_000), "broker.link.up", "link"), { dr: 0 });
});

test("the query of a url goes with every request to it", async (t) => {
  const broker = await replayRabbitmq(t, HEALTHY);
  const management = { url: `${broker.apiUrl}?tenant=blue` };
  await (await watch(t, "rabbitmq", broker, { url: `${broker.url}?tenant=blue`, management })).round();
  assert.ok(broker.urls.length > 1 && broker.urls.every((url) => url.includes("tenant=blue")));
  assert.ok(broker.requests.length > 1 && broker.requests.every(({ query }) => query.get("tenant") === "blue"));
});

test("a node's name is remembered while it is down, also across a restart of the gateway", async (t) => {
  const { broker, round, stop, start } = await watchReplay(t, "rabbitmq", NODE_1, {
    settings: { state_dir: temporaryDirectory(t) },
  });
  await round();
  await stop();
  broker.closed = true;
  const next = await start();
  await next.round();
  assert.equal(next.gateway.targets[0].runner.details().nodeName, "rabbit@mq-1");
});
