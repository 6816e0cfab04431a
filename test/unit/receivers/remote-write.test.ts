/** What a Prometheus holds after the receiver has passed points to it by remote write. */
import assert from "node:assert/strict";
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { eventually, ROOT, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { counter, gauge, histogram, point, protobufOf, requestOf, startReceiving } from "../../support/receiving.js";
import { samplesOf } from "../../support/remote-write.js";

const START_MS = 1798761600_000;
const at = (second, labels, fields) => point(labels, { timeUnixNano: `${START_MS + second * 1000}000000`, ...fields });
const delta = (name, ...dataPoints) => ({ name, sum: { dataPoints, aggregationTemporality: 1, isMonotonic: true } });
const exponential = (aggregationTemporality, ...dataPoints) => ({
  name: "size",
  exponentialHistogram: { dataPoints, aggregationTemporality },
});

/** Like Prometheus under remote write 1.0, it refuses a whole request over one sample that is late or out of order. */
async function startPrometheus(t, { nativeHistograms = false } = {}) {
  const backend = { series: new Map(), requests: 0 };
  const url = await serve(t, async (request, response) => {
    const samples = samplesOf(await buffer(request), "1.0").filter(({ labels }) => labels.job !== "brokerscope");
    const keyOf = ({ name, labels }) =>
      [name, ...Object.keys(labels).flatMap((key) => (/^(job|otel_scope_name)$/.test(key) ? [] : labels[key]))].join(
        " ",
      );
    const latest = new Map();
    backend.requests++;
    for (const sample of samples) {
      const before = latest.get(keyOf(sample)) ?? backend.series.get(keyOf(sample))?.at(-1);
      if (sample.histogram && !nativeHistograms) return response.writeHead(500).end("native histograms are disabled");
      if (sample.timeMs < START_MS - 3_600_000) return response.writeHead(400).end("out of bounds");
      if (sample.timeMs < before?.timeMs) return response.writeHead(400).end("out of order sample");
      latest.set(keyOf(sample), sample);
    }
    for (const sample of samples) {
      if (!backend.series.has(keyOf(sample))) backend.series.set(keyOf(sample), []);
      if (backend.series.get(keyOf(sample)).at(-1)?.timeMs !== sample.timeMs)
        backend.series.get(keyOf(sample)).push(sample);
    }
    response.writeHead(204).end();
  });
  const values = (key) => backend.series.get(key)?.map(({ value }) => value);
  return Object.assign(backend, { values, exporters: [{ type: "prometheus_remote_write", endpoint: url }] });
}

async function setUp(t, settings = {}, prometheus = undefined) {
  prometheus ??= await startPrometheus(t);
  const state_dir = settings.state_dir ?? temporaryDirectory(t);
  const running = await startReceiving(t, { exporters: prometheus.exporters, state_dir, ...settings });
  return {
    ...running,
    prometheus,
    exporter: () => running.gateway.status().exporters[0],
    async send(metrics, resource) {
      const reply = await running.postJson(requestOf(metrics, resource));
      await running.received();
      return reply.json().partialSuccess;
    },
    /** Another gateway, on the files that a kill would leave now. */
    afterKill() {
      const copy = temporaryDirectory(t);
      cpSync(state_dir, copy, { recursive: true, filter: (path) => !/lock|reserve/.test(path) });
      return setUp(t, { ...settings, state_dir: copy }, prometheus);
    },
  };
}

test("deltas become totals: a late one counts, a retry does not, and a kill changes nothing", async (t) => {
  let run = await setUp(t);
  const send = (second, asInt) => run.send([delta("jobs", at(second, {}, { asInt }))]);
  await send(10, 5);
  await send(30, 7);
  await send(20, 1);
  await send(30, 7);
  run = await run.afterKill();
  await send(30, 7);
  await send(40, 2);
  // After a long pause, the total is repeated first, so that `increase` sees the rise.
  await send(1000, 1);
  assert.deepEqual(run.prometheus.values("jobs_total"), [0, 5, 12, 13, 15, 15, 16]);
  assert.match((await send(1010, -1)).errorMessage, /a delta is negative/);
  assert.equal(run.exporter().dropped.refused, 0);
});

test("delta totals that were lost start from zero", async (t) => {
  const state_dir = temporaryDirectory(t);
  const first = await setUp(t, { state_dir });
  await first.send([delta("jobs", at(1, {}, { asInt: 5 }))]);
  await first.stop();
  writeFileSync(join(state_dir, "state-behind"), "");
  await (await setUp(t, { state_dir }, first.prometheus)).send([delta("jobs", at(2, {}, { asInt: 9 }))]);
  assert.deepEqual(first.prometheus.values("jobs_total"), [0, 5, 0, 9]);
});

test("the saved totals and sums of every version go on", async (t) => {
  for (const name of ["received-sums-v2", "received-totals-v1"]) {
    const state_dir = temporaryDirectory(t);
    cpSync(join(ROOT, "test/fixtures", name, "state"), state_dir, { recursive: true });
    const { send, prometheus } = await setUp(t, { state_dir, relabel: [{ action: "labeldrop", regex: "pod" }] });
    await send([counter("sent", at(5, { pod: "b" }, { asDouble: 103 })), delta("jobs", at(5, {}, { asInt: 1 }))]);
    assert.deepEqual(prometheus.values("sent_total"), [113]);
    assert.deepEqual(prometheus.values("jobs_total"), name === "received-totals-v1" ? [8] : [0, 1]);
  }
});

test("delta histograms are added up, exponential ones across a change of scale", async (t) => {
  const { send, prometheus } = await setUp(t, {}, await startPrometheus(t, { nativeHistograms: true }));
  for (const [second, scale, offset, bucketCounts] of [
    [1, 1, 1, [1, 2]],
    [2, 0, 1, [3]],
  ]) {
    const explicit = histogram("wait", at(second, {}, { count: 3, sum: 4, explicitBounds: [1], bucketCounts: [1, 2] }));
    explicit.histogram.aggregationTemporality = 1;
    await send([
      explicit,
      exponential(1, at(second, {}, { count: 3, sum: 8, scale, positive: { offset, bucketCounts } })),
    ]);
  }
  assert.deepEqual(
    [prometheus.values("wait_bucket 1"), prometheus.values("wait_sum")],
    [
      [0, 1, 2],
      [0, 4, 8],
    ],
  );
  const { value, histogram: native } = prometheus.series.get("size").at(-1);
  assert.deepEqual(
    [value, native.count, native.schema, native.positiveSpans, native.positiveDeltas],
    [16, "6", 0, [{ offset: 1, length: 2 }], ["1", "4"]],
  );
});

test("new delta series past max_state_size are rejected, and known ones go on", async (t) => {
  const { send, prometheus, clock } = await setUp(t, { receiver: { max_state_size: "1KiB" } });
  const ids = (second, from) => [
    delta("jobs", ...Array.from({ length: 10 }, (_, id) => at(second, { id: `${from + id}` }, { asInt: 1 }))),
  ];
  assert.equal((await send(ids(1, 0))).rejectedDataPoints, "6");
  assert.match((await send(ids(2, 0))).errorMessage, /max_state_size/);
  assert.deepEqual(prometheus.values("jobs_total 0"), [0, 1, 2]);
  clock.advance(700_000);
  await send(ids(700, 100));
  assert.deepEqual(prometheus.values("jobs_total 100"), [0, 1]);
});

test("a backend without native histograms gets classic buckets", async (t) => {
  const { send, prometheus, exporter } = await setUp(t);
  const fields = {
    count: 11,
    sum: 20,
    scale: 1,
    zeroCount: 1,
    positive: { offset: 1, bucketCounts: [2, 3, 4] },
    negative: { offset: 2, bucketCounts: [1] },
  };
  for (const second of [1, 2]) await send([exponential(2, at(second, {}, fields))]);
  const buckets = ["-4", "-2", "0", "2", "4", String(2 ** 36), "+Inf"].map((le) =>
    prometheus.values(`size_bucket ${le}`),
  );
  assert.deepEqual(
    buckets,
    [0, 1, 2, 4, 11, 11, 11].map((count) => [count, count]),
  );
  assert.deepEqual(
    [prometheus.values("size_sum"), exporter().dropped.refused, exporter().backlog.points],
    [[20, 20], 0, 0],
  );
  assert.match((await send([exponential(2, at(3, {}, { ...fields, count: 12 }))])).errorMessage, /do not add up/);
});

test("resources stay apart, whether their instance id is missing or shared, and a restart keeps its series", async (t) => {
  const { send, prometheus } = await setUp(t);
  const from = (second, asInt, attributes) =>
    send([counter("done", at(second, {}, { asInt }))], { "service.name": "w", ...attributes });
  const stored = (pattern) => [...prometheus.series.keys()].filter((key) => pattern.test(key)).map(prometheus.values);
  for (const second of [1, 2])
    for (const [host, base] of [
      ["a", 1000],
      ["b", 0],
    ])
      await from(second, base + second, { "host.name": host });
  assert.deepEqual(stored(/^done_total [ab]\/\w{12}$/), [
    [1001, 1002],
    [1, 2],
  ]);

  for (const second of [1, 2, 3, 4])
    await from(second, second, { "service.instance.id": "one", pid: second < 3 ? "1" : "2" });
  assert.deepEqual(stored(/^done_total one/), [[1, 2, 3, 4]]);

  for (const second of [1, 2, 3, 4, 5, 6])
    await from(second, (second % 2) * 1000 + second, { "service.instance.id": "two", pid: `${second % 2}` });
  assert.deepEqual(stored(/^done_total two\//), [
    [1003, 1005],
    [4, 6],
  ]);
});

test("the points of a series arrive in order, however the request is cut or sorted", async (t) => {
  const { post, received, prometheus, exporter } = await setUp(t);
  const fields = {
    count: 0,
    sum: 0,
    explicitBounds: Array.from({ length: 47 }, (_, at) => at),
    bucketCounts: Array(48).fill(0),
  };
  const exports = [2, 3, 1].map((second) =>
    histogram("h", ...Array.from({ length: 110 }, (_, id) => at(second, { id: `${id}` }, fields))),
  );
  await post(protobufOf(requestOf(exports)));
  await received();
  assert.deepEqual([exporter().sent, exporter().dropped.refused, prometheus.requests], [16_500, 0, 2]);
});

test("a refused point costs only itself, and the exporter stays healthy", async (t) => {
  const { send, prometheus, exporter } = await setUp(t);
  const points = (timeOf) => [
    gauge("g", ...Array.from({ length: 200 }, (_, id) => at(timeOf(id), { id: `${id}` }, { asInt: id }))),
  ];
  await send(points((id) => (id === 77 ? -7200 : 10)));
  assert.deepEqual([exporter().sent, exporter().dropped.refused, prometheus.requests], [199, 1, 3]);
  await send(points((id) => (id % 50 === 49 ? 5 : 20)));
  assert.deepEqual([exporter().sent, exporter().dropped.refused, exporter().error], [395, 5, undefined]);
  assert.ok(exporter().lastLossMs > 0);
});

test("a point that would become megabytes of series is rejected, and an exemplar keeps the labels that fit", async (t) => {
  const { send, prometheus } = await setUp(t);
  const wide = {
    count: 0,
    explicitBounds: Array.from({ length: 2000 }, (_, at) => at),
    bucketCounts: Array(2001).fill(0),
  };
  const filteredAttributes = point({ a: "x".repeat(80), b: "short" }).attributes;
  const exemplars = [{ asDouble: 1, traceId: "ab".repeat(16), spanId: "cd".repeat(8), filteredAttributes }];
  const rejected = await send([
    histogram("h", at(1, { long: "x".repeat(20_000) }, wide)),
    gauge("g", at(1, {}, { asInt: 1, exemplars })),
  ]);
  assert.match(rejected.errorMessage, /more than 1 MiB/);
  assert.deepEqual(Object.keys(prometheus.series.get("g")[0].exemplars[0].labels), ["b", "span_id", "trace_id"]);
});

for (const [status, text, counts] of [
  [
    429,
    "the tenant exceeded the active series limit, set to 1. 2 series were rejected from this request of a total of 3 (err-mimir-max-active-series)",
    [1, 2],
  ],
  [202, "replicas did not match, rejecting sample: replica=b, elected=a", [3, 0]],
]) {
  test(`Mimir's ${status} is final`, async (t) => {
    const endpoint = await serve(t, (request, response) =>
      request.resume().on("end", () => response.writeHead(status, { "content-type": "text/plain" }).end(text)),
    );
    const { send, exporter } = await setUp(t, {}, { exporters: [{ type: "prometheus_remote_write", endpoint }] });
    await send(["a", "b", "c"].map((name) => gauge(name, at(1, {}, { asInt: 1 }))));
    await eventually(() =>
      assert.deepEqual([exporter().sent, exporter().rejected, exporter().retried], [...counts, 0]),
    );
  });
}
