import assert from "node:assert/strict";
import { cpSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { withAdditions } from "../../../../src/alerting/incidents/additions.js";
import { IncidentFiles } from "../../../../src/alerting/incidents/files.js";
import { ROOT, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { configFile, freePort, launchBrokerscope } from "../../../../tools/rig/programs.js";
import { MINUTE, startOnCall, watchQueues } from "../harness.js";

const FIXTURE = join(ROOT, "test/fixtures/incidents-v1");
/** A check that fires each time, whereas QueueWithoutConsumers learns that a worker which keeps returning is normal. */
const NO_WORKER = {
  checks: { QueueWithoutConsumers: false, QueueStuck: false },
  custom_checks: [{ alert: "NoWorker", metric: "broker_queue_consumers", below: 1 }],
};
const list = async ({ get }, query = "") => (await get(`/api/incidents${query}`)).json();
const read = async ({ get }, id) => (await get(`/api/incidents/${id}`)).json();

test("an incident holds the half hour before it, of the node and the queue, and its course", async (t) => {
  const running = await watchQueues(t, ["jobs"], {
    checks: { QueueWithoutConsumers: { for: "1m" }, QueueStuck: false, QueueGrowing: false },
  });
  const { node, step, abandon, serveAgain, clock } = running;
  for (let rounds = 0; rounds < 70; rounds++) await step(30_000);
  assert.deepEqual(await list(running), []);
  abandon();
  const startedMs = clock.now() + 30_000;
  for (let rounds = 0; rounds < 4; rounds++) {
    node.traffic.flow("jobs", 100);
    await step(30_000);
  }
  assert.equal((await list(running))[0].endedMs, null);
  serveAgain();
  await step(30_000);

  const [outline, ...others] = await list(running);
  assert.deepEqual(
    [outline.alert, outline.startedMs, outline.endedMs, others],
    ["QueueWithoutConsumers", startedMs, clock.now(), []],
  );
  assert.deepEqual([outline.labels.queue, outline.labels.broker_node], ["jobs", "mq-1"]);
  const { course, node: nodeChart, queue } = await read(running, outline.id);
  assert.deepEqual(
    course.map(({ kind }) => kind),
    ["change", "began", "fired", "change", "ended"],
  );
  assert.ok(startedMs - queue.timesMs[0] >= 29 * MINUTE);
  assert.deepEqual(queue.lines.depth.slice(-6), [5, 105, 205, 305, 405, 405]);
  assert.deepEqual(queue.lines.consumers.slice(-6), [1, 0, 0, 0, 0, 1]);
  assert.deepEqual(nodeChart.lines.ready, queue.lines.depth);

  await step(10 * MINUTE);
  assert.deepEqual([(await list(running, "?since=5m")).length, (await list(running, "?since=1h")).length], [0, 1]);
  assert.equal((await running.get("/api/incidents/..%2Fnone")).status, 404);
});

test("it stays one open incident through a restart and while the broker is down", async (t) => {
  const first = await watchQueues(t, ["jobs"]);
  first.abandon();
  await first.step();
  const second = await first.restart();
  await second.step();
  first.node.down = true;
  for (let rounds = 0; rounds < 7; rounds++) await second.step();
  first.node.down = false;
  await second.step();
  const [{ id, endedMs }, ...others] = (await list(second)).filter(({ alert }) => alert !== "BrokerDown");
  assert.deepEqual([endedMs, others], [null, []]);
  const { course, queue } = await read(second, id);
  assert.deepEqual(
    course.map(({ kind }) => kind).filter((kind) => kind !== "role"),
    ["fired", "restart", "unjudged", "fired"],
  );
  assert.match(course.find(({ kind }) => kind === "role").text, /from standalone to unknown/);
  assert.deepEqual(queue.lines.depth, [5, null, 5, ...Array(7).fill(null), 5]);
});

test("neither hundreds of queues nor a check that flaps floods the record", async (t) => {
  const many = await watchQueues(
    t,
    Array.from({ length: 200 }, (_, index) => `q${index}`),
  );
  many.abandon();
  await many.step();
  const [shared, ...others] = (await list(many)).filter(({ subjectCount }) => subjectCount);
  assert.deepEqual(
    [(await list(many)).length, shared.subjectCount, shared.labels.queue, others],
    [11, 190, undefined, []],
  );

  many.serveAgain(["q150"]);
  const again = await many.restart();
  await again.step();
  const ended = async () => (await read(again, shared.id)).others.filter(({ endedMs }) => endedMs !== null);
  assert.deepEqual(
    (await ended()).map(({ subject, end }) => [subject.queue, end.reason]),
    [["q150", "resolved"]],
  );
  assert.match(
    (await again.get(`/api/incidents/${shared.id}?format=text`)).text,
    /Subjects\n\n- Queue q\d+ .*q150 .* at an unknown time/s,
  );
  many.serveAgain();
  await again.step();
  assert.deepEqual([(await ended()).length, (await list(again)).filter(({ endedMs }) => endedMs === null)], [190, []]);

  const flapping = await watchQueues(t, ["jobs"], NO_WORKER);
  for (let bouts = 0; bouts < 10; bouts++) {
    flapping.abandon();
    await flapping.step();
    flapping.serveAgain();
    await flapping.step();
  }
  const all = await list(flapping);
  assert.equal(all.length, 2);
  assert.equal((await read(flapping, all[0].id)).course.filter(({ kind }) => kind === "fired").length, 9);
});

test("an incident of many queues is not rewritten for each that joins, and yet always shows them all", async (t) => {
  const names = Array.from({ length: 1020 }, (_, index) => `q${index}`);
  const many = await watchQueues(t, names);
  many.abandon(names.slice(5));
  await many.step();
  const { id } = (await list(many)).find(({ subjectCount }) => subjectCount);
  const write = t.mock.method(IncidentFiles.prototype, "write");
  const writtenCounts = () => write.mock.calls.flatMap(({ arguments: [one] }) => one.subjectCount ?? []);
  for (let joined = 1; joined <= 5; joined++) {
    many.abandon(names.slice(0, joined));
    await many.step(6000);
    const [listed, whole] = [(await list(many)).find((one) => one.id === id), await read(many, id)];
    assert.deepEqual([listed.subjectCount, whole.subjectCount, whole.others.length], Array(3).fill(1005 + joined));
  }
  assert.deepEqual(writtenCounts(), [1010]);
});

test("past incidents.max_size the oldest go", async (t) => {
  const running = await watchQueues(t, ["jobs"], { ...NO_WORKER, incidents: { max_size: "8KiB" } });
  for (let bouts = 0; bouts < 10; bouts++) {
    running.abandon();
    await running.step(20 * MINUTE);
    running.serveAgain();
    await running.step();
  }
  const kept = await list(running);
  const folder = join(running.settings.state_dir, "incidents");
  assert.ok(kept.length > 1 && kept.length < 10);
  assert.equal(kept[0].endedMs, running.clock.now());
  assert.ok(readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0) <= 8192);
});

test("what the disk refuses is kept in memory, and written later", async (t) => {
  const running = await watchQueues(t, ["jobs"]);
  const folder = join(running.settings.state_dir, "incidents");
  writeFileSync(folder, "in the way");
  running.abandon();
  await running.step();
  running.serveAgain();
  await running.step();
  const [{ id }] = await list(running);
  assert.equal((await read(running, id)).course.at(-1).kind, "ended");
  rmSync(folder);
  await running.step(MINUTE);
  await list(running);
  assert.deepEqual(readdirSync(folder), [`${id}.json`]);
});

test("on a full disk incidents are written into their reserve, and take nothing more", async (t) => {
  const stateDir = temporaryDirectory(t);
  const taken = () =>
    readdirSync(stateDir, { recursive: true })
      .map((name) => statSync(join(stateDir, name)))
      .reduce((sum, entry) => sum + (entry.isFile() ? entry.size : 0), 0);
  let bavail = 2 ** 30;
  const open = () => new IncidentFiles(stateDir, () => ({ bsize: 1, blocks: 2 ** 31, bavail }));
  open().claimReserve(32 << 20);
  const claimed = taken();
  bavail = 0;

  const files = open();
  files.claimReserve(32 << 20);
  const large = (id) => ({ id, summary: "x".repeat(claimed * 0.3) });
  for (const id of ["a", "a", "a", "a", "b", "c"]) await files.write(large(id));
  await assert.rejects(files.write(large("d")), /nearly full/);
  await files.remove("a");
  await files.write(large("d"));
  assert.deepEqual([(await files.ids()).sort(), taken()], [["b", "c", "d"], claimed]);
});

test("an incident that lasts a week stays small, and keeps its beginning and its end", () => {
  const startedMs = 30 * MINUTE;
  let incident = { startedMs, course: [], node: { timesMs: [], lines: {} } };
  for (let fromMs = 0; fromMs < 7 * 1440 * MINUTE; fromMs += 150 * MINUTE) {
    const timesMs = Array.from({ length: 61 }, (_, index) => fromMs + index * 2.5 * MINUTE);
    const steps = [{ timeMs: fromMs, kind: "event", text: "again" }];
    incident = withAdditions(incident, { steps, node: { timesMs, lines: { ready: timesMs } } });
  }
  const { timesMs, lines } = incident.node;
  assert.deepEqual([timesMs.length, incident.course.length], [400, 40]);
  assert.deepEqual(lines.ready, timesMs);
  assert.equal(timesMs.filter((timeMs) => timeMs <= startedMs).length, 12);
  assert.equal(timesMs.at(-1), 10_200 * MINUTE);
});

test("format 1 opens whole, beside a damaged file and one of a later version", async (t) => {
  const state_dir = temporaryDirectory(t);
  cpSync(FIXTURE, state_dir, { recursive: true });
  writeFileSync(join(state_dir, "incidents/cut.json"), '{"version":1,"id"');
  writeFileSync(join(state_dir, "incidents/later.json"), '{"version":2}');
  const running = await startOnCall(t, { state_dir });
  const [{ id }, ...others] = await list(running);
  assert.deepEqual(others, []);
  const { default: stored } = await import(join(FIXTURE, "incidents", `${id}.json`), { with: { type: "json" } });
  assert.deepEqual({ version: 1, ...(await read(running, id)) }, stored);
  assert.equal(running.logs.filter(({ code }) => code === "INCIDENT_UNREADABLE").length, 2);
  assert.equal(readdirSync(join(state_dir, "incidents")).length, 3);

  const command = async (settings, ...args) => {
    const child = launchBrokerscope(t, ["incidents", ...args, "--config", configFile(t, settings)]);
    assert.equal(await child.exited, 0, child.output.stderr);
    return child.output.stdout;
  };
  const [fromFiles, fromGateway] = await Promise.all([
    command({ state_dir, server: { listen: `127.0.0.1:${await freePort()}` } }, id.slice(0, 8)),
    command({ server: { listen: new URL(running.url).host } }, "--json"),
  ]);
  assert.equal(fromFiles, (await running.get(`/api/incidents/${id}?format=text`)).text);
  assert.match(
    fromFiles,
    /^Incident \S+: QueueStuck.*\n\nFrom \d{4}-.* UTC to .*Culprits\n\n- .* unacknowledged.*\| highest /s,
  );
  assert.deepEqual(JSON.parse(fromGateway), await list(running));
});
