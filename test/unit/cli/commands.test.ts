import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { eventually, serve, temporaryDirectory } from "../../../tools/rig/basics.js";
import { pointsOf, startReceiver } from "../../../tools/rig/otlp.js";
import { configFile, launchBrokerscope } from "../../../tools/rig/programs.js";
import { ANY_PORT, ask, runBrokerscope } from "../../support/server.js";

async function finished(t, args) {
  const child = launchBrokerscope(t, args);
  return { status: await child.exited, ...child.output };
}

test("validate exits with 0 for a good file, and with 2 and each fault's line for a bad one", async (t) => {
  const good = await finished(t, ["validate", configFile(t, "interval: 30\n")]);
  assert.equal(good.status, 0);
  assert.match(good.stdout, /is valid/);
  const file = configFile(t, "intervall: 30s\nworkers: 0\n");
  const bad = await finished(t, ["validate", "--config", file]);
  assert.equal(bad.status, 2);
  assert.equal(
    bad.stderr,
    `${file}:1: intervall: unknown key; did you mean "interval"?\n${file}:2: workers: must be at least 1\n`,
  );
});

test("a mistyped command is named as such, and starts nothing", async (t) => {
  const { status, stderr } = await finished(t, ["doctr", "--config", configFile(t, "invalid: true\n")]);
  assert.equal(status, 2);
  assert.match(stderr, /^error: "doctr" is not a command. The commands are run, once, validate, /);
});

test("once prints what works, exports nothing, writes no state, and exits with 1 if a source failed", async (t) => {
  const url = await serve(t, (request, reply) => reply.writeHead(request.url === "/good" ? 200 : 500).end("jobs 3\n"));
  const receiver = await startReceiver(t);
  const state_dir = temporaryDirectory(t);
  const scrapes = ["good", "bad"].map((name) => ({ name, url: `${url}/${name}` }));
  const file = configFile(t, {
    host: false,
    state_dir,
    scrapes,
    exporters: [{ type: "otlp", endpoint: receiver.url }],
  });
  const { status, stdout } = await finished(t, ["once", "--config", file]);
  assert.equal(status, 1);
  assert.match(stdout, /^jobs\{job="good".* 3$/m);
  assert.deepEqual([receiver.requests, readdirSync(state_dir)], [[], []]);
});

test("run exports where the variables point, keeps its state to itself, and stops cleanly", async (t) => {
  const url = await serve(t, (_, reply) => reply.end("jobs 3\n"));
  const receiver = await startReceiver(t);
  const state_dir = join(temporaryDirectory(t), "state");
  const args = ["--config", configFile(t, { host: false, state_dir, server: ANY_PORT, scrapes: [{ name: "a", url }] })];
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url,
    OTEL_EXPORTER_OTLP_HEADERS: "x-key=hunter2",
    OTEL_RESOURCE_ATTRIBUTES: "team=core",
  };
  const { child, logs } = await runBrokerscope(t, args, env);
  await eventually(() => {
    const jobs = receiver.requests.flatMap(({ decoded }) => pointsOf(decoded)).find(({ name }) => name === "jobs");
    assert.deepEqual([jobs.value, jobs.resource.team, receiver.requests[0].headers["x-key"]], [3, "core", "hunter2"]);
  });

  const second = launchBrokerscope(t, args, env);
  assert.equal(await eventually(() => second.exitCode ?? assert.fail("a second gateway runs on the same state")), 1);
  await second.exited;
  assert.ok(second.output.stderr.includes(state_dir), second.output.stderr);
  assert.equal((await finished(t, ["once", ...args])).status, 0);

  child.kill("SIGTERM");
  assert.equal(await child.exited, 0);
  assert.equal(logs().length, child.output.stderr.trimEnd().split("\n").length, "every line is JSON");
  assert.doesNotMatch(child.output.stderr, /hunter2/);
});

test("SIGHUP applies a good file, keeps unchanged sources as they are, and ignores a bad file", async (t) => {
  const settings = (...names) => ({
    host: false,
    interval: "1h",
    server: ANY_PORT,
    scrapes: names.map((name) => ({ name, push: true })),
  });
  const file = configFile(t, settings("kept", "removed"));
  const { child, url, logged } = await runBrokerscope(t, ["run", "--config", file]);
  const push = async (name) => (await ask(`${url}/ingest/${name}`, { method: "POST", body: `${name} 1\n` })).status;
  const shown = async () => (await ask(`${url}/metrics`)).text.match(/^(?:kept|removed|added)\b/gm).sort();
  assert.deepEqual([await push("kept"), await push("removed"), await push("added")], [200, 200, 404]);

  writeFileSync(file, "scrapse: []\n");
  child.kill("SIGHUP");
  assert.match((await logged(/stays in place/)).msg, /:1: scrapse: unknown key; did you mean "scrapes"/);
  assert.deepEqual(await shown(), ["kept", "removed"]);
  const reloadError = async () => JSON.parse((await ask(`${url}/api/status`)).text).reloadError;
  assert.equal((await reloadError()).code, "CONFIG_INVALID");

  writeFileSync(file, JSON.stringify(settings("added", "kept")));
  child.kill("SIGHUP");
  await logged(/configuration reloaded/);
  assert.deepEqual([await push("removed"), await push("added")], [404, 200]);
  assert.deepEqual(await shown(), ["added", "kept"]);
  assert.equal(await reloadError(), undefined);
});
