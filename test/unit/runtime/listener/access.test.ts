import assert from "node:assert/strict";
import { test } from "node:test";
import { refusalOf } from "../../../../src/runtime/listener/access.js";

test("a listener beyond loopback checks the Host header once allowed_hosts is set", () => {
  const codeOf = (host, allowed_hosts) =>
    refusalOf({ method: "GET", headers: { host } }, { listen: { host: "0.0.0.0" }, allowed_hosts })?.code;
  assert.equal(codeOf("other.example:9464", []), undefined);
  assert.equal(codeOf("other.example:9464", ["mq.example"]), "FOREIGN_HOST");
  for (const host of ["MQ.example:9464", "localhost:9464", "10.0.0.1:9464"])
    assert.equal(codeOf(host, ["mq.example"]), undefined);
});
