import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { broker } from "../../../src/catalog/broker.js";
import { queueCounters } from "../../../src/catalog/ledger-inputs.js";
import { judged, MINUTE } from "../../support/checks/judged.js";

const QUEUES = 13_000;

/** Every queue is consumed, but for one that is stuck, one that has no consumer and one that delays by design. */
function* seriesOf(round) {
  for (let at = 0; at < QUEUES; at++) {
    const queue = { 5000: "stuck", 9000: "alone", 12_000: "amq.delayed.later" }[at] ?? `q${(at * 7919) % QUEUES}`;
    const labels = { vhost: "/", queue };
    const isOrdinary = queue.startsWith("q");
    const depth = isOrdinary ? (at + round) % 4 : 1;
    yield [broker.queueDepth, depth, labels];
    yield [broker.queueReady, depth, labels];
    yield [broker.queueConsumers, Number(isOrdinary || queue === "stuck"), labels];
    yield [queueCounters.consumed, isOrdinary ? round : 0, labels];
  }
}

test("a broker that is judged in steps has its few bad queues named, and no commit comes between the steps", async () => {
  const node = judged("lavinmq");
  const { resource, source, clock } = node;
  for (let round = 0; round < 5; round++) {
    await node.feed([...seriesOf(round)]);
    await node.commit(resource.tables[2], (out) => node.ledger.endpoints[0].collect(out));
    const collection = await resource.open(resource.tables[1]);
    let isJudged = false;
    const judging = source.endpoints[0].collect(collection).then(() => (isJudged = true));
    await setImmediate();
    await resource.transact(() => ({ commit: [{ collection }] }));
    assert.ok(isJudged);
    await judging;
    await resource.flush();
    clock.advance(6 * MINUTE);
  }
  const firing = (alert) => node.results(alert).map(({ state, labels }) => [state, labels.queue]);
  assert.deepEqual(firing("QueueStuck"), [["firing", "stuck"]]);
  assert.deepEqual(firing("QueueWithoutConsumers"), [["firing", "alone"]]);
});
