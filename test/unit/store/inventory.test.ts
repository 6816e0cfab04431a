import assert from "node:assert/strict";
import { appendFileSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pino } from "pino";
import { broker } from "../../../src/catalog/broker.js";
import { PointReader } from "../../../src/formats/points.js";
import { Inventory } from "../../../src/gateway/inventory.js";
import { StateStore } from "../../../src/runtime/state/saved-state.js";
import { Resource } from "../../../src/store/resource.js";
import { fakeClock, fixture, seeded, temporaryDirectory } from "../../../tools/rig/basics.js";

const fileIn = (directory) => join(directory, "source/inventory-v1.jsonl");

/**
 * A run of the gateway, which is abandoned without a stop. `backend` is the set of series that have a point and no
 * stale marker after it.
 */
function start(directory, backend) {
  const publish = async ({ ended, updated }) => {
    const each = (table, listing, commonLabels, visit) => {
      const points = new PointReader(table.points(listing));
      for (let at = 0; at < listing.length; at++)
        visit(`${commonLabels["broker.role"]} ${table.labelSets.labels(points.labelSet(at)).queue}`);
    };
    for (const { table, commonLabels } of ended) each(table, table.ended, commonLabels, (key) => backend.delete(key));
    for (const table of updated) each(table, table.live, table.last.commonLabels, (key) => backend.add(key));
  };
  const identity = { service: "test", instance: "a", attributes: {} };
  const resource = new Resource({
    identity,
    labels: {},
    hasRole: true,
    maxSeries: Infinity,
    clock: fakeClock(),
    publish,
  });
  const inventory = new Inventory(
    resource,
    new StateStore(directory, pino({ enabled: false }), false).folder("source"),
  );
  const table = resource.addTable();
  return {
    inventory,
    async commit(role, queues) {
      const collection = await resource.open(table);
      for (const queue of queues) collection.add(broker.queueDepth, 1, { queue });
      await resource.transact(() => ((resource.role = role), { commit: [{ collection }] }));
      await resource.flush();
    },
  };
}

test("whenever a run is killed, the next one leaves the backend with exactly the series that exist", async (t) => {
  const [directory, backend, random] = [temporaryDirectory(t), new Set(), seeded(14)];
  for (let runs = 0; runs < 12; runs++) {
    const run = start(directory, backend);
    for (let round = 0, rounds = 1 + random.below(5); round < rounds; round++) {
      const role = random.pick(["leader", "leader", "leader", "follower"]);
      const [first, count] = [random.below(3) * 1500, random.pick([0, 3, 2500])];
      const queues = Array.from({ length: count }, (_, index) => `q${first + index}`);
      await run.commit(role, queues);
      // Some runs are killed before they have ended the series of the run before.
      if (runs % 3 === 1) continue;
      await run.inventory.endEarlier();
      assert.deepEqual(backend, new Set(queues.map((queue) => `${role} ${queue}`)));
    }
    appendFileSync(fileIn(directory), '\n[{"commonLabels":{"bro');
  }
});

test("a series that comes and goes is saved once, and again after the file was rewritten without it", async (t) => {
  const [directory, backend] = [temporaryDirectory(t), new Set()];
  const earlier = start(directory, backend);
  await earlier.commit("leader", ["old"]);
  const run = start(directory, backend);
  await run.commit("leader", ["a", "b"]);
  const { size } = statSync(fileIn(directory));
  for (const queues of [["a"], ["a", "b"], []]) await run.commit("leader", queues);
  assert.equal(statSync(fileIn(directory)).size, size);

  await run.inventory.endEarlier();
  for (const queues of [[], ["b"]]) await run.commit("leader", queues);
  await start(directory, backend).inventory.endEarlier();
  assert.deepEqual(backend, new Set());
});

test("the file grows only by new series, and does not grow for ever", async (t) => {
  const directory = temporaryDirectory(t);
  const run = start(directory, new Set());
  const sizeAfter = async (first) => {
    await run.commit(
      "leader",
      Array.from({ length: 1000 }, (_, index) => `q${100_000 + first + index}`),
    );
    await run.inventory.endEarlier();
    return statSync(fileIn(directory)).size;
  };
  const size = await sizeAfter(0);
  for (let round = 0; round < 3; round++) assert.equal(await sizeAfter(0), size);
  assert.ok((await sizeAfter(1)) < size + 500);
  for (let round = 1; round < 20; round++) assert.ok((await sizeAfter(round * 1000)) < 5 * size);
});

test("an inventory is read from its file, and from the document in which release 0.2.0 saved it", async (t) => {
  const stored = fixture("inventory-v1/inventory-v1.jsonl");
  const asFile = (directory) => {
    mkdirSync(join(directory, "source"));
    writeFileSync(fileIn(directory), stored);
  };
  const asDocument = (directory) => {
    const store = new StateStore(directory, pino({ enabled: false }), false);
    store.folder("source").save("inventory", JSON.parse(stored));
    return store.close();
  };
  for (const store of [asFile, asDocument]) {
    const [directory, backend] = [temporaryDirectory(t), new Set(["leader kept", "leader deleted"])];
    await store(directory);
    const run = start(directory, backend);
    await run.commit("leader", ["kept"]);
    await run.inventory.endEarlier();
    assert.deepEqual([...backend], ["leader kept"]);
  }
});
