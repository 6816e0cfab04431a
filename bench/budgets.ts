/** The targets that are set in absolute terms. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Pool } from "undici";
import { eventually } from "../tools/rig/basics.js";
import { LARGEST } from "./peers.js";
import { cpuMs, scoped, sourceConfig, startBackend, startBroker, startGateway } from "./rig.js";
import { prepare, steadyState } from "./steady.js";
import { median, target } from "./table.js";
import { lavinmqWorkload } from "./workloads.js";

/** At the real interval, since an idle process collects garbage and cools down between rounds. */
export async function smallBroker() {
  const { cpuMs, rssMib } = await steadyState(
    prepare(lavinmqWorkload({ queues: 100 }), { warm: 4, measured: 12, interval: "15s" }),
  );
  return [
    target("A small broker and its host, peak RSS", rssMib, "MiB", 90, 65),
    target("A small broker and its host, CPU at 15 s", (cpuMs / 15_000) * 100, "%", 0.3, 0.1),
  ];
}

/** Starts a gateway that collects once, and calls `work` when that has been delivered. */
export function afterOneRound(queues, work) {
  return scoped(async (t) => {
    const workload = lavinmqWorkload({ queues });
    const backend = await startBackend(t);
    let cpuAtRequest;
    let asked;
    const wasAsked = new Promise((resolve) => (asked = resolve));
    const url = await startBroker(t, workload, [workload.next()], () => asked((cpuAtRequest ??= cpuMs(gateway.child))));
    const gateway = await startGateway(t, {
      interval: "1h",
      exporters: [{ type: "otlp", endpoint: backend.url }],
      ...sourceConfig(workload, url),
    });
    await wasAsked;
    await sleep(1500 + queues / 50);
    const firstMs = cpuMs(gateway.child) - cpuAtRequest;
    assert.ok((await gateway.status()).exporters[0].sent >= queues * 6, "the collection was delivered by then");
    return work(gateway, firstMs);
  });
}

/** CPU for one GET, after a few that warm it up. */
export async function cpuPerRequest({ child, url }, path, check, times = 10) {
  const get = async () => check(await (await fetch(url + path, { headers: { "accept-encoding": "identity" } })).text());
  for (let warm = 0; warm < 4; warm++) await get();
  const before = cpuMs(child);
  for (let request = 0; request < times; request++) await get();
  return (cpuMs(child) - before) / times;
}

async function firstCollectionAndPage() {
  const runs = [];
  for (let run = 0; run < 3; run++) {
    const whole = (page) => assert.ok(page.split("\n").length > 120_000);
    runs.push(
      await afterOneRound(20_000, async (gateway, firstMs) => ({
        firstMs,
        pageMs: await cpuPerRequest(gateway, "/metrics", whole),
      })),
    );
  }
  return [
    target("First collection of 120,000 series, CPU", median(runs.map(({ firstMs }) => firstMs)), "ms", 600, 250),
    target("`/metrics` with 120,000 series, CPU", median(runs.map(({ pageMs }) => pageMs)), "ms", 80, 30),
  ];
}

/** Asks every 10 ms from the start, first collection included. */
async function healthUnderLoad() {
  const whileRunning = async ({ url }, finished) => {
    await eventually(async () => assert.ok((await fetch(`${url}/healthz`)).ok));
    const client = new Pool(url, { connections: 64 });
    const waits = [];
    const probes = [];
    const timer = setInterval(() => {
      const start = performance.now();
      const reply = client.request({ path: "/healthz", method: "GET" });
      probes.push(reply.then(({ body }) => body.text()).then(() => waits.push(performance.now() - start)));
    }, 10);
    await finished;
    clearInterval(timer);
    await Promise.all(probes);
    await client.close();
    return waits.sort((a, b) => a - b)[Math.floor(waits.length * 0.99)];
  };
  const { extra } = await steadyState(LARGEST(), { whileRunning });
  return [target("`/healthz` p99 with 1,200,000 series", extra, "ms", 50, 10)];
}

export async function largeBudgets(progress) {
  const rows = [];
  for (const measure of [firstCollectionAndPage, healthUnderLoad]) {
    progress(measure.name);
    rows.push(...(await measure()));
  }
  return rows;
}
