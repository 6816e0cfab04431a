/** The guarantees of delivery, tested for every protocol. */
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { startBackend, WAYS_OUT } from "../../support/backends.js";
import { startGateway } from "../../support/gateway.js";

/** A gateway that scrapes two sources. Each has `series` gauges, whose value is the number of the round. */
async function startRig(t, way, { series = 3, exporter } = {}) {
  const backend = await startBackend(t, way);
  const rig = { backend, series, rounds: 0 };
  const url = await serve(t, (_, response) => {
    const lines = Array.from({ length: rig.series }, (_, index) => `depth{queue="q${index}"} ${rig.rounds}\n`);
    response.setHeader("content-type", "text/plain").end(lines.join(""));
  });
  const settings = {
    state_dir: temporaryDirectory(t),
    scrapes: ["a", "b"].map((name) => ({ name, url })),
    exporters: [{ ...backend.exporter, ...exporter }],
  };
  let running = await startGateway(t, settings);
  return Object.assign(rig, {
    status: () => running.gateway.status().exporters[0],
    logs: () => running.logs,
    drained: () => eventually(() => assert.equal(rig.status().backlog.points, 0), 180_000),
    async collect(rounds = 1) {
      for (let round = 0; round < rounds; round++) {
        rig.rounds++;
        running.clock.advance(15_000);
        await running.gateway.collect();
      }
    },
    async restart(meanwhile) {
      await running.stop();
      await meanwhile();
      running = await startGateway(t, settings, { clock: running.clock });
    },
    reconfigure: (changes) => running.reconfigure({ ...settings, ...changes }),
    scrapes: settings.scrapes,
    /** What the backend holds of one series, in order of arrival. */
    history: (job = "a", queue = "q0") =>
      backend.stored
        .filter(({ name, labels }) => name === "depth" && labels.job === job && labels.queue === queue)
        .map(({ value, ended }) => (ended ? "ended" : value)),
  });
}

const losses = ({ dropped }) => Object.keys(dropped).filter((reason) => dropped[reason] > 0);

describe("the contract", { concurrency: 6 }, () => {
  for (const [name, way] of Object.entries(WAYS_OUT)) {
    test(`${name}: all of an outage arrives, in order`, async (t) => {
      const rig = await startRig(t, way);
      await rig.collect();
      await rig.drained();
      rig.backend.stop();
      await rig.collect(3);
      await eventually(() => assert.match(rig.status().error.code, /^CONNECTION_/));
      rig.backend.start();
      await rig.drained();
      assert.deepEqual(rig.history(), [1, 2, 3, 4]);
      assert.deepEqual([rig.status().sent, rig.status().error], [rig.backend.stored.length, undefined]);
      assert.deepEqual(losses(rig.status()), []);
    });

    for (const answer of ["unavailable", "broken", "no login", "wrong path"]) {
      test(`${name}: data outlasts a backend that answers "${answer}", and a restart`, async (t) => {
        const rig = await startRig(t, way);
        rig.backend.answer = () => answer;
        await rig.collect(2);
        await eventually(() => assert.ok(rig.status().error.hint));
        assert.equal(rig.status().sent, 0);
        await rig.restart(() => (rig.backend.answer = () => "accept"));
        await rig.drained();
        // A request that the stop cut off may have been stored, and is then sent again.
        assert.deepEqual([...new Set(rig.history())], [1, 2]);
      });
    }

    test(`${name}: a refusal is counted, and costs neither another source nor the next collection`, async (t) => {
      const rig = await startRig(t, way);
      const isBad = ({ name, labels, value }) => name === "depth" && labels.job === "b" && value === 2;
      rig.backend.answer = (samples) => (samples.some(isBad) ? "refuse" : "accept");
      await rig.collect(3);
      await rig.drained();
      assert.deepEqual(rig.history("a"), [1, 2, 3]);
      assert.deepEqual(rig.history("b"), [1, 3]);
      assert.deepEqual(losses(rig.status()), ["refused"]);
      assert.match(rig.logs().find(({ code }) => code === "POINTS_DROPPED").msg, /told to refuse/);
    });

    test(`${name}: a request that is too large is cut until it fits`, async (t) => {
      const rig = await startRig(t, way, { series: 40 });
      rig.backend.answer = (samples) => (samples.length > 30 ? "too large" : "accept");
      await rig.collect(2);
      await rig.drained();
      for (let index = 0; index < 40; index++) assert.deepEqual(rig.history("b", `q${index}`), [1, 2]);
      assert.deepEqual([rig.status().sent, losses(rig.status())], [rig.backend.stored.length, []]);
    });

    test(`${name}: a backend that hangs holds up no collection, and is tried again`, async (t) => {
      const rig = await startRig(t, way, { exporter: { timeout: "500ms" } });
      rig.backend.answer = () => new Promise(() => {});
      await rig.collect(3);
      await eventually(() => assert.match(rig.status().error.message, /did not answer|DEADLINE_EXCEEDED/));
      rig.backend.answer = () => "accept";
      await rig.drained();
      assert.deepEqual([...new Set(rig.history())], [1, 2, 3]);
    });

    test(`${name}: a slow answer is not overtaken by the next collection`, async (t) => {
      const rig = await startRig(t, way);
      rig.backend.answer = () => sleep(rig.backend.requests % 3 === 1 ? 40 : 0, "accept");
      await rig.collect(5);
      await rig.drained();
      assert.deepEqual(rig.history(), [1, 2, 3, 4, 5]);
    });

    test(`${name}: a series ends when it vanishes, and when its source is removed`, async (t) => {
      const rig = await startRig(t, way);
      await rig.collect();
      rig.series = 2;
      await rig.collect(2);
      await rig.reconfigure({ scrapes: rig.scrapes.slice(0, 1) });
      await rig.drained();
      assert.deepEqual(rig.history("a", "q2"), [1, "ended"]);
      assert.deepEqual(rig.history("a"), [1, 2, 3]);
      assert.deepEqual(rig.history("b"), [1, 2, 3, "ended"]);
    });

    test(`${name}: a backlog follows a change of protocol, or is kept and named`, async (t) => {
      const ways = Object.values(WAYS_OUT);
      const next = await startBackend(t, ways[(ways.indexOf(way) + 1) % ways.length]);
      const rig = await startRig(t, way, { exporter: { name: "out" } });
      rig.backend.answer = () => "unavailable";
      await rig.collect(2);
      await rig.reconfigure({ exporters: [{ ...next.exporter, name: "out" }] });
      await rig.collect();
      await rig.drained();
      rig.backend.stored.push(...next.stored);
      const follows = next.exporter.type === way.type;
      assert.deepEqual(rig.history(), follows ? [1, 2, 3] : [3]);
      assert.equal(
        rig.logs().some(({ code }) => code === "BACKLOG_UNCLAIMED"),
        !follows,
      );
    });
  }
});
