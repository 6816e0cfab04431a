import assert from "node:assert/strict";
import { test } from "node:test";
import { borrowBuffer, returnBuffer } from "../../../../src/bytes/buffer-pool.js";
import { LineCutter } from "../../../../src/formats/prometheus/cutter.js";
import { seeded } from "../../../../tools/rig/basics.js";

test("a borrowed buffer is given back after its last chunk has been copied, and no sooner", () => {
  for (let seed = 1; seed <= 200; seed++) {
    const random = seeded(seed);
    const text = Buffer.from(Array.from({ length: 200 }, () => `${"x".repeat(random.below(30))}\n`).join(""));
    const cutter = new LineCutter(100, assert.fail);
    const block = Buffer.alloc(100);
    const borrowed = new Set();
    let out = "";
    const fill = () => {
      out += block.toString("latin1", 0, cutter.fill(block));
      // Another reply takes whatever has been given back, and writes over it.
      const others = Array.from(borrowed, () => borrowBuffer().fill("!", 0, 300));
      for (const other of others.reverse()) returnBuffer(other.buffer);
    };
    for (let at = 0; at < text.length;) {
      const buffer = borrowBuffer();
      borrowed.add(buffer.buffer);
      const length = text.copy(buffer, 0, at, at + 1 + random.below(299));
      at += length;
      for (let from = 0; from < length;) {
        cutter.push(buffer.subarray(from, (from = Math.min(length, from + 1 + random.below(150)))));
        while (cutter.hasFullBlock) fill();
      }
    }
    cutter.finish();
    while (cutter.pendingBytes > 0) fill();
    assert.equal(out, String(text), `seed ${seed}`);
    const keptBack = [...borrowed].filter(returnBuffer).length;
    assert.ok(keptBack <= text.length / 1000, `seed ${seed}: ${keptBack} were never given back`);
  }
});
