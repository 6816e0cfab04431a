import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../../../tools/rig/basics.js";

const PLAIN_CODE = /(?<=(?:GatewayError\(\s*|code: )")[A-Z_]+(?=")/g;
/** Codes also stand in tables and arguments, so any quoted name of their shape counts. */
const CODE_SHAPE = /(?<=")[A-Z]+(?:_[A-Z]+)+(?=")/g;
/** What has that shape and is no code: variables, the names of libraries and protocols, and Solace's own. */
const OTHER_NAMES =
  /^(?:OTEL|BROKERSCOPE|ERR|Z)_|_PROXY$|^(?:ELOOP|ENOSPC|OK)$|^(?:PERMISSION_DENIED|RESOURCE_EXHAUSTED|INVALID_ARGUMENT|FAILED_PRECONDITION|ALREADY_EXISTS)$/;
const OTHER_FILES = [
  "config/environment.ts",
  "config/load/yaml-file.ts",

  "formats/grpc/status.ts",
  "formats/otlp/read/json.ts",
  "receivers/otlp/responses.ts",
  "catalog/solace-events.ts",
  "sources/rabbitmq/local-installation.ts",
  "sources/solace/log-events.ts",
  "sources/solace/semp/v2-reply.ts",
];

const read = (...path) => readFileSync(join(ROOT, ...path), "utf8");

test("the reference has each code of the source once, and no other", () => {
  const inSource = readdirSync(join(ROOT, "src"), { recursive: true })
    .filter((path) => path.endsWith(".ts"))
    .flatMap((path) =>
      (OTHER_FILES.includes(path) ? [PLAIN_CODE] : [PLAIN_CODE, CODE_SHAPE]).flatMap(
        (pattern) => read("src", path).match(pattern) ?? [],
      ),
    )
    .filter((name) => !OTHER_NAMES.test(name));
  const tables = read("docs/reference/codes.md");
  const listed = tables.match(/^\| `[^|]*/gm).flatMap((cell) => cell.match(/[A-Z_]+/g));
  assert.deepEqual(listed.sort(), [...new Set(inSource)].sort());
});
