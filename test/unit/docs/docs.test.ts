import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { loadConfig } from "../../../src/config/load.js";
import { schema } from "../../../src/config/schema.js";
import { metricsReference } from "../../../tools/reference/metrics.js";
import { broker } from "../../../src/catalog/broker.js";
import { mappingTable } from "../../../tools/reference/mapping-table.js";
import { prometheusName } from "../../../src/model/prometheus-names.js";
import { ROOT, temporaryDirectory } from "../../../tools/rig/basics.js";
import { assertGenerated } from "../../support/generated.js";

const under = (folder, pattern) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((path) => pattern.test(path))
    .map((path) => join(folder, path));
const read = (path) => readFileSync(join(ROOT, path), "utf8");
const PAGES = ["README.md", "CHANGELOG.md", ...under("docs", /\.md$/)];
const METRICS = Object.values(mappingTable).flatMap((rows) => rows.map(({ metric }) => metric));

test("the metrics reference is the mapping table", () => {
  const page = metricsReference();
  assertGenerated("docs/reference/metrics.md", page);
  for (const { name } of [...METRICS, ...Object.values(broker)]) assert.ok(page.includes(`| \`${name}\`<br>`), name);
});

test("a name means one thing, in OTLP and on /metrics", () => {
  for (const nameOf of [({ name }) => name, prometheusName]) {
    const meanings = new Map();
    for (const metric of METRICS) {
      const meaning = [metric.name, metric.kind, metric.unit, metric.help];
      assert.deepEqual(meanings.get(nameOf(metric)) ?? meaning, meaning);
      meanings.set(nameOf(metric), meaning);
    }
  }
});

test("every shipped and documented configuration is valid", (t) => {
  const shipped = ["config/brokerscope.yaml", ...under("deploy", /(?:^compose\/.*|brokerscope)\.yaml$/)].map((path) => [
    path,
    read(path),
  ]);
  const documented = PAGES.flatMap((page) =>
    [...read(page).matchAll(/^```yaml\n(.*?)^```/gms)].map(([, text]) => [page, text]),
  ).filter(([, text]) => /^(\w+):/m.exec(text)?.[1] in schema.shape);
  assert.ok(shipped.length >= 7 && documented.length >= 10);

  // What an example takes from the operator's machine is supplied: secrets, variables, and a test certificate.
  const directory = temporaryDirectory(t);
  const tls = (name) => join(ROOT, "test/fixtures/tls", name);
  writeFileSync(join(directory, "secret"), "http://127.0.0.1/secret\n");
  for (const [where, text] of [...shipped, ...documented]) {
    const supplied = text
      .replace(/\$\{file:.*?\}(?=["\s]|$)/gm, "${file:secret}")
      .replace(/\$\{(?:HOSTNAME|POD_NAME)\}/g, "pod-0")
      .replace(/\$\{[A-Z_]+_URL\}/g, "http://127.0.0.1/")
      .replace(/\$\{[A-Z_]+\}/g, "3")
      .replace(
        /\b(ca|cert|key)_file: [^\s,}]+/g,
        (_, kind) => `${kind}_file: ${tls(kind === "key" ? "server-key.pem" : "server.pem")}`,
      )
      // Node.js 20 has no zstd, and says so.
      .replace("compression: zstd", "compression: gzip");
    writeFileSync(join(directory, "config.yaml"), supplied);
    assert.doesNotThrow(() => loadConfig(join(directory, "config.yaml")), `${where}:\n${text}`);
  }
});

test("every link in the docs leads to a file and a heading that exist", () => {
  const anchors = (path) =>
    [...read(path).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  for (const page of PAGES) {
    for (const [, file, anchor] of read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)) {
      const target = file ? join(dirname(page), file) : page;
      assert.ok(existsSync(join(ROOT, target)), `${page} links to ${target}`);
      if (anchor) assert.ok(anchors(target).includes(anchor), `${page} links to ${target}#${anchor}`);
    }
  }
});
