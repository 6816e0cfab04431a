import assert from "node:assert/strict";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { pino } from "pino";
import * as z from "zod";
import { StateStore } from "../../../../src/runtime/state/saved-state.js";
import { defer, eventually, seeded, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { openDelivery, range, startBackend } from "../../exporters/harness.js";

const JOURNALS = ["state-0.v2", "state-1.v2"];

function open(t, directory, readOnly = false) {
  const codes = [];
  const store = new StateStore(directory, pino({}, { write: (line) => codes.push(JSON.parse(line).code) }), readOnly);
  defer(t, () => store.close());
  const state = store.folder("sources/a");
  return { store, state, codes, load: (name) => state.load(name, z.unknown()) };
}

function replace(t, module, name, stand) {
  const real = module[name];
  const { mock } = t.mock.method(module, name, (...args) => stand(real, ...args));
  const restore = () => (mock.restore(), syncBuiltinESMExports());
  syncBuiltinESMExports();
  defer(t, restore);
  return restore;
}

/** No file can grow. With `wholly`, none can be written over either, as on a file system that copies on write. */
function fillDisk(t, wholly = false) {
  return replace(t, fs, "writeSync", (real, file, bytes, from, length, position) => {
    if (file <= 2 || (!wholly && position + length <= fs.fstatSync(file).size))
      return real(file, bytes, from, length, position);
    throw Object.assign(new Error("no space left on device"), { code: "ENOSPC" });
  });
}

test("whatever is saved, forgotten or too large for the journal, a kill at any moment keeps it all", async (t) => {
  const random = seeded(3);
  const directory = temporaryDirectory(t);
  const model = new Map();
  let { store } = open(t, directory);
  for (const step of range(0, 600)) {
    const [folder, name] = [random.pick(["a", "ab", "b"]), random.pick(["x", "y"])];
    if (random.below(40) === 0) {
      store.forget(folder);
      for (const other of ["x", "y"]) model.delete(`${folder} ${other}`);
    } else {
      const data = [
        step,
        random.text(["\n", "\t", "é", "\ud800", '"'], 5),
        "x".repeat(random.below(30) === 0 ? 200_000 : 5000),
      ];
      store.folder(folder).save(name, data);
      model.set(`${folder} ${name}`, data);
    }
    if (step % 40 !== 39) continue;
    if (random.below(2) === 0) await store.close();
    ({ store } = open(t, directory));
    for (const key of ["a x", "a y", "ab x", "ab y", "b x", "b y"]) {
      const state = store.folder(key.split(" ")[0]);
      assert.deepEqual([state.load(key.at(-1), z.unknown()), state.lost], [model.get(key), false], `${key} at ${step}`);
    }
  }
});

test("state survives a disk that is full from the first value on", async (t) => {
  const directory = temporaryDirectory(t);
  const first = open(t, directory);
  fillDisk(t);
  for (const value of range(0, 500)) first.state.save("counters", [value, "x".repeat(3000)]);
  await first.store.close();
  const { load, state, codes } = open(t, directory);
  assert.deepEqual([load("counters")[0], state.lost, first.codes, codes], [499, false, [], []]);
});

test("state that could not be written is known to be lost, unless the disk came back in time", async (t) => {
  for (const comesBack of [false, true]) {
    const directory = temporaryDirectory(t);
    const first = open(t, directory);
    first.state.save("counters", 1);
    const restore = fillDisk(t, true);
    for (const value of [2, 3]) first.state.save("counters", value);
    if (comesBack) restore();
    await first.store.close();
    restore();
    const { load, state } = open(t, directory, true);
    assert.deepEqual(
      [load("counters"), state.lost, first.codes],
      [comesBack ? 3 : 1, !comesBack, ["STATE_UNWRITABLE"]],
    );
  }
});

test("files that a power cut has emptied are reported as lost, and a torn line costs only itself", async (t) => {
  const directory = temporaryDirectory(t);
  const first = open(t, directory);
  for (const value of [111, 222]) first.state.save("counters", value);
  const paths = JOURNALS.map((name) => join(directory, name));
  for (const path of paths) fs.writeFileSync(path, fs.readFileSync(path, "utf8").replace("\t222", "\t232"));
  assert.equal(open(t, directory, true).load("counters"), 111);

  for (const path of paths) fs.truncateSync(path);
  const { load, state, codes } = open(t, directory, true);
  assert.deepEqual([load("counters"), state.lost, codes], [undefined, true, ["STATE_UNREADABLE"]]);
});

test(
  "a host that went down under a running gateway may have lost its last writes",
  { skip: process.platform !== "linux" },
  async (t) => {
    const [running, stopped] = [temporaryDirectory(t), temporaryDirectory(t)];
    open(t, running);
    await open(t, stopped).store.close();
    replace(t, fs, "readFileSync", (real, path, ...rest) =>
      String(path).endsWith("boot_id") ? "another" : real(path, ...rest),
    );
    assert.deepEqual(
      [running, stopped].map((directory) => open(t, directory, true).state.lost),
      [true, false],
    );
  },
);

test("state and a waiting backlog are synced unasked, once for many writes, and what was delivered is not", async (t) => {
  const opened = [];
  const backends = [await startBackend(t, () => 503), await startBackend(t)];
  const run = await openDelivery(
    t,
    backends.map(({ url }, index) => ({ endpoint: url, name: `to-${index}` })),
  );
  replace(
    t,
    fs.promises,
    "open",
    (real, path, ...rest) => (opened.push(path.replace(run.stateDir, "")), real(path, ...rest)),
  );
  const { store } = open(t, run.stateDir);
  await run.give([0], { to: 1 });
  await run.drained(1);
  for (const value of range(0, 200)) {
    store.folder(`sources/${value}`).save("counters", value);
    await run.give([value]);
  }
  const files = () =>
    opened
      .filter((path) => path.endsWith(".v2"))
      .map((path) => path.replace(/[01]\.v2/, ""))
      .sort();
  await eventually(() => assert.deepEqual(files(), ["/backlog/to-0/metrics-00000000000", "/state-"]));
});

test("a large document that a full disk refused counts as lost in the next run", async (t) => {
  const directory = temporaryDirectory(t);
  const first = open(t, directory);
  first.state.save("large", "a".repeat(200_000));
  const free = replace(t, fs, "writeFileSync", () => assert.fail("no space left on device"));
  first.state.save("large", "b".repeat(200_000));
  free();
  await first.store.close();
  const { state, load } = open(t, directory, true);
  assert.deepEqual([state.lost, load("large")[0], state.lost], [false, "a", true]);
});
