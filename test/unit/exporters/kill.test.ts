import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { eventually, ROOT, seeded, temporaryDirectory } from "../../../tools/rig/basics.js";
import { launch } from "../../../tools/rig/programs.js";
import { openDelivery, startBackend } from "./harness.js";

const KILLS = Number(process.env.KILLS ?? 4);

function startEnqueuer(t, stateDir, endpoint, first) {
  const script = ["--import", join(ROOT, "tools/register.js"), join(ROOT, "test/unit/exporters/enqueuer.ts")];
  const child = launch(t, process.execPath, [...script, stateDir, endpoint, String(first)]);
  const committed = () => child.output.stdout.split("\n").slice(0, -1).map(Number);
  const reached = (count) => eventually(() => assert.ok(committed().length >= count, child.output.stderr), 60_000);
  return { child, committed, reached };
}

test("every committed batch arrives, in order, through kill -9 at random moments and a failing backend", async (t) => {
  const random = seeded(9);
  const backend = await startBackend(t, () => (random.below(40) === 0 ? random.pick([429, 503, "reset"]) : 200));
  const stateDir = temporaryDirectory(t);
  const all = [];
  for (let life = 0; life < KILLS; life++) {
    const { child, committed, reached } = startEnqueuer(t, stateDir, backend.url, life * 1e6);
    await reached(1 + random.below(100));
    child.kill("SIGKILL");
    assert.equal(await child.exited, "SIGKILL");
    all.push(...committed());
  }
  backend.answer = () => 200;
  const { drained, close } = await openDelivery(t, [{ endpoint: backend.url }], { stateDir });
  await drained();
  await close();

  const arrived = new Set(backend.accepted);
  assert.deepEqual(
    all.filter((value) => !arrived.has(value)),
    [],
  );
  assert.deepEqual(
    [...arrived],
    [...arrived].toSorted((a, b) => a - b),
  );
  assert.ok(backend.accepted.length - arrived.size <= KILLS, "a kill repeats only what was under way");
  assert.deepEqual(readdirSync(stateDir), ["backlog", "reserve"], "no lock is left");
});

test("a second gateway is refused while the first lives, with or without an exporter, however long the path", async (t) => {
  const stateDir = join(temporaryDirectory(t), "long".repeat(40));
  const { child, reached } = startEnqueuer(t, stateDir, (await startBackend(t)).url, 0);
  await reached(1);
  child.kill("SIGSTOP");
  await assert.rejects(openDelivery(t, [], { stateDir }), { code: "STATE_LOCKED", hint: /state_dir/ });
  child.kill("SIGKILL");
  await child.exited;

  const next = await openDelivery(t, [], { stateDir });
  await assert.rejects(openDelivery(t, [], { stateDir }), { code: "STATE_LOCKED" });
  await next.close();
  await openDelivery(t, [], { stateDir });
});

test("gateways that start together never both get the state", async (t) => {
  const stateDir = temporaryDirectory(t);
  const results = await Promise.allSettled([1, 2, 3].map(() => openDelivery(t, [], { stateDir })));
  assert.ok(results.filter(({ status }) => status === "fulfilled").length <= 1);
});
