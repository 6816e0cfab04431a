import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { parseConfig } from "../../../../src/config/load.js";
import { HttpClient } from "../../../../src/runtime/http/client.js";
import { defer, eventually, serve, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { freePort } from "../../../../tools/rig/programs.js";
import { clientOf, listen, textOf } from "./harness.js";

async function echo(request, response) {
  const { method, url, headers } = request;
  response.end(JSON.stringify({ method, url, headers, body: await text(request), port: request.socket.remotePort }));
}
const ask = async (client, request) => (await client.request(request)).json();
const redirecting = (status, location) => (request, response) =>
  request.url === "/" ? response.writeHead(status, { location }).end() : echo(request, response);

/** Writes for as long as the client reads. */
function endless(response, chunk = Buffer.alloc(1 << 16)) {
  const write = () => {
    while (!response.destroyed && response.write(chunk)) response.written = (response.written ?? 0) + chunk.length;
  };
  response.on("drain", write);
  write();
}

test("a path is appended to the url, whose query is kept, and without one the url is used as written", async (t) => {
  const client = clientOf(t, `${await serve(t, echo)}/base/?a=1`);
  assert.equal((await ask(client)).url, "/base/?a=1");
  assert.equal((await ask(client, { path: "/queues/%2F?b=2" })).url, "/base/queues/%2F?b=2&a=1");
  assert.equal((await ask(client, { path: "/vhosts/../é x" })).url, "/base/vhosts/../%C3%A9%20x?a=1");
});

test("requests that follow each other at once share one connection", async (t) => {
  const client = clientOf(t, await serve(t, echo), {}, { connections: 3 });
  const ports = new Set();
  for (let request = 0; request < 5; request++) ports.add((await ask(client)).port);
  assert.equal(ports.size, 1);
});

test("basic and bearer logins, a login in the url, and headers are sent; gzip is not asked of loopback", async (t) => {
  const url = await serve(t, echo);
  const sent = async (...args) => (await ask(clientOf(t, ...args))).headers;
  const basic = `Basic ${Buffer.from("us er:p@ss:é").toString("base64")}`;
  assert.equal((await sent(url, { username: "us er", password: "p@ss:é" })).authorization, basic);
  const headers = await sent(url, { bearer_token: "token", headers: { "X-Tenant": "7", "User-Agent": "mine" } });
  assert.deepEqual(
    [headers.authorization, headers["x-tenant"], headers["user-agent"], headers["accept-encoding"]],
    ["Bearer token", "7", "mine", undefined],
  );
});

test("a rotated secret file is picked up by the next request", async (t) => {
  const [url, file] = [await serve(t, echo), join(temporaryDirectory(t), "token")];
  writeFileSync(file, "first\n");
  const [peer] = parseConfig({ scrapes: [{ name: "s", url, bearer_token: `\${file:${file}}` }] }).scrapes;
  const client = new HttpClient(url, peer, { maxBodyBytes: 1e6 });
  defer(t, () => client.close());
  assert.equal((await ask(client)).headers.authorization, "Bearer first");
  writeFileSync(file, "second\n");
  await eventually(async () => assert.equal((await ask(client)).headers.authorization, "Bearer second"));
});

test("each failure has its code and a hint, names the server, and holds no secret", async (t) => {
  const answering = (status, body, headers) => serve(t, (_, response) => response.writeHead(status, headers).end(body));
  const raw = async (reply) =>
    `http://127.0.0.1:${await listen(
      t,
      createServer((socket) => socket.once("data", () => socket.end(reply))),
    )}`;
  const cases = [
    ["CONNECTION_REFUSED", `http://127.0.0.1:${await freePort()}`],
    ["CONNECTION_FAILED", await raw("")],
    ["CONNECTION_FAILED", await raw("AMQP\0\0\x09\x01"), /does not speak HTTP/],
    ["LOGIN_REFUSED", await answering(401, "bad secret")],
    ["LOGIN_REFUSED", await answering(403)],
    ["NOT_FOUND", await answering(404)],
    ["HTTP_STATUS", await answering(503)],
    ["NOT_JSON", await answering(200, "<html>secret")],
    ["UNSUPPORTED_ENCODING", await answering(200, "{}", { "content-encoding": "br" })],
    ["BODY_CUT_OFF", await raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}")],
    ["BODY_CUT_OFF", await raw("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 9\r\n\r\n{}")],
    ["BODY_CUT_OFF", await raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n")],
    [
      "BODY_CUT_OFF",
      await raw("HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n"),
    ],
    ["BODY_CUT_OFF", await answering(200, gzipSync("{}").subarray(0, -4), { "content-encoding": "gzip" })],
    ["BODY_CORRUPT", await answering(200, "{} and more", { "content-encoding": "gzip" })],
  ];
  for (const [code, url, hint = /./] of cases) {
    const client = clientOf(t, `${url.replace("//", "//user:secret@")}/?key=secret`, { headers: { key: "secret" } });
    const error = await ask(client).then(assert.fail, (failure) => failure);
    assert.equal(error.code, code, error.message);
    assert.ok(error.message.startsWith(url));
    assert.match(error.hint, hint);
    assert.doesNotMatch(error.message + error.hint, /secret/);
  }
});

test("a secret that cannot be a header fails without being shown", async (t) => {
  const error = await ask(clientOf(t, await serve(t, echo), { bearer_token: "sec\nret" })).catch((failure) => failure);
  assert.match(error.hint, /line breaks/);
  assert.doesNotMatch(error.message, /sec/);
});

test("an allowed status is handed to the caller", async (t) => {
  const client = clientOf(t, await serve(t, (_, response) => response.writeHead(503).end("busy")));
  assert.deepEqual([await textOf(client, { allow: [503] }), await textOf(client, { allow: "any" })], ["busy", "busy"]);
});

test("a redirect keeps credentials within the origin, and takes none to another", async (t) => {
  const settings = { username: "u", password: "p", headers: { "x-key": "k" } };
  const request = { headers: { accept: "text/plain", "x-token": "t" } };
  const near = await ask(clientOf(t, await serve(t, redirecting(302, "/moved")), settings), request);
  assert.deepEqual([near.url, near.headers["x-key"], near.headers["x-token"]], ["/moved", "k", "t"]);
  assert.ok(near.headers.authorization);
  const far = await ask(clientOf(t, await serve(t, redirecting(301, await serve(t, echo))), settings), request);
  assert.deepEqual(Object.keys(far.headers).sort(), ["accept", "connection", "host", "user-agent"]);
});

test("a POST stays a POST, and its body goes to another origin only if it is public", async (t) => {
  const post = { method: "POST", body: "data" };
  const to = async (status, location) => clientOf(t, await serve(t, redirecting(status, location)));
  const other = await serve(t, echo);
  for (const status of [307, 308]) {
    for (const reply of [
      await ask(await to(status, "/x"), post),
      await ask(await to(status, other), { ...post, publicBody: true }),
    ]) {
      assert.deepEqual([reply.method, reply.body], ["POST", "data"]);
    }
    await assert.rejects(ask(await to(status, other), post), { code: "HTTP_STATUS", message: /another origin/ });
  }
  for (const status of [301, 302, 303])
    await assert.rejects(ask(await to(status, "/x"), post), { message: /into a GET/ });
  await assert.rejects(ask(await to(302, "/")), { code: "HTTP_STATUS", message: /after 5 others/ });
  await assert.rejects(ask(await to(302, "ftp://127.0.0.1/")), { message: /usable Location/ });
});

test("the deadline covers a silent server and a trickling body", async (t) => {
  const trickle = (_, response) => {
    const timer = setInterval(() => response.write("x"), 10);
    response.on("close", () => clearInterval(timer));
  };
  for (const handler of [() => {}, trickle]) {
    await assert.rejects(textOf(clientOf(t, await serve(t, handler), { timeout: "150ms" })), {
      code: "TIMEOUT",
      message: /within 150ms/,
    });
  }
});

test("a signal or close ends a request, also one that waits for a connection", async (t) => {
  const seen = [];
  const client = clientOf(t, await serve(t, (request) => seen.push(request.url)), { timeout: "1h" });
  const first = assert.rejects(client.request({ path: "/first" }), { message: /cancelled/ });
  await assert.rejects(client.request({ signal: AbortSignal.timeout(20) }), { code: "TIMEOUT" });
  await assert.rejects(client.request({ signal: AbortSignal.abort() }), { message: /cancelled/ });
  await eventually(() => assert.deepEqual(seen, ["/first"]));
  await client.close();
  await first;
});

test("close also ends a connection that is still being made", async (t) => {
  const sockets = [];
  const port = await listen(
    t,
    createServer((socket) => sockets.push(socket.resume())),
  );
  const client = clientOf(t, `https://127.0.0.1:${port}`, { timeout: "1h" });
  const request = assert.rejects(client.request(), { message: /cancelled/ });
  await eventually(() => assert.equal(sockets.length, 1));
  await Promise.all([client.close(), request]);
  await eventually(() => assert.ok(sockets[0].closed));
});

test("a gzip bomb, an endless body and a declared excess are refused by the limit's name", async (t) => {
  const member = gzipSync(Buffer.alloc(1 << 24));
  const handlers = [
    (_, response) => endless(response.writeHead(200, { "content-encoding": "gzip" }), member),
    (_, response) => endless(response),
    (_, response) => response.writeHead(200, { "content-length": 2 ** 40 }).write("x"),
  ];
  for (const handler of handlers) {
    let closed = false;
    const url = await serve(t, (request, response) =>
      handler(
        request,
        response.on("close", () => (closed = true)),
      ),
    );
    await assert.rejects(textOf(clientOf(t, url, { timeout: "1h" }, { maxBodyBytes: 2 ** 20 })), {
      code: "BODY_TOO_LARGE",
      message: /limits\.max_body_size \(1 MiB\)/,
    });
    await eventually(() => assert.ok(closed));
  }
});

test("a body of exactly the limit passes, plain or gzip, whole and in order, for a slow reader", async (t) => {
  const body = Buffer.from(Uint32Array.from({ length: 1_500_000 }, (_, index) => index).buffer);
  for (const [headers, bytes] of [
    [{}, body],
    [{ "content-encoding": "gzip" }, gzipSync(body, { level: 1 })],
  ]) {
    const url = await serve(t, (_, response) => response.writeHead(200, headers).end(bytes));
    const chunks = [];
    for await (const chunk of (await clientOf(t, url, { timeout: "1m" }, { maxBodyBytes: body.length }).request())
      .body) {
      chunks.push(chunk);
      await setImmediate();
    }
    assert.ok(Buffer.concat(chunks).equals(body));
  }
});

test("a reader that pauses slows the server, and one that leaves frees the connection", async (t) => {
  let flood;
  const url = await serve(t, (request, response) =>
    flood ? echo(request, response) : endless((flood = response), Buffer.alloc(4096)),
  );
  const client = clientOf(t, url, { timeout: "1m" }, { maxBodyBytes: Infinity });
  for await (const chunk of (await client.request()).body) {
    for (let turn = 0; turn < 2000; turn++) await setImmediate();
    assert.ok(chunk.length > 0 && flood.written < 50e6);
    break;
  }
  assert.equal((await ask(client)).url, "/");
});

test("a connection is kept, and one that turns out dead costs one quiet retry", async (t) => {
  let resets = 0;
  let requests = 0;
  const url = await serve(t, (request, response) => {
    requests++;
    return resets-- > 0 ? request.socket.resetAndDestroy() : echo(request, response);
  });
  const client = clientOf(t, url);
  const { port } = await ask(client);
  assert.equal((await ask(client)).port, port);
  resets = 1;
  assert.equal((await ask(client, { method: "POST", body: "again" })).body, "again");
  [resets, requests] = [9, 0];
  await assert.rejects(ask(client), { code: "CONNECTION_FAILED" });
  assert.equal(requests, 2);
  await assert.rejects(ask(client), { code: "CONNECTION_FAILED" });
  assert.equal(requests, 3, "a new connection gets no second try");
});
