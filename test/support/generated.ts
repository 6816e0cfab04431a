import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../tools/rig/basics.js";

/** Fails if a committed file differs from what the code generates. */
export function assertGenerated(path, text) {
  const file = join(ROOT, path);
  assert.equal(readFileSync(file, "utf8"), text, `${path} is out of date: run "npm run generate"`);
}
