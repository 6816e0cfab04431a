import assert from "node:assert/strict";
import { test } from "node:test";
import { ByteSet } from "../../../src/bytes/byte-set.js";
import { NOT_FOUND } from "../../../src/bytes/hash-slots.js";
import { PairSet } from "../../../src/bytes/pair-set.js";
import { renumber } from "../../../src/bytes/shared-array.js";
import { viewOf } from "../../../src/bytes/words.js";
import { runYielding } from "../../../src/runtime/yielding.js";

test("a word is found within an entry, never across two or in one that was forgotten", () => {
  const set = new ByteSet();
  for (const text of ["xa", "bx", "", "ab", "a", "bab", "zab"]) set.intern(viewOf(Buffer.from(text)), 0, text.length);
  set.truncate(6);
  const found = [0, 3, 4, 6].map((from) => set.nextContaining(Buffer.from("ab"), from));
  assert.deepEqual(found, [3, 3, 5, NOT_FOUND]);
});

test("pairs are found and added while their index is being rebuilt", async () => {
  const COUNT = 60_000;
  const all = renumber(new Uint8Array(COUNT + 1).fill(1));
  for (const steps of [0, 2, 100]) {
    const set = new PairSet();
    for (let id = 0; id < COUNT; id++) set.intern(id % 3, id);
    const odd = renumber(Uint8Array.from({ length: COUNT }, (_, id) => id % 2));
    (await runYielding(set.prepareCompaction(odd, all, all)))();
    const indexing = set.index();
    for (let step = 0; step < steps; step++) indexing.next();
    assert.equal(set.intern((COUNT - 1) % 3, COUNT - 1), COUNT / 2 - 1);
    assert.equal(set.intern(0, COUNT), COUNT / 2);
    await runYielding(indexing);
    for (let id = 0; id < COUNT; id++) assert.equal(set.find(id % 3, id), id % 2 ? id >> 1 : NOT_FOUND);
  }
});
