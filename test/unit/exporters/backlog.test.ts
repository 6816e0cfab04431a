import assert from "node:assert/strict";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { describe, test } from "node:test";
import { eventually, ROOT, seeded, temporaryDirectory } from "../../../tools/rig/basics.js";
import { backlogFiles, losses, openDelivery, range, startBackend } from "./harness.js";

const HEADER = 48;
const GIB = 2 ** 30;
const KILOBYTE = { padding: "x".repeat(1000) };
/** No request is under way after this answer, until a reload changes the exporter. */
const PAUSE = () => [503, { "retry-after": "600" }];
const sizeOf = (files) => files.reduce((sum, path) => sum + fs.statSync(path).size, 0);

/** A stopped gateway's state with two files: 0 to 3 in the first and 4 and 5 in the second, one record each. */
async function leftBehind(t) {
  const backend = await startBackend(t, () => 503);
  const stateDir = temporaryDirectory(t);
  const open = () => openDelivery(t, [{ endpoint: backend.url, compression: "none" }], { stateDir });
  for (const values of [range(0, 4), range(4, 6)]) {
    const { give, close } = await open();
    for (const value of values) await give([value]);
    await close();
  }
  const [file] = backlogFiles(stateDir);
  return { backend, open, stateDir, file, record: fs.statSync(file).size / 4 };
}

function edit(path, change) {
  const bytes = fs.readFileSync(path);
  fs.writeFileSync(path, change(bytes) ?? bytes);
}
const flip = (path, at) => edit(path, (bytes) => void (bytes[at] ^= 0x10));

/** What is done to the state, the points that survive it, and how many are counted as lost. */
const DAMAGE = {
  "a body cut short": [({ file, record }) => fs.truncateSync(file, 4 * record - 3), [0, 1, 2, 4, 5], 1],
  "a header cut short": [({ file, record }) => fs.truncateSync(file, 3 * record + 20), [0, 1, 2, 4, 5], 0],
  "a changed bit in a body": [({ file, record }) => flip(file, record + HEADER + 5), [0, 2, 3, 4, 5], 1],
  "a changed bit in a length": [({ file, record }) => flip(file, record + 11), [0, 2, 3, 4, 5], 1],
  "a changed bit in the first magic": [({ file }) => flip(file, 0), [1, 2, 3, 4, 5], 1],
  "zeros over two records": [
    ({ file, record }) => edit(file, (bytes) => bytes.fill(0, record, 3 * record)),
    [0, 3, 4, 5],
    2,
  ],
  "rubbish before the first record": [
    ({ file }) => edit(file, (bytes) => Buffer.concat([Buffer.alloc(65_535, "BSB2"), bytes])),
    range(0, 6),
    0,
  ],
  "rubbish after the last record": [({ file }) => fs.appendFileSync(file, "x".repeat(200)), range(0, 6), 0],
  "nothing but rubbish": [({ file }) => fs.writeFileSync(file, "<html>".repeat(100)), [4, 5], 0],
};

const HARMLESS = {
  "a changed bit in a state byte": [({ file }) => flip(file, 4)],
  "an empty file": [({ file }) => fs.writeFileSync(file.replace("1.v2", "7.v2"), "")],
  "a folder in place of a file": [({ file }) => fs.mkdirSync(file.replace("1.v2", "7.v2")), "BACKLOG_UNREADABLE"],
  "a file of a later version": [({ file }) => fs.copyFileSync(file, file.replace(/2$/, "3")), "BACKLOG_UNREADABLE"],
  "no list of owners": [({ stateDir }) => fs.rmSync(join(stateDir, "backlog/owners.json"))],
  "a torn list of owners": [
    ({ stateDir }) => fs.truncateSync(join(stateDir, "backlog/owners.json"), 9),
    "STATE_UNREADABLE",
  ],
};

describe("a damaged backlog", { concurrency: true }, () => {
  async function restartAfter(t, harm) {
    const state = await leftBehind(t);
    harm(state);
    await eventually(() => assert.ok(state.backend.requests.length >= 2));
    state.backend.answer = () => 200;
    const run = await state.open();
    await run.give([6]);
    await run.drained();
    await run.close();
    return { ...state, ...run };
  }

  for (const [name, [harm, survivors, lost]] of Object.entries(DAMAGE)) {
    test(`${name} costs only itself, and is logged`, async (t) => {
      const { backend, status, logged, stateDir } = await restartAfter(t, harm);
      assert.deepEqual(backend.accepted, [...survivors, 6]);
      assert.deepEqual(losses(status()), lost ? { damaged: lost } : {});
      assert.equal(logged("POINTS_DROPPED")[0].reason, "damaged");
      assert.deepEqual(backlogFiles(stateDir), []);
    });
  }

  for (const [name, [harm, code]] of Object.entries(HARMLESS)) {
    test(`${name} costs nothing`, async (t) => {
      const { backend, logs, stateDir } = await restartAfter(t, harm);
      assert.deepEqual(backend.accepted, range(0, 7));
      assert.deepEqual(
        logs.flatMap((line) => line.code ?? []),
        code ? [code] : [],
      );
      assert.equal(backlogFiles(stateDir).length, code === "BACKLOG_UNREADABLE" ? 1 : 0);
    });
  }

  test("files that are deleted under a running gateway are counted, and the rest is sent", async (t) => {
    const backend = await startBackend(t, () => 503);
    const run = await openDelivery(t, [{ endpoint: backend.url }], { backlog: { max_size: "200KB" } });
    for (const value of range(0, 1000)) await run.give([value]);
    fs.rmSync(backlogFiles(run.stateDir).at(-2));
    backend.answer = () => 200;
    await run.drained();
    const { damaged } = losses(run.status());
    assert.ok(damaged > 0);
    assert.deepEqual([backend.accepted.length + damaged, backend.accepted.at(-1)], [1000, 999]);
  });

  test("random damage never stops the start, and never sends anything that was not given", async (t) => {
    const { backend, open, stateDir, file } = await leftBehind(t);
    const sound = fs.readFileSync(file);
    backend.answer = () => 200;
    for (let seed = 0; seed < 30; seed++) {
      const { below } = seeded(seed);
      const bytes = Buffer.from(sound.subarray(0, sound.length - below(50)));
      for (let hits = below(4); hits > 0; hits--) bytes[below(bytes.length)] = below(256);
      fs.writeFileSync(file, bytes);
      const { drained, close } = await open();
      await drained();
      await close();
      const arrived = backend.accepted.splice(0);
      assert.deepEqual(
        arrived,
        range(0, 6).filter((value) => arrived.includes(value)),
      );
      assert.deepEqual(backlogFiles(stateDir), []);
    }
  });
});

describe("the backlog", { concurrency: true }, () => {
  test("one written in format 1 still opens", async (t) => {
    const stateDir = temporaryDirectory(t);
    fs.cpSync(join(ROOT, "test/fixtures/backlog-v1/backlog"), join(stateDir, "backlog"), { recursive: true });
    let release;
    const released = new Promise((resolve) => (release = resolve));
    const backend = await startBackend(t, () => released.then(() => 200));
    const { drained, status } = await openDelivery(t, [{ endpoint: backend.url }], { stateDir });
    assert.deepEqual([status().backlog.points, status().backlog.oldestMs], [7, Date.UTC(2027, 0, 1)]);
    release();
    await drained();
    const valuesOf = (signal) => backend.requests.flatMap((it) => (it.signal === signal ? it.values : []));
    assert.deepEqual([valuesOf("metrics"), valuesOf("logs")], [[1, 2, 3, 4, 5, 6], [100]]);
  });

  test("a restart sends what was not settled, and nothing else", async (t) => {
    const backend = await startBackend(t, ({ values }) => (values[0] === 2 ? 503 : 200));
    const first = await openDelivery(t, [{ endpoint: backend.url }]);
    for (const batch of [[0], [1, 2, 3], [4]]) await first.give(batch);
    await eventually(() => assert.equal(first.status().sent, 3));
    await first.close();
    backend.answer = () => 200;
    await (await openDelivery(t, [{ endpoint: backend.url }], first)).drained();
    assert.deepEqual(backend.accepted.slice(3), [2, 4]);
  });

  test("delivered data leaves the disk", async (t) => {
    const backend = await startBackend(t);
    const settings = { backlog: { max_size: "160KB" } };
    const run = await openDelivery(t, [{ endpoint: backend.url, compression: "none" }], settings);
    for (const value of range(0, 100)) await run.give([value], KILOBYTE);
    await run.drained();
    assert.ok(sizeOf(backlogFiles(run.stateDir)) < 12_000);
  });

  test("past the shared cap the oldest data goes, whichever exporter has it, and every point is accounted for", async (t) => {
    const backends = [await startBackend(t, PAUSE), await startBackend(t, PAUSE)];
    const exporters = backends.map(({ url }) => ({ endpoint: url, compression: "none" }));
    const run = await openDelivery(t, exporters, { backlog: { max_size: "50KB" } });
    for (const value of range(0, 70)) {
      run.clock.advance(1000);
      await run.give([value], { ...KILOBYTE, to: value < 35 ? 0 : 1 });
      if (value === 0) await run.failing();
      if (value >= 35) assert.ok(sizeOf(["otlp", "otlp-2"].flatMap((it) => backlogFiles(run.stateDir, it))) <= 50_000);
    }
    for (const backend of backends) backend.answer = () => 200;
    await run.reconfigure(exporters.map((exporter) => ({ ...exporter, timeout: "1m" })));
    await Promise.all([run.drained(0), run.drained(1)]);
    await run.close();
    const lost = run.status(0).dropped.backlog_full;
    assert.ok(lost > 20 && lost < 30);
    assert.deepEqual([backends[0].accepted, backends[1].accepted], [range(lost, 35), range(35, 70)]);
    assert.equal(
      run.logged("POINTS_DROPPED").reduce((sum, { points }) => sum + points, 0),
      lost,
    );
  });

  for (const outcome of [200, 503]) {
    test(`a request that gives way while it is being sent is counted once, when the answer is ${outcome}`, async (t) => {
      let release;
      const backend = await startBackend(t, () => new Promise((resolve) => (release = resolve)));
      const run = await openDelivery(t, [{ endpoint: backend.url, compression: "none" }], {
        backlog: { max_size: "2KB" },
      });
      for (const value of range(0, 3)) await run.give([value], KILOBYTE);
      await eventually(() => assert.ok(release));
      backend.answer = () => 200;
      release(outcome);
      await run.drained();
      assert.deepEqual(backend.accepted, outcome === 200 ? [0, 2] : [2]);
      assert.deepEqual(losses(run.status()), { backlog_full: 3 - backend.accepted.length });
    });
  }

  test("it stays off a disk with under a tenth, or 10 GiB, free, once its reserve is used up, and returns there in order", async (t) => {
    for (const [sizeGib, floorGib] of [
      [20, 2],
      [1000, 10],
    ]) {
      let bavail = floorGib * GIB + 2500;
      const measureDisk = () => ({ bsize: 1, blocks: sizeGib * GIB, bavail });
      const backend = await startBackend(t, () => 503);
      const run = await openDelivery(t, [{ endpoint: backend.url, compression: "none" }], {
        measureDisk,
        backlog: { max_size: "20KB" },
      });
      const taken = () => sizeOf([...backlogFiles(run.stateDir), join(run.stateDir, "reserve")]);
      for (const value of range(0, 5)) {
        bavail = floorGib * GIB + 2500 - taken();
        await run.give([value], KILOBYTE);
        assert.equal(run.status().backlog.storage, value < 2 ? "disk" : "memory");
        assert.ok(taken() <= 2500);
      }
      assert.match(run.logged("BACKLOG_IN_MEMORY")[0].msg, new RegExp(`leaves ${floorGib} GiB`));
      bavail += GIB;
      await run.give([5]);
      backend.answer = () => 200;
      await run.drained();
      assert.deepEqual([backend.accepted, run.status().backlog.storage], [range(0, 6), "disk"]);
    }
  });

  test("a state_dir that cannot be written stops nothing: memory takes over, within its bound", async (t) => {
    const file = join(temporaryDirectory(t), "file");
    fs.writeFileSync(file, "");
    const backend = await startBackend(t, PAUSE);
    const run = await openDelivery(t, [{ endpoint: backend.url, compression: "none" }], {
      stateDir: join(file, "state"),
    });
    await run.give([0]);
    await run.failing();
    for (const value of range(1, 100)) await run.give([value], { padding: "x".repeat(400_000) });
    const { backlog, dropped } = run.status();
    assert.ok(backlog.storage === "memory" && backlog.bytes <= 32 * 2 ** 20 && backlog.points > 75);
    assert.equal(run.logged("BACKLOG_IN_MEMORY").length, 1);
    backend.answer = ({ values }) => (values[0] < 98 ? 200 : 503);
    await run.reconfigure([{ endpoint: backend.url, compression: "none", timeout: "1m" }]);
    await eventually(() => assert.equal(run.status().backlog.points, 2));
    await run.close();
    assert.deepEqual(backend.accepted, range(dropped.memory_full, 98));
    assert.deepEqual(losses(run.status()), { memory_full: dropped.memory_full, stopped: 2 });
  });

  test("a batch larger than the cap is still delivered, from memory", async (t) => {
    const backend = await startBackend(t);
    const run = await openDelivery(t, [{ endpoint: backend.url, compression: "none" }], {
      backlog: { max_size: "1KB" },
    });
    await run.give([0, 1], KILOBYTE);
    await run.drained();
    assert.equal(backend.accepted.length, 2);
    assert.match(run.logged("BACKLOG_IN_MEMORY")[0].hint, /backlog\.max_size/);
  });
});

test("a disk that fills in the middle of a batch loses nothing, and repeats nothing", async (t) => {
  const backend = await startBackend(t, () => 503);
  const run = await openDelivery(t, [{ endpoint: backend.url }]);
  await run.give([0]);
  const { writevSync } = fs;
  const full = t.mock.method(fs, "writevSync", (file, buffers, at) => writevSync(file, buffers.slice(0, 3), at));
  syncBuiltinESMExports();
  await run.give([1, 2]);
  full.mock.restore();
  syncBuiltinESMExports();
  assert.equal(run.status().backlog.storage, "memory");
  await run.give([3]);
  backend.answer = () => 200;
  await run.drained();
  await run.close();
  assert.deepEqual([backend.accepted.toSorted(), backend.accepted.at(-1)], [range(0, 4), 3]);
  assert.deepEqual(backlogFiles(run.stateDir), []);
});
