import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../../../tools/rig/basics.js";

const PLAIN_CODE = /(?<=(?:GatewayError\(\s*|code: )")[A-Z_]+(?=")/g;
/** Codes also stand in tables and arguments, so any quoted name of their shape counts. */
const CODE_SHAPE = /(?<=")[A-Z]+(?:_[A-Z]+)+(?=")/g;
/** What has that shape and is no code: variables, the errors of libraries, and Solace's events. */
const OTHER_NAMES = /^(?:OTEL|BROKERSCOPE|ERR|Z)_|_PROXY$|^ELOOP$/;
const OTHER_FILES = ["config/environment.ts", "config/load/yaml-file.ts", "sources/solace/log-events.ts"];

const read = (...path) => readFileSync(join(ROOT, ...path), "utf8");

test("the troubleshooting page has each code of the source once, and no other", () => {
  const inSource = readdirSync(join(ROOT, "src"), { recursive: true })
    .filter((path) => path.endsWith(".ts"))
    .flatMap((path) =>
      (OTHER_FILES.includes(path) ? [PLAIN_CODE] : [PLAIN_CODE, CODE_SHAPE]).flatMap(
        (pattern) => read("src", path).match(pattern) ?? [],
      ),
    )
    .filter((name) => !OTHER_NAMES.test(name));
  const [, tables] = read("docs/troubleshooting.md").split("\n## Codes\n");
  const listed = tables.match(/^\| `[^|]*/gm).flatMap((cell) => cell.match(/[A-Z_]+/g));
  assert.deepEqual(listed.sort(), [...new Set(inSource)].sort());
});
