import assert from "node:assert/strict";
import { buffer, text } from "node:stream/consumers";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { decodedBody } from "../../../../src/runtime/http/body.js";
import { eventually, seeded } from "../../../../tools/rig/basics.js";

async function* inChunks(bytes, size) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

test("gzip of several members is read whole wherever its chunks are cut, up to exactly the limit", async () => {
  const random = seeded(1);
  for (let round = 0; round < 30; round++) {
    const parts = ["a".repeat(500), random.text(["x", "yz", "\n"], 300)];
    const bytes = Buffer.concat(parts.map((part) => gzipSync(part)));
    const read = (limit) => text(decodedBody(inChunks(bytes, 1 + random.below(40)), "GZIP", limit));
    assert.equal(await read(parts.join("").length), parts.join(""));
    await assert.rejects(read(parts.join("").length - 1), { code: "BODY_TOO_LARGE" });
  }
});

test("gzip is read whole on either side of the sizes up to which it is unpacked at once", async () => {
  const random = seeded(2);
  const noise = (length) => Buffer.from(Array.from({ length }, () => random.below(256)));
  const bodies = [32_000, 33_000, 200_000].map(noise).concat([1_040_000, 1_050_000].map((n) => Buffer.alloc(n, "ab")));
  for (const body of bodies) {
    const read = await buffer(decodedBody(inChunks(gzipSync(body), 1 + random.below(30_000)), "gzip", 1e7));
    assert.ok(read.equals(body), `${body.length} bytes`);
  }
});

test("gzip that is cut anywhere is a cut-off body", async () => {
  const bytes = gzipSync("metric 1\n");
  for (let length = 0; length < bytes.length; length++) {
    await assert.rejects(text(decodedBody(inChunks(bytes.subarray(0, length), 7), "gzip", 100)), {
      code: "BODY_CUT_OFF",
    });
  }
});

test("endless gzip that unpacks to nothing is refused too, and its source is let go", async () => {
  let released = false;
  async function* empty() {
    try {
      for (const member = gzipSync(""); ;) yield member;
    } finally {
      released = true;
    }
  }
  await assert.rejects(text(decodedBody(empty(), "gzip", 2000)), { code: "BODY_TOO_LARGE" });
  await eventually(() => assert.ok(released));
});

test("an error of the source passes through as it is", async () => {
  const failure = new Error("reset");
  async function* broken() {
    yield gzipSync("x").subarray(0, 5);
    throw failure;
  }
  for (const encoding of [undefined, "gzip"]) await assert.rejects(text(decodedBody(broken(), encoding, 100)), failure);
});
