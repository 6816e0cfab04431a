/** Compares the gateway with vmagent on many discovered brokers, of which some are replaced at each refresh. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { serve, temporaryDirectory, type Scope } from "../tools/rig/basics.js";
import type { Launched } from "../tools/rig/programs.js";
import { cpuMs, scoped, SEED, startGateway, startPeers } from "./rig.js";
import { figure, ratio, table } from "./table.js";
import { lavinmqWorkload } from "./workloads.js";

const TARGETS = 2000;
const REPLACED = 0.05;
const SECONDS = 15;
const REFRESHES_A_PERIOD = 8;
const PERIODS = 4;

/** The servers of one collector. One server answers for all its brokers, whose `node` labels differ. */
async function startServers(t: Scope) {
  const workload = lavinmqWorkload({ queues: 100, seed: SEED });
  const counts = { scrapes: 0, pushes: 0 };
  let details: Buffer;
  let round = -1;
  const nextRound = (): void => {
    details = Buffer.concat(workload.next().chunks);
    round++;
  };
  nextRound();
  const brokerUrl = await serve(
    t,
    (request, response) => {
      const isDetailed = request.url!.includes("/detailed");
      if (isDetailed) counts.scrapes++;
      response.end(isDetailed ? details : workload.metrics!(round));
    },
    { keepAliveTimeout: 0 },
  );
  let first = 0;
  const timer = setInterval(() => ((first += TARGETS * REPLACED), nextRound()), SECONDS * 1000);
  t.after(() => clearInterval(timer));
  const discoveryUrl = await serve(t, (_, response) => {
    const group = (index: number) => ({ targets: [new URL(brokerUrl).host], labels: { node: `mq-${first + index}` } });
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify(Array.from({ length: TARGETS }, (_, index) => group(index))));
  });
  const backendUrl = await serve(t, (request, response) => {
    counts.pushes++;
    request.resume().on("end", () => response.end());
  });
  return { counts, discoveryUrl, backendUrl };
}

function rssMib({ pid }: Launched): number {
  return Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1024;
}

/** Watches a collector for one period, and returns its CPU for each 2,000 scrapes and its highest RSS. */
async function measure(child: Launched, counts: { scrapes: number; pushes: number }) {
  const before = { ...counts, cpuMs: cpuMs(child) };
  let peakMib = 0;
  for (let second = 0; second < REFRESHES_A_PERIOD * SECONDS; second++, await sleep(1000))
    peakMib = Math.max(peakMib, rssMib(child));
  const rounds = (counts.scrapes - before.scrapes) / TARGETS;
  assert.ok(rounds > 0.8 * REFRESHES_A_PERIOD && counts.pushes > before.pushes, `only ${rounds} rounds were collected`);
  return { cpuMs: (cpuMs(child) - before.cpuMs) / rounds, peakMib };
}

/** The two collectors run side by side. The first row includes their start. */
export function discoveryBenchmark(): Promise<string> {
  return scoped(async (t) => {
    const [own, peers] = [await startServers(t), await startServers(t)];
    const [interval, state_dir] = [`${SECONDS}s`, temporaryDirectory(t)];
    const gateway = await startGateway(t, {
      interval,
      state_dir,
      discovery: [{ type: "http", url: own.discoveryUrl, refresh: interval, broker: { type: "lavinmq" } }],
      exporters: [{ type: "otlp", endpoint: own.backendUrl }],
    });
    const { discoveryUrl, backendUrl } = peers;
    const [vmagent] = await startPeers(t, { peer: "vmagent", brokerUrls: [], discoveryUrl, backendUrl, interval });

    const rows = [];
    for (let period = 1; period <= PERIODS; period++) {
      const [ours, peer] = await Promise.all([measure(gateway.child, own.counts), measure(vmagent!, peers.counts)]);
      const stateKib = parseInt(execFileSync("du", ["-sk", "--exclude=backlog", state_dir], { encoding: "utf8" }));
      const costs = [ratio(ours.cpuMs, peer.cpuMs), ratio(ours.peakMib, peer.peakMib)];
      rows.push([period * REFRESHES_A_PERIOD, ...costs, figure(stateKib / 1024)]);
    }
    const { dropped, rejected } = (await gateway.status()).exporters[0]!;
    assert.equal(
      Object.values(dropped).reduce((sum, points) => sum + points, rejected),
      0,
      "points were lost",
    );
    return table(["Refreshes so far", "CPU a round, ms", "Peak RSS, MiB", "Saved state, MiB"], rows);
  });
}
