import assert from "node:assert/strict";
import { test } from "node:test";
import { globMatcher, globPattern, patternMatcher } from "../../../src/model/patterns.js";
import { seeded } from "../../../tools/rig/basics.js";

test("globs match exactly what their regular expression matches", () => {
  const random = seeded(3);
  for (let count = 0; count < 300; count++) {
    const globs = Array.from({ length: 1 + (count % 3) }, () => random.text(["a", "a", ".", "😀", "*", "?"], 4));
    const [matches, expected] = [globMatcher(globs), patternMatcher(globPattern(globs))];
    for (let tries = 0; tries < 20; tries++) {
      const name = random.text(["a", "a", ".", "😀", "\n"], 4);
      assert.equal(matches(name), expected(name), JSON.stringify([globs, name]));
    }
  }
  assert.equal(globMatcher([])(""), false);
});

test("a wildcard stands for whole characters, and many of them do not stall a long name", () => {
  assert.deepEqual(["a😀", "a\n", "a", "abc"].map(globMatcher(["a?"])), [true, true, false, false]);
  assert.equal(globMatcher(["*a*a*a*a*a*a*a*b"])("a".repeat(60_000)), false);
});
