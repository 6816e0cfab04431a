import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { OTLPMetricExporter as OverGrpc } from "@opentelemetry/exporter-metrics-otlp-grpc";
import { OTLPMetricExporter as AsJson } from "@opentelemetry/exporter-metrics-otlp-http";
import { OTLPMetricExporter as AsProtobuf } from "@opentelemetry/exporter-metrics-otlp-proto";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { AggregationType, MeterProvider, PeriodicExportingMetricReader } from "@opentelemetry/sdk-metrics";
import { eventually, temporaryDirectory } from "../../tools/rig/basics.js";
import { configFile } from "../../tools/rig/programs.js";
import { startLavinmqSimulator } from "../../tools/simulators/lavinmq.js";
import { startBackend, WAYS_OUT } from "../support/backends.js";
import { startGateway } from "../support/gateway.js";
import { ANY_PORTS, callGrpc, gauge, point, protobufOf, requestOf, startReceiving } from "../support/receiving.js";
import { ANY_PORT, ask, runBrokerscope } from "../support/server.js";

for (const [name, Exporter] of Object.entries({ JSON: AsJson, protobuf: AsProtobuf, gRPC: OverGrpc })) {
  for (const compression of ["none", "gzip"]) {
    test(`the stock OpenTelemetry exporter feeds the receiver: ${name}, ${compression}`, async (t) => {
      const { urlOf, receiver } = await startReceiving(t);
      const exporter = new Exporter({
        url: name === "gRPC" ? urlOf("grpc") : `${urlOf("http")}/v1/metrics`,
        compression,
      });
      const provider = new MeterProvider({
        resource: resourceFromAttributes({ "service.name": "shop" }),
        readers: [new PeriodicExportingMetricReader({ exporter, exportIntervalMillis: 3_600_000 })],
        views: [{ instrumentName: "size", aggregation: { type: AggregationType.EXPONENTIAL_HISTOGRAM } }],
      });
      const meter = provider.getMeter("lib", "1.2");
      meter.createCounter("orders", { valueType: 0 }).add(3, { "http.status": 200 });
      meter.createGauge("load").record(0.5);
      for (const instrument of ["wait", "size"])
        for (const value of [0, 2, 700]) meter.createHistogram(instrument).record(value);
      await provider.shutdown();

      const [{ resource, scopeMetrics }] = (await eventually(() => receiver.requests[0].decoded)).resourceMetrics;
      const { orders, load, wait, size } = Object.fromEntries(
        scopeMetrics[0].metrics.map((metric) => [metric.name, metric]),
      );
      assert.deepEqual(resource.attributes, [{ key: "service.name", value: { stringValue: "shop" } }]);
      assert.deepEqual([scopeMetrics[0].scope.name, scopeMetrics[0].scope.version], ["lib", "1.2"]);
      const [{ asInt, attributes }] = orders.sum.dataPoints;
      assert.deepEqual([asInt, attributes], ["3", [{ key: "http.status", value: { intValue: "200" } }]]);
      assert.equal(load.gauge.dataPoints[0].asDouble, 0.5);
      for (const [{ count, sum, max }] of [wait.histogram.dataPoints, size.exponentialHistogram.dataPoints]) {
        assert.deepEqual([count, sum, max], ["3", 702, 700]);
      }
      assert.equal(size.exponentialHistogram.dataPoints[0].positive.bucketCounts.filter(Number).length, 2);
    });
  }
}

for (const protocol of ["http/protobuf", "http/json", "grpc"]) {
  test(`what a gateway sends through another by ${protocol} is what it would have sent itself`, async (t) => {
    const [direct, behind] = [
      await startBackend(t, WAYS_OUT["remote write 1.0"]),
      await startBackend(t, WAYS_OUT["remote write 1.0"]),
    ];
    const central = await startReceiving(t, { receiver: { token: "shared" }, exporters: [behind.exporter] });
    const broker = await startLavinmqSimulator(t, {
      queues: [{ name: "orders", ready: 7 }],
      followers: [{ id: "9pc50i" }],
    });
    const endpoint = central.urlOf(protocol === "grpc" ? "grpc" : "http");
    const sidecar = await startGateway(t, {
      naming: "both",
      brokers: [{ ...broker.config, cluster: "orders" }],
      exporters: [direct.exporter, { type: "otlp", protocol, endpoint, bearer_token: "shared" }],
    });
    await sidecar.round();
    broker.leading = false;
    await sidecar.round();
    await central.received();
    const linesOf = ({ stored }) =>
      [
        ...new Set(
          stored.map(({ name, labels, value, ended, timeMs, type }) =>
            JSON.stringify([name, labels, ended || value, ended, timeMs, type]),
          ),
        ),
      ].sort();
    assert.ok(direct.stored.some(({ ended }) => ended));
    assert.deepEqual(linesOf(behind), linesOf(direct));
  });
}

for (const [name, way] of Object.entries(WAYS_OUT)) {
  test(`${name}: what was taken before a kill -9 arrives after it, in order`, async (t) => {
    const backend = await startBackend(t, way);
    backend.stop();
    const file = configFile(t, {
      state_dir: temporaryDirectory(t),
      server: ANY_PORT,
      host: false,
      scrapes: [{ name: "pushed", push: true }],
      receivers: [ANY_PORTS],
      exporters: [backend.exporter],
    });
    const first = await runBrokerscope(t, ["--config", file]);
    const { url } = await first.logged(/^receiving OTLP over gRPC/);
    for (const value of [1, 2, 3]) {
      assert.equal(
        (await ask(`${first.url}/ingest/pushed`, { method: "POST", body: `collected ${value}\n` })).status,
        200,
      );
      assert.equal(
        (await callGrpc(t, url, protobufOf(requestOf([gauge("received", point({}, { asDouble: value }))])))).code,
        "OK",
      );
    }
    first.child.kill("SIGKILL");
    await first.child.exited;
    backend.start();
    await runBrokerscope(t, ["--config", file]);
    await eventually(() => {
      for (const metric of ["collected", "received"]) {
        const values = backend.stored.filter(({ name, ended }) => name === metric && !ended).map(({ value }) => value);
        assert.deepEqual(values, [1, 2, 3]);
      }
    });
  });
}

test("SIGHUP adds a receiver, and SIGTERM ends the process while senders are connected", async (t) => {
  const backend = await startBackend(t, WAYS_OUT["OTLP over gRPC"]);
  const settings = { server: ANY_PORT, host: false, exporters: [backend.exporter] };
  const file = configFile(t, settings);
  const { child, logged } = await runBrokerscope(t, ["--config", file]);
  writeFileSync(file, JSON.stringify({ ...settings, receivers: [ANY_PORTS] }));
  child.kill("SIGHUP");
  const { url } = await logged(/^receiving OTLP over gRPC/);
  assert.equal(
    (await callGrpc(t, url, protobufOf(requestOf([gauge("received", point({}, { asDouble: 1 }))])))).code,
    "OK",
  );
  child.kill("SIGTERM");
  assert.equal(await child.exited, 0);
  assert.ok(backend.stored.some(({ name }) => name === "received"));
});
