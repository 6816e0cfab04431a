import assert from "node:assert/strict";
import { test } from "node:test";
import { pino } from "pino";
import { environmentWarnings, resourceAttributes } from "../../../src/config/environment.js";
import { loadConfig, parseConfig } from "../../../src/config/load.js";
import { Delivery } from "../../../src/exporters/delivery.js";
import { Forwarder } from "../../../src/exporters/forwarder.js";
import { Publisher } from "../../../src/exporters/publisher.js";
import { fakeClock, temporaryDirectory } from "../../../tools/rig/basics.js";
import { requestOf, startBackend } from "../exporters/harness.js";
import { faultsOf, setVariables } from "../../support/config.js";
import { configFile } from "../../../tools/rig/programs.js";

const otlp = (t, variables) =>
  setVariables(
    t,
    Object.fromEntries(
      Object.entries(variables).map(([name, value]) => [name.replace(/^(?!OTEL_)/, "OTEL_EXPORTER_OTLP_"), value]),
    ),
  );

test("with no endpoint in the variables, nothing is exported", (t) => {
  otlp(t, { ENDPOINT: "", HEADERS: "a=b", PROTOCOL: "grpc" });
  assert.deepEqual(loadConfig(undefined).exporters, []);
});

test("the variables make an exporter, and the metrics form wins", (t) => {
  const pem = configFile(t, "");
  otlp(t, {
    ENDPOINT: "https://backend.example/otlp",
    METRICS_ENDPOINT: "https://backend.example/as/written",
    PROTOCOL: "http/protobuf",
    METRICS_PROTOCOL: "http/json",
    HEADERS: "authorization=Basic%20YQ==, x-key = a%2C${b},",
    COMPRESSION: "none",
    TIMEOUT: "2500",
    CERTIFICATE: pem,
    METRICS_TEMPORALITY_PREFERENCE: "Delta",
  });
  for (const file of [undefined, configFile(t, "interval: 5s")]) {
    const [{ endpoint, metrics_url, protocol, compression, timeout, temporality, tls, headers }] =
      loadConfig(file).exporters;
    assert.deepEqual(
      [endpoint, metrics_url, protocol, compression, timeout, temporality, tls.ca_file],
      ["https://backend.example/otlp", "https://backend.example/as/written", "http/json", "none", 2500, "delta", pem],
    );
    assert.deepEqual([headers.authorization.reveal(), headers["x-key"].reveal()], ["Basic YQ==", "a,${b}"]);
  }
  assert.deepEqual(parseConfig({}).exporters, []);
});

test("what the file says wins, and a key never goes to an address from the file", (t) => {
  otlp(t, { ENDPOINT: "https://backend.example", HEADERS: "x-key=abc", COMPRESSION: "none" });
  const exportersOf = (exporters) => loadConfig(configFile(t, { exporters })).exporters;
  assert.deepEqual(exportersOf([]), []);
  const [own, filled] = exportersOf([
    { type: "otlp", endpoint: "http://127.0.0.1:1" },
    { type: "otlp", compression: "gzip" },
  ]);
  assert.deepEqual([own.endpoint, own.headers, own.compression], ["http://127.0.0.1:1", {}, "gzip"]);
  assert.deepEqual([filled.endpoint, filled.compression], ["https://backend.example", "gzip"]);
});

test("one signal's headers never go to the other's backend", (t) => {
  const variables = { METRICS_ENDPOINT: "https://a.example/m", LOGS_ENDPOINT: "https://b.example/l" };
  otlp(t, { ...variables, HEADERS: "x-key=abc" });
  assert.equal(loadConfig(undefined).exporters[0].logs_url, "https://b.example/l");
  assert.deepEqual(environmentWarnings(), []);
  otlp(t, { ...variables, METRICS_HEADERS: "x-key=abc" });
  const [metrics, logs] = loadConfig(undefined).exporters;
  assert.deepEqual(
    [metrics.signals, metrics.logs_url, metrics.headers["x-key"].reveal()],
    [["metrics"], undefined, "abc"],
  );
  assert.deepEqual([logs.signals, logs.logs_url, logs.headers], [["logs"], "https://b.example/l", {}]);
});

for (const [variables, expected] of [
  [{ HEADERS: "x-tenant=general", LOGS_HEADERS: "x-tenant=logs" }, ["logs logs", "metrics general"]],
  [{ HEADERS: "x-tenant=general", METRICS_HEADERS: "x-tenant=metrics" }, ["logs general", "metrics metrics"]],
  [{ METRICS_HEADERS: "x-tenant=metrics" }, ["logs metrics", "metrics metrics"]],
  [{ HEADERS: "x-tenant=general", OTEL_LOGS_EXPORTER: "none" }, ["metrics general"]],
]) {
  test(`each signal goes with its own headers, or not at all: ${JSON.stringify(variables)}`, async (t) => {
    const backend = await startBackend(t);
    otlp(t, { ENDPOINT: backend.url, ...variables });
    const config = loadConfig(configFile(t, { state_dir: temporaryDirectory(t) }));
    const delivery = await Delivery.open(config, { log: pino({ level: "silent" }), clock: fakeClock() });
    const publisher = new Publisher(undefined, () => delivery.exporters);
    await new Forwarder(() => delivery.exporters).add({
      pieces: [{ protobuf: requestOf([1]), points: 1, resources: ["a"] }],
      maxEncodedBytes: Infinity,
    });
    await publisher.publishLogs("a", requestOf([2], "logs"), 1);
    await delivery.close();
    assert.deepEqual(
      backend.requests.map(({ signal, headers }) => `${signal} ${headers["x-tenant"]}`).sort(),
      expected,
    );
  });
}

test("OTEL_METRIC_EXPORT_INTERVAL sets the interval, unless the file does", (t) => {
  for (const [value, ms] of [
    ["2000", 2000],
    ["10", 1000],
    ["soon", 15_000],
  ]) {
    setVariables(t, { OTEL_METRIC_EXPORT_INTERVAL: value });
    assert.equal(loadConfig(undefined).interval, ms);
    assert.equal(loadConfig(configFile(t, "interval: 7s")).interval, 7000);
    assert.equal(environmentWarnings().length, value === "soon" ? 1 : 0);
  }
});

test("OTEL_METRICS_EXPORTER=none turns the variables' exporter off", (t) => {
  setVariables(t, { OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:1", OTEL_METRICS_EXPORTER: "none" });
  assert.deepEqual(loadConfig(undefined).exporters, []);
});

test("a fault names its variable and not its value", (t) => {
  otlp(t, { ENDPOINT: "ftp://127.0.0.1:4317", HEADERS: "Bearer hunter2" });
  const [headers, endpoint] = faultsOf(undefined);
  assert.match(endpoint, /^OTEL_EXPORTER_OTLP_ENDPOINT: /);
  assert.match(headers, /^OTEL_EXPORTER_OTLP_HEADERS: expected key=value/);
  assert.doesNotMatch(headers, /hunter2/);
});

test("an unknown choice is ignored with a warning, and a timeout of 0 is none", (t) => {
  const unknown = { METRICS_PROTOCOL: "thrift", COMPRESSION: "snappy", METRICS_TEMPORALITY_PREFERENCE: "odd" };
  otlp(t, {
    ENDPOINT: "http://127.0.0.1:4318",
    PROTOCOL: "HTTP/JSON",
    TIMEOUT: "0",
    METRICS_TIMEOUT: "-1",
    ...unknown,
  });
  const [{ protocol, compression, temporality, timeout }, ...others] = loadConfig(undefined).exporters;
  assert.deepEqual(
    [protocol, compression, temporality, timeout, others],
    ["http/json", "gzip", "cumulative", 24 * 86_400_000, []],
  );
  assert.deepEqual(
    environmentWarnings().map(({ message }) => message.replace(/OTEL_EXPORTER_OTLP_| is ignored/g, "")),
    ["METRICS_PROTOCOL", "COMPRESSION", "METRICS_TIMEOUT", "METRICS_TEMPORALITY_PREFERENCE"],
  );
});

test("resource attributes are decoded, yield to labels, and count for nothing if one is bad", (t) => {
  setVariables(t, { OTEL_RESOURCE_ATTRIBUTES: "deployment.environment=prod, team=a%2Cb" });
  assert.deepEqual(resourceAttributes(), { "deployment.environment": "prod", team: "a,b" });
  assert.deepEqual(resourceAttributes({ deployment_environment: "test" }), { team: "a,b" });
  setVariables(t, { OTEL_RESOURCE_ATTRIBUTES: "team=a,share=100%" });
  assert.deepEqual(resourceAttributes(), {});
  assert.equal(environmentWarnings()[0].code, "VARIABLE_IGNORED");
});
