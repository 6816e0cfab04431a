import assert from "node:assert/strict";
import { test } from "node:test";
import { parseConfig } from "../../../../src/config/load.js";
import { OVERFLOWS } from "../../../../src/catalog/events.js";
import { eventsReference } from "../../../../tools/reference/events.js";
import { assertGenerated } from "../../../support/generated.js";

test("the reference page lists every event", () => assertGenerated("docs/reference/events.md", eventsReference()));

test("the reference page explains every reason for overflow", () => {
  for (const reason of Object.keys(OVERFLOWS)) assert.ok(eventsReference().includes(`| \`${reason}\``), reason);
});

test("`logs` takes exactly one input", () => {
  const parse = (logs) => () => parseConfig({ brokers: [{ type: "lavinmq", logs }] });
  assert.throws(parse({ forward: "all" }), /exactly one of file, journald and syslog/);
  assert.throws(parse({ file: "a.log", journald: "a" }), /exactly one/);
  assert.throws(parse({ file: "a.log", journal_directory: "/a" }), /only with journald/);
});
