/** What every measurement needs: a broker that replays a workload, a backend that keeps what it gets, and a meter. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, ROOT, serve, temporaryDirectory } from "../tools/rig/basics.js";
import { configFile, freePort, launch, program } from "../tools/rig/programs.js";

export const MAIN = join(ROOT, "dist/src/main.js");
export const MIB = 2 ** 20;

/** Runs `work` with something that stands in for a test's context, and cleans up after it. */
export async function scoped(work) {
  const cleanups = [];
  try {
    return await work({ after: (cleanup) => cleanups.push(cleanup) });
  } finally {
    for (const cleanup of cleanups) await cleanup();
  }
}

/** CPU time of one thread, by default the main one: user and system, from the scheduler's own count. */
export function threadCpuMs({ pid }, thread = pid) {
  return parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8")) / 1e6;
}

export function cpuMs({ pid }) {
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + threadCpuMs({ pid }, thread), 0);
}

export function peakRssMib({ pid }) {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;
}

/**
 * Serves `rounds` as a broker's large reply, one for each request, and then leaves requests unanswered.
 * `onRound(index)` is called as each is asked for, and once more for the request after the last.
 */
export function startBroker(t, workload, rounds, onRound = () => {}) {
  const served = new Map();
  return serve(t, (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://broker");
    response.setHeader("content-type", "text/plain; version=0.0.4");
    if (pathname.endsWith("/metrics")) return void response.end(workload.metrics);
    if (String(searchParams.getAll("family")) === "vhost_message_stats") return void response.end(workload.vhostStats);
    // Each path is a broker of its own.
    const index = served.get(pathname) ?? 0;
    served.set(pathname, index + 1);
    onRound(index, pathname);
    if (index >= rounds.length) return;
    void (workload.pieceBytes ? trickle : sendWhole)(response, rounds[index].chunks, workload.pieceBytes);
  });
}

function sendWhole(response, chunks) {
  response.setHeader(
    "content-length",
    chunks.reduce((sum, chunk) => sum + chunk.length, 0),
  );
  for (const chunk of chunks) response.write(chunk);
  response.end();
}

/** As a broker that sends while it prints: one HTTP chunk about every millisecond. */
async function trickle(response, chunks, pieceBytes) {
  for (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at += pieceBytes) {
      response.write(chunk.subarray(at, at + pieceBytes));
      await sleep(1);
    }
  }
  response.end();
}

/** Keeps request bodies as they came, so that checking them takes no CPU from the run. */
export async function startBackend(t) {
  const requests = [];
  const url = await serve(t, (request, response) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      requests.push({ body: Buffer.concat(chunks), headers: request.headers, at: performance.now() });
      response.end();
    });
  });
  return { url, requests };
}

export function sourceConfig({ type, families }, url, extra = {}) {
  return type === "scrape"
    ? { scrapes: [{ name: "app", url: `${url}/app` }] }
    : { brokers: [{ type, url, families, ...extra }] };
}

/** Starts the built gateway with default settings, but for `settings` and where it listens and keeps state. */
export async function startGateway(t, settings, node = process.execPath) {
  const listen = `127.0.0.1:${await freePort()}`;
  const file = configFile(t, { state_dir: temporaryDirectory(t), server: { listen }, ...settings });
  const child = launch(t, node, [MAIN, "run", "--config", file]);
  const url = `http://${listen}`;
  const status = async () => (await fetch(`${url}/api/status`)).json();
  /** Resolves once every endpoint has answered and nothing waits to be sent. */
  const settled = () =>
    eventually(async () => {
      const { resources, exporters } = await status();
      const waiting = resources.some(({ endpoints }) => endpoints.some(({ ok }) => ok === undefined));
      if (waiting || exporters.some(({ backlog }) => backlog.points > 0))
        throw new Error(`not settled: ${child.output.stderr}`);
    }, 60_000);
  return { child, url, file, status, settled };
}

export async function startVmagent(
  t,
  { families = ["queue_coarse_metrics", "queue_consumer_count"] },
  brokerUrl,
  backendUrl,
  interval,
) {
  const static_configs = [{ targets: [new URL(brokerUrl).host] }];
  const file = configFile(t, {
    global: { scrape_interval: interval },
    scrape_configs: [
      { job_name: "totals", static_configs },
      { job_name: "detailed", static_configs, metrics_path: "/metrics/detailed", params: { family: families } },
    ],
  });
  const child = launch(t, program("vmagent"), [
    `-httpListenAddr=127.0.0.1:${await freePort()}`,
    `-promscrape.config=${file}`,
    "-promscrape.maxScrapeSize=1GB",
    `-remoteWrite.url=${backendUrl}/api/v1/write`,
    `-remoteWrite.tmpDataPath=${temporaryDirectory(t)}`,
    "-remoteWrite.forcePromProto",
  ]);
  return { child };
}
