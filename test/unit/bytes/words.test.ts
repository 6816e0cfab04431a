import assert from "node:assert/strict";
import { test } from "node:test";
import { copyBytes, sameBytes, viewOf } from "../../../src/bytes/words.js";
import { seeded } from "../../../tools/rig/basics.js";

test("bytes that read as NaN or as minus zero are compared and copied exactly", () => {
  const random = seeded(6);
  for (let attempt = 0; attempt < 20_000; attempt++) {
    const alphabet = random.pick([[0, 0, 0, 0, 0, 0, 0x80], [0xff, 0xf0, 0x7f, 1], [0x41]]);
    const bytes = Uint8Array.from({ length: random.below(50) }, () => random.pick(alphabet));
    const copy = new Uint8Array(bytes.length + 2);
    copyBytes(viewOf(bytes), 0, viewOf(copy), 1, bytes.length);
    assert.deepEqual([...copy], [0, ...bytes, 0]);
    assert.equal(sameBytes(viewOf(bytes), 0, viewOf(copy), 1, bytes.length), true);
    copy[1 + random.below(bytes.length)] ^= 0x80;
    assert.equal(sameBytes(viewOf(bytes), 0, viewOf(copy), 1, bytes.length), bytes.length === 0);
  }
});
