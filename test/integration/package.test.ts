/** Installs the gateway away from the checkout, from npm and as a self-contained folder, and runs its main job. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { lavinmqWorkload } from "../../bench/workloads.js";
import { buildFolder, SBOM } from "../../tools/package/folder.js";
import { eventually, ROOT, serve, temporaryDirectory } from "../../tools/rig/basics.js";
import { pointsOf, startReceiver } from "../../tools/rig/otlp.js";
import { configFile, freePort, launch, program } from "../../tools/rig/programs.js";

const QUEUES = 5000;
// The variables that `npm run` sets would point the inner npm back at the checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(?:config_(?:local_)?prefix|package|lifecycle)/.test(name)),
);
const run = (cwd, name, ...args) => execFileSync(program(name), args, { cwd, env, encoding: "utf8", stdio: "pipe" });

/** The files of the working tree, as a repository of their own. */
function freshRepository(t) {
  const directory = temporaryDirectory(t);
  const files = run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0");
  for (const file of files) if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(directory, file));
  run(directory, "git", "init");
  run(directory, "git", "add", ".");
  run(directory, "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Snapshot");
  return directory;
}

/** Collects from a broker that is large enough to need workers, and serves the status page. */
async function assertMainJob(t, command) {
  const workload = lavinmqWorkload({ queues: QUEUES });
  const details = Buffer.concat(workload.next().chunks);
  const url = await serve(t, (request, response) =>
    response.end(request.url === "/metrics" ? workload.metrics(0) : details),
  );
  const receiver = await startReceiver(t);
  const listen = `127.0.0.1:${await freePort()}`;
  const exporters = ["http/protobuf", "http/json"].map((protocol, index) => ({
    type: "otlp",
    name: `e${index}`,
    endpoint: receiver.url,
    protocol,
  }));
  const config = configFile(t, {
    interval: "1h",
    state_dir: temporaryDirectory(t),
    server: { listen },
    brokers: [{ type: "lavinmq", url }],
    exporters,
  });
  const child = launch(t, command, ["--config", config], { cwd: temporaryDirectory(t) });

  await eventually(() => {
    const depths = receiver.requests
      .flatMap(({ decoded }) => pointsOf(decoded))
      .filter(({ name }) => name === "broker.queue.depth");
    assert.equal(depths.length, QUEUES * exporters.length, child.output.stderr);
  }, 60_000);
  assert.ok((await (await fetch(`http://${listen}/api/status`)).json()).pool.workers > 0);
  const page = await (await fetch(`http://${listen}/`)).text();
  const assets = [...page.matchAll(/(?:src|href)="(page\/[^"]+)"/g)];
  assert.ok(assets.length > 0);
  for (const [, asset] of assets) assert.equal((await fetch(`http://${listen}/${asset}`)).status, 200, asset);
  child.kill("SIGTERM");
  assert.equal(await child.exited, 0);
}

test("installed from npm pack, the command runs its main job", async (t) => {
  const [repository, prefix] = [freshRepository(t), temporaryDirectory(t)];
  run(repository, "npm", "ci", "--ignore-scripts", "--engine-strict");
  const tarball = run(repository, "npm", "pack").trim().split("\n").at(-1);
  run(prefix, "npm", "install", "--global", "--engine-strict", "--prefix", prefix, join(repository, tarball));
  await assertMainJob(t, join(prefix, "bin/brokerscope"));

  // The dependencies must load from node_modules, where `npm audit` and `npm update` reach them.
  const installed = join(prefix, "lib/node_modules/brokerscope");
  const bundled = JSON.parse(readFileSync(join(installed, SBOM), "utf8")).components.map(({ name }) => name);
  const { dependencies } = JSON.parse(readFileSync(join(installed, "package.json"), "utf8"));
  assert.deepEqual(
    Object.keys(dependencies).filter((name) => bundled.includes(name)),
    [],
  );
  assert.ok("fastify" in dependencies && bundled.includes("zod"));
});

test("installed from a git URL, the command runs its main job", async (t) => {
  const project = temporaryDirectory(t);
  writeFileSync(join(project, "package.json"), "{}");
  run(project, "npm", "install", "--allow-git=all", `git+file://${freshRepository(t)}`);
  await assertMainJob(t, join(project, "node_modules/.bin/brokerscope"));
});

test("the self-contained folder runs its main job, lists its contents, and maps a stack to src/", async (t) => {
  const folder = join(temporaryDirectory(t), "a folder", "brokerscope");
  buildFolder(folder);
  const command = join(folder, "bin/brokerscope");
  await assertMainJob(t, command);
  const { components } = JSON.parse(readFileSync(join(folder, SBOM), "utf8"));
  for (const name of ["node", "fastify", "undici", "piscina", "@opentelemetry/sdk-metrics"])
    assert.ok(
      components.some((component) => component.name === name),
      name,
    );

  // A built-in function that throws stands in for a bug in the code that calls it.
  const bug = encodeURIComponent('console.log = () => { throw new TypeError("a bug"); }');
  const child = launch(t, command, ["validate", configFile(t, {})], {
    env: { ...env, NODE_OPTIONS: `--import=data:text/javascript,${bug}` },
  });
  assert.equal(await child.exited, 1);
  const [, line] =
    /^UNEXPECTED: a bug\n.*\(src\/cli\/validate\.ts:(\d+):/.exec(child.output.stderr) ??
    assert.fail(child.output.stderr);
  assert.match(readFileSync(join(ROOT, "src/cli/validate.ts"), "utf8").split("\n")[line - 1], /console\.log/);
});

test("the lock file names no registry", () => {
  assert.doesNotMatch(readFileSync(join(ROOT, "package-lock.json"), "utf8"), /"resolved"/);
});
