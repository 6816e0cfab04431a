import assert from "node:assert/strict";
import { test } from "node:test";
import { REQUEST_LIMITS } from "../../../src/formats/payload.js";
import { scan } from "../../../src/formats/prometheus/scan.js";
import { lavinmqWorkload } from "../../../bench/workloads.js";
import { fakeClock, seeded, serve } from "../../../tools/rig/basics.js";
import { startGateway } from "../../support/gateway.js";

const QUEUES = 9000;

/** A LavinMQ whose queue families fill several blocks. `broker.advance()` moves it to its next reply. */
async function largeBroker(t, queues = QUEUES, nameOf = undefined) {
  const workload = lavinmqWorkload({ queues, nameOf, churn: 0.05 });
  const broker = { round: workload.next(), advance: () => (broker.round = workload.next()) };
  const url = await serve(t, (request, response) =>
    response.end(request.url === "/metrics" ? workload.metrics(0) : Buffer.concat(broker.round.chunks)),
  );
  return { broker, settings: { brokers: [{ type: "lavinmq", url }] } };
}

const queuePoints = ({ all }) =>
  all
    .filter(({ name }) => name.startsWith("broker.queue."))
    .map(({ name, labels, value }) => `${name} ${labels.queue} ${labels.vhost} ${value}`)
    .sort();
const totalDepth = (points) => points.find("broker.queue.depth").reduce((sum, { value }) => sum + value, 0);

test("a small broker starts no worker", async (t) => {
  const workload = lavinmqWorkload({ queues: 100 });
  const url = await serve(t, (request, response) =>
    response.end(request.url === "/metrics" ? workload.metrics(0) : Buffer.concat(workload.next().chunks)),
  );
  const { round, gateway } = await startGateway(t, { brokers: [{ type: "lavinmq", url }] });
  assert.equal((await round()).find("broker.queue.depth").length, 100);
  assert.equal(gateway.pool.status().workers, 0);
});

test("a broker that one worker keeps up with starts no second", async (t) => {
  const { broker, settings } = await largeBroker(t);
  const { round, gateway } = await startGateway(t, settings);
  assert.equal(totalDepth(await round()), broker.round.depth);
  assert.equal(gateway.pool.status().workers, 1);
});

test("one broker's large families are parsed on two workers at once, with the same output as inline", async (t) => {
  const { broker, settings } = await largeBroker(t, 20_000, (name) => name.padEnd(250, "-"));
  const pooled = await startGateway(t, settings, { clock: fakeClock() });
  const inline = await startGateway(t, settings, { clock: fakeClock() });
  const { pool: idle } = inline.gateway;
  const runOnWorker = idle.run.bind(idle);
  idle.run = async (name, task, shares) => (name === "scan" ? scan(task) : runOnWorker(name, task, shares));

  const { pool } = pooled.gateway;
  const scanOnWorker = pool.run.bind(pool);
  let peakWhileScanning = 0;
  pool.run = async (name, ...task) => {
    const rows = await scanOnWorker(name, ...task);
    if (name === "scan") peakWhileScanning ||= pool.status().peakBusy > 1 ? pool.status().peakBusy : 0;
    return rows;
  };
  for (let round = 0; round < 2; round++, broker.advance()) {
    const points = await pooled.round();
    assert.ok(peakWhileScanning >= 2, "two workers were busy before anything was encoded");
    assert.deepEqual(queuePoints(points), queuePoints(await inline.round()));
    assert.equal(totalDepth(points), broker.round.depth);
  }
  for (const { body, bytes } of pooled.receiver.requests) {
    assert.ok(body.length <= REQUEST_LIMITS.sentBytes && bytes.length <= REQUEST_LIMITS.unpackedBytes);
  }
});

for (const task of ["scan", "encode"]) {
  test(`a worker that is killed while it has a task to ${task} costs nothing`, async (t) => {
    const { broker, settings } = await largeBroker(t);
    const { round, gateway, endpoint } = await startGateway(t, settings);
    await round();

    const { pool } = gateway;
    const run = pool.run.bind(pool);
    pool.run = (name, ...given) => {
      if (!name.startsWith(task)) return run(name, ...given);
      pool.run = run;
      const result = run(name, ...given);
      for (const thread of pool.threads) void thread.terminate();
      return result;
    };
    for (let after = 0; after < 2; after++) {
      broker.advance();
      const points = await round();
      assert.equal(points.find("broker.queue.depth").length, QUEUES);
      assert.equal(totalDepth(points), broker.round.depth);
    }
    assert.ok(pool.status().retries > 0);
    assert.equal(endpoint("detailed").failures, 0);
  });
}

test("large replies that are read at once, whole or in HTTP chunks, never see each other's bytes", async (t) => {
  const random = seeded(3);
  const sizes = [Infinity, Infinity, 700_000, 30_000];
  const bodies = [];
  const url = await serve(t, (request, response) => {
    const index = Number(request.url.slice(1));
    if (sizes[index] === Infinity) return void response.end(bodies[index]);
    for (let at = 0; at < bodies[index].length; at += sizes[index])
      response.write(bodies[index].subarray(at, at + sizes[index]));
    response.end();
  });
  const scrapes = sizes.map((_, index) => ({ name: `app-${index}`, url: `${url}/${index}` }));
  const { round } = await startGateway(t, { scrapes });
  const padding = "-".repeat(4000);
  for (let turn = 0; turn < 3; turn++) {
    const values = sizes.map(() => Array.from({ length: 2000 }, () => 100_000 + random.below(900_000)));
    values.forEach((own, index) => {
      bodies[index] = Buffer.from(own.map((value, row) => `a{row="${row}"} ${value}\n# ${padding}\n`).join(""));
    });
    const arrived = sizes.map(() => []);
    for (const { resource, labels, value } of (await round()).find("a"))
      arrived[resource["service.name"].slice("app-".length)][labels.row] = value;
    assert.deepEqual(arrived, values);
  }
});
