import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { refusalOf } from "../../../src/runtime/listener/access.js";
import { defer, eventually, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { ask, startServing } from "../../support/server.js";

function connectTo(t, url) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {});
  defer(t, () => socket.destroy());
  return socket;
}

test("the gateway is alive at once, and ready after the first collection", async (t) => {
  const { url, round } = await startServing(t);
  assert.equal((await ask(`${url}/healthz`)).status, 200);
  assert.equal((await ask(`${url}/readyz`)).status, 503);
  await round();
  assert.equal((await ask(`${url}/readyz`)).status, 200);
  assert.equal((await ask(`${url}/api/status`)).json().ready, true);
  assert.match((await ask(`${url}/`)).headers["content-type"], /text\/html/);
  assert.equal((await ask(`${url}/v1/metrics`)).json().code, "NO_SUCH_PATH");
});

test("/metrics is not compressed over loopback, and serves any number of readers in turn", async (t) => {
  const { url, push } = await startServing(t);
  await push("a 1\n");
  for (let count = 0; count < 20; count++) {
    assert.equal((await ask(`${url}/metrics`, { method: "HEAD" })).status, 200);
    assert.match((await ask(`${url}/metrics`, { headers: { "accept-encoding": "gzip" } })).text, /^a\{job="app".* 1$/m);
  }
});

test("a token guards all but the probes, as a bearer token or a password, and is reread from its file", async (t) => {
  const file = join(temporaryDirectory(t), "token");
  writeFileSync(file, "first:token\n");
  const { url, push } = await startServing(t, { server: { token: `\${file:${file}}` } });
  const statusOf = async (path, options) => (await ask(url + path, options)).status;
  const bearer = (token) => ({ headers: { authorization: `Bearer ${token}` } });

  for (const path of ["/", "/metrics", "/api/status", "/api/page/queues", "/nowhere"]) {
    assert.equal(await statusOf(path), 401);
    assert.equal(await statusOf(path, bearer("first")), 401);
  }
  assert.match((await push("a 1\n")).headers["www-authenticate"], /^Basic/);
  assert.deepEqual([await statusOf("/healthz"), await statusOf("/readyz")], [200, 503]);
  assert.equal(await statusOf("/metrics", { auth: "anyone:first:token" }), 200);
  assert.equal((await push("a 1\n", bearer("first:token").headers)).status, 200);
  writeFileSync(file, "second\n");
  assert.equal(await statusOf("/metrics", bearer("first:token")), 401);
  assert.equal(await statusOf("/metrics", bearer("second")), 200);
});

test("a foreign web page can neither post to a loopback listener nor read it", async (t) => {
  const { url, push } = await startServing(t, { server: { allowed_hosts: ["proxy.example"] } });
  for (const origin of ["https://page.example", "null"])
    assert.equal((await push("a 1\n", { origin })).json().code, "FOREIGN_ORIGIN");
  const statusAs = async (host, path = "/api/status") => (await ask(url + path, { headers: { host } })).status;
  assert.equal(await statusAs("page.example:9464"), 403);
  assert.equal(await statusAs("page.example:9464", "/healthz"), 200);
  for (const host of ["localhost:1234", "[::1]:9464", "127.0.0.1", "Proxy.example:443"])
    assert.equal(await statusAs(host), 200, host);
});

test("a listener that was opened off loopback without a token takes no push", () => {
  const config = { listen: { host: "0.0.0.0", port: 9464 }, allowed_hosts: [] };
  assert.equal(refusalOf({ method: "POST", headers: {} }, config).code, "PUSH_UNGUARDED");
  assert.equal(refusalOf({ method: "GET", headers: { host: "mq-1.example" } }, config), undefined);
});

test("a port in use is named, with what to do", async (t) => {
  const { host } = new URL(await serve(t, () => {}));
  await assert.rejects(startServing(t, { server: { listen: host } }), {
    code: "LISTEN_FAILED",
    message: `cannot listen on ${host}: the port is in use`,
    hint: /server\.listen/,
  });
});

test("a client that says nothing, or never finishes its headers, is dropped", async (t) => {
  const { url } = await startServing(t, { server: { timeout: "200ms" } });
  const silent = connectTo(t, url).resume();
  const trickling = connectTo(t, url).resume();
  trickling.write("GET /metrics HTTP/1.1\r\nx-slow: ");
  const timer = setInterval(() => trickling.write("a"), 20);
  defer(t, () => clearInterval(timer));
  await eventually(() => assert.ok(silent.closed && trickling.closed));
});

test("readers of /metrics that stall are bounded in number, and cut off so that the store is free again", async (t) => {
  const { url, gateway, logs } = await startServing(t, { server: { timeout: "1s" } });
  const filler = "x".repeat(2000);
  const lines = Array.from({ length: 10_000 }, (_, id) => `a{id="${id}",filler="${filler}"} 1\n`);
  await gateway.ingest("app", { headers: {}, body: [Buffer.from(lines.join(""))] });

  const stalled = connectTo(t, url);
  stalled.write("GET /metrics HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(20));
  await once(stalled, "readable");
  await eventually(() => assert.ok(logs.some(({ code }) => code === "READER_TOO_SLOW")));
  await eventually(() => assert.ok(gateway.targets[0].runner.resource.tables.every(({ pins }) => pins === 0)));
  await eventually(async () => assert.equal((await ask(`${url}/metrics`, { method: "HEAD" })).status, 200));
  assert.ok(logs.filter(({ code }) => code === "READER_TOO_SLOW").length <= 16);
});

test("the page and every file that it names are served, by relative addresses and under a strict policy", async (t) => {
  const { url } = await startServing(t);
  const waiting = new Set([`${url}/`]);
  for (const address of waiting) {
    const { status, headers, text } = await ask(address);
    assert.equal(status, 200, address);
    assert.match(headers["content-security-policy"], /^default-src 'none';/);
    assert.doesNotMatch(headers["content-security-policy"], /unsafe|http|\*/);
    for (const [, named] of text.matchAll(/(?:src|href)="([^"]+\.\w+)"/g)) {
      assert.doesNotMatch(named, /^\/|:/);
      waiting.add(new URL(named, address).href);
    }
  }
  assert.ok(waiting.has(`${url}/page/main.js`) && waiting.has(`${url}/page/style.css`));
});

test("nothing but the page's own files is served", async (t) => {
  const { url } = await startServing(t);
  for (const name of ["none.js", "..%2Fpage.ts", "..%2Fpage.js", "__proto__"])
    assert.equal((await ask(`${url}/page/${name}`)).status, 404);
});
