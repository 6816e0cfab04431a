/** Real programs for the integration tests and the benchmark. Each listens on loopback only. */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { delimiter, join } from "node:path";
import { defer, eventually, ROOT, temporaryDirectory } from "./basics.js";

/** Finds a program in its variable, such as `VICTORIA_METRICS` for victoria-metrics, or else on PATH. */
export function program(name) {
  const variable = name.toUpperCase().replaceAll("-", "_");
  const candidates = process.env[variable]
    ? [process.env[variable]]
    : process.env.PATH.split(delimiter).map((folder) => join(folder, name));
  const found = candidates.find((path) => {
    try {
      accessSync(path, constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
  assert.ok(found, `${name} is needed: put it on PATH or name it in ${variable} (see docs/contributing.md)`);
  return found;
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** Runs a program until the test ends. `child.output` collects what it prints, and `child.exited` gives its status. */
export function launch(t, command, args, options = {}) {
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
  child.output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"])
    child[name]?.setEncoding("utf8").on("data", (text) => (child.output[name] += text));
  child.exited = once(child, "close").then(([code, signal]) => code ?? signal);
  defer(t, async () => {
    child.kill("SIGKILL");
    await child.exited;
  });
  return child;
}

/** Runs the `brokerscope` command from source, with no OTEL_* variables but those in `env`. */
export function launchBrokerscope(t, args, env = {}) {
  const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("OTEL_")));
  return launch(
    t,
    process.execPath,
    ["--import", join(ROOT, "tools/register.js"), join(ROOT, "src/main.ts"), ...args],
    {
      env: { ...inherited, STATE_DIRECTORY: temporaryDirectory(t), ...env },
    },
  );
}

/** Writes a configuration to a file. JSON is YAML. */
export function configFile(t, config) {
  const path = join(temporaryDirectory(t), "brokerscope.yaml");
  writeFileSync(path, typeof config === "string" ? config : JSON.stringify(config));
  return path;
}

async function startDatabase(t, name, args, readyPath) {
  const address = `127.0.0.1:${await freePort()}`;
  const url = `http://${address}`;
  const child = launch(t, program(name), args(address, temporaryDirectory(t)));
  await eventually(async () => assert.ok((await fetch(url + readyPath)).ok, child.output.stderr), 60_000);
  /** An instant PromQL query, as a list of `{ labels, value }`. */
  const query = async (expression, parameters = {}) => {
    const body = new URLSearchParams({ query: expression, nocache: "1", ...parameters });
    const reply = await (await fetch(`${url}/api/v1/query`, { method: "POST", body })).json();
    assert.equal(reply.status, "success", `${expression}: ${reply.error}`);
    return reply.data.result.map(({ metric, value }) => ({ labels: metric, value: Number(value[1]) }));
  };
  return { url, child, query };
}

/** `otlpEndpoint` is an exporter's `endpoint`. `flush` makes what has arrived visible to queries. */
export async function startVictoriaMetrics(t) {
  const database = await startDatabase(
    t,
    "victoria-metrics",
    (address, directory) => [
      `-httpListenAddr=${address}`,
      `-storageDataPath=${directory}`,
      "-opentelemetry.usePrometheusNaming",
      "-search.latencyOffset=0s",
    ],
    "/health",
  );
  const flush = async () => (await fetch(`${database.url}/internal/force_flush`)).text();
  return { ...database, otlpEndpoint: `${database.url}/opentelemetry`, flush };
}

export function startPrometheus(t, config) {
  const file = configFile(t, config);
  return startDatabase(
    t,
    "prometheus",
    (address, directory) => [
      `--web.listen-address=${address}`,
      `--storage.tsdb.path=${directory}`,
      `--config.file=${file}`,
    ],
    "/-/ready",
  );
}
