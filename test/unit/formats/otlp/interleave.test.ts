import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { REQUEST_LIMITS } from "../../../../src/formats/payload.js";
import { seeded, serve } from "../../../../tools/rig/basics.js";
import { pointsOf } from "../../../../tools/rig/otlp.js";
import { samplesOf } from "../../../support/remote-write.js";
import { lines, startScrape } from "../../../support/scrape.js";

/** Metrics of mostly the same queues, so that their lengths are close but differ, and a few short ones. */
function pageOf(seed) {
  const random = seeded(seed);
  const queues = Array.from({ length: 3000 + random.below(3000) }, (_, index) => `${index}.${random.below(1e9)}`);
  const samples = Array.from({ length: 9 }, (_, metric) => {
    const share = random.pick([1, 1, 0.99, 0.95, 0.6, 0.001]);
    return queues
      .filter(() => random.next() < share)
      .map((queue) => `m${metric}{queue="${queue}"} ${random.below(99)}`);
  }).flat();
  return { page: `${samples.join("\n")}\n`, expected: samples.sort() };
}

test("OTLP has each series of long metrics once, within the limit, and no metric twice in a scope", async (t) => {
  for (let seed = 1; seed <= 1; seed++) {
    const { scrape, receiver } = await startScrape(t);
    const { page, expected } = pageOf(seed);
    assert.deepEqual(lines(await scrape(page)), expected);
    for (const { decoded } of receiver.requests) {
      assert.ok(pointsOf(decoded).length <= REQUEST_LIMITS.points);
      for (const { metrics } of decoded.resourceMetrics.flatMap(({ scopeMetrics }) => scopeMetrics)) {
        assert.equal(new Set(metrics.map(({ name }) => name)).size, metrics.length);
      }
    }
  }
});

for (const version of ["1.0", "2.0"]) {
  test(`remote write ${version} has each series of long metrics once, within the limit`, async (t) => {
    const requests = [];
    const endpoint = await serve(t, async (request, response) => {
      requests.push(samplesOf(await buffer(request), version));
      response.writeHead(204, { "x-prometheus-remote-write-samples-written": requests.at(-1).length }).end();
    });
    const { scrape } = await startScrape(t, {
      exporters: [{ type: "prometheus_remote_write", endpoint, version, timeout: "2m" }],
    });
    const { page, expected } = pageOf(4);
    await scrape(page);
    const own = requests.map((samples) => samples.filter(({ labels }) => labels.queue));
    const arrived = own.flat().map(({ name, labels, value }) => `${name}{queue="${labels.queue}"} ${value}`);
    assert.deepEqual(arrived.sort(), expected);
    assert.ok(own.length > 1 && own.every(({ length }) => length <= REQUEST_LIMITS.points));
  });
}

test("a queue's name is paid for once, however many metrics it has", async (t) => {
  const random = seeded(1);
  const queues = Array.from({ length: 2000 }, () => `${random.below(2 ** 32)}${random.below(2 ** 32)}`);
  const bytesFor = async (metrics) => {
    let bytes = 0;
    const endpoint = await serve(t, async (request, response) => {
      const { length } = await buffer(request);
      bytes += length;
      response.end();
    });
    const { scrape } = await startScrape(t, { exporters: [{ type: "otlp", endpoint }] });
    await scrape(metrics.flatMap((name) => queues.map((queue) => `${name}{queue="${queue}"} 1\n`)).join(""));
    return bytes;
  };
  const [one, six] = [await bytesFor(["a"]), await bytesFor([..."abcdef"])];
  assert.ok(six > one && six < 3 * one, `${six} bytes for six metrics, and ${one} for one`);
});
