/**
 * Seeded random metrics of every type go from the OpenTelemetry SDK, directly and through a real Collector, to a real
 * gateway that is killed and whose backends go away. What the SDK recorded is compared with what the databases hold.
 */
import assert from "node:assert/strict";
import { connect } from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { OTLPMetricExporter as OverGrpc } from "@opentelemetry/exporter-metrics-otlp-grpc";
import { OTLPMetricExporter as AsJson } from "@opentelemetry/exporter-metrics-otlp-http";
import { OTLPMetricExporter as AsProtobuf } from "@opentelemetry/exporter-metrics-otlp-proto";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { AggregationTemporality, AggregationType, MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { eventually, seeded, temporaryDirectory } from "../../tools/rig/basics.js";
import { configFile, freePort, launch, launchBrokerscope, program } from "../../tools/rig/programs.js";
import { startPrometheus, startVictoriaMetrics } from "../../tools/rig/programs.js";
import { listen } from "../support/backends.js";
import { point, protobufOf, requestOf } from "../support/receiving.js";

const SEED = Number(process.env.SEED ?? 26);
const ROUNDS = 16;
const TIMEOUT_MS = 120_000;
const BOUNDS = [1, 10, 100];
const SIZE_BOUNDS = [2, 32, 1024];
const THROUGH_COLLECTOR = [
  ["otlp_http", "zstd"],
  ["otlp_http", "snappy"],
  ["otlp_http", "deflate"],
  ["otlp_grpc", "zstd"],
  ["otlp_grpc", "snappy"],
];
const address = async () => `127.0.0.1:${await freePort()}`;

class ManualReader extends MetricReader {
  async onShutdown() {}
  async onForceFlush() {}
}

/** Has one pipeline for each way to the gateway. Returns the address that feeds each. */
async function startCollector(t, gateway) {
  const config = { receivers: {}, processors: { batch: { timeout: "400ms" } }, exporters: {} };
  const [pipelines, inlets] = [{}, []];
  for (const [index, [type, compression]] of THROUGH_COLLECTOR.entries()) {
    inlets.push(await address());
    config.receivers[`otlp/${index}`] = { protocols: { http: { endpoint: inlets[index] } } };
    config.exporters[`${type}/${index}`] = {
      endpoint: type === "otlp_http" ? `http://${gateway.http}` : gateway.grpc,
      compression,
      tls: { insecure: true },
      // With several consumers, a Collector retries its requests in random order.
      sending_queue: { num_consumers: 1 },
      retry_on_failure: { initial_interval: "200ms", max_interval: "1s" },
    };
    pipelines[`metrics/${index}`] = {
      receivers: [`otlp/${index}`],
      processors: ["batch"],
      exporters: [`${type}/${index}`],
    };
  }
  const file = configFile(t, { ...config, service: { pipelines, telemetry: { metrics: { level: "none" } } } });
  const { output } = launch(t, program("otelcol"), [`--config=file:${file}`]);
  await eventually(() => assert.match(output.stderr, /Everything is ready/), TIMEOUT_MS);
  return inlets;
}

/**
 * One process of an application. All have the same service.name and no service.instance.id. `expected` gets, for each
 * collection, the samples that the databases must hold, worked out from the recorded values alone.
 */
function application(name, exporter, temporality, random, expected) {
  const reader = new ManualReader({ aggregationTemporalitySelector: () => temporality });
  const meter = new MeterProvider({
    resource: resourceFromAttributes({ "service.name": "shop", "host.name": name }),
    readers: [reader],
    views: [
      {
        instrumentName: "size",
        aggregation: { type: AggregationType.EXPONENTIAL_HISTOGRAM, options: { maxSize: 20 } },
      },
    ],
  }).getMeter("lib");
  const [orders, open, load] = [
    meter.createCounter("orders"),
    meter.createUpDownCounter("open"),
    meter.createGauge("load"),
  ];
  const wait = meter.createHistogram("wait", { advice: { explicitBucketBoundaries: BOUNDS } });
  const size = meter.createHistogram("size");
  const recorded = new Map();

  return async function round() {
    const routes = random.shuffled(["/a", '/ü"b', "/c"]).slice(0, 1 + random.below(3));
    for (const route of routes) {
      const value = (1 + random.below(2 ** random.below(12))) / 4;
      const change = random.below(11) - 5;
      if (!recorded.has(route)) recorded.set(route, { values: [], open: 0 });
      recorded.get(route).values.push(value);
      recorded.get(route).open += change;
      orders.add(value, { route });
      open.add(change, { route });
      for (const instrument of [load, wait, size]) instrument.record(value, { route });
    }
    const { resourceMetrics } = await reader.collect();
    for (const { descriptor, dataPoints } of resourceMetrics.scopeMetrics[0].metrics) {
      for (const { attributes, endTime } of dataPoints) {
        const timeMs = endTime[0] * 1000 + Math.floor(endTime[1] / 1e6);
        for (const [series, value] of samplesOf(descriptor.name, recorded.get(attributes.route))) {
          expected.push({ series, host: name, route: attributes.route, timeMs, value });
        }
      }
    }
    const send = () => new Promise((resolve) => exporter.export(resourceMetrics, resolve));
    await eventually(async () => assert.equal((await send()).code, 0), TIMEOUT_MS);
  };
}

function samplesOf(name, { values, open }) {
  const sum = values.reduce((a, b) => a + b);
  const simple = { orders: ["orders_total", sum], open: ["open", open], load: ["load", values.at(-1)] }[name];
  if (simple) return [simple];
  // An exponential histogram's classic buckets start at its smallest value.
  const bounds = name === "wait" ? BOUNDS : SIZE_BOUNDS.filter((bound) => bound >= Math.min(...values));
  const buckets = bounds.map((le) => [`${name}_bucket ${le}`, values.filter((value) => value <= le).length]);
  return [[`${name}_count`, values.length], [`${name}_sum`, sum], ...buckets];
}

/** The SDK has no summaries, so they are written by hand. */
async function sendSummary(inlet, round, expected) {
  const timeMs = Date.now();
  const fields = {
    timeUnixNano: `${timeMs}000000`,
    count: round + 1,
    sum: round,
    quantileValues: [{ quantile: 0.5, value: round }],
  };
  const metric = { name: "pause", summary: { dataPoints: [point({ route: "/a" }, fields)] } };
  const body = protobufOf(requestOf([metric], { "service.name": "shop", "host.name": "jvm" }));
  const headers = { "content-type": "application/x-protobuf" };
  assert.equal((await fetch(`http://${inlet}/v1/metrics`, { method: "POST", body, headers })).status, 200);
  for (const [series, value] of [
    ["pause 0.5", round],
    ["pause_count", round + 1],
  ]) {
    expected.push({ series, host: "jvm", route: "/a", timeMs, value });
  }
}

/** Every sample of the applications, as a map from `series host route time` to the value. */
async function storedIn(database) {
  await database.flush?.();
  const body = new URLSearchParams({ query: '{job="shop",route!=""}[1h]', nocache: "1" });
  const { data } = await (await fetch(`${database.url}/api/v1/query`, { method: "POST", body })).json();
  const stored = new Map();
  for (const { metric, values: repeated = [], histograms = [] } of data.result) {
    // VictoriaMetrics keeps both copies of a sample that was sent twice.
    const values = new Map(repeated);
    const keyOf = (series, seconds) =>
      `${series} ${metric.instance.split("/")[0]} ${metric.route} ${Math.round(seconds * 1000)}`;
    const addBucket = (seconds, upper, count) => {
      for (const le of SIZE_BOUNDS.filter((bound) => Number(upper) <= bound * (1 + 1e-9))) {
        const key = keyOf(`size_bucket ${le}`, seconds);
        stored.set(key, (stored.get(key) ?? 0) + Number(count));
      }
    };
    const series = [metric.__name__, metric.le ?? metric.quantile ?? []].flat().join(" ");
    for (const [seconds, value] of values) {
      // VictoriaMetrics stores each bucket of a native histogram as a series whose label is "LOWER...UPPER".
      if (metric.vmrange) addBucket(seconds, metric.vmrange.split("...")[1], value);
      else stored.set(keyOf(series, seconds), Number(value));
    }
    for (const [seconds, { count, sum, buckets = [] }] of histograms) {
      stored.set(keyOf("size_count", seconds), Number(count)).set(keyOf("size_sum", seconds), Number(sum));
      for (const [, , upper, inBucket] of buckets) addBucket(seconds, upper, inBucket);
    }
  }
  return stored;
}

test("every acknowledged point is stored with the right value, through outages and kills", async (t) => {
  const random = seeded(SEED);
  const flag = "--web.enable-remote-write-receiver";
  const databases = {
    "a default Prometheus": { version: "1.0", ...(await startPrometheus(t, {}, [flag])) },
    "Prometheus with native histograms": {
      version: "2.0",
      ...(await startPrometheus(t, {}, [flag, "--enable-feature=native-histograms"])),
    },
    VictoriaMetrics: { version: "1.0", ...(await startVictoriaMetrics(t)) },
  };
  const [links, exporters] = [[], []];
  for (const { url, version } of Object.values(databases)) {
    const link = await listen(t, (socket) => {
      const onward = connect(new URL(url).port, "127.0.0.1").on("error", () => socket.destroy());
      socket
        .on("close", () => onward.destroy())
        .pipe(onward)
        .pipe(socket);
    });
    links.push(link);
    exporters.push({
      type: "prometheus_remote_write",
      endpoint: `http://127.0.0.1:${link.port}/api/v1/write`,
      version,
    });
  }
  const [ports, status] = [{ http: await address(), grpc: await address() }, await address()];
  const settings = { state_dir: temporaryDirectory(t), host: false, server: { listen: status }, exporters };
  const file = configFile(t, { ...settings, receivers: [{ type: "otlp", ...ports }] });
  const runs = [launchBrokerscope(t, ["run", "--config", file])];
  const inlets = await startCollector(t, ports);

  const expected = [];
  const ways = [
    () => new AsProtobuf({ url: `http://${ports.http}/v1/metrics`, compression: "gzip" }),
    () => new AsJson({ url: `http://${ports.http}/v1/metrics` }),
    () => new OverGrpc({ url: `http://${ports.grpc}` }),
    ...inlets.map((inlet) => () => new AsProtobuf({ url: `http://${inlet}/v1/metrics` })),
  ];
  const applications = ways.flatMap((exporterOf, index) =>
    ["CUMULATIVE", "DELTA"].map((temporality) => {
      const exporter = exporterOf();
      t.after(() => exporter.shutdown());
      return application(`${temporality}-${index}`, exporter, AggregationTemporality[temporality], random, expected);
    }),
  );

  for (let round = 0; round < ROUNDS; round++) {
    for (const link of links) (random.below(3) === 0 ? link.stop : link.start)();
    const sent = Promise.all([...applications.map((send) => send()), sendSummary(inlets[0], round, expected)]);
    if (round % 5 === 3) {
      await sleep(random.below(40));
      runs.at(-1).kill("SIGKILL");
      await runs.at(-1).exited;
      runs.push(launchBrokerscope(t, ["run", "--config", file]));
    }
    await sent;
    // Some rounds share a batch of the Collector, and the others do not.
    await sleep(random.pick([20, 500]));
  }
  for (const link of links) link.start();

  for (const [name, database] of Object.entries(databases)) {
    await eventually(async () => {
      await sleep(500);
      const stored = await storedIn(database);
      const wrong = expected.flatMap(({ series, host, route, timeMs, value }) => {
        const key = `${series} ${host} ${route} ${timeMs}`;
        return stored.get(key) === value ? [] : `${key}: ${stored.get(key)}, not ${value}`;
      });
      assert.deepEqual(
        wrong.slice(0, 10),
        [],
        `${name} lacks ${wrong.length} of ${expected.length}: ${wrong.slice(0, 10).join("\n")}`,
      );
    }, TIMEOUT_MS);
  }
  // All is stored, so the only refusals allowed are of samples that were sent a second time after a kill or a reset.
  const losses = runs.flatMap(
    ({ output }) => `${output.stdout}${output.stderr}`.match(/.*POINTS_(DROPPED|REJECTED|INVALID).*/g) ?? [],
  );
  assert.deepEqual(
    losses.filter((line) => !/out of order|half-written/.test(line)),
    [],
  );
  t.diagnostic(
    `${expected.length} samples in each database, ${runs.length - 1} kills, ${losses.length} refused repeats`,
  );
});
