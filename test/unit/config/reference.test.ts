import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Ajv } from "ajv";
import { parse } from "yaml";
import { OWN_LABELS } from "../../../src/schema/labels.js";
import { loadConfig } from "../../../src/config/load.js";
import { jsonSchema, configurationReference } from "../../../tools/reference/configuration.js";
import { prometheusLabelName } from "../../../src/model/prometheus-names.js";
import { ROOT } from "../../../tools/rig/basics.js";
import { assertGenerated } from "../../support/generated.js";

const EXAMPLE = join(ROOT, "config/brokerscope.yaml");

test("the schema for editors is up to date", () => {
  assertGenerated("config/brokerscope.schema.json", `${JSON.stringify(jsonSchema(), undefined, 2)}\n`);
});

test("the reference page is up to date, and explains every key that is not a section", () => {
  const page = configurationReference();
  assertGenerated("docs/reference/configuration.md", page);
  const unexplained = page.split("\n").filter((row) => /\| {2}\|$/.test(row) && !/^\| `type`|section/.test(row));
  assert.deepEqual(unexplained, []);
});

test("an editor accepts what the gateway accepts, and marks typing errors", () => {
  const valid = new Ajv({ allowUnionTypes: true }).compile(JSON.parse(JSON.stringify(jsonSchema())));
  const good = [
    readFileSync(EXAMPLE, "utf8"),
    "interval: 15\nworkers: ${WORKERS}\nhost: false\nscrapes:\nshard: { index: 0, count: 3 }",
    "brokers: [{ type: solace, node: 1, password: 007 }]",
  ];
  for (const text of good) assert.ok(valid(parse(text)), JSON.stringify(valid.errors));
  for (const text of ["intervall: 15s", "naming: nativ", "workers: 0", "brokers: [{ type: solace, families: [] }]"])
    assert.ok(!valid(parse(text)), text);
});

test("the example is valid as it is shipped", () => {
  assert.equal(loadConfig(EXAMPLE).brokers.length, 1);
});

test("every label of a mapped metric is reserved", async () => {
  const used = new Set();
  const seen = new Set();
  const visit = (value) => {
    if (typeof value !== "object" || value === null || seen.has(value)) return;
    seen.add(value);
    if (value.kind && value.help && !value.hidden) for (const label of value.labels ?? []) used.add(label);
    else for (const inner of value instanceof Map ? value.values() : Object.values(value)) visit(inner);
  };
  const files = readdirSync(join(ROOT, "src"), { recursive: true }).filter((file) =>
    /(?:^catalog\/.*|\/mapping(?:\/.*)?|\/log-events)\.ts$/.test(file),
  );
  for (const file of files) visit(await import(`../../../src/${file}`));
  assert.ok(used.has("vhost"));
  const missing = [...used].map(prometheusLabelName).filter((name) => !OWN_LABELS.has(name));
  assert.deepEqual(missing, [], "add these to OWN_LABELS in src/schema/labels.ts");
});
