import assert from "node:assert/strict";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { HttpClient } from "../../../../src/runtime/http/client.js";
import { Call } from "../../../../src/sources/shared/json-api.js";
import { lavinmq } from "../../../../src/sources/lavinmq/config.js";
import { forEachPaged } from "../../../../src/sources/lavinmq/management/paging.js";
import { eventually, fixture, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { freePort } from "../../../../tools/rig/programs.js";
import { by, json, lavinmqPages, replay, replayLavinmq, watch } from "../amqp/management/brokers.js";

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

test("the last of 25,000 queues is seen, and so long a list serves several rounds", async (t) => {
  const queues = Array.from({ length: 25_000 }, (_, index) => ({ name: `q${index}`, vhost: "/", state: "running" }));
  queues.at(-1).state = "closed";
  const broker = await replayLavinmq(t, undefined, { "/api/queues": lavinmqPages(queues) });
  broker.metrics = String(broker.metrics).replace(/^lavinmq_queues .*/m, "lavinmq_queues 25000");
  const sidecar = await watch(t, "lavinmq", broker);
  const round = () => {
    broker.metrics = String(broker.metrics).replace(/(?<=^lavinmq_uptime ).*/m, (uptime) => Number(uptime) + 15);
    return sidecar.round();
  };
  const lists = () =>
    broker.requests.filter(({ path, query }) => path === "/api/queues" && query.get("page") === "2").length;
  for (let count = 0; count < 4; count++) assert.deepEqual(unhealthy(await round()), { q24999: "closed" });
  assert.equal(lists(), 1);
  queues.at(-1).state = "running";
  for (let count = 0; count < 2; count++) await round();
  assert.deepEqual(unhealthy(await round()), {});
  assert.equal(lists(), 1, "the recovery is seen by reading that queue alone");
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

async function pagedNames(t, route) {
  const { apiUrl } = await replay(t, "", { "/api/queues": route });
  const { management } = lavinmq.parse({ type: "lavinmq", management: { url: apiUrl } });
  const client = new HttpClient(apiUrl, management, { maxBodyBytes: 2 ** 26 });
  t.after(() => client.close());
  const api = { costs: { request: () => 0, item: () => 0 }, request: (request) => client.request(request) };
  const names = new Set();
  await forEachPaged(
    new Call(api, new AbortController().signal, { charge() {} }),
    "/api/queues?columns=name",
    ({ name }) => names.add(name),
  );
  return names.size;
}

const numbered = (length) => Array.from({ length }, (_, index) => ({ name: `q${index}` }));

test("all queues are listed, past LavinMQ's cut at 10,000", async (t) => {
  for (const length of [0, 10_000, 20_050]) assert.equal(await pagedNames(t, lavinmqPages(numbered(length))), length);
});

test("queues that are deleted between two pages hide no other queue", async (t) => {
  const queues = numbered(35_000);
  const route = (query) => {
    const reply = lavinmqPages(queues)(query);
    queues.splice(0, 150);
    return reply;
  };
  assert.equal(await pagedNames(t, route), 35_000);
});

test("a page that fails fails the whole list", async (t) => {
  const route = (query) => (query.has("page") ? { status: 500, body: {} } : { body: numbered(10_000) });
  await assert.rejects(pagedNames(t, route), { code: "HTTP_STATUS" });
});

const MIB = 2 ** 20;
const GIB = 2 ** 30;
const CAPTURE = String(fixture("lavinmq/standalone/metrics.prom"));

/** A LavinMQ whose free space and log the test sets. */
async function lowDisk(t, settings = {}) {
  const broker = await replayLavinmq(t);
  const file = join(temporaryDirectory(t), "lavinmq.log");
  writeFileSync(file, "");
  const { round, clock, endpoint } = await watch(t, "lavinmq", broker, {
    management: false,
    logs: { file },
    ...settings,
  });
  let startedMs = clock.now() - 3_600_000;
  let events = 0;
  const collect = async (freeBytes) => {
    clock.advance(15_000);
    broker.metrics = CAPTURE.replace(/^(lavinmq_disk_space_available_bytes) .*/m, `$1 ${freeBytes}`).replace(
      /^(lavinmq_uptime) .*/m,
      `$1 ${(clock.now() - startedMs) / 1000}`,
    );
    return round(0);
  };
  return {
    collect,
    endpoint,
    restart: (inMs = 10_000) => (startedMs = clock.now() + inMs),
    async blockedAt(freeBytes) {
      const points = await collect(freeBytes);
      assert.equal(points.value("broker.alarm", { kind: "disk" }), points.value("broker.publishing.blocked"));
      return points.value("broker.publishing.blocked");
    },
    /** Writes a line, and collects until it has been read. */
    async log(message, freeBytes) {
      appendFileSync(file, `${new Date(clock.now()).toISOString()}  INFO lmq.server ${message}\n`);
      events++;
      await eventually(async () => {
        const counted = (await collect(freeBytes)).find("broker.events").reduce((sum, { value }) => sum + value, 0);
        assert.equal(counted, events);
      });
    },
  };
}

const STOP = "Low disk space: 4.0GB, stopping flow";
const RESUME = "Not low on disk space, starting flow";

test("publishing stops under three segments or free_disk_min, whichever is higher", async (t) => {
  const floors = [
    [{}, 24 * MIB],
    [{ segment_size: "64MiB", free_disk_min: "100MiB" }, 192 * MIB],
    [{ free_disk_min: "5GiB" }, 5 * GIB],
  ];
  for (const [settings, floor] of floors) {
    const { collect, blockedAt } = await lowDisk(t, settings);
    assert.equal((await collect(floor)).value("broker.disk.floor"), floor);
    assert.deepEqual([await blockedAt(floor), await blockedAt(floor - 1), await blockedAt(floor)], [0, 1, 0]);
  }
});

test("the log reveals a stop at a floor that the gateway was not told", async (t) => {
  const { blockedAt, log, endpoint } = await lowDisk(t);
  assert.equal(await blockedAt(4 * GIB), 0);
  await log(STOP, 4 * GIB);
  assert.equal(await blockedAt(4 * GIB), 1);
  assert.equal(endpoint("publishing").warnings[0].code, "DISK_FLOOR_UNKNOWN");
  await log(RESUME, 5 * GIB);
  assert.equal(await blockedAt(5 * GIB), 0);
});

test("a stop whose end was never logged gives way to free space", async (t) => {
  const cases = [
    [{ free_disk_min: "5GiB" }, 4 * GIB, 5 * GIB],
    [{}, 20 * MIB, 25 * MIB],
    [{}, 4 * GIB, 9 * GIB],
  ];
  for (const [settings, low, recovered] of cases) {
    const { blockedAt, log } = await lowDisk(t, settings);
    await blockedAt(recovered);
    await log(STOP, low);
    assert.deepEqual([await blockedAt(low), await blockedAt(recovered)], [1, 0]);
  }
});

test("a stop that is logged as the broker starts counts", async (t) => {
  const { blockedAt, log, restart } = await lowDisk(t);
  await blockedAt(4 * GIB);
  restart(1000);
  await log(STOP, 4 * GIB);
  assert.equal(await blockedAt(4 * GIB), 1);
});

test("a logged stop does not outlive the broker's process", async (t) => {
  const { blockedAt, log, restart } = await lowDisk(t);
  await blockedAt(4 * GIB);
  await log(STOP, 4 * GIB);
  assert.equal(await blockedAt(4 * GIB), 1);
  restart();
  assert.equal(await blockedAt(4 * GIB), 0);
});
