import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { open, statfs } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { hungCalls, unlessHung } from "../../../../src/sources/host/hung-mounts.js";
import { eventually, temporaryDirectory } from "../../../../tools/rig/basics.js";

/** Holds all four of libuv's threads by opening a named pipe that has no writer. Returns a function that frees them. */
function holdThreads(t) {
  const pipe = join(temporaryDirectory(t), "pipe");
  execFileSync("mkfifo", [pipe]);
  const readers = Array.from({ length: 4 }, () => open(pipe, "r"));
  return async () => {
    const writer = openSync(pipe, "r+");
    for (const reader of readers) await (await reader).close();
    closeSync(writer);
  };
}

test("a mount is blamed only for a time in which a thread was free for its call", async (t) => {
  const healthy = temporaryDirectory(t);
  const answers = [];
  const codeOf = (path, call) => unlessHung(path, call).catch(({ code }) => code);
  const codes = () =>
    Promise.all([
      codeOf(healthy, () => statfs(healthy).then(() => "measured")),
      codeOf("/stuck", () => new Promise((resolve) => answers.push(resolve))),
    ]);

  const freeThreads = holdThreads(t);
  const whileBusy = [...(await codes()), hungCalls()];
  await freeThreads();
  try {
    assert.deepEqual(whileBusy, ["THREADS_BUSY", "THREADS_BUSY", 0]);
    await eventually(async () => assert.deepEqual(await codes(), ["measured", "MOUNT_HUNG"]), 20_000);
    assert.deepEqual([hungCalls(), answers.length], [1, 1]);
  } finally {
    for (const answer of answers) answer();
  }
  await eventually(() => assert.equal(hungCalls(), 0));
});
