import assert from "node:assert/strict";
import { test } from "node:test";
import { ledgerMetrics } from "../../../src/catalog/ledger.js";
import { seeded } from "../../../tools/rig/basics.js";
import { acking, SimulatedQueue, Simulation } from "../../support/checks/simulated-queues.js";

/** A queue's exported loss counters that have risen, by cause. */
function lossesOf({ node }, { labels }) {
  const total = (name, reason?) => node.resource.total(ledgerMetrics[name], { ...labels, ...(reason && { reason }) });
  const losses = {
    expired: total("expired"),
    refused: total("refused"),
    overflowed: total("discarded", "maxlen"),
    rejected: total("discarded", "rejected"),
  };
  return Object.fromEntries(Object.entries(losses).filter(([, count]) => count > 0));
}

/** A queue whose consumer rejects a message every second, so that the node's total of rejections keeps rising. */
function rejectingQueue() {
  const queue = new SimulatedQueue("rejecting", {}, (queue, second) => queue.publish(Number(second > 60), second));
  queue.subscribe("worker", 10, () => ["reject"]);
  return queue;
}

for (const [cause, settings, count] of [
  ["expired", { messageTtl: 60 }, 100],
  ["overflowed", { maxLength: 20 }, 80],
]) {
  test(`messages that a stopped consumer requeues are counted as ${cause}, although another queue rejects`, async () => {
    const queue = new SimulatedQueue("orders", settings, (queue, second) => {
      queue.publish(Number(second > 60 && second <= 160), second);
      if (second === 300) queue.unsubscribe();
    });
    queue.subscribe("worker", 100, acking(0));
    const simulation = new Simulation("rabbitmq", [queue, rejectingQueue()], seeded(1));
    await simulation.run(8);
    assert.deepEqual(lossesOf(simulation, queue), { [cause]: count });
  });
}

test("a burst that overflows a queue with a short TTL is not counted as expired", async () => {
  const bursts = new SimulatedQueue("bursts", { maxLength: 50, messageTtl: 40 }, (queue, second) =>
    queue.publish(second % 100 === 0 && second > 0 && second <= 400 ? 200 : 0, second),
  );
  bursts.subscribe("worker", 10, acking(5));
  const expiring = new SimulatedQueue("expiring", { messageTtl: 10 }, (queue, second) => queue.publish(20, second));
  const simulation = new Simulation("rabbitmq", [bursts, expiring], seeded(1));
  await simulation.run(9);
  assert.deepEqual(lossesOf(simulation, bursts), { overflowed: 600 });
});

test("refusals that are confirmed long after the queue was full are counted, and raise no alert then", async () => {
  const queue = new SimulatedQueue("orders", { maxLength: 100, refusesWhenFull: 1 }, (queue, second) => {
    queue.publish(second > 60 && second < 900 ? 3 : 0, second);
    if (second === 100) queue.subscribe("worker", 100, acking(50));
  });
  const simulation = new Simulation("rabbitmq", [queue], seeded(1));
  await simulation.run(14);
  assert.deepEqual(lossesOf(simulation, queue), {});
  await simulation.run(5, () => assert.equal(simulation.find(queue).isRefusing, false));
  assert.deepEqual(lossesOf(simulation, queue), { refused: 20 });
});
