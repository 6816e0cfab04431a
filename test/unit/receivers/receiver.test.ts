import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import { deflateSync, gzipSync } from "node:zlib";
import grpc from "@grpc/grpc-js";
import snappy from "snappyjs";
import { parseConfig } from "../../../src/config/load.js";
import { defer, eventually, fixture, seeded } from "../../../tools/rig/basics.js";
import { decodeRequest } from "../../../tools/rig/otlp.js";
import { grpcPath, listen, startBackend, WAYS_OUT } from "../../support/backends.js";
import { ANY_PORTS, attributes, counter, decoded, gauge, histogram, point } from "../../support/receiving.js";
import { protobufOf, requestOf, startReceiving, TIME } from "../../support/receiving.js";
import { ask } from "../../support/server.js";
import { pem } from "../runtime/http/harness.js";
import { EVERY_TYPE } from "../../support/every-point-type.js";

const ONE = requestOf([gauge("depth", point({}, { asDouble: 1 }))]);
const GZIP = { options: { "grpc.default_compression_algorithm": grpc.compressionAlgorithms.gzip } };
const many = (count, name = (index) => `q${index}`) =>
  requestOf([
    {
      name: "depth",
      gauge: { dataPoints: Array.from({ length: count }, (_, at) => point({ queue: name(at) }, { asDouble: at })) },
    },
  ]);

test("every type of point reaches the backend as it came, by each way in", async (t) => {
  const { post, postJson, call, received, receiver } = await startReceiving(t);
  const body = protobufOf(EVERY_TYPE);
  const plain = await post(body);
  assert.deepEqual([plain.status, plain.headers["content-type"], plain.text], [200, "application/x-protobuf", ""]);
  assert.equal((await post(gzipSync(body), { "content-encoding": "gzip" })).status, 200);
  assert.deepEqual((await postJson(EVERY_TYPE)).json(), {});
  assert.equal((await call(body)).code, "OK");
  assert.equal((await call(body, GZIP)).code, "OK");
  await eventually(() => assert.equal(receiver.requests.length, 5));
  for (const request of receiver.requests) assert.deepEqual(request.decoded, decoded(EVERY_TYPE));
  assert.equal((await post(Buffer.alloc(0))).status, 200);
  await received().catch(() => {});
  assert.equal(receiver.requests.length, 5);
});

test("every type of point leaves as JSON too", async (t) => {
  const { post, receiver } = await startReceiving(t, {}, { exporter: { protocol: "http/json" } });
  // Field 2047 is of a later OTLP.
  await post(Buffer.concat([Buffer.of(0xf8, 0x7f, 1), protobufOf(EVERY_TYPE)]));
  await eventually(() => assert.deepEqual(receiver.requests[0].decoded, EVERY_TYPE));
});

test("JSON keeps nanoseconds that come as numbers, and takes what stock senders write", async (t) => {
  const { postJson, received } = await startReceiving(t);
  const points = [
    `"asInt": -9007199254740993`,
    `"asDouble": null`,
    `"asDouble": "-Infinity"`,
    `"asDouble": null, "asInt": "5"`,
  ];
  const list = points.map((value) => `{"timeUnixNano": ${TIME}, "later": {"a": [1e3, null, "}"]}, ${value}}`);
  const metric = `{"name": "caf\\u00e9 \\"x\\"", "unit": null, "gauge": {"dataPoints": [${list}]}}`;
  assert.deepEqual(
    (await postJson(`{"resourceMetrics": [{"resource": {}, "scopeMetrics": [{"metrics": [${metric}]}]}]}\n`)).json(),
    {},
  );
  const { all } = await received();
  assert.deepEqual(
    all.map(({ point }) => point.asInt ?? point.asDouble),
    ["-9007199254740993", NaN, -Infinity, "5"],
  );
  assert.deepEqual([all[0].name, all[0].point.timeUnixNano], ['café "x"', TIME]);
});

test("points that break OTLP's rules are refused in a partial success, and cost no other", async (t) => {
  const { postJson, call, round } = await startReceiving(t, { limits: { max_line_size: "1KiB" } });
  const request = requestOf([
    gauge(
      "good",
      point({}, { asDouble: 1 }),
      { asDouble: 2 },
      point({}),
      point({ a: "x".repeat(2000) }, { asDouble: 3 }),
    ),
    gauge("", point({}, { asDouble: 1 })),
    { name: "timeless", sum: { dataPoints: [point({}, { asDouble: 1 })] } },
    histogram(
      "h",
      point({}, { bucketCounts: [1], explicitBounds: [1] }),
      point({}, { bucketCounts: [1, 1, 1], explicitBounds: [2, 1] }),
    ),
  ]);
  const errorMessage = 'a point has no time, in the metric "good"';
  assert.deepEqual((await postJson(request)).json(), { partialSuccess: { rejectedDataPoints: "7", errorMessage } });
  const { code, reply } = await call(protobufOf(request));
  assert.deepEqual([code, reply[3], reply.toString("utf8", 6)], ["OK", 7, errorMessage]);
  const points = await round();
  assert.equal(points.all.filter(({ resource }) => resource["service.name"] === "app").length, 2);
  assert.equal(points.value("brokerscope.receiver.points", { receiver: "otlp", result: "invalid" }), 14);
  assert.equal(points.value("brokerscope.receiver.points", { result: "accepted" }), 2);
});

test("a request that is not taken is answered with the status that OTLP gives its fault", async (t) => {
  const { post, postJson, call, round, urlOf } = await startReceiving(t, {
    limits: { max_body_size: "1MiB", max_series: 100 },
  });
  let nested = { stringValue: "x" };
  for (let depth = 0; depth < 40; depth++) nested = { arrayValue: { values: [nested] } };
  const deep = requestOf([gauge("deep", point({ a: nested }, { asDouble: 1 }))]);
  const bomb = Buffer.alloc(8 << 20);
  const cut = protobufOf(ONE).subarray(0, -3);
  for (const [reply, status, words] of [
    [await post(cut), 400, /runs past the end/],
    [await post(protobufOf(ONE).fill(0xff, 10, 11)), 400, /key is not UTF-8/],
    [await post(protobufOf(deep)), 400, /nested more than 64 deep/],
    [await postJson(deep), 400, /nested more than 64 deep/],
    [await postJson(`{"later": ${"[".repeat(100_000)}`), 400, /nested/],
    [await postJson('{"resourceMetrics": {}}'), 400, /^\{"code":3,"message":"NOT_OTLP: .*lacks a \[, at byte 20/],
    [await post(protobufOf(ONE), { "content-encoding": "gzip" }), 400, /not valid gzip/],
    [await post(bomb), 413, /limits.max_body_size/],
    [await post(gzipSync(bomb), { "content-encoding": "gzip" }), 413, /limits.max_body_size/],
    [await post(protobufOf(many(101))), 413, /limits.max_series/],
    [await post(protobufOf(ONE), { "content-encoding": "br" }), 415, /Content-Encoding/],
    [await post("up 1\n", { "content-type": "text/plain" }), 415, /Content-Type/],
    [await post(protobufOf(ONE), {}, "/v1/traces"), 404, /takes OTLP metrics/],
    [await ask(`${urlOf("http")}/v1/metrics`), 404, /POST/],
    [await post(protobufOf(ONE), { origin: "https://page.invalid" }), 403, /web pages/],
  ]) {
    assert.match(reply.text, words);
    assert.equal(reply.status, status, reply.text);
  }
  for (const [{ code, details, metadata }, expected] of [
    [await call(cut), "INVALID_ARGUMENT"],
    [await call(bomb), "RESOURCE_EXHAUSTED"],
    [await call(bomb, GZIP), "RESOURCE_EXHAUSTED"],
    [await call(protobufOf(ONE), { path: grpcPath("Logs") }), "UNIMPLEMENTED"],
  ]) {
    assert.deepEqual([code, metadata.get("grpc-status-details-bin")], [expected, []], details);
  }
  const points = await round();
  assert.deepEqual(
    points.all.filter(({ resource }) => resource["service.name"] === "app"),
    [],
  );
  assert.equal(points.value("brokerscope.receiver.refusals", { code: "BODY_TOO_LARGE" }), 4);
});

test("a body has a size of its own to keep to, and a deadline", async (t) => {
  const { post } = await startReceiving(t, { receiver: { max_request_size: "1KiB" }, server: { timeout: "300ms" } });
  assert.match(
    (await post(gzipSync(Buffer.alloc(1025)), { "content-encoding": "gzip" })).text,
    /max_request_size \(1 KiB\)/,
  );
  const stalled = new PassThrough();
  stalled.write("\n");
  assert.equal((await post(stalled)).status, 504);
});

test("a large request is read on a worker, and leaves in requests that backends take", async (t) => {
  const { post, received, receiver, gateway } = await startReceiving(t);
  assert.equal((await post(protobufOf(many(31_000, (index) => `${index}`.padEnd(120, "x"))))).status, 200);
  const { all } = await received();
  assert.deepEqual([all.length, receiver.requests.length, gateway.status().pool.workers], [31_000, 3, 1]);
  assert.ok(all.every(({ value, resource }, index) => value === index && resource["service.name"] === "app"));
});

test("a full backlog asks the sender to wait, and loses nothing that was taken", async (t) => {
  const backend = await startBackend(t, WAYS_OUT["OTLP as protobuf"]);
  backend.answer = () => "unavailable";
  const settings = { exporters: [backend.exporter], backlog: { max_size: "1MiB" } };
  const { post, call, gateway, received } = await startReceiving(t, settings);
  const random = seeded(1);
  const body = protobufOf(many(2000, () => `${random.next()}${random.next()}`));
  let taken = 0;
  let reply;
  while ((reply = await post(body)).status === 200) assert.ok(++taken < 100);
  assert.deepEqual([reply.status, reply.headers["retry-after"]], [503, "5"]);
  const { code, metadata } = await call(body);
  assert.equal(code, "UNAVAILABLE");
  assert.match(String(metadata.get("grpc-status-details-bin")[0]), /google\.rpc\.RetryInfo/);
  backend.answer = () => "accept";
  await received();
  assert.deepEqual([backend.stored.length, gateway.status().exporters[0].dropped.backlog_full], [taken * 2000, 0]);
  assert.equal((await post(body)).status, 200);
});

test("with no exporter, nothing is reported as taken", async (t) => {
  const { post } = await startReceiving(t, {}, { exporter: false });
  const { status, text } = await post(protobufOf(ONE));
  assert.deepEqual([status, /NO_EXPORTER/.test(text)], [503, true]);
});

test("a token guards both protocols, and the server's token and certificate are the default", async (t) => {
  const tls = { cert_file: pem("server"), key_file: pem("server-key") };
  const { call, urlOf, reconfigure, post } = await startReceiving(t, { server: { token: "of-the-server", tls } });
  const ca = fixture("tls/ca.pem");
  const secure = {
    credentials: grpc.credentials.createSsl(ca),
    options: { "grpc.ssl_target_name_override": "backend.invalid" },
  };
  for (const [authorization, status, code] of [
    ["Bearer of-the-server", 200, "OK"],
    ["Bearer other", 401, "UNAUTHENTICATED"],
  ]) {
    const headers = { authorization, "content-type": "application/json" };
    assert.equal(
      (await ask(`${urlOf("http")}/v1/metrics`, { method: "POST", body: "{}", headers, ca })).status,
      status,
    );
    assert.equal((await call(protobufOf(ONE), { ...secure, headers: { authorization } })).code, code);
  }
  await reconfigure({ server: { token: "of-the-server", tls }, receivers: [{ ...ANY_PORTS, token: "its-own" }] });
  assert.equal((await post("", { authorization: "Bearer of-the-server" })).status, 401);
  assert.equal((await post("", { authorization: `Basic ${btoa("any:its-own")}` })).status, 200);
});

test("a configuration that would be open to anyone, or feed itself, is refused", () => {
  const open = { receivers: [{ type: "otlp", grpc: ":4317" }] };
  assert.throws(() => parseConfig(open), /receivers\[0\]\.grpc: would take metrics from anyone/);
  assert.ok(parseConfig({ ...open, server: { token: "t" } }));
  const usual = { receivers: [{ type: "otlp" }] };
  assert.throws(
    () => parseConfig({ ...usual, exporters: [{ type: "otlp", endpoint: "localhost:4318" }] }),
    /go round for ever/,
  );
  assert.ok(parseConfig({ ...usual, exporters: [{ type: "otlp", endpoint: "http://central.invalid:4318" }] }));
  assert.throws(
    () => parseConfig({ receivers: [{ type: "otlp" }, { type: "otlp" }] }),
    /has the address 127.0.0.1:4318 already/,
  );
});

test("a reload opens and closes listeners, and leaves those that stay connected", async (t) => {
  const { reconfigure, urlOf, pass, call, post } = await startReceiving(t);
  const socket = connect(new URL(urlOf("http")).port, "127.0.0.1").on("error", () => {});
  defer(t, () => socket.destroy());
  await once(socket, "connect");
  const relabel = [{ target_label: "zone", replacement: "a" }];
  await reconfigure({ receivers: [{ type: "otlp", http: ANY_PORTS.http, relabel }] });
  assert.equal((await pass(counter("sent", point({}, { asInt: 1 })))).find("sent", { zone: "a" }).length, 1);
  assert.deepEqual([(await call(protobufOf(ONE))).code, socket.destroyed], ["UNAVAILABLE", false]);

  const { port } = await listen(t, () => {});
  await assert.rejects(reconfigure({ receivers: [{ type: "otlp", http: `127.0.0.1:${port}` }] }), {
    code: "LISTEN_FAILED",
  });
  assert.equal((await post(protobufOf(ONE))).status, 200);
  await reconfigure({});
  await assert.rejects(post(protobufOf(ONE)), { code: "ECONNREFUSED" });
});

test("an exporter's `metrics` holds for received points, by the names of Prometheus", async (t) => {
  const { post, receiver } = await startReceiving(t, {}, { exporter: { metrics: { include: ["*_total"] } } });
  const sent = counter("mail.sent", { attributes: attributes({ a: "b" }), timeUnixNano: TIME, asInt: 1 });
  await post(protobufOf(requestOf([gauge("depth", point({}, { asDouble: 1 })), sent])));
  await eventually(() => assert.deepEqual(decodeRequest(receiver.requests[0].bytes), decoded(requestOf([sent]))));
});

test("a large body waits while another is arriving, and small ones keep their room", async (t) => {
  const { post, urlOf } = await startReceiving(t, { server: { timeout: "2m" } });
  const announce = async () => {
    const socket = connect(new URL(urlOf("http")).port, "127.0.0.1").on("error", () => {});
    defer(t, () => socket.destroy());
    const headers = `Host: 127.0.0.1\r\nContent-Type: application/x-protobuf\r\nContent-Length: ${2 ** 26}`;
    socket.write(`POST /v1/metrics HTTP/1.1\r\n${headers}\r\n\r\n`);
    return String((await once(socket, "data"))[0]);
  };
  assert.match(await Promise.race([announce(), announce()]), /^HTTP\/1.1 429[^]*retry-after: 1/);
  assert.equal((await post(protobufOf(ONE))).status, 200);
});

test("every compression of the Collector is taken, within the limit", async (t) => {
  const { post, received } = await startReceiving(t, { receiver: { max_request_size: "64KiB" } });
  const chunk = (type, data) =>
    Buffer.concat([Buffer.of(type, (data.length + 4) & 255, (data.length + 4) >> 8, 0, 0, 0, 0, 0), data]);
  const framed = (body) =>
    Buffer.concat([
      Buffer.from("\xff\x06\0\0sNaPpY", "latin1"),
      chunk(1, body.subarray(0, 9)),
      chunk(0, snappy.compress(body.subarray(9))),
    ]);
  // One frame with one stored block.
  const zstd = (body) =>
    Buffer.concat([
      Buffer.from("28b52ffd0058", "hex"),
      Buffer.from(Uint32Array.of((body.length << 3) | 1).buffer, 0, 3),
      body,
    ]);
  const zstdBomb = Buffer.from("28b52ffd005803001000", "hex");
  for (const [name, compress] of [
    ["deflate", deflateSync],
    ["snappy", snappy.compress],
    ["x-snappy-framed", framed],
    ["zstd", zstd],
  ]) {
    const headers = { "content-encoding": name };
    assert.equal((await post(compress(protobufOf(ONE)), headers)).status, 200, name);
    assert.equal((await received()).value("depth"), 1);
    assert.equal((await post(compress(protobufOf(ONE)).subarray(0, -3), headers)).status, 400, name);
    assert.equal((await post(name === "zstd" ? zstdBomb : compress(Buffer.alloc(1 << 17)), headers)).status, 413, name);
  }
});

test("requests that arrive together keep their own points, although their buffers are reused", async (t) => {
  const relabel = [{ source_labels: ["queue"], target_label: "copy" }];
  const exporters = [{ compression: "none" }, { compression: "none", metrics: { include: ["depth"] } }];
  for (const [receiver, exporter] of [{}, { relabel }].flatMap((it) => exporters.map((other) => [it, other]))) {
    const { post, received } = await startReceiving(t, { receiver }, { exporter });
    // The largest bodies are decompressed into a buffer of their own, and the smallest into Node's shared one.
    const sizes = [3, 3, 200, 200, 2500, 2500];
    const bodies = sizes.map((size, index) => gzipSync(protobufOf(many(size, (at) => `r${index}-${at}`))));
    await Promise.all(bodies.map((body) => post(body, { "content-encoding": "gzip" })));
    const got = (await received()).all.map(({ labels, value }) => `${labels.queue} ${labels.copy} ${value}`);
    const expected = sizes.flatMap((length, index) =>
      Array.from({ length }, (_, at) => `r${index}-${at} ${receiver.relabel && `r${index}-${at}`} ${at}`),
    );
    assert.deepEqual(got.sort(), expected.sort());
  }
});
