import assert from "node:assert/strict";
import { loadConfig } from "../../src/config/load.js";
import { defer } from "../../tools/rig/basics.js";

/** Sets variables until the test ends, and hides any other that starts with OTEL_. */
export function setVariables(t, variables) {
  const before = process.env;
  const kept = Object.entries(before).filter(([name]) => !name.startsWith("OTEL_"));
  process.env = { ...Object.fromEntries(kept), ...variables };
  defer(t, () => (process.env = before));
}

/** The faults that `loadConfig` lists, each without the file's name. */
export function faultsOf(file) {
  try {
    loadConfig(file);
  } catch (error) {
    assert.equal(error.code, "CONFIG_INVALID", error.stack);
    return error.message.split("\n").map((line) => line.replace(`${file}:`, ""));
  }
  assert.fail("the configuration was accepted");
}
