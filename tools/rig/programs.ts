/**
 * Starts real programs, such as Prometheus and VictoriaMetrics, for the integration tests and the benchmark. Each
 * listens on loopback only.
 */
import assert from "node:assert/strict";
import { spawn, type ChildProcess, type SpawnOptions } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { accessSync, constants, writeFileSync } from "node:fs";
import { createServer, type Server } from "node:net";
import { delimiter, join } from "node:path";
import { defer, eventually, ROOT, temporaryDirectory, type Scope } from "./basics.js";

/**
 * Returns a program's path from the environment variable named after it, such as `VICTORIA_METRICS` for
 * victoria-metrics, or else from PATH.
 */
export function program(name: string): string {
  const variable = name.toUpperCase().replaceAll("-", "_");
  const candidates = process.env[variable]
    ? [process.env[variable]]
    : process.env.PATH!.split(delimiter).map((folder) => join(folder, name));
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

/**
 * Ports are taken from below the range from which Linux picks the local port of a connection or of `listen(0)`, so that
 * no other socket gets the port before the program that is meant to have it starts.
 */
const PORTS = { first: 16_000, perBlock: 100, blocks: 160 };
let portsLeft: number[] = [];

/** Claims a block of ports for this process, by listening on its first port until the process ends. */
async function claimPorts(): Promise<number[]> {
  for (;;) {
    const first = PORTS.first + randomInt(PORTS.blocks) * PORTS.perBlock;
    if ((await listenOn(first))?.unref()) return Array.from({ length: PORTS.perBlock - 1 }, (_, at) => first + 1 + at);
  }
}

/** `undefined` if the port is in use. */
function listenOn(port: number): Promise<Server | undefined> {
  const server = createServer().listen(port, "127.0.0.1");
  return once(server, "listening").then(
    () => server,
    () => undefined,
  );
}

/** A loopback port that nothing listens on, and that no other test process is given. */
export async function freePort(): Promise<number> {
  for (;;) {
    if (portsLeft.length === 0) portsLeft = await claimPorts();
    const port = portsLeft.shift()!;
    const server = await listenOn(port);
    if (server) return new Promise((resolve) => server.close(() => resolve(port)));
  }
}

export interface Launched extends ChildProcess {
  readonly pid: number;
  /** Everything that the program has printed so far. */
  readonly output: { stdout: string; stderr: string };
  /** Resolves to the program's exit status, or to the signal that ended it. */
  readonly exited: Promise<number | string>;
}

const running = new Set<ChildProcess>();
// An uncaught error skips the clean-up functions, and a gateway that is left running would disturb later measurements.
process.on("exit", () => running.forEach((child) => child.kill("SIGKILL")));

/** Runs a program until the test ends. */
export function launch(t: Scope, command: string, args: readonly string[], options: SpawnOptions = {}): Launched {
  const spawned = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const)
    spawned[name]?.setEncoding("utf8").on("data", (text: string) => (output[name] += text));
  const exited = once(spawned, "close").then(([code, signal]) => (code ?? signal) as number | string);
  const child = Object.assign(spawned, { output, exited }) as Launched;
  running.add(child);
  defer(t, async () => {
    child.kill("SIGKILL");
    running.delete(child);
    await child.exited;
  });
  return child;
}

/** Runs the `brokerscope` command from source, with no OTEL_* variables but those in `env`. */
export function launchBrokerscope(t: Scope, args: readonly string[], env: NodeJS.ProcessEnv = {}): Launched {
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

/**
 * Writes a configuration to a temporary file and returns the path. An object is written as JSON, which is valid YAML.
 */
export function configFile(t: Scope, config: unknown): string {
  const path = join(temporaryDirectory(t), "brokerscope.yaml");
  writeFileSync(path, typeof config === "string" ? config : JSON.stringify(config));
  return path;
}

interface QueryReply {
  status: string;
  error?: string;
  data: { result: { metric: Record<string, string>; value: [number, string] }[] };
}

async function startDatabase(
  t: Scope,
  name: string,
  args: (address: string, directory: string) => string[],
  readyPath: string,
) {
  const address = `127.0.0.1:${await freePort()}`;
  const url = `http://${address}`;
  const child = launch(t, program(name), args(address, temporaryDirectory(t)));
  await eventually(async () => assert.ok((await fetch(url + readyPath)).ok, child.output.stderr), 60_000);
  /** An instant PromQL query, as a list of `{ labels, value }`. */
  const query = async (expression: string, parameters: Record<string, string> = {}) => {
    const body = new URLSearchParams({ query: expression, nocache: "1", ...parameters });
    const reply = (await (await fetch(`${url}/api/v1/query`, { method: "POST", body })).json()) as QueryReply;
    assert.equal(reply.status, "success", `${expression}: ${reply.error}`);
    return reply.data.result.map(({ metric, value }) => ({ labels: metric, value: Number(value[1]) }));
  };
  return { url, child, query };
}

/**
 * Starts VictoriaMetrics for a test. In the result, `otlpEndpoint` is the url for an OTLP exporter to send to, and
 * `flush` makes the received samples visible to queries.
 */
export async function startVictoriaMetrics(t: Scope) {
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

export function startPrometheus(t: Scope, config: unknown, flags: readonly string[] = []) {
  const file = configFile(t, config);
  return startDatabase(
    t,
    "prometheus",
    (address, directory) => [
      `--web.listen-address=${address}`,
      `--storage.tsdb.path=${directory}`,
      `--config.file=${file}`,
      ...flags,
    ],
    "/-/ready",
  );
}
