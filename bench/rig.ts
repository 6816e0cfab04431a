/** Starts the gateway and the peers that it is compared with, and reads their CPU time and memory. */
import type { SpawnOptions } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { GatewayStatus } from "../src/gateway/status.js";
import { eventually, ROOT, temporaryDirectory, type Scope } from "../tools/rig/basics.js";
import { configFile, freePort, launch, program, type Launched } from "../tools/rig/programs.js";
import type { Workload } from "./workloads.js";

export { startBackend } from "./servers.js";

/** The self-contained package, which `npm run bench` builds. It is what the .deb, the .rpm and the image hold. */
export const PACKAGE = join(ROOT, "release/brokerscope");
/** The command under measurement. `BROKERSCOPE` names another one, to compare two releases. */
export const GATEWAY = process.env.BROKERSCOPE ?? join(PACKAGE, "bin/brokerscope");
export const PACKAGED_NODE = join(PACKAGE, "node/bin/node");
export const MIB = 2 ** 20;
/** The seed of the workloads. It is new for each run, so that the code cannot be tuned to one set of names. */
export const SEED = Number(process.env.BENCH_SEED ?? Math.floor(Math.random() * 1e9));

export type Settings = Record<string, unknown>;

export interface RunningGateway {
  readonly child: Launched;
  readonly url: string;
  status(): Promise<GatewayStatus>;
  /** Resolves once every endpoint has answered and nothing waits to be sent. */
  settled(): Promise<void>;
  /** Stops the gateway in order. Only then does the profiler write its files. */
  stop(): Promise<unknown>;
}

/** Runs `work` with a scope like a test's context, and runs the scope's clean-up functions afterwards. */
export async function scoped<Result>(work: (t: Scope) => Promise<Result>): Promise<Result> {
  const cleanups: (() => unknown)[] = [];
  try {
    return await work({ after: (cleanup) => cleanups.push(cleanup) });
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}

/** CPU time of one thread, by default the main one: user and system, from the scheduler's own count. */
export function threadCpuMs({ pid }: { pid: number }, thread: number | string = pid): number {
  return parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8")) / 1e6;
}

/** CPU time of all the threads of a process, or of those whose name contains `named`. */
export function cpuMs({ pid }: { pid: number }, named?: string): number {
  return readdirSync(`/proc/${pid}/task`)
    .filter((thread) => !named || readFileSync(`/proc/${pid}/task/${thread}/comm`, "utf8").includes(named))
    .reduce((sum, thread) => sum + threadCpuMs({ pid }, thread), 0);
}

/** A span of time on the monotonic clock, which V8's profiler uses too. */
export interface Period {
  readonly fromUs: number;
  readonly toUs: number;
}

export interface CpuUse {
  readonly cpuMs: number;
  readonly mainThreadMs: number;
  /** The CPU time of the threads on which V8 compiles and collects garbage. */
  readonly v8ThreadsMs: number;
  /** The peak since the start. */
  readonly rssMib: number;
  readonly period: Period;
}

/** Starts to measure processes. The returned function gives what they have used since, divided by `rounds`. */
export function startMeter(children: readonly { pid: number }[], rounds = 1): () => CpuUse {
  const sum = (meter: (child: { pid: number }) => number) => children.reduce((all, child) => all + meter(child), 0);
  const read = () => ({
    all: sum(cpuMs),
    main: sum(threadCpuMs),
    v8: sum((child) => cpuMs(child, "V8Worker")),
    timeUs: Number(process.hrtime.bigint() / 1000n),
  });
  const first = read();
  return () => {
    const last = read();
    return {
      cpuMs: (last.all - first.all) / rounds,
      mainThreadMs: (last.main - first.main) / rounds,
      v8ThreadsMs: (last.v8 - first.v8) / rounds,
      rssMib: sum(peakRssMib),
      period: { fromUs: first.timeUs, toUs: last.timeUs },
    };
  };
}

export function peakRssMib({ pid }: { pid: number }): number {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1024;
}

export function sourceConfig({ type, families }: Workload, urls: readonly string[], extra: Settings = {}): Settings {
  return type === "scrape"
    ? { scrapes: urls.map((url) => ({ name: "app", url: `${url}/app` })) }
    : { brokers: urls.map((url, index) => ({ type, url, families, node: `mq-${index}`, ...extra })) };
}

/** Starts the built gateway with default settings, but for `settings` and where it listens and keeps state. */
export async function startGateway(t: Scope, settings: Settings, command = GATEWAY): Promise<RunningGateway> {
  const listen = `127.0.0.1:${await freePort()}`;
  const file = configFile(t, { state_dir: temporaryDirectory(t), server: { listen }, ...settings });
  const child = launch(t, command, ["run", "--config", file]);
  const url = `http://${listen}`;
  const status = async () => (await (await fetch(`${url}/api/status`)).json()) as GatewayStatus;
  const settled = () =>
    eventually(async () => {
      const { resources, exporters } = await status();
      const waiting = resources.some(({ endpoints }) => endpoints.some(({ ok }) => ok === undefined));
      if (waiting || exporters.some(({ backlog }) => backlog.points > 0))
        throw new Error(`not settled: ${child.output.stderr}`);
    }, 60_000);
  const stop = () => {
    child.kill("SIGTERM");
    return child.exited;
  };
  return { child, url, status, settled, stop };
}

/** Waits until the gateway has finished its work, including the garbage collection and compilation that follow it. */
export async function untilIdle({ child }: RunningGateway): Promise<void> {
  for (let before = -Infinity; cpuMs(child) - before > 1; await sleep(300)) before = cpuMs(child);
}

/** The number of series that the gateway holds. */
export async function storedSeries(gateway: RunningGateway): Promise<number> {
  const { resources } = await gateway.status();
  return resources.flatMap(({ endpoints }) => endpoints).reduce((sum, { series }) => sum + series, 0);
}

/** Spawn options that make the gateway run a module before its own code. */
export function preloading(source: string): SpawnOptions {
  return { env: { ...process.env, NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(source)}` } };
}

export type Peer = "vmagent" | "Prometheus";

export interface PeerOptions {
  readonly peer: Peer;
  readonly families?: readonly string[];
  readonly brokerUrls: readonly string[];
  /** An HTTP service discovery that lists the brokers, in place of `brokerUrls`. Only for vmagent. */
  readonly discoveryUrl?: string;
  readonly backendUrl: string;
  readonly interval: string;
  /** Also runs node_exporter, with the collectors that correspond to the gateway's host metrics. */
  readonly withHost?: boolean;
}

/** Starts the peer, scraping both endpoints of each broker, and node_exporter if it is asked for. */
export async function startPeers(t: Scope, options: PeerOptions): Promise<Launched[]> {
  const { families = ["queue_coarse_metrics", "queue_consumer_count"], brokerUrls, backendUrl, interval } = options;
  const targets = options.discoveryUrl
    ? { http_sd_configs: [{ url: options.discoveryUrl }] }
    : { static_configs: [{ targets: brokerUrls.map((url) => new URL(url).host) }] };
  const jobs: Settings[] = [
    { job_name: "totals", ...targets },
    { job_name: "detailed", ...targets, metrics_path: "/metrics/detailed", params: { family: families } },
  ];
  const beside: Launched[] = [];
  if (options.withHost) {
    const address = `127.0.0.1:${await freePort()}`;
    const collectors = ["cpu", "meminfo", "diskstats", "filesystem", "pressure"].map((name) => `--collector.${name}`);
    const flags = [`--web.listen-address=${address}`, "--collector.disable-defaults", ...collectors];
    beside.push(launch(t, program("prometheus-node-exporter"), flags));
    jobs.push({ job_name: "host", static_configs: [{ targets: [address] }] });
  }
  const scraping = { global: { scrape_interval: interval }, scrape_configs: jobs };
  if (options.peer === "Prometheus") {
    // Prometheus runs as a server and not as an agent, since only a server can also alert. It is given no rules.
    const remote_write = [{ url: `${backendUrl}/api/v1/write`, queue_config: { batch_send_deadline: "1s" } }];
    const prometheus = launch(t, program("prometheus"), [
      `--web.listen-address=127.0.0.1:${await freePort()}`,
      `--config.file=${configFile(t, { ...scraping, remote_write })}`,
      `--storage.tsdb.path=${temporaryDirectory(t)}`,
    ]);
    return [prometheus, ...beside];
  }
  const vmagent = launch(t, program("vmagent"), [
    `-httpListenAddr=127.0.0.1:${await freePort()}`,
    `-promscrape.config=${configFile(t, scraping)}`,
    "-promscrape.maxScrapeSize=1GB",
    `-promscrape.httpSDCheckInterval=${interval}`,
    `-remoteWrite.url=${backendUrl}/api/v1/write`,
    `-remoteWrite.tmpDataPath=${temporaryDirectory(t)}`,
    "-remoteWrite.forcePromProto",
  ]);
  return [vmagent, ...beside];
}
