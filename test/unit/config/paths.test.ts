import assert from "node:assert/strict";
import { homedir, hostname } from "node:os";
import { test } from "node:test";
import { parseConfig } from "../../../src/config/load.js";
import { isLocal, isLoopback } from "../../../src/model/address.js";
import { globMatcher } from "../../../src/model/patterns.js";
import { noteSecret, quoted } from "../../../src/model/peer-text.js";
import { nodeOf } from "../../../src/sources/identity.js";

test("~/ is the home directory in every path, and another user's is refused", () => {
  const brokers = [{ type: "lavinmq", data_dir: "~/data", logs: { file: "~/mq.log" } }];
  const config = parseConfig({ state_dir: "~/state", host: { root: "~" }, brokers });
  assert.deepEqual(
    [config.state_dir, config.host.root, config.brokers[0].data_dir, config.brokers[0].logs.file],
    ["/state", "", "/data", "/mq.log"].map((rest) => homedir() + rest),
  );
  assert.throws(() => parseConfig({ state_dir: "~mq/state" }), /state_dir: only ~\/ is expanded/);
  assert.throws(() => parseConfig({ server: { token: "${file:~/no-such-token}" } }), {
    message: `server.token: ${homedir()}/no-such-token does not exist`,
  });
});

test("a url of any address reaches this host, while a listener on it is open to others", () => {
  for (const host of ["0.0.0.0", "[::]", "127.8.0.1", "[::1]", "localhost", "mq.localhost", "[::ffff:127.0.0.1]"]) {
    assert.equal(nodeOf({ url: `http://${host}:15692` }), hostname(), host);
  }
  assert.equal(isLocal("http://127.0.0.1.example"), false);
  assert.deepEqual(["0.0.0.0", "::", "::ffff:127.0.0.1", "::1"].map(isLoopback), [false, false, true, true]);
});

test("a wildcard stands for whole characters, and many of them do not stall a long name", () => {
  assert.deepEqual(["a😀", "a\n", "a", "abc"].map(globMatcher(["a?"])), [true, true, false, false]);
  assert.equal(globMatcher(["*a*a*a*a*a*a*a*b"])("a".repeat(60_000)), false);
});

test("a quote from a peer holds no secret, however it is spelled and wherever the quote is cut", () => {
  const secret = noteSecret('s3cr&t"<x> word');
  const spellings = [secret, encodeURIComponent(secret), JSON.stringify(secret), "s3cr&amp;t&quot;&lt;x&gt; word"];
  assert.equal(quoted(spellings.join("\r\n")), '*** *** "***" ***');
  assert.equal(quoted(`bad login ${secret}`, 14), "bad login ***");
});
