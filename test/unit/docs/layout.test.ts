import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { brokerKinds } from "../../../src/sources/table.js";
import { ROOT } from "../../../tools/rig/basics.js";

const sourcesUnder = (...folders) =>
  folders.flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true })
      .filter((path) => path.endsWith(".ts"))
      .map((path) => join(folder, path)),
  );
const read = (path) => readFileSync(join(ROOT, path), "utf8");
const specifiersOf = (path) => [...read(path).matchAll(/(?:from |import\()"([^"]+)"/g)].map(([, name]) => name);
const importsOf = (path) =>
  specifiersOf(path).flatMap((name) => (name[0] === "." ? join(dirname(path), name).replace(/\.js$/, ".ts") : []));

/** The cycles among the parts that `partOf` puts the source files in. */
function cyclesAmong(partOf) {
  const edges = new Map();
  for (const path of sourcesUnder("src")) {
    const from = partOf(path);
    const others = importsOf(path)
      .map(partOf)
      .filter((to) => from && to && to !== from);
    edges.set(from, new Set([...(edges.get(from) ?? []), ...others]));
  }
  const [cycles, done] = [[], new Set()];
  const visit = (part, trail) => {
    if (trail.includes(part)) return void cycles.push([...trail.slice(trail.indexOf(part)), part].join(" > "));
    if (done.has(part)) return;
    for (const next of edges.get(part) ?? []) visit(next, [...trail, part]);
    done.add(part);
  };
  for (const part of edges.keys()) visit(part, []);
  return cycles;
}

test("imports point one way, between files and between folders", () => {
  assert.deepEqual(
    cyclesAmong((path) => path),
    [],
  );
  assert.deepEqual(
    cyclesAmong((path) => path.split("/")[1]),
    [],
  );
  assert.deepEqual(
    cyclesAmong((path) => /^src\/(\w+\/[\w-]+)\//.exec(path)?.[1]),
    [],
  );
});

test("the product imports nothing of its tools, and the tools nothing of the tests", () => {
  const reaching = (folders, pattern) =>
    sourcesUnder(...folders).filter((path) => importsOf(path).some((to) => pattern.test(to)));
  assert.deepEqual(reaching(["src", "workers"], /^(?:test|tools|bench)\//), []);
  assert.deepEqual(reaching(["tools", "bench"], /^test\//), []);
});

test("the product takes libraries by their entry points", () => {
  const isDeep = (name) => !/^(?:\.|node:)/.test(name) && /\/(?:lib|build|dist|src)\/.*\.js$/.test(name);
  assert.deepEqual(sourcesUnder("src", "workers").flatMap(specifiersOf).filter(isDeep), []);
});

test("the folders that all brokers share name none of them", () => {
  const names = new RegExp(brokerKinds.map(({ type }) => type).join("|"), "i");
  const shared = sourcesUnder("src/gateway", "src/store", "src/exporters", "src/config");
  assert.deepEqual(
    shared.filter((path) => names.test(read(path))),
    [],
  );
});
