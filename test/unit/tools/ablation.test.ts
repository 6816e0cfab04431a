import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { NO_LEDGER_OR_ALERTING } from "../../../bench/ablation.js";
import { edited } from "../../../bench/builds.js";
import { stageShares } from "../../../bench/profile.js";
import { ROOT, temporaryDirectory } from "../../../tools/rig/basics.js";

test("the benchmark's ablations still apply to the source", () => {
  const sources = new Map(NO_LEDGER_OR_ALERTING.map(({ file }) => [file, readFileSync(join(ROOT, file), "utf8")]));
  for (const edit of NO_LEDGER_OR_ALERTING) sources.set(edit.file, edited(sources.get(edit.file), edit));
  assert.match(sources.get("src/gateway/target.ts"), /sources: \[\.\.\.sources\],/);
});

test("a profile's samples count towards the innermost stage, unless they are asleep or outside the period", (t) => {
  const node = (id, functionName, url, children = []) => ({ id, callFrame: { functionName, url }, children });
  const nodes = [
    node(1, "(root)", "", [2, 3, 6]),
    node(2, "(idle)", ""),
    node(3, "update", "file:///synthetic/src/ledger/ledger.js", [4, 5]),
    node(4, "value", "file:///synthetic/src/store/column.js"),
    node(5, "processChunkSync", "node:zlib"),
    node(6, "run", "file:///synthetic/src/gateway/round.js"),
  ];
  const samples = [5, 2, 3, 4, 5, 6, 5];
  const directory = temporaryDirectory(t);
  const profile = { nodes, startTime: 1000, samples, timeDeltas: samples.map(() => 10) };
  writeFileSync(join(directory, "main.cpuprofile"), JSON.stringify(profile));
  const shares = [...stageShares(directory, { fromUs: 1015, toUs: 1065 })].filter(([, share]) => share > 0);
  assert.deepEqual(Object.fromEntries(shares), {
    "The ledger": 0.5,
    gzip: 0.25,
    "Scheduling, the store and the rest": 0.25,
  });
});
