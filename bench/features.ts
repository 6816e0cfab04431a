/** Measures the CPU of the gateway's other features, in milliseconds, at one size and at ten times that size. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, serve } from "../tools/rig/basics.js";
import { configFile, freePort, launch } from "../tools/rig/programs.js";
import { afterOneRound, cpuPerRequest } from "./latency.js";
import { cpuMs, GATEWAY, preloading, scoped, SEED, sourceConfig, startGateway } from "./rig.js";
import { startBackend, startBroker } from "./servers.js";
import { lavinmqScript, prepare, steadyState, type RunOptions } from "./steady.js";
import { figure, table } from "./table.js";
import { histogramWorkload, lavinmqWorkload, TEAMS, type LavinmqOptions } from "./workloads.js";

type Measure = (queues: number) => Promise<number>;

const PACE = { warm: 3, measured: 4 };

const rounds =
  (workload: Partial<LavinmqOptions>, options: RunOptions): Measure =>
  async (queues) =>
    (await steadyState(lavinmqScript({ queues, ...workload }, PACE), options)).cpuMs;

async function histograms(queues: number): Promise<number> {
  return (await steadyState(prepare([histogramWorkload(queues / 2)], PACE), { minPoints: queues / 2 })).cpuMs;
}

function management(queues: number): Promise<number> {
  return scoped(async (t) => {
    const items = Array.from({ length: queues }, (_, index) => ({
      name: `orders.tenant-${index}`,
      vhost: "/",
      state: "running",
    }));
    let polls = 0;
    const url = await serve(t, (request, response) => {
      const { pathname, searchParams } = new URL(request.url!, "http://broker");
      if (pathname !== "/api/queues") return void response.end(JSON.stringify([{ name: "/" }]));
      // A request for queues by name matches none of these queues.
      if (searchParams.has("name")) return void response.end("[]");
      const [page = 0, size = 0] = ["page", "page_size"].map((key) => Number(searchParams.get(key)));
      // Unpaged, LavinMQ cuts the list at 10,000.
      if (page <= 1) polls++;
      if (!page) return void response.end(JSON.stringify(items.slice(0, 10_000)));
      const counts = {
        page,
        page_size: size,
        page_count: Math.ceil(queues / size),
        total_count: queues,
        filtered_count: queues,
      };
      response.end(JSON.stringify({ ...counts, items: items.slice((page - 1) * size, page * size) }));
    });
    const cpu = await rounds({}, { broker: { management: { url, interval: "1s" } } })(queues);
    assert.ok(polls >= PACE.measured);
    return cpu;
  });
}

function push(queues: number): Promise<number> {
  return scoped(async (t) => {
    const { rounds } = lavinmqScript({ queues }, PACE).brokers[0]!;
    const backend = await startBackend(t);
    const gateway = await startGateway(t, {
      scrapes: [{ name: "app", push: true }],
      exporters: [{ type: "otlp", endpoint: backend.url }],
    });
    await eventually(async () => assert.ok((await gateway.status()).ready));
    let before = 0;
    for (const [index, { chunks }] of rounds.entries()) {
      if (index === PACE.warm) before = cpuMs(gateway.child);
      const reply = await fetch(`${gateway.url}/ingest/app`, { method: "POST", body: Buffer.concat(chunks) });
      assert.ok(reply.ok, await reply.text());
      await sleep(200);
    }
    const cpu = (cpuMs(gateway.child) - before) / PACE.measured;
    assert.ok((await gateway.status()).exporters[0]!.sent >= queues * 6 * (PACE.warm + PACE.measured));
    return cpu;
  });
}

function notifying(queues: number): Promise<number> {
  return scoped(async (t) => {
    const hook = await startBackend(t);
    const checks = { QueueDeep: { threshold: 1, for: "0s" } };
    const cpu = await rounds({}, { settings: { checks, notify: [{ type: "webhook", url: hook.url }] } })(queues);
    assert.ok(hook.requests.some(({ body }) => body.includes("QueueDeep")));
    return cpu;
  });
}

const request =
  (path: string, expected: RegExp): Measure =>
  (queues) =>
    afterOneRound(queues, (gateway) => cpuPerRequest(gateway, path, (text) => assert.match(text, expected), 50));

/** A whole run of a command, start-up included. The process reports its own CPU as it exits. */
const command =
  (name: string, expected: RegExp): Measure =>
  (queues) =>
    scoped(async (t) => {
      const workload = lavinmqWorkload({ queues, seed: SEED });
      const url = await startBroker(t, workload, Array(20).fill(workload.next()));
      const file = configFile(t, {
        server: { listen: `127.0.0.1:${await freePort()}` },
        ...sourceConfig(workload, [url]),
      });
      const report = 'process.on("exit",()=>console.error("cpu",JSON.stringify(process.cpuUsage())))';
      const child = launch(t, GATEWAY, [name, "--config", file], preloading(report));
      await child.exited;
      assert.match(child.output.stdout, expected);
      const { user, system } = JSON.parse([...child.output.stderr.matchAll(/^cpu (.*)$/gm)].at(-1)![1]!);
      return (user + system) / 1000;
    });

const FEATURES: Record<string, Measure> = {
  "Default settings, a round": rounds({}, {}),
  "`http/json`": rounds({}, { exporter: { protocol: "http/json" } }),
  "`temporality: delta`": rounds({}, { exporter: { temporality: "delta" } }),
  "`naming: both`": rounds({}, { settings: { naming: "both" } }),
  "`queues.max: 1000`": rounds({}, { broker: { queues: { max: 1000 } } }),
  "`owners`, ten teams": rounds({}, { settings: { owners: TEAMS } }),
  "An exporter's `metrics`, half kept": rounds({}, { exporter: { metrics: { exclude: ["broker_queue_messages_*"] } } }),
  "A check that fires for every queue, and a webhook": notifying,
  "Histograms, twelve series each": histograms,
  "Non-ASCII names of 200 bytes": rounds({ nameOf: (name) => `${"注文-beställning-".repeat(8)}${name}` }, {}),
  "One name in 100 with a quote or line feed": rounds(
    { nameOf: (name, serial) => name + (serial % 100 ? "" : serial % 200 ? ' "x"' : "\nx") },
    {},
  ),
  "With every queue listed by the management API": management,
  "`POST /ingest`, a push": push,
  "`GET /api/status`": request("/api/status", /"ready":true/),
  "`GET /api/queue`": request("/api/queue?vhost=none&name=none", /UNKNOWN_QUEUE/),
  "The status page's queue search": request("/api/page/queues?search=orders.email", /orders\.email/),
  "`once`, start to exit": command("once", /^broker_queue_depth/m),
  "`doctor`, start to exit": command("doctor", /lavinmq/i),
};

export async function features(): Promise<string> {
  const rows = [];
  for (const [name, measure] of Object.entries(FEATURES)) {
    console.error(`... ${name}`);
    // Both sizes run at the same time, since each gateway is idle between its rounds.
    const [small, large] = await Promise.all([measure(2000), measure(20_000)]);
    rows.push([name, figure(small), figure(large), `${(large / small).toFixed(1)} ×`]);
  }
  return table(["CPU, ms", "12,000 series", "120,000 series", "Growth"], rows);
}

/** From the start of the process until `/readyz` says yes, with the host as its only source. */
export function startUp(): Promise<{ wallMs: number; cpuMs: number }> {
  return scoped(async (t) => {
    const started = performance.now();
    const { child, url } = await startGateway(t, {});
    await eventually(async () => assert.ok((await fetch(`${url}/readyz`)).ok));
    return { wallMs: performance.now() - started, cpuMs: cpuMs(child) };
  });
}
