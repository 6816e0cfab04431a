/** What earlier releases stored. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pino } from "pino";
import * as z from "zod";
import { StateStore } from "../../../src/runtime/state/saved-state.js";
import { fakeClock, ROOT, temporaryDirectory } from "../../../tools/rig/basics.js";
import { startLavinmqSimulator } from "../../../tools/simulators/lavinmq.js";
import { startSolace } from "../../../tools/simulators/solace/simulator.js";
import { startGateway } from "../../support/gateway.js";
import { openDelivery, startBackend } from "./harness.js";

const STOPPED_MS = 1_798_946_499_192;

function copyOf(t, fixture) {
  const directory = temporaryDirectory(t);
  fs.cpSync(join(ROOT, "test/fixtures", fixture), directory, { recursive: true });
  return directory;
}

test("the state of release 0.1.0 opens whole: its backlog is sent, and its counters go on", async (t) => {
  const state_dir = copyOf(t, "state-v1/state");
  const clock = fakeClock(STOPPED_MS + 5000);
  const queues = [
    { name: "a", ready: 9 },
    { name: "b", ready: 5, delivered: 5 },
  ];
  const node = await startLavinmqSimulator(t, { queues, now: clock.now, startedMs: 1_798_942_895_265 });
  node.traffic.delivered = 995_000;
  const solace = await startSolace(t, { uptimeSeconds: 86_408 });
  const file = join(temporaryDirectory(t), "lavinmq.log");
  fs.writeFileSync(file, "");
  const brokers = [{ ...node.config, queues: { max: 1 }, logs: { file } }, solace.config];

  for (const life of ["migrates", "has migrated"]) {
    const { received, round, receiver, logs, stop, gateway } = await startGateway(t, { state_dir, brokers }, { clock });
    const old = await received();
    if (life === "migrates") {
      assert.equal(old.all.length, 1959);
      assert.equal(receiver.requests.filter(({ signal }) => signal === "logs").length, 1);
    } else assert.ok(old.all.every(({ ended }) => ended));
    const points = await round(0);
    assert.equal(points.value("broker.messages.delivered", { "broker.node": "lavinmq-1" }), 1_005_000, life);
    assert.equal(points.value("broker.queue.messages.delivered", { folded: "true" }), 780, life);
    assert.equal(gateway.status().resources[0].role, "leader", "it had shown a follower");
    assert.equal(points.find("broker.messages.published", { "broker.node": "solace-1" })[0].startMs, 1_798_860_095_760);
    await stop();
    assert.deepEqual(
      logs.filter(({ code = "" }) => /^(STATE|BACKLOG|POINTS)_/.test(code)),
      [],
    );
  }
  assert.deepEqual(fs.readdirSync(join(state_dir, "sources/lavinmq%2Flavinmq-1")), []);
});

test("a backlog and a journal of format 2 still open", async (t) => {
  const stateDir = copyOf(t, "state-v2");
  const backend = await startBackend(t);
  await (await openDelivery(t, [{ endpoint: backend.url }], { stateDir })).drained();
  const valuesOf = (signal) => backend.requests.flatMap((it) => (it.signal === signal ? it.values : []));
  assert.deepEqual([valuesOf("metrics"), valuesOf("logs")], [[1, 2, 3], [100]]);

  const store = new StateStore(stateDir, pino({ level: "silent" }), true);
  assert.deepEqual(store.folder("sources/a").load("kept", z.unknown()), { n: 2, text: "é\n\t" });
  assert.equal(store.folder("sources/b").load("gone", z.unknown()), undefined);
});
