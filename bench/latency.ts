/** Measures the first collection of a large source, its `/metrics` page, and the latency of `/healthz` beside it. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Pool } from "undici";
import { eventually } from "../tools/rig/basics.js";
import { largest } from "./comparisons.js";
import { cpuMs, scoped, SEED, sourceConfig, startGateway, startMeter, storedSeries } from "./rig.js";
import type { CpuUse, RunningGateway } from "./rig.js";
import { startBackend, startBroker } from "./servers.js";
import { steadyState, type RunOptions } from "./steady.js";
import { figure, median, table } from "./table.js";
import { lavinmqWorkload } from "./workloads.js";

/** Starts a gateway that collects once, and calls `work` when that has been delivered. */
export function afterOneRound<Result>(
  queues: number,
  work: (gateway: RunningGateway, use: CpuUse) => Promise<Result>,
  { command, exporter = {} }: RunOptions = {},
): Promise<Result> {
  return scoped(async (t) => {
    const workload = lavinmqWorkload({ queues, seed: SEED });
    const backend = await startBackend(t);
    let asked: (readMeter: () => CpuUse) => void;
    const meterAtRequest = new Promise<() => CpuUse>((resolve) => (asked = resolve));
    const url = await startBroker(t, workload, [workload.next()], () => asked(startMeter([gateway.child])));
    const exporters = exporter ? [{ type: "otlp", endpoint: backend.url, ...exporter }] : [];
    const settings = { interval: "1h", exporters, ...sourceConfig(workload, [url]) };
    const gateway: RunningGateway = await startGateway(t, settings, command);
    const readMeter = await meterAtRequest;
    await sleep(1500 + queues / 50);
    const use = readMeter();
    const done = exporter ? (await gateway.status()).exporters[0]!.sent : await storedSeries(gateway);
    assert.ok(done >= queues * 6, "the collection was finished by then");
    return work(gateway, use);
  });
}

/** The first collection of 120,000 series, in the run with the median CPU time. */
export async function firstCollection(options: RunOptions = {}, runs = 5): Promise<CpuUse> {
  const uses: CpuUse[] = [];
  while (uses.length < runs)
    uses.push(await afterOneRound(20_000, (gateway, use) => gateway.stop().then(() => use), options));
  return uses.sort((a, b) => a.cpuMs - b.cpuMs)[runs >> 1]!;
}

/** CPU for one GET, after a few that warm it up. */
export async function cpuPerRequest(
  { child, url }: RunningGateway,
  path: string,
  check: (text: string) => void,
  times = 10,
): Promise<number> {
  const get = async () => check(await (await fetch(url + path, { headers: { "accept-encoding": "identity" } })).text());
  for (let warm = 0; warm < 4; warm++) await get();
  const before = cpuMs(child);
  for (let request = 0; request < times; request++) await get();
  return (cpuMs(child) - before) / times;
}

/** The 99th percentile of `/healthz`, requested every 10 ms from the start, including during the first collection. */
async function healthUnderLoad(): Promise<number> {
  const waits: number[] = [];
  const whileRunning = async ({ url }: RunningGateway, finished: Promise<unknown>) => {
    await eventually(async () => assert.ok((await fetch(`${url}/healthz`)).ok));
    const client = new Pool(url, { connections: 64 });
    const probes: Promise<unknown>[] = [];
    const timer = setInterval(() => {
      const start = performance.now();
      const reply = client.request({ path: "/healthz", method: "GET" });
      probes.push(reply.then(({ body }) => body.text()).then(() => waits.push(performance.now() - start)));
    }, 10);
    await finished;
    clearInterval(timer);
    await Promise.all(probes);
    await client.close();
  };
  await steadyState(largest(), { whileRunning });
  return waits.sort((a, b) => a - b)[Math.floor(waits.length * 0.99)]!;
}

export async function latency(): Promise<string> {
  const whole = (page: string) => assert.ok(page.split("\n").length > 120_000);
  const pageMs: number[] = [];
  while (pageMs.length < 3)
    pageMs.push(await afterOneRound(20_000, (gateway) => cpuPerRequest(gateway, "/metrics", whole)));
  return table(
    ["Measure", "ms"],
    [
      ["CPU of the first collection of 120,000 series", figure((await firstCollection()).cpuMs)],
      ["CPU of `/metrics` with 120,000 series", figure(median(pageMs))],
      ["99th percentile of `/healthz` with 1,200,000 series", figure(await healthUnderLoad())],
    ],
  );
}
