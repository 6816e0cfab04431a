/**
 * `npm test -- [FILE or FOLDER...]` runs the unit tests. Node.js would start a process for each file, and loading the
 * gateway's source takes about a second in each. So the files are divided among a few processes.
 */
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

/** Many tests wait for sockets and timers, so there are more processes than cores. */
const PROCESSES = Math.min(16, 3 * availableParallelism());

function testFilesIn(path: string): string[] {
  if (!statSync(path).isDirectory()) return [path];
  const names = readdirSync(path, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".test.ts"));
  return names.sort().map((name) => join(path, name));
}

const files = (process.argv.length > 2 ? process.argv.slice(2) : ["test/unit"]).flatMap(testFilesIn);
const directory = mkdtempSync(join(tmpdir(), "brokerscope-tests-"));
const entryPoints = Array.from({ length: Math.min(PROCESSES, files.length) }, (_, number) => {
  const own = files.filter((_, index) => index % PROCESSES === number);
  const path = join(directory, `${number}.mjs`);
  writeFileSync(path, own.map((file) => `import "${pathToFileURL(resolve(file))}";\n`).join(""));
  return path;
});
const flags = ["--test", "--test-reporter=spec", `--test-concurrency=${PROCESSES}`];
const { status } = spawnSync(process.execPath, [...process.execArgv, ...flags, ...entryPoints], { stdio: "inherit" });
rmSync(directory, { recursive: true });
process.exitCode = status ?? 1;
