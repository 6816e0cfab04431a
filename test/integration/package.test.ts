/** Each way to install the gateway, away from the checkout, followed by its main job. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { test } from "node:test";
import { lavinmqWorkload } from "../../bench/workloads.js";
import { eventually, ROOT, serve, temporaryDirectory } from "../../tools/rig/basics.js";
import { pointsOf, startReceiver } from "../../tools/rig/otlp.js";
import { configFile, freePort, launch, program } from "../../tools/rig/programs.js";

const QUEUES = 5000;
// What `npm run` sets would point the inner npm back at the checkout.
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
    response.end(request.url === "/metrics" ? workload.metrics : details),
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
  run(repository, "npm", "ci", "--ignore-scripts");
  const tarball = run(repository, "npm", "pack").trim().split("\n").at(-1);
  run(prefix, "npm", "install", "--global", "--engine-strict", "--prefix", prefix, join(repository, tarball));
  await assertMainJob(t, join(prefix, "bin/brokerscope"));
});

test("installed from a git URL, the command runs its main job", async (t) => {
  const project = temporaryDirectory(t);
  writeFileSync(join(project, "package.json"), "{}");
  run(project, "npm", "install", `git+file://${freshRepository(t)}`);
  await assertMainJob(t, join(project, "node_modules/.bin/brokerscope"));
});

test("the Dockerfile's steps, run by hand in empty folders, give a command that runs its main job", async (t) => {
  const stages = [];
  let directory;
  for (const [, verb, rest] of readFileSync(join(ROOT, "Dockerfile"), "utf8").matchAll(/^([A-Z]+) (.*)$/gm)) {
    const words = rest.split(" ").filter((word) => !word.startsWith("--"));
    if (verb === "FROM") stages.push(temporaryDirectory(t));
    const inStage = (path) => (path.startsWith("/") ? join(stages.at(-1), path) : resolve(directory, path));
    if (verb === "WORKDIR") mkdirSync((directory = inStage(rest)), { recursive: true });
    if (verb === "RUN") {
      mkdirSync(inStage("/usr/local/bin"), { recursive: true });
      run(directory, "sh", "-c", rest.replace(/(?<= )\/\S+/g, inStage));
    }
    if (verb !== "COPY") continue;
    const target = words.pop();
    for (const source of words.map((word) => join(rest.includes("--from=build") ? stages[0] : ROOT, word))) {
      const to = statSync(source).isFile() && target.endsWith("/") ? join(target, basename(source)) : target;
      cpSync(source, inStage(to), { recursive: true, verbatimSymlinks: true });
    }
  }
  assert.equal(existsSync(join(directory, "node_modules/typescript")), false);
  await assertMainJob(t, join(stages.at(-1), "usr/local/bin/brokerscope"));
});

test("the lock file names no registry", () => {
  assert.doesNotMatch(readFileSync(join(ROOT, "package-lock.json"), "utf8"), /"resolved"/);
});
