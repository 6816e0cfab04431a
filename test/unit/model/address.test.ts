import assert from "node:assert/strict";
import { hostname } from "node:os";
import { test } from "node:test";
import { isLocal, isLoopback } from "../../../src/model/address.js";
import { nodeOf } from "../../../src/sources/identity.js";

test("a url of any address reaches this host, while a listener on it is open to others", () => {
  for (const host of ["0.0.0.0", "[::]", "127.8.0.1", "[::1]", "localhost", "mq.localhost", "[::ffff:127.0.0.1]"]) {
    assert.equal(nodeOf({ url: `http://${host}:15692` }), hostname(), host);
  }
  assert.equal(isLocal("http://127.0.0.1.example"), false);
  assert.deepEqual(["0.0.0.0", "::", "::ffff:127.0.0.1", "::1"].map(isLoopback), [false, false, true, true]);
});
