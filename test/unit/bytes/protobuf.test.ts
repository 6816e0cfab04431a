import assert from "node:assert/strict";
import { test } from "node:test";
import { ProtobufReader, ProtobufWriter } from "../../../src/bytes/protobuf.js";
import { readAttributes, writeAttributes } from "../../../src/formats/attributes.js";
import { seeded } from "../../../tools/rig/basics.js";

test("nested messages keep their length on both sides of every varint boundary", () => {
  for (const size of [0, 1, 127, 128, 16_383, 16_384, 2_097_151, 2_097_152]) {
    for (const [begin, end] of [
      ["begin", "end"],
      ["beginLong", "endLong"],
    ]) {
      const writer = new ProtobufWriter(16);
      const start = writer[begin](3);
      writer.raw(Buffer.alloc(size, "abc"));
      writer[end](start);
      const reader = new ProtobufReader(writer.written());
      assert.deepEqual(
        [reader.next(), reader.field, reader.string() === String(Buffer.alloc(size, "abc")), reader.next()],
        [true, 3, true, false],
      );
    }
  }
});

test("random labels come back as they were written", () => {
  const random = seeded(4);
  const text = () => random.text(["a", "é", "注", "🐇", "\0", "x".repeat(60)], 6);
  for (let attempt = 0; attempt < 1000; attempt++) {
    const labels = Object.fromEntries(Array.from({ length: random.below(4) }, () => [text(), text()]));
    const writer = new ProtobufWriter(1);
    writeAttributes(writer, 7, labels);
    assert.deepEqual(readAttributes(writer.written()), Object.entries(labels));
  }
});
