import assert from "node:assert/strict";
import { X509Certificate } from "node:crypto";
import { readdirSync, statSync, truncateSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { test } from "node:test";
import { broker as shared } from "../../../../src/catalog/broker.js";
import { management } from "../../../../src/catalog/management.js";
import { reasonFor } from "../../../../src/catalog/reasons.js";
import { LavinmqDialect } from "../../../../src/sources/lavinmq/log-dialect.js";
import { defer, fakeClock, fixture, serve, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { capture, watchReplay, withValue } from "../../../support/captures.js";
import { startGateway } from "../../../support/gateway.js";
import { age, by, json, lavinmqPages, replayLavinmq, resourceOf, watch } from "../amqp/management/brokers.js";

const FOLLOWER = "cluster/1-follower-metrics.prom";
const STANDALONE = capture("lavinmq/standalone/metrics.prom");
const text = (path) => capture(`lavinmq/incidents/${path}.prom`);
const reply = (path) => ({ body: json(`lavinmq/incidents/${path}.json`) });
const etcd = (name) => ({ body: json(`lavinmq/etcd/${name}.json`) });
const range = (isr, leaders) => (_, sent) => (JSON.parse(sent).range_end ? leaders : isr);
const HEALTHY_ETCD = {
  "/health": { body: { health: "true" } },
  "/v3/kv/range": range(etcd("isr-healthy"), etcd("leader-prefix-healthy")),
  "/v3/cluster/member/list": etcd("member-list"),
};
const cluster = (points) => [points.value("broker.cluster.leader"), points.value("broker.etcd.quorum")];

async function withEtcd(t, metrics, routes = {}) {
  const broker = await replayLavinmq(t, metrics, { ...HEALTHY_ETCD, ...routes });
  return { broker, ...(await watch(t, "lavinmq", broker, { management: false, etcd: { url: broker.apiUrl } })) };
}

test("a follower tells that nobody leads, but not for a prefix that is wrong", async (t) => {
  const { broker, round } = await withEtcd(t, FOLLOWER);
  assert.deepEqual(cluster(await round()), [1, 1]);
  broker.routes["/v3/kv/range"] = range(reply("no-leader/isr"), reply("no-leader/leader-prefix"));
  assert.deepEqual(cluster(await round()), [0, 1]);
  broker.routes["/v3/kv/range"] = etcd("isr-absent");
  assert.deepEqual(cluster(await round()), [undefined, 1]);
});

test("a lost quorum is told in etcd's words, also beside a leader that has exited", async (t) => {
  const sidecar = await withEtcd(t, FOLLOWER, { "/health": { status: 503, ...reply("etcd-quorum-lost/health") } });
  for (const metrics of [sidecar.broker.metrics, undefined]) {
    sidecar.broker.metrics = metrics;
    assert.deepEqual(cluster(await sidecar.round()), [0, 0]);
    assert.equal(reasonFor(resourceOf(sidecar), shared.etcdQuorum), "RAFT NO LEADER");
    assert.equal(sidecar.endpoint("etcd").error.code, "ETCD_NO_QUORUM");
  }
  sidecar.broker.routes["/health"].body.reason = "ALARM NOSPACE";
  assert.deepEqual(cluster(await sidecar.round()), [1, 1]);
});

test("where only root may list etcd's members, the most nodes seen are expected", async (t) => {
  const { broker, round, endpoint } = await withEtcd(t, "cluster/1-leader-metrics.prom", {
    "/v3/cluster/member/list": { status: 403, body: {} },
  });
  await round();
  broker.routes["/v3/kv/range"] = range(etcd("isr-shrunk"), etcd("leader-prefix-follower-dead"));
  const points = await round();
  assert.deepEqual([points.value("broker.replicas.in_sync"), points.value("broker.replicas.expected")], [2, 3]);
  assert.match(endpoint("etcd").warnings[0].hint, /expected_replicas/);
});

test("without etcd, a follower that stops relaying has lost its leader", async (t) => {
  let relays = false;
  const url = await serve(t, (request, response) => (relays ? response.end("{}") : request.socket.resetAndDestroy()));
  const { round } = await watch(t, "lavinmq", await replayLavinmq(t, FOLLOWER), { management: { url } });
  const seen = [];
  for (relays of [false, true, false, false, true]) seen.push((await round()).value("broker.cluster.leader"));
  assert.deepEqual(seen, [undefined, 1, 0, 0, 1]);
});

test("a connection in flow shows a stop at a floor that the gateway was not told", async (t) => {
  const broker = await replayLavinmq(t, "incidents/blocked-but-healthy/metrics.prom", {
    "/api/connections": reply("blocked-but-healthy/connections-state"),
  });
  const { round, endpoint } = await watch(t, "lavinmq", broker);
  assert.equal((await round()).value("broker.publishing.blocked"), 1);
  assert.equal(endpoint("publishing").warnings[0].code, "DISK_FLOOR_UNKNOWN");
  broker.routes["/api/connections"].body[0].state = "running";
  assert.equal((await round()).value("broker.publishing.blocked"), 0);
});

test("what short-lived queues delivered is counted, and acknowledgements are right or absent", async (t) => {
  for (const management of [{}, false]) {
    const broker = await replayLavinmq(t);
    const { round } = await watch(t, "lavinmq", broker, { management });
    for (const [step, total, elapsedMs] of [
      [1, 3576, 15_000],
      [2, 4091, 15_000],
      [3, 4164, 30_000],
    ]) {
      Object.assign(broker, {
        metrics: text(`reply-queues/${step}-metrics`),
        detailed: text(`reply-queues/${step}-detailed`),
      });
      broker.routes["/api/overview"] = { body: { message_stats: { ack: total, deliver_get: total } } };
      const points = await round(elapsedMs);
      assert.equal(points.value("broker.messages.delivered"), total);
      assert.equal(points.value("broker.messages.acknowledged"), management ? total : undefined);
    }
  }
});

test("a figure that comes or goes makes a total neither jump nor fall", async (t) => {
  const delivered = (byQueues, byVhosts) => ({
    metrics: withValue(text("reply-queues/1-metrics"), "lavinmq_global_messages_delivered_total", byQueues),
    detailed: byVhosts
      ? withValue(
          text("reply-queues/1-detailed"),
          'lavinmq_detailed_vhost_messages_delivered_total{vhost="/"}',
          byVhosts,
        )
      : undefined,
  });
  const { broker, round } = await watchReplay(t, "lavinmq", {});
  const totals = [];
  for (const figures of [
    [100],
    [100, 5000],
    [110, 5030],
    [110],
    [110],
    [110],
    [110],
    [115],
    [115, 9000],
    [115, 9007],
  ]) {
    Object.assign(broker, delivered(...figures));
    totals.push((await round()).value("broker.messages.delivered"));
  }
  assert.deepEqual(totals, [100, 100, 130, 130, 130, 130, 130, 135, 135, 142]);
});

test("totals whose saved state is lost start from zero, so that no backend sees a spike", async (t) => {
  const stateDir = temporaryDirectory(t);
  const at = (uptime, total) =>
    ["global_messages_delivered", "connections_opened"].reduce(
      (metrics, name) => withValue(metrics, `lavinmq_${name}_total`, total),
      withValue(withValue(STANDALONE, "lavinmq_uptime", uptime), "lavinmq_global_messages_redelivered_total", 0),
    );
  const { broker, start, ...first } = await watchReplay(
    t,
    "lavinmq",
    {},
    { clock: fakeClock(), settings: { state_dir: stateDir } },
  );
  const seen = [];
  const collect = async ({ round }, total) => {
    broker.metrics = at(1000 + seen.length, total);
    const points = await round();
    assert.equal(points.value("broker.connections.opened"), points.value("broker.messages.delivered"));
    seen.push(points.value("broker.messages.delivered"));
  };
  for (const total of [1_000_000, 1_002_000, 992_000, 993_000]) await collect(first, total);
  await first.stop();
  for (const name of readdirSync(stateDir, { recursive: true })) {
    if (!name.startsWith("backlog") && statSync(join(stateDir, name)).isFile()) truncateSync(join(stateDir, name));
  }
  const second = await start();
  for (const total of [995_000, 995_500]) await collect(second, total);
  await second.stop();
  await collect(await start(), 996_000);
  assert.deepEqual(seen, [1_000_000, 1_002_000, 1_002_000, 1_003_000, 0, 500, 1000]);
});

test("restarts are counted, also across one of the gateway", async (t) => {
  const options = { clock: fakeClock(), settings: { state_dir: temporaryDirectory(t) } };
  const { broker, start, round, stop } = await watchReplay(t, "lavinmq", {}, options);
  const restarts = async (collect, uptime) => {
    broker.metrics = withValue(STANDALONE, "lavinmq_uptime", uptime);
    return (await collect(30_000)).value("broker.restarts");
  };
  assert.deepEqual(
    [await restarts(round, 500), await restarts(round, 530), await restarts(round, 5), await restarts(round, 6)],
    [0, 0, 1, 2],
  );
  await stop();
  assert.equal(await restarts((await start()).round, 2), 3);
});

test("links come with their error, and shovels that the user may not list are said to be unwatched", async (t) => {
  const routes = {
    "/api/federation-links": reply("shovel-federation/federation-links"),
    "/api/shovels": reply("shovel-federation/shovels-admin"),
  };
  routes["/api/shovels"].body.push({ name: "resting", vhost: "/", state: "Paused" });
  const broker = await replayLavinmq(t, undefined, routes);
  const sidecar = await watch(t, "lavinmq", broker);
  assert.deepEqual(by(await sidecar.round(), "broker.link.up", "link"), {
    "to-dc2": 0,
    "from-dc2": 0,
    "local-ok": 1,
    "dc2/fed.events": 0,
  });
  assert.match(reasonFor(resourceOf(sidecar), shared.linkUp, { link: "to-dc2" }), /Connection refused/);
  broker.routes["/api/shovels"] = { status: 403, body: {} };
  assert.deepEqual(by(await sidecar.round(), "broker.link.up", "link"), { "dc2/fed.events": 0 });
  assert.match(sidecar.endpoint("links").warnings[0].hint, /policymaker.*asks again every 10m$/);
});

test("the queue of a delayed exchange holds its messages by design", async (t) => {
  const broker = await replayLavinmq(t, "incidents/delayed-exchange/metrics.prom", {
    "/api/queues": reply("delayed-exchange/queues"),
  });
  broker.detailed = text("delayed-exchange/detailed");
  const { round } = await watch(t, "lavinmq", broker);
  await round();
  assert.deepEqual(by(await round(), "broker.queue.holding", "queue", "kind"), { "amq.delayed-reminders": "internal" });
});

test("resident memory and the heap are weighed against the cgroup's limit", async (t) => {
  const points = await (await watchReplay(t, "lavinmq", { metrics: text("memory-limit/metrics") })).round();
  const { memory, memory_heap: heap } = by(points, "broker.limit.utilization", "limit");
  assert.deepEqual([memory, heap], [63447040 / 2 ** 26, 34402304 / 2 ** 26]);
});

test("a list that is known to be long is paged from the start", async (t) => {
  const queues = Array.from({ length: 10_500 }, (_, index) => ({ name: `q${index}`, vhost: "/", state: "running" }));
  const broker = await replayLavinmq(t, undefined, { "/api/queues": lavinmqPages(queues) });
  broker.metrics = withValue(STANDALONE, "lavinmq_queues", queues.length);
  const { round } = await watch(t, "lavinmq", broker);
  for (let count = 0; count < 4; count++) await (age(broker), round());
  assert.deepEqual(
    broker.requests.filter(({ path }) => path === "/api/queues").map(({ query }) => query.get("page")),
    ["1", "2"],
  );
});

test("with url: false, the management port gives the metrics too, through a failover", async (t) => {
  const replies = {
    "/metrics": capture("lavinmq/cluster/1-leader-metrics.prom"),
    "/metrics/detailed": capture("lavinmq/cluster/1-leader-detailed.prom"),
  };
  const url = await serve(t, (request, response) => {
    const body = replies[request.url.split("?")[0]];
    response
      .writeHead(request.headers.authorization ? (body ? 200 : 404) : 401, { "strict-transport-security": "max-age=1" })
      .end(body);
  });
  const management = { url, username: "monitor", password: "example" };
  const { round } = await startGateway(t, { brokers: [{ type: "lavinmq", url: false, management }] });
  assert.ok((await round()).find("broker.queue.depth", { "broker.role": "leader" }).length > 0);
  replies["/metrics"] = capture("lavinmq/cluster/6-new-leader-metrics.prom");
  assert.equal((await round()).value("broker.up"), 1);
});

test("the API of another host is refused by name", async (t) => {
  const broker = await replayLavinmq(t, undefined, { "/api/overview": { body: { node: "elsewhere" } } });
  const { round, endpoint } = await watch(t, "lavinmq", broker);
  assert.equal((await round()).value("broker.queues.unhealthy"), undefined);
  assert.equal(endpoint("queues").error.message, "management.url is elsewhere, but url is lavinmq-0");
});

test("the certificate of an https management port is watched, even one that has expired", async (t) => {
  const cert = fixture("tls/expired.pem");
  const server = createServer({ cert, key: fixture("tls/expired-key.pem") });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  defer(t, () => void server.close());
  const management = { url: `https://127.0.0.1:${server.address().port}` };
  const { round, clock } = await watch(t, "lavinmq", await replayLavinmq(t), { management });
  const remaining = (await round()).value("broker.certificate.remaining");
  assert.equal(remaining, (Date.parse(new X509Certificate(cert).validTo) - clock.now()) / 1000);
});

test("a name cannot add a queue where the configured families print it only once", async (t) => {
  const name = 'a", vhost="/"} 1\nlavinmq_detailed_queue_consumers{queue="ghost';
  const family = (metric, label, value) =>
    `# TYPE lavinmq_detailed_${metric} gauge\nlavinmq_detailed_${metric}{${label}="${value}", vhost="/"} 1\n`;
  const printed = {
    queue_consumer_count: family("queue_consumers", "queue", name),
    queue_coarse_metrics: family("queue_messages_ready", "queue", name) + family("queue_messages", "queue", name),
    exchange_metrics: family(
      "exchange_deduplication",
      "exchange",
      name.replace("\n", "\n# TYPE lavinmq_detailed_queue_consumers gauge\n"),
    ),
  };
  const detailed = (query) =>
    query
      .getAll("family")
      .map((asked) => printed[asked])
      .join("");
  for (const families of [["queue_consumer_count"], ["exchange_metrics"]]) {
    const points = await (
      await watchReplay(t, "lavinmq", { metrics: STANDALONE, detailed }, { config: { families } })
    ).round();
    assert.deepEqual(
      points.all.filter(({ name: metric, labels }) => labels.queue === "ghost" || metric === "broker.queue.depth"),
      [],
    );
  }
});

test("an alarm of etcd is reported in etcd's words, while the leader still serves", async (t) => {
  const sidecar = await withEtcd(t, "cluster/1-leader-metrics.prom");
  assert.equal((await sidecar.round()).value("broker.etcd.alarm"), 0);
  sidecar.broker.routes["/health"] = { status: 503, ...reply("round-2/etcd-full/health") };
  const points = await sidecar.round();
  assert.deepEqual([points.value("broker.etcd.alarm"), ...cluster(points)], [1, 1, 1]);
  assert.equal(reasonFor(resourceOf(sidecar), management.etcdAlarm), "ALARM NOSPACE");
  assert.equal(sidecar.broker.asked("/health"), 2);
});

test("when the clients of a stopped broker leave, blocked publishers are unknown and not resolved", async (t) => {
  const broker = await replayLavinmq(t, "incidents/blocked-but-healthy/metrics.prom", {
    "/api/connections": reply("blocked-but-healthy/connections-state"),
  });
  const sidecar = await watch(t, "lavinmq", broker);
  const check = () => sidecar.gateway.status().resources[0].checks.find(({ alert }) => alert === "PublishersBlocked");
  await sidecar.round();
  assert.equal(check().state, "firing");
  broker.routes["/api/connections"] = reply("round-2/blocked-no-clients/connections");
  for (let count = 0; count < 4; count++) {
    age(broker, 120);
    assert.equal((await sidecar.round(120_000)).value("broker.publishing.blocked"), undefined);
  }
  assert.deepEqual([check().state, check().interrupted], ["unjudged", true]);

  const withFloor = await watch(t, "lavinmq", broker, { free_disk_min: "1MiB" });
  assert.equal((await withFloor.round()).value("broker.publishing.blocked"), 0);
});

test("a wrong password fails every endpoint with one request a round, and links are watched again at once", async (t) => {
  const routes = { "/api/shovels": reply("round-2/password-rotated/shovels") };
  const broker = await replayLavinmq(t, undefined, routes);
  const { round, endpoint, gateway } = await watch(t, "lavinmq", broker);
  const links = async () => (age(broker), by(await round(), "broker.link.up", "link"));
  assert.deepEqual(await links(), { "to-dr": 0, "bad-login": 0 });

  const working = broker.routes;
  broker.routes = new Proxy({}, { get: () => ({ status: 401 }) });
  await links();
  broker.requests.length = 0;
  await links();
  assert.deepEqual(
    broker.requests.map(({ path }) => path),
    ["/api/whoami"],
  );
  for (const name of ["links", "queues", "clients"])
    assert.match(endpoint(name).error.message, /refused the login of the user monitor with 401/);
  assert.ok(
    gateway
      .status()
      .resources[0].checks.some(
        ({ alert, interrupted, state }) => alert === "LinkDown" && (interrupted || state !== "passing"),
      ),
  );

  broker.routes = working;
  assert.deepEqual(await links(), { "to-dr": 0, "bad-login": 0 });
  assert.deepEqual(endpoint("links").warnings, []);
});

test("the log's last line, on too many open files, and the user of a refused login are recognised", () => {
  const dialect = new LavinmqDialect();
  const matches = (path) =>
    capture(path)
      .split("\n")
      .flatMap((line) => dialect.parse(line, undefined, false).match ?? []);
  assert.deepEqual(
    matches("lavinmq/incidents/round-2/fd-exit/broker.log").map(({ event }) => event),
    ["file_descriptors_exhausted"],
  );
  const users = matches("lavinmq/logs/mqtt-login.log").flatMap(({ subject }) => subject?.user ?? []);
  assert.deepEqual(users.slice(0, 3), ["guest", "nobody", "guest"]);
});

test("gets that find nothing are not a queue's deliveries, and redeliveries are", async (t) => {
  const body = ["empty-gets", "requeue-loop", "held"].map((name) => ({
    vhost: "/",
    ...reply(`round-2/${name}/queues`).body[0],
  }));
  const broker = await replayLavinmq(t, undefined, { "/api/queues": { body } });
  broker.detailed = capture("lavinmq/standalone/detailed-all.prom");
  const { round } = await watch(t, "lavinmq", broker);
  await round();
  assert.deepEqual(by(await round(), "broker.queue.messages.delivered", "queue"), { idle: 0, jobs: 4824, held: 40 });
});
