import assert from "node:assert/strict";
import { test } from "node:test";
import * as z from "zod";
import { SavedTotals } from "../../../src/process/totals.js";
import { seeded } from "../../../tools/rig/basics.js";

const stateOf = (documents, lost = false) => ({
  lost,
  load: (name, schema) => (documents.has(name) ? schema.parse(JSON.parse(documents.get(name))) : undefined),
  save: (name, data) => documents.set(name, JSON.stringify(data)),
});
function follow(totals, reading, startMs = 1) {
  const value = (totals.find("k", startMs) ?? totals.create("k", startMs, reading, reading)).follow(reading);
  totals.save();
  return value;
}

test("a total gains every rise of its reading and no fall, whenever the gateway restarts", () => {
  const [random, documents] = [seeded(7), new Map()];
  let totals = new SavedTotals(stateOf(documents), "doc");
  let [reading, expected] = [50, 50];
  follow(totals, reading);
  for (let round = 0; round < 300; round++) {
    const next = Math.max(0, reading + random.below(30) - 10);
    expected += Math.max(0, next - reading);
    if (random.below(5) === 0) totals = new SavedTotals(stateOf(documents), "doc");
    assert.equal(follow(totals, (reading = next)), expected);
  }
  assert.equal(follow(totals, NaN), expected);
  assert.equal(follow(totals, 3, 2), 3, "a new start time starts it over");
});

test("totals that were lost start from zero, until the process that they describe restarts", () => {
  const documents = new Map();
  follow(new SavedTotals(stateOf(documents), "doc"), 100);
  new SavedTotals(stateOf(documents, true), "doc").save();
  const totals = new SavedTotals(stateOf(documents), "doc");
  assert.deepEqual([follow(totals, 120), follow(totals, 125), follow(totals, 4, 2)], [0, 5, 4]);
});

test("both versions of a document are read, and a total that is unused for an hour is forgotten", () => {
  const firstVersion = z.number().transform((value) => ({ totals: [{ key: "k", value, reading: 5, startMs: 1 }] }));
  for (const json of ["9", '{"version":2,"lost":false,"totals":[{"key":"k","value":9,"reading":5,"startMs":1}]}']) {
    const totals = new SavedTotals(stateOf(new Map([["doc", json]])), "doc", firstVersion);
    assert.equal(follow(totals, 7), 11);
    const sizes = [0, 3_600_000, 3_600_001].map((nowMs) => (totals.forgetUnused(nowMs), totals.size));
    assert.deepEqual(sizes, [1, 1, 0]);
  }
});
