import assert from "node:assert/strict";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttp2Server } from "node:http2";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import grpc from "@grpc/grpc-js";
import { schema } from "../../../src/exporters/otlp/config.js";
import { otlp } from "../../../src/exporters/otlp/protocol.js";
import { toProblem } from "../../../src/model/errors.js";
import { defer, eventually, fixture, serve } from "../../../tools/rig/basics.js";
import { grpcServer, listen } from "../../support/backends.js";
import { pem } from "../runtime/http/harness.js";

for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) delete process.env[name];

const EMPTY = Buffer.alloc(0);
const accept = (_, done) => done(null, EMPTY);
const requiringCertificate = () =>
  grpc.ServerCredentials.createSsl(
    fixture("tls/ca.pem"),
    [{ cert_chain: fixture("tls/server.pem"), private_key: fixture("tls/server-key.pem") }],
    true,
  );
const ALICE = { ca_file: pem("ca"), cert_file: pem("alice"), key_file: pem("alice-key") };

/** Gives a function that sends one message, and resolves with the outcome. */
async function senderTo(t, endpoint, settings) {
  const connection = await otlp.connect(schema.parse({ type: "otlp", protocol: "grpc", endpoint, ...settings }));
  defer(t, () => Promise.all([connection.metrics.close(), connection.logs.close()]));
  return (message = "hello", signal = "metrics") =>
    connection[signal]
      .send({ body: gzipSync(message), points: 1, format: connection.codec.format })
      .catch((error) => ({ kind: "retry", problem: toProblem(error) }));
}

async function senderToGrpc(t, handlers, settings, options) {
  const listener = await listen(t, grpcServer(t, handlers, options));
  const scheme = options?.credentials ? "https" : "http";
  return Object.assign(await senderTo(t, `${scheme}://127.0.0.1:${listener.port}`, settings), listener);
}

test("metrics and logs go to their own methods, with the login and the headers", async (t) => {
  const seen = [];
  const note =
    (signal) =>
    ({ request, metadata }, done) => {
      seen.push([signal, String(request), ...metadata.get("authorization"), ...metadata.get("x-tenant")]);
      done(null, EMPTY);
    };
  const settings = { username: "ann", password: "secret", headers: { "X-Tenant": "shop", Connection: "close" } };
  const send = await senderToGrpc(t, { Metrics: note("metrics"), Logs: note("logs") }, settings);
  for (const signal of ["metrics", "logs", "metrics"]) assert.equal((await send(signal, signal)).kind, "accepted");
  assert.deepEqual(
    seen,
    ["metrics", "logs", "metrics"].map((signal) => [signal, signal, `Basic ${btoa("ann:secret")}`, "shop"]),
  );
  assert.equal(send.sockets.size, 2);
});

test("TLS is verified, and shows the client's certificate", async (t) => {
  const sendWith = async (tls) =>
    (await senderToGrpc(t, { Metrics: accept }, { tls }, { credentials: requiringCertificate() }))();
  assert.equal((await sendWith(ALICE)).kind, "accepted");
  assert.equal((await sendWith({ ...ALICE, server_name: "backend.invalid" })).kind, "accepted");
  for (const tls of [
    { ...ALICE, ca_file: pem("other-ca") },
    { ...ALICE, server_name: "elsewhere.invalid" },
  ]) {
    assert.equal((await sendWith(tls)).problem.code, "TLS_FAILED");
  }
  assert.match((await sendWith({ ca_file: pem("ca") })).problem.hint, /tls.cert_file/);
});

test("a proxy is asked for a tunnel", async (t) => {
  const takeSocket = grpcServer(t, { Metrics: accept }, { credentials: requiringCertificate() });
  const asked = [];
  const proxy = createHttpServer().on("connect", ({ url, headers }, socket) => {
    asked.push([url, headers["proxy-authorization"]]);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    takeSocket(socket);
  });
  const { port } = await listen(t, (socket) => proxy.emit("connection", socket));
  process.env.HTTPS_PROXY = `http://user:secret@127.0.0.1:${port}`;
  defer(t, () => delete process.env.HTTPS_PROXY);
  assert.equal((await (await senderTo(t, "https://backend.invalid:4317", { tls: ALICE }))()).kind, "accepted");
  assert.deepEqual(asked, [["backend.invalid:4317", `Basic ${btoa("user:secret")}`]]);
});

test("a partial success, a wait that is asked for, and the server's own limit are read", async (t) => {
  // Status { code: 8, details: [Any { type_url, value: RetryInfo { 7.5 s } }] }
  const retryInfo = Buffer.from(
    "\x08\x08\x1a\x36\x0a\x28type.googleapis.com/google.rpc.RetryInfo\x12\x0a\x0a\x08\x08\x07\x10\x80\xca\xb5\xee\x01",
    "latin1",
  );
  const metadata = new grpc.Metadata();
  metadata.set("grpc-status-details-bin", retryInfo);
  const Metrics = ({ request }, done) =>
    String(request) === "partly"
      ? done(null, Buffer.from("\x0a\x07\x08\x03\x12\x03old"))
      : done({ code: grpc.status.RESOURCE_EXHAUSTED, details: "50% über: t0ken", metadata });
  const send = await senderToGrpc(t, { Metrics }, { bearer_token: "t0ken" });
  assert.deepEqual(await send("partly"), { kind: "accepted", rejected: 3, warning: "old" });
  const { kind, afterMs, problem } = await send();
  assert.deepEqual([kind, afterMs], ["retry", 7500]);
  assert.match(problem.message, /answered RESOURCE_EXHAUSTED: 50% über: \*\*\*$/);
  assert.equal((await send(Buffer.alloc(5 << 20))).kind, "too_large");
  assert.equal((await send("", "logs")).wrongPath, true);
});

test("a connection that the server has ended is made again without a failure", async (t) => {
  const send = await senderToGrpc(t, { Metrics: accept }, {}, { options: { "grpc.max_connection_age_ms": 30 } });
  await eventually(async () => {
    assert.deepEqual((await send()).problem ?? send.sockets.size >= 3, true);
  });
  send.stop();
  send.start();
  assert.equal((await send()).kind, "accepted");
});

test("only status 0 is delivery", async (t) => {
  let answer;
  const server = createHttp2Server().on("stream", (stream) => answer(stream.on("error", () => {})));
  const { port } = await listen(t, (socket) => server.emit("connection", socket));
  const send = await senderTo(t, `127.0.0.1:${port}`);
  const respond = (status, type) => (stream) => (
    stream.respond({ ":status": status, "content-type": type }),
    stream.end("x")
  );
  for (const [how, code] of [
    [respond(200, "application/grpc"), "BODY_CUT_OFF"],
    [respond(200, "text/html"), "NOT_A_BACKEND"],
    [respond(400, "text/plain"), "HTTP_STATUS"],
    [respond(401, "text/plain"), "LOGIN_REFUSED"],
    [(stream) => stream.session.destroy(), "CONNECTION_FAILED"],
  ]) {
    answer = how;
    const { kind, problem } = await send();
    assert.deepEqual([kind, problem.code], ["retry", code]);
  }
});

test("a port that speaks HTTP/1.1 is named as such", async (t) => {
  const { problem } = await (await senderTo(t, await serve(t, (_, response) => response.end())))();
  assert.match(problem.message, /does not speak gRPC/);
});
