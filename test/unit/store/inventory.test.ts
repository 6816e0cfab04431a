import assert from "node:assert/strict";
import { test } from "node:test";
import { broker } from "../../../src/catalog/broker.js";
import { Inventory } from "../../../src/gateway/inventory.js";
import { PointReader } from "../../../src/formats/points.js";
import { Resource } from "../../../src/store/resource.js";
import { fakeClock } from "../../../tools/rig/basics.js";

/** A process that commits the depths of some queues under a role. Returns the series that it ended. */
async function run(saved, role, queues) {
  const ended = [];
  const publish = async (change) => {
    for (const { table, commonLabels } of change.ended) {
      const points = new PointReader(table.points(table.ended));
      for (let at = 0; at < table.ended.length; at++)
        ended.push(`${commonLabels["broker.role"]} ${table.labelSets.labels(points.labelSet(at)).queue}`);
    }
  };
  const identity = { service: "test", instance: "a", attributes: {} };
  const clock = fakeClock();
  const resource = new Resource({ identity, labels: {}, hasRole: true, maxSeries: Infinity, clock, publish });
  resource.role = role;
  const collection = await resource.open(resource.addTable());
  for (const queue of queues) collection.add(broker.queueDepth, 1, { queue });
  await resource.transact(() => ({ commit: [{ collection }] }));
  await resource.flush();
  const state = {
    load: (name) => JSON.parse(saved.get(name) ?? "null"),
    save: (name, data) => saved.set(name, JSON.stringify(data)),
  };
  await new Inventory(resource, state, clock).keep();
  return ended.sort();
}

test("a large inventory is saved in chunks, and the next start ends just the series that do not go on", async () => {
  const saved = new Map();
  const queues = Array.from({ length: 5000 }, (_, index) => `q${index}`);
  assert.deepEqual(await run(saved, "leader", queues), []);
  assert.equal(saved.size, 3);
  const gone = queues.slice(2).map((queue) => `leader ${queue}`);
  assert.deepEqual(await run(saved, "leader", queues.slice(0, 2)), gone.sort());
  assert.deepEqual(await run(saved, "follower", ["q0"]), ["leader q0", "leader q1"]);
});
