import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT, serve, temporaryDirectory } from "../../../../tools/rig/basics.js";
import { clientOf, pem, serveTls, textOf } from "./harness.js";

const ca_file = pem("ca");
const as = (name) => ({ ca_file, cert_file: pem(name), key_file: pem(`${name}-key`) });
const get = (t, url, tls) => textOf(clientOf(t, url, { tls }));

test("a certificate is verified, against a private authority if one is given", async (t) => {
  const url = await serveTls(t);
  for (const tls of [{}, { ca_file: pem("other-ca") }]) {
    await assert.rejects(get(t, url, tls), { code: "TLS_FAILED", hint: /tls\.ca_file/ });
  }
  for (const tls of [{ ca_file }, { ca_file: pem("server") }, { insecure_skip_verify: true }]) {
    assert.equal(await get(t, url, tls), "nobody");
  }
});

test("the name in the certificate must be the url's, or server_name", async (t) => {
  const url = await serveTls(t, "elsewhere");
  await assert.rejects(get(t, url, { ca_file }), { code: "TLS_FAILED", hint: /tls\.server_name/ });
  assert.equal(await get(t, url, { ca_file, server_name: "elsewhere.invalid" }), "nobody");
});

test("an expired certificate, a port without TLS and unusable files each say what to do", async (t) => {
  const url = await serveTls(t);
  const plain = (await serve(t, (_, response) => response.end())).replace("http", "https");
  const cases = [
    [await serveTls(t, "expired"), { ca_file }, { hint: /renew/ }],
    [plain, {}, { hint: /does not speak TLS/ }],
    [url, { ca_file: pem("absent") }, { message: /tls\.ca_file.*absent\.pem/ }],
    [url, { ca_file: join(ROOT, "package.json") }, { message: /tls\.ca_file/ }],
    [url, { ...as("alice"), key_file: pem("bob-key") }, { message: /tls\.key_file/ }],
  ];
  for (const [target, tls, expected] of cases)
    await assert.rejects(get(t, target, tls), { code: "TLS_FAILED", ...expected });
  await assert.rejects(get(t, url.replace("https", "http"), {}), { hint: /https:\/\// });
  assert.throws(() => clientOf(t, url, { tls: { cert_file: pem("alice") } }), /go together/);
});

test("a client certificate is presented, and its absence is explained", async (t) => {
  const url = await serveTls(t, "server", { requestCert: true });
  assert.equal(await get(t, url, as("alice")), "test-only alice");
  await assert.rejects(get(t, url, { ca_file }), { hint: /tls\.cert_file/ });
});

test("rotated files are picked up, and the old pair serves while the new one is half in place", async (t) => {
  const directory = temporaryDirectory(t);
  const tls = Object.fromEntries(Object.keys(as("alice")).map((key) => [key, join(directory, key)]));
  for (const [key, path] of Object.entries({ ...as("alice"), ca_file: pem("other-ca") })) copyFileSync(path, tls[key]);
  const client = clientOf(t, await serveTls(t, "server", { requestCert: true }), { tls });
  await assert.rejects(textOf(client), { code: "TLS_FAILED" });
  copyFileSync(ca_file, tls.ca_file);
  assert.equal(await textOf(client), "test-only alice");
  copyFileSync(pem("bob"), tls.cert_file);
  assert.equal(await textOf(client), "test-only alice");
  copyFileSync(pem("bob-key"), tls.key_file);
  assert.equal(await textOf(client), "test-only bob");
});

test("a redirect takes no client certificate to another origin, and never leaves TLS", async (t) => {
  const to = (location) => serveTls(t, "server", {}, (_, response) => response.writeHead(302, { location }).end());
  const asking = await serveTls(t, "server", { requestCert: true, rejectUnauthorized: false });
  assert.equal(await get(t, await to(asking), as("alice")), "nobody");
  const plain = await serve(t, (_, response) => response.end());
  await assert.rejects(get(t, await to(plain), { ca_file }), { code: "HTTP_STATUS", message: /no TLS/ });
});
