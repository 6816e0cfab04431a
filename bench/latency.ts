/** Measures the first collection of a large source, its `/metrics` page, and the latency of `/healthz` beside it. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Pool } from "undici";
import { eventually } from "../tools/rig/basics.js";
import { largest } from "./comparisons.js";
import { cpuMs, scoped, SEED, sourceConfig, startGateway, type RunningGateway } from "./rig.js";
import { startBackend, startBroker } from "./servers.js";
import { steadyState } from "./steady.js";
import { figure, median, table } from "./table.js";
import { lavinmqWorkload } from "./workloads.js";

/** Starts a gateway that collects once, and calls `work` when that has been delivered. */
export function afterOneRound<Result>(
  queues: number,
  work: (gateway: RunningGateway, firstMs: number) => Promise<Result>,
): Promise<Result> {
  return scoped(async (t) => {
    const workload = lavinmqWorkload({ queues, seed: SEED });
    const backend = await startBackend(t);
    let asked: (cpuMs: number) => void;
    const cpuAtRequest = new Promise<number>((resolve) => (asked = resolve));
    const url = await startBroker(t, workload, [workload.next()], () => asked(cpuMs(gateway.child)));
    const gateway: RunningGateway = await startGateway(t, {
      interval: "1h",
      exporters: [{ type: "otlp", endpoint: backend.url }],
      ...sourceConfig(workload, [url]),
    });
    const before = await cpuAtRequest;
    await sleep(1500 + queues / 50);
    const firstMs = cpuMs(gateway.child) - before;
    assert.ok((await gateway.status()).exporters[0]!.sent >= queues * 6, "the collection was delivered by then");
    return work(gateway, firstMs);
  });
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
  const [firstMs, pageMs]: [number[], number[]] = [[], []];
  for (let run = 0; run < 3; run++) {
    await afterOneRound(20_000, async (gateway, ms) => {
      firstMs.push(ms);
      pageMs.push(await cpuPerRequest(gateway, "/metrics", whole));
    });
  }
  return table(
    ["Measure", "ms"],
    [
      ["CPU of the first collection of 120,000 series", figure(median(firstMs))],
      ["CPU of `/metrics` with 120,000 series", figure(median(pageMs))],
      ["99th percentile of `/healthz` with 1,200,000 series", figure(await healthUnderLoad())],
    ],
  );
}
