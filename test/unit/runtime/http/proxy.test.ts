import assert from "node:assert/strict";
import { createServer } from "node:http";
import { connect } from "node:net";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { proxyFor } from "../../../../src/runtime/http/route.js";
import { serve } from "../../../../tools/rig/basics.js";
import { clientOf, listen, pem, serveTls, textOf } from "./harness.js";

for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) delete process.env[name];

/** Answers plain requests itself, and tunnels every CONNECT to one port of this test's, so no name is looked up. */
async function startProxy(t, login, tunnelPort) {
  const seen = [];
  const admits = ({ method, url, headers }) => {
    seen.push({ method, url, headers });
    return headers["proxy-authorization"] === `Basic ${btoa("user:secret")}`;
  };
  const server = createServer((request, response) =>
    response.writeHead(admits(request) ? 200 : 407, { "content-encoding": "gzip" }).end(gzipSync("proxied")),
  );
  server.on("connect", (request, socket) => {
    if (!admits(request)) return socket.end("HTTP/1.1 407 Login\r\n\r\n");
    const upstream = connect(tunnelPort, "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    socket.pipe(upstream.on("error", () => socket.destroy())).pipe(socket);
  });
  process.env.HTTP_PROXY = process.env.HTTPS_PROXY = `http://${login}@127.0.0.1:${await listen(t, server)}`;
  return seen;
}

test("a plain request goes to the proxy and asks for gzip, and one for loopback does neither", async (t) => {
  const seen = await startProxy(t, "user:secret");
  assert.equal(await textOf(clientOf(t, "http://backend.invalid:4318"), { path: "/metrics" }), "proxied");
  assert.equal(await textOf(clientOf(t, await serve(t, (_, response) => response.end("direct")))), "direct");
  assert.deepEqual(
    seen.map(({ url, headers }) => [url, headers["accept-encoding"]]),
    [["http://backend.invalid:4318/metrics", "gzip"]],
  );
});

test("TLS goes through a tunnel, verified end to end, and the proxy sees none of the peer's credentials", async (t) => {
  const { port } = new URL(await serveTls(t, "server", { requestCert: true }));
  const seen = await startProxy(t, "user:secret", port);
  const tls = { ca_file: pem("ca"), cert_file: pem("alice"), key_file: pem("alice-key") };
  assert.equal(await textOf(clientOf(t, "https://backend.invalid", { tls, bearer_token: "t" })), "test-only alice");
  assert.deepEqual(
    [seen[0].method, seen[0].url, seen[0].headers.authorization],
    ["CONNECT", "backend.invalid:443", undefined],
  );
  await assert.rejects(textOf(clientOf(t, "https://other.invalid", { tls })), { code: "TLS_FAILED" });
  await assert.rejects(textOf(clientOf(t, "https://backend.invalid")), { code: "TLS_FAILED" });
});

test("a proxy that refuses the login is named, without the login", async (t) => {
  await startProxy(t, "user:wrong-secret");
  for (const scheme of ["http", "https"]) {
    const error = await textOf(clientOf(t, `${scheme}://backend.invalid`)).catch((failure) => failure);
    assert.match(error.message, /407/);
    assert.match(error.hint, /proxy/);
    assert.doesNotMatch(error.message, /secret/);
  }
});

test("the variables choose a proxy by scheme, and NO_PROXY and loopback are exempt", () => {
  const proxied = (url, NO_PROXY) => proxyFor(new URL(url), { HTTP_PROXY: "proxy:3128", NO_PROXY }) !== undefined;
  const exempt = [
    ...["localhost", "127.9.0.1", "127.1", "[::1]", "[::ffff:127.0.0.1]"].map((host) => [`http://${host}`, ""]),
    ["http://a.example", "*"],
    ["http://a.example", "b.example, A.example"],
    ...["example", ".example", "*.example", "a.example:80"].map((entry) => ["http://a.example", entry]),
    ["http://192.0.2.9", "192.0.2.0/24"],
    ...["2001:db8::/32", "2001:db8::1", "[2001:db8::1]:80"].map((entry) => ["http://[2001:db8::1]", entry]),
    ["https://a.example", ""],
  ];
  const covered = [
    ["http://127.0.0.1.example", ""],
    ["http://notexample", "example"],
    ["http://a.example:81", "a.example:80"],
    ["http://192.0.2.9", "198.51.100.0/24,192.0.2.0/99,2001:db8::/32"],
  ];
  assert.deepEqual(
    exempt.filter((it) => proxied(...it)),
    [],
  );
  assert.deepEqual(
    covered.filter((it) => !proxied(...it)),
    [],
  );
  assert.equal(proxyFor(new URL("https://a.example"), { https_proxy: "https://p:1" }).origin, "https://p:1");
  assert.throws(() => proxyFor(new URL("http://a.example"), { HTTP_PROXY: "ftp://u:secret@p" }), {
    message: "http://a.example: HTTP_PROXY is not the url of an http or https proxy",
  });
});
