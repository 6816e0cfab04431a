/** Measures the CPU that each HTTP request and a reload cost a small, a large and a central gateway. */
import assert from "node:assert/strict";
import { eventually, serve } from "../tools/rig/basics.js";
import { cpuMs, scoped, SEED, sourceConfig, startGateway, untilIdle, type RunningGateway } from "./rig.js";
import { figure, median, table } from "./table.js";
import { lavinmqWorkload } from "./workloads.js";

const REPEATS = 5;
const GATEWAYS = [
  { name: "100 queues", brokers: 1, queues: 100 },
  { name: "200,000 queues", brokers: 1, queues: 200_000 },
  { name: "2,000 brokers", brokers: 2000, queues: 100 },
];
/** Each path is requested with the query of one queue if it ends in `?`. */
const PATHS = [
  "/metrics",
  "/api/status",
  "/api/queue?",
  "/api/incidents",
  "/api/changes",
  "/api/audit",
  "/api/v2/silences",
  "/api/v2/alerts",
  "/api/page/status",
  "/api/page/queues",
  "/api/page/queue?",
];

async function requestMs({ child, url }: RunningGateway, path: string): Promise<number> {
  const costs: number[] = [];
  while (costs.length < REPEATS) {
    const before = cpuMs(child);
    const response = await fetch(url + path);
    assert.equal(response.status, 200, path);
    await response.arrayBuffer();
    costs.push(cpuMs(child) - before);
  }
  return median(costs);
}

async function reloadMs(gateway: RunningGateway): Promise<number> {
  const before = cpuMs(gateway.child);
  gateway.child.kill("SIGHUP");
  await eventually(() => assert.match(gateway.child.output.stderr, /configuration reloaded/));
  return cpuMs(gateway.child) - before;
}

function measure({ brokers, queues }: (typeof GATEWAYS)[number]): Promise<number[]> {
  return scoped(async (t) => {
    const workload = lavinmqWorkload({ queues, seed: SEED });
    const details = Buffer.concat(workload.next().chunks);
    const url = await serve(t, (request, response) =>
      response.end(request.url!.includes("/detailed") ? details : workload.metrics!(0)),
    );
    const urls = Array<string>(brokers).fill(url);
    const gateway = await startGateway(t, { interval: "1h", ...sourceConfig(workload, urls, { timeout: "2m" }) });
    await gateway.settled();
    const [, name, vhost] = /queue="(.*)", vhost="(.*)"/.exec(details.toString("utf8", 0, 1000))!;
    const query = String(new URLSearchParams({ vhost: vhost!, name: name!, node: "mq-0" }));
    const costs: number[] = [];
    for (const path of PATHS) {
      await untilIdle(gateway);
      costs.push(await requestMs(gateway, path.endsWith("?") ? path + query : path));
    }
    return [...costs, await reloadMs(gateway)];
  });
}

export async function requestsBenchmark(): Promise<string> {
  const columns: number[][] = [];
  for (const gateway of GATEWAYS) columns.push(await measure(gateway));
  const names = [...PATHS.map((path) => `\`GET ${path.replace("?", "")}\``), "A reload of an unchanged file"];
  return table(
    ["CPU, ms", ...GATEWAYS.map(({ name }) => name)],
    names.map((name, row) => [name, ...columns.map((costs) => figure(costs[row]!))]),
  );
}
