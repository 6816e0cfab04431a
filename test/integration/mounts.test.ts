/** The command on mounts that a preloaded library stands in for. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { eventually, ROOT, serve, temporaryDirectory } from "../../tools/rig/basics.js";
import { configFile, freePort, launchBrokerscope, program } from "../../tools/rig/programs.js";

async function onMount(t, name) {
  const directory = temporaryDirectory(t);
  const LD_PRELOAD = join(directory, "shim.so");
  execFileSync(program("cc"), ["-shared", "-fPIC", "-o", LD_PRELOAD, join(ROOT, "test/fixtures/host/statfs-shim.c")]);
  mkdirSync(join(directory, name));
  const url = await serve(t, (_, response) => response.writeHead(503).end());
  const config = configFile(t, {
    host: false,
    server: { listen: `127.0.0.1:${await freePort()}` },
    brokers: [{ type: "lavinmq", url, data_dir: join(directory, name) }],
  });
  return (command) => launchBrokerscope(t, [command, "--config", config], { LD_PRELOAD });
}

test("virtiofs has its true size", async (t) => {
  const once = (await onMount(t, "virtiofs"))("once");
  await once.exited;
  const gibibytes = (name) =>
    new RegExp(`^broker_data_disk_${name}_bytes.* (\\S+)$`, "m").exec(once.output.stdout)[1] / 2 ** 30;
  assert.deepEqual([gibibytes("size"), gibibytes("available")], [100, 2]);
});

test("with a hung data directory, every command ends with its usual status", { timeout: 120_000 }, async (t) => {
  const commands = ["once", "doctor", "run"].map(await onMount(t, "hung"));
  for (const { output } of commands) {
    await eventually(() => assert.match(output.stdout + output.stderr, /has\s+not\s+answered\s+for\s+2/), 60_000);
  }
  commands[2].kill("SIGTERM");
  assert.deepEqual(await Promise.all(commands.map(({ exited }) => exited)), [1, 2, 0]);
});
