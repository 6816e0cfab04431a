import assert from "node:assert/strict";
import { test } from "node:test";
import { pino } from "pino";
import { Schedule } from "../../../src/gateway/schedule.js";
import { nameFilter } from "../../../src/model/patterns.js";
import { systemClock } from "../../../src/runtime/clock.js";
import { Poller } from "../../../src/gateway/poller.js";
import { Runner } from "../../../src/gateway/runner.js";
import { broker } from "../../../src/catalog/broker.js";
import { ProcessStart } from "../../../src/sources/process-start.js";
import { Resource } from "../../../src/store/resource.js";
import { defer, eventually, fakeClock, serve } from "../../../tools/rig/basics.js";
import { startGateway } from "../../support/gateway.js";

const log = pino({ level: "silent" });

/** A broker's runner over the given `collect` functions. `seen` gets a line for each table that a commit touches. */
function runnerOf(t, collectors, { clock = fakeClock(), intervalMs = 1000 } = {}) {
  const seen = [];
  const namesIn = (listing) => listing.runs.map((run) => run.entry.metric.name);
  const publish = async ({ updated, ended }) => {
    for (const { table, commonLabels } of ended)
      seen.push(...namesIn(table.ended).map((name) => `${name} ${commonLabels["broker.role"]} ended`));
    for (const table of updated)
      seen.push(...namesIn(table.live).map((name) => `${name} ${table.last.commonLabels["broker.role"]}`));
  };
  const resource = new Resource({
    identity: { service: "test", instance: "a", attributes: {} },
    labels: {},
    hasRole: true,
    maxSeries: 100,
    clock,
    publish,
  });
  const state = { load() {}, save() {}, lineFile() {}, lost: false };
  const endpoints = collectors.map((collect, index) => ({ name: `e${index}`, collect }));
  const runner = new Runner({ resource, sources: [{ endpoints }], intervalMs, clock, log, state, isBroker: true });
  const schedule = new Schedule(clock, log, () => {});
  defer(t, () => (schedule.remove([runner]), runner.stop(false)));
  const round = async () => {
    clock.advance(intervalMs);
    await schedule.once([runner], Infinity);
    return seen.splice(0).sort();
  };
  return { runner, resource, round, seen, start: () => schedule.add([runner]) };
}

const untilAborted = (signal) => new Promise((resolve) => signal.addEventListener("abort", resolve));

test("a change of role ends the series of every endpoint under the old one", async (t) => {
  let role = "follower";
  const { round } = runnerOf(t, [
    (out) => {
      out.role = role;
      out.add(broker.uptime, 1);
    },
    (out) => out.add(broker.dataDiskSize, 1),
  ]);
  const names = ["broker.data_disk.size", "broker.up", "broker.uptime"];
  assert.deepEqual(
    await round(),
    names.map((name) => `${name} follower`),
  );
  role = "leader";
  assert.deepEqual(
    await round(),
    names.flatMap((name) => [`${name} follower ended`, `${name} leader`]),
  );
});

test("the role turns unknown after three failures, while broker.up keeps the last one seen", async (t) => {
  let answering = false;
  const { round, resource } = runnerOf(t, [
    (out) => {
      if (!answering) throw new Error("down");
      out.role = "leader";
    },
    (out) => out.add(broker.dataDiskSize, 1),
  ]);
  assert.deepEqual(await round(), ["broker.data_disk.size unknown", "broker.up unknown"]);
  answering = true;
  await round();
  answering = false;
  await round();
  assert.deepEqual(await round(), ["broker.data_disk.size leader", "broker.up leader"]);
  assert.deepEqual(await round(), [
    "broker.data_disk.size leader ended",
    "broker.data_disk.size unknown",
    "broker.up leader",
  ]);
  assert.equal(resource.total(broker.up), 0);
});

test("a hung endpoint is never asked twice at once, and delays no other", async (t) => {
  let asked = 0;
  const hung = (_, signal) => (asked++, untilAborted(signal));
  const { runner, start } = runnerOf(t, [(out) => void (out.role = "peer"), hung, (out) => out.add(broker.queues, 1)], {
    clock: systemClock,
    intervalMs: 20,
  });
  await start();
  await eventually(() => assert.ok(runner.endpoints().every(({ name, successes }) => name === "e1" || successes >= 5)));
  assert.equal(asked, 1);
});

test("details that were read under a role that has since changed are dropped", async (t) => {
  let role = "leader";
  let finish;
  const slow = async (out, signal) => {
    if (finish) return;
    out.add(broker.queueDepth, 1);
    await Promise.race([new Promise((resolve) => (finish = resolve)), untilAborted(signal)]);
  };
  const { runner, resource, seen, start } = runnerOf(t, [(out) => void (out.role = role), slow], {
    clock: systemClock,
    intervalMs: 20,
  });
  await start();
  await eventually(() => assert.ok(finish));
  role = "follower";
  await eventually(() => assert.equal(resource.role, "follower"));
  finish();
  await eventually(() => assert.ok(runner.endpoints()[1].successes > 0));
  assert.deepEqual(
    seen.filter((line) => line.includes("depth")),
    [],
  );
});

test("the series limit counts all the endpoints of a source, and refuses by name", async (t) => {
  const queues = (count) => (out) => {
    for (let index = 0; index < count; index++) out.add(broker.queueDepth, 1, { queue: `q${index}` });
  };
  const { round, runner } = runnerOf(t, [queues(60), queues(60)]);
  await round();
  assert.deepEqual(
    runner.endpoints().map(({ series }) => series),
    [60, 0],
  );
  assert.match(runner.endpoints()[1].error.message, /limits\.max_series/);
});

test("an endpoint that answers slowly rests as long as it took", () => {
  const clock = fakeClock();
  const poller = new Poller("slow", 15_000, false, undefined, clock, log);
  poller.started();
  clock.advance(12_000);
  poller.answered();
  clock.advance(11_999);
  assert.equal(poller.isDue(0), false);
  clock.advance(1);
  assert.equal(poller.isDue(0), true);
});

test("sources that start one after another are all collected by readiness, and none starts after a stop", async (t) => {
  const asked = new Set();
  const url = await serve(t, (request, response) => asked.add(request.url) && response.end("a 1\n"));
  const scrapesUnder = (path) =>
    Array.from({ length: 30 }, (_, index) => ({ name: `app-${index}`, url: `${url}/${path}/${index}` }));
  const { gateway } = await startGateway(t, { scrapes: scrapesUnder("whole") });
  await gateway.start();
  assert.equal(asked.size, 30);

  const stopped = await startGateway(t, { scrapes: scrapesUnder("stopped") });
  await Promise.all([stopped.gateway.start(), stopped.stop()]);
  assert.ok(!asked.has("/stopped/29"));
});

test("a start time holds through rounding and clock steps, and moves with a restart, seen or not", () => {
  const clock = fakeClock();
  const start = new ProcessStart(clock);
  const first = start.observe(100);
  clock.advance(15_000);
  clock.step(3_600_000);
  assert.equal(start.observe(111), first);
  clock.advance(15_000);
  assert.equal(start.observe(3), clock.now() - 3000);

  clock.advance(600_000);
  assert.equal(new ProcessStart(clock, start.toSave).observe(603), start.toSave.startMs);
  assert.equal(new ProcessStart(clock, start.toSave).observe(200), clock.now() - 200_000);
});

test("a start time is saved seldom, and the saved one still shows a restart", () => {
  const clock = fakeClock();
  const start = new ProcessStart(clock);
  const saved = new Set();
  for (let uptime = 15; uptime <= 86_400; uptime += 15, clock.advance(15_000)) {
    start.observe(uptime);
    saved.add(start.toSave);
  }
  assert.equal(saved.size, 12);
  assert.equal(new ProcessStart(clock, start.toSave).observe(86_415), start.toSave.startMs);
  // The broker restarted just after the last look, and has since grown older than it was then.
  clock.advance(100_000_000);
  assert.equal(new ProcessStart(clock, start.toSave).observe(99_999), clock.now() - 99_999_000);
});

test("queue patterns treat every character but the wildcards as text", () => {
  const passes = nameFilter({ include: ["a/*", "b?", "(c).[d]"], exclude: ["*-tmp"] });
  assert.deepEqual(["a/x/y", "a/\n", "bé", "(c).[d]", "a/x-tmp", "bxx", "c.d"].map(passes), [
    true,
    true,
    true,
    true,
    false,
    false,
    false,
  ]);
});

test("an endpoint that waited for its turn is still due in the next round", () => {
  const clock = fakeClock();
  const poller = new Poller("checks", 15_000, true, undefined, clock, log);
  clock.advance(4000);
  poller.started(0);
  poller.answered();
  clock.advance(11_000);
  assert.equal(poller.isDue(0), true);
});

test("a stop ends the series of a cluster's member, which another node may take over, and no others", async (t) => {
  for (const [role, expected] of [
    ["leader", ["broker.up leader ended"]],
    ["standalone", []],
  ]) {
    const { round, runner, seen } = runnerOf(t, [(out) => void (out.role = role)]);
    await round();
    await runner.stop(false);
    assert.deepEqual(seen, expected);
  }
});
