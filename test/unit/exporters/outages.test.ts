import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { Forwarder } from "../../../src/exporters/forwarder.js";
import { eventually, seeded, temporaryDirectory } from "../../../tools/rig/basics.js";
import { backlogFiles, losses, openDelivery, range, requestOf, startBackend, enqueueOtlp } from "./harness.js";

const MIB = 2 ** 20;
const sorted = (values) => values.toSorted((a, b) => a - b);

async function setUp(t, answer, exporter = {}, options = {}) {
  const backend = await startBackend(t, answer);
  return { backend, ...(await openDelivery(t, [{ endpoint: backend.url, ...exporter }], options)) };
}

/** Enqueues one request that has a resource for each value. */
function giveShared({ delivery }, values) {
  const protobuf = Buffer.concat(values.map((value) => requestOf([value])));
  const streams = values.map((value) => `source-${value % 10}`);
  return enqueueOtlp(delivery.exporters[0], streams, protobuf, values.length);
}

/** Passes a request as a receiver would. Resolves with whether its sender is told of success. */
async function receive({ delivery }) {
  const pieces = [{ protobuf: requestOf(range(0, 10)), points: 10, resources: ["app"] }];
  try {
    await (
      await new Forwarder(() => delivery.exporters).add({ pieces, maxEncodedBytes: Infinity })
    ).secured;
    return true;
  } catch {
    return false;
  }
}

describe("an outage", { concurrency: 4 }, () => {
  const FOREIGN = [
    ["text/html", "<!DOCTYPE html><form>"],
    ["text/html", "x".repeat(5_000_000)],
    ["application/octet-stream", "\n <html>"],
    ["text/plain", "Please sign in"],
    ["application/json", '{ "error": "session expired" }'],
  ];
  for (const [type, body] of FOREIGN) {
    test(`in which 200 comes with ${type} (${body.length} bytes) loses nothing, and counts nothing as sent`, async (t) => {
      const { backend, give, failing, drained, status } = await setUp(t, () => [200, { "content-type": type }, body]);
      for (const value of range(0, 5)) await give([value]);
      assert.deepEqual([(await failing()).code, status().sent, status().backlog.points], ["NOT_A_BACKEND", 0, 5]);
      backend.answer = () => 200;
      await drained();
      assert.deepEqual([backend.accepted.slice(-5), status().sent, status().error], [range(0, 5), 5, undefined]);
    });
  }

  test("with 500 for everything costs nothing, however much the sender has looked into it", async (t) => {
    const { backend, give, drained, status } = await setUp(t, () => 500);
    await give([range(0, 20)]);
    await give([20]);
    await eventually(() => assert.ok(backend.requests.some(({ values }) => values[0] === 20)), 60_000);
    backend.answer = () => 200;
    await drained();
    assert.deepEqual([backend.accepted, losses(status())], [range(0, 21), {}]);
  });

  test("with 500 at random for a third of the requests costs nothing", async (t) => {
    const random = seeded(4);
    const { backend, give, status } = await setUp(t, () => (random.below(3) === 0 ? 500 : 200));
    for (const batch of range(0, 30)) await give([range(batch * 20, batch * 20 + 20)]);
    await eventually(() => assert.equal(status().backlog.points, 0), 60_000);
    assert.ok(
      backend.requests.some(({ values }) => values.length < 20),
      "some were doubted",
    );
    assert.deepEqual([sorted(backend.accepted), losses(status())], [range(0, 600), {}]);
  });

  test("a request that always gets 500 blocks its source only until the backend takes a later one", async (t) => {
    const { backend, give, status } = await setUp(t, ({ values }) => (values[0] < 3 ? 500 : 200));
    await give([2]);
    for (const value of range(3, 6)) await give([value]);
    await eventually(() => assert.equal(status().backlog.points, 0), 60_000);
    assert.deepEqual([backend.accepted, losses(status())], [[3, 4, 5], { refused: 1 }]);
  });

  for (const refusal of [400, 500]) {
    test(`a source that always gets ${refusal} costs none that share its requests`, async (t) => {
      const run = await setUp(t, ({ values }) => (values.some((value) => value % 10 === 6) ? refusal : 200));
      for (const round of range(0, 6)) giveShared(run, range(round * 10, round * 10 + 10));
      await run.drained();
      const { accepted } = run.backend;
      assert.deepEqual(
        sorted(accepted),
        range(0, 60).filter((value) => value % 10 !== 6),
      );
      const rounds = accepted.map((value) => Math.floor(value / 10));
      assert.deepEqual([rounds, losses(run.status())], [sorted(rounds), { refused: 6 }]);
    });
  }

  test("a backlog that is refused wholesale is not cut up request by request", async (t) => {
    const run = await setUp(t, () => 400);
    for (const round of range(0, 150)) giveShared(run, range(round * 10, round * 10 + 10));
    await run.drained();
    assert.ok(run.backend.requests.length < 1000, `${run.backend.requests.length}, where cutting all takes 2,850`);
  });

  test("a shared request waits for each of its sources, and holds up no other, also after a restart", async (t) => {
    const first = await setUp(t, () => 503);
    for (const [value, stream] of [["a"], ["b", "a"], ["b"], ["c"]].entries()) await first.give([value], { stream });
    await first.close();
    const { backend } = first;
    backend.answer = ({ values }) => (values[0] === 0 ? 503 : 200);
    const run = await openDelivery(t, [{ endpoint: backend.url }], first);
    await eventually(() => assert.deepEqual(backend.accepted, [3]));
    backend.answer = () => 200;
    await run.drained();
    assert.deepEqual(backend.accepted, [3, 0, 1, 2]);
  });

  test("with 404 on every path keeps log records, though none had been accepted yet", async (t) => {
    const { backend, give, drained, status } = await setUp(t);
    await give([0]);
    await drained();
    backend.answer = () => 404;
    await give([range(1, 21)], { signal: "logs" });
    await eventually(() => assert.ok(backend.requests.length >= 3));
    await give([21]);
    await eventually(() => assert.ok(status().error && backend.requests.length >= 6));
    backend.answer = () => 200;
    await drained();
    assert.deepEqual([sorted(backend.accepted), losses(status())], [range(0, 22), {}]);
  });

  test("with newest_first, current data goes ahead of a long backlog, and all of that follows", async (t) => {
    const { backend, give, drained, failing, status, clock } = await setUp(t, () => 503, { catch_up: "newest_first" });
    for (const value of range(0, 1100)) await give([value], clock.advance(1));
    await failing();
    backend.answer = () => 200;
    await give([1100], clock.advance(1));
    await drained();
    assert.ok(backend.accepted.indexOf(1100) < 100, "only what was under way may come before it");
    assert.deepEqual([sorted(backend.accepted), status().sent], [range(0, 1101), 1101]);
  });

  test("with max_age, what has waited longer is dropped and counted", async (t) => {
    const { backend, give, drained, failing, status, clock } = await setUp(t, () => 503, { max_age: "1h" });
    for (const value of range(0, 700)) await give([value]);
    await failing();
    clock.advance(3_000_000);
    await give([700]);
    clock.advance(700_000);
    await eventually(() => assert.equal(status().backlog.points, 1));
    backend.answer = () => 200;
    await drained();
    assert.deepEqual([backend.accepted, losses(status())], [[700], { too_old: 700 }]);
  });

  test("what others hand over is refused once the backlog is full, unless one exporter keeps up", async (t) => {
    const [down, up] = [await startBackend(t, () => 503), await startBackend(t)];
    const run = await openDelivery(t, [{ endpoint: down.url }], { backlog: { max_size: "4KB" } });
    const taken = [];
    for (const round of range(0, 100)) if (await receive(run)) taken.push(round);
    assert.deepEqual(
      [taken.length < 100, run.status().backlog.points, losses(run.status())],
      [true, taken.length * 10, {}],
    );
    await run.reconfigure([{ endpoint: down.url }, { endpoint: up.url }]);
    assert.ok(await receive(run));
  });

  test("collected and received data do not evict each other", async (t) => {
    const backend = await startBackend(t, () => 503);
    const run = await openDelivery(t, [], { backlog: { max_size: "16KB" } });
    await run.reconfigure([{ endpoint: backend.url }], { receivers: [{ type: "otlp" }] });
    let taken = 0;
    while (await receive(run)) taken++;
    for (const value of range(100, 400)) run.give([value]);
    assert.ok(taken > 50 && run.status().dropped.backlog_full > 0 && !(await receive(run)));
    backend.answer = () => 200;
    await run.reconfigure([{ endpoint: backend.url, timeout: "9s" }], { receivers: [{ type: "otlp" }] });
    await run.drained();
    assert.deepEqual(
      [backend.accepted.filter((value) => value < 100).length, backend.accepted.includes(399)],
      [taken * 10, true],
    );
  });

  test("without room on the disk, a sender is told of success only after delivery", async (t) => {
    const measureDisk = () => ({ bsize: 1, blocks: 1e9, bavail: 0 });
    const { backend, ...run } = await setUp(t, () => 200, {}, { measureDisk });
    assert.deepEqual([await receive(run), backend.accepted.length], [true, 10]);
    backend.answer = () => 503;
    run.give([1]);
    await run.failing();
    assert.deepEqual([await receive(run), run.status().backlog.points], [false, 1]);
  });

  test("the time of the last delivery survives a restart", async (t) => {
    const { backend, give, drained, close, stateDir, clock } = await setUp(t, () => 200);
    give([1]);
    await drained();
    await close();
    assert.equal(
      (await openDelivery(t, [{ endpoint: backend.url }], { stateDir })).status().lastSuccessMs,
      clock.now(),
    );
  });

  test("on a nearly full disk a small backlog survives stops, and takes no more of the disk with each", async (t) => {
    const stateDir = temporaryDirectory(t);
    const files = () => fs.readdirSync(stateDir, { recursive: true }).filter((name) => /reserve|\.v2$/.test(name));
    const taken = () => files().reduce((sum, name) => sum + fs.statSync(join(stateDir, name)).size, 0);
    const measureDisk = () => ({ bsize: 1, blocks: 100 * MIB, bavail: 9 * MIB - taken() });
    const backend = await startBackend(t, () => 503);
    const open = () => openDelivery(t, [{ endpoint: backend.url, compression: "none" }], { stateDir, measureDisk });
    const padding = "x".repeat(100_000);
    for (const life of range(0, 4)) {
      const { give, close, status } = await open();
      for (const value of range(life * 5, life * 5 + 5)) await give([value], { padding });
      await close();
      assert.deepEqual([status().backlog.storage, taken() <= (9 * MIB) / 4], ["disk", true]);
    }
    backend.answer = () => 200;
    const { give, drained, status } = await open();
    await drained();
    for (const value of range(20, 80)) await drained(void (await give([value], { padding })));
    assert.deepEqual([backend.accepted, status().backlog.storage], [range(0, 80), "disk"], "the reserve grows back");
    assert.ok(taken() <= (9 * MIB) / 4 && backlogFiles(stateDir).length <= 1);
  });
});
