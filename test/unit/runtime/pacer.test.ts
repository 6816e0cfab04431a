import assert from "node:assert/strict";
import { test } from "node:test";
import { Pacer } from "../../../src/runtime/pacer.js";

test("a costly run is followed by a wait of nine times its cost, up to three seconds, and a cheap run by none", () => {
  let nowMs = 1000;
  const pacer = new Pacer(() => nowMs);
  const waitAfter = (costMs) => {
    pacer.run(() => (nowMs += costMs));
    return pacer.waitMs;
  };
  assert.deepEqual([pacer.waitMs, ...[9, 2000, 1, 50].map(waitAfter)], [0, 0, 3000, 0, 450]);
  nowMs += 400;
  assert.equal(pacer.waitMs, 50);
  nowMs += 400;
  assert.equal(pacer.waitMs, 0);
});
