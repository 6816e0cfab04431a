import assert from "node:assert/strict";
import { test } from "node:test";
import { fixture } from "../../../../../tools/rig/basics.js";
import { freePort } from "../../../../../tools/rig/programs.js";
import { by, json, lavinmqPages, replayLavinmq, watch } from "./brokers.js";

const LEADER = "cluster/1-leader-metrics.prom";
const ALIVENESS = "/api/aliveness-test/%2F";
const unhealthy = (points) => by(points, "broker.queue.unhealthy", "queue", "state");

test("closed and paused queues are picked from the whole list, and end when they recover", async (t) => {
  const broker = await replayLavinmq(t);
  const { round } = await watch(t, "lavinmq", broker);
  const points = await round();
  assert.deepEqual(unhealthy(points), { damaged: "closed", "on-hold": "paused" });
  assert.equal(points.value("broker.queues.unhealthy"), 2);
  assert.deepEqual(by(points, "broker.queue.info", "queue", "queue_type"), { events: "stream" });

  for (const queue of broker.routes["/api/queues"].body) queue.state = "running";
  const later = await round();
  assert.equal(later.ended("broker.queue.unhealthy").length, 2);
  assert.equal(later.value("broker.queues.unhealthy"), 0);
});

test("the filters choose which queues are named, and leave the count alone", async (t) => {
  const broker = await replayLavinmq(t);
  const excluding = await (await watch(t, "lavinmq", broker, { queues: { exclude: ["on-*"] } })).round();
  assert.deepEqual(unhealthy(excluding), { damaged: "closed" });
  const elsewhere = await (await watch(t, "lavinmq", broker, { vhosts: ["production"] })).round();
  assert.deepEqual(unhealthy(elsewhere), {});
  assert.equal(elsewhere.value("broker.queues.unhealthy"), 2);
});

test("the last of 100,000 queues is seen, and so long a list serves several rounds", async (t) => {
  const queues = Array.from({ length: 100_000 }, (_, index) => ({ name: `q${index}`, vhost: "/", state: "running" }));
  queues.at(-1).state = "closed";
  const broker = await replayLavinmq(t, undefined, { "/api/queues": lavinmqPages(queues) });
  const sidecar = await watch(t, "lavinmq", broker);
  const round = () => {
    broker.metrics = String(broker.metrics).replace(/(?<=^lavinmq_uptime ).*/m, (uptime) => Number(uptime) + 15);
    return sidecar.round();
  };
  const lists = () => broker.requests.filter(({ query }) => query.has("columns") && !query.has("page")).length;
  for (let count = 0; count < 4; count++) assert.deepEqual(unhealthy(await round()), { q99999: "closed" });
  assert.equal(lists(), 1);
  queues.at(-1).state = "running";
  assert.deepEqual(unhealthy(await round()), {});
});

test("a user that sees no vhost gets a message, while an empty broker is healthy", async (t) => {
  const broker = await replayLavinmq(t, undefined, { "/api/queues": { body: [] }, "/api/vhosts": { body: [] } });
  const { round, endpoint } = await watch(t, "lavinmq", broker);
  assert.equal((await round()).value("broker.queues.unhealthy"), undefined);
  assert.equal(endpoint("queues").error.code, "NO_VHOST_ACCESS");
  broker.routes["/api/vhosts"] = { body: [{ name: "/" }] };
  assert.equal((await round()).value("broker.queues.unhealthy"), 0);
});

test("a refused login says what the user needs", async (t) => {
  const broker = await replayLavinmq(t, undefined, { "/api/queues": { status: 401 } });
  const { round, endpoint } = await watch(t, "lavinmq", broker);
  assert.equal((await round()).value("broker.up"), 1);
  assert.equal(endpoint("queues").error.code, "LOGIN_REFUSED");
  assert.match(endpoint("queues").error.hint, /monitoring/);
});

test("only a node that is seen to lead reports what the API and etcd tell of the leader", async (t) => {
  const broker = await replayLavinmq(t, "cluster/1-follower-metrics.prom");
  const settings = { management: { aliveness_vhost: "/" }, etcd: { url: broker.apiUrl } };
  const relayed = () => broker.requests.filter(({ path }) => path.startsWith("/api/") && path !== "/api/whoami");
  const { round } = await watch(t, "lavinmq", broker, settings);
  assert.equal((await round()).value("broker.publishing.blocked"), undefined);
  assert.deepEqual(relayed(), []);

  broker.metrics = fixture(`lavinmq/${LEADER}`);
  assert.equal((await round()).value("broker.queues.unhealthy", { "broker.role": "leader" }), 2);

  broker.metrics = undefined;
  broker.requests.length = 0;
  const points = await round();
  for (const name of ["broker.queues.unhealthy", "broker.publishing.blocked"])
    assert.equal(points.ended(name).length, 1);
  assert.deepEqual(relayed(), []);
});

test("the aliveness test runs only when asked for, and is judged by its body", async (t) => {
  const broker = await replayLavinmq(t, undefined, { [ALIVENESS]: { body: { status: "ok" } } });
  await (await watch(t, "lavinmq", broker)).round();
  assert.equal(broker.asked(ALIVENESS), 0);

  const { round, endpoint } = await watch(t, "lavinmq", broker, { management: { aliveness_vhost: "/" } });
  assert.equal((await round()).value("broker.aliveness", { vhost: "/" }), 1);
  broker.routes[ALIVENESS] = { body: { status: "failed" } };
  assert.equal((await round()).value("broker.aliveness"), 0);
  broker.routes[ALIVENESS] = { status: 403, body: { error: "access_refused" } };
  assert.equal((await round()).value("broker.aliveness"), undefined);
  assert.match(endpoint("aliveness").error.hint, /permission entry/);
});

test("the TCP check tells an open port from a closed one, on a follower too", async (t) => {
  const broker = await replayLavinmq(t, "cluster/1-follower-metrics.prom");
  const isOpen = async (address) =>
    (await (await watch(t, "lavinmq", broker, { tcp_check: address })).round()).value("broker.port.open");
  assert.equal(await isOpen(new URL(broker.apiUrl).host), 1);
  assert.equal(await isOpen(`127.0.0.1:${await freePort()}`), 0);
  assert.equal(await isOpen(undefined), undefined);
});

async function replicas(t, { metrics = LEADER, isr = "healthy", candidates = "healthy", etcd = {} }) {
  const reply = (name) => ({ status: name.endsWith("no-quorum") ? 503 : 200, body: json(`lavinmq/etcd/${name}.json`) });
  const broker = await replayLavinmq(t, metrics, {
    "/v3/kv/range": (_, sent) => reply(JSON.parse(sent).range_end ? `leader-prefix-${candidates}` : `isr-${isr}`),
    "/v3/cluster/member/list": reply("member-list"),
  });
  const settings = { management: false, etcd: { url: broker.apiUrl, ...etcd } };
  const { round, endpoint } = await watch(t, "lavinmq", broker, settings);
  const points = await round();
  const counts = ["in_sync", "stale", "expected"].map((name) => points.value(`broker.replicas.${name}`));
  return { counts, status: endpoint("etcd"), requests: broker.requests };
}

test("the nodes in sync are counted against etcd's members, or against the setting", async (t) => {
  assert.deepEqual((await replicas(t, {})).counts, [3, 0, 3]);
  assert.deepEqual((await replicas(t, { isr: "shrunk", etcd: { expected_replicas: 5 } })).counts, [2, 0, 5]);
});

test("a dead node that is still listed is not in sync, whether its connection or its lease ends first", async (t) => {
  const isr = "stale-follower-dead";
  assert.deepEqual((await replicas(t, { isr, candidates: "follower-dead" })).counts, [2, 1, 3]);
  assert.deepEqual((await replicas(t, { isr, metrics: "cluster/2-leader-follower-dead.prom" })).counts, [2, 1, 3]);
});

test("a missing key and a lost quorum leave the count absent, and say why", async (t) => {
  const missing = await replicas(t, { isr: "absent" });
  assert.deepEqual(missing.counts, [undefined, undefined, 3]);
  assert.equal(missing.status.warnings[0].code, "ISR_MISSING");
  const noQuorum = await replicas(t, { isr: "no-quorum" });
  assert.deepEqual(noQuorum.counts, [undefined, undefined, undefined]);
  assert.match(noQuorum.status.error.hint, /quorum/);
});

test("no request to etcd covers the clustering secret", async (t) => {
  const { requests } = await replicas(t, { etcd: { prefix: "mq" } });
  const ranges = requests.filter(({ path }) => path === "/v3/kv/range").map(({ sent }) => JSON.parse(sent));
  assert.deepEqual(
    ranges.map(({ key, range_end: end = "" }) => [atob(key), atob(end)]),
    [
      ["mq/isr", ""],
      ["mq/leader/", "mq/leader0"],
    ],
  );
});
