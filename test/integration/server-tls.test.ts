import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { temporaryDirectory } from "../../tools/rig/basics.js";
import { program } from "../../tools/rig/programs.js";
import { ask, startServing } from "../support/server.js";

function selfSigned(t) {
  const directory = temporaryDirectory(t);
  const files = { cert_file: join(directory, "tls.crt"), key_file: join(directory, "tls.key") };
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext";
  const output = ["-out", files.cert_file, "-keyout", files.key_file];
  execFileSync(program("openssl"), [...request.split(" "), "subjectAltName=IP:127.0.0.1", ...output], {
    stdio: "pipe",
  });
  return { files, ca: readFileSync(files.cert_file) };
}

test("the server speaks TLS, and takes up a renewed certificate once its key is there too", async (t) => {
  const [first, second] = [selfSigned(t), selfSigned(t)];
  const { url, logs } = await startServing(t, { server: { tls: first.files, token: "abc" } });
  const statusTrusting = async ({ ca }) => (await ask(`${url}/metrics`, { ca, auth: ":abc" })).status;
  assert.equal(await statusTrusting(first), 200);

  copyFileSync(second.files.cert_file, first.files.cert_file);
  assert.deepEqual([await statusTrusting(first), await statusTrusting(first)], [200, 200]);
  assert.equal(logs.filter(({ code }) => code === "CERTIFICATE_UNUSABLE").length, 1);

  copyFileSync(second.files.key_file, first.files.key_file);
  assert.equal(await statusTrusting(second), 200);
  await assert.rejects(statusTrusting(first), /self.signed/);
});

test("a key that is not the certificate's is refused with the configuration", async (t) => {
  const tls = { ...selfSigned(t).files, key_file: selfSigned(t).files.key_file };
  await assert.rejects(startServing(t, { server: { tls } }), { code: "CONFIG_INVALID", message: /server.tls: .*key/ });
});

test("a client that never starts its handshake does not hold up a stop", { timeout: 30_000 }, async (t) => {
  const { files, ca } = selfSigned(t);
  const { url, close } = await startServing(t, { server: { tls: files } });
  const silent = connect(Number(new URL(url).port), "127.0.0.1").resume();
  assert.equal((await ask(`${url}/healthz`, { ca })).status, 200);
  await Promise.all([close(), once(silent, "close")]);
});
