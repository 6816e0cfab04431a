/** The built gateway with many discovered brokers, of which some are replaced at each refresh. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, serve, temporaryDirectory } from "../tools/rig/basics.js";
import { startLavinmqSimulator } from "../tools/simulators/lavinmq.js";
import { cpuMs, scoped, startGateway } from "./rig.js";

const REPLACED = 0.05;
const PERIODS = 4;

export interface DiscoveryResult {
  /** How many refreshes there have been. */
  readonly refreshes: number;
  /** For one refresh and the round that goes with it. */
  readonly cpuMs: number;
  /** The mean since the result before. */
  readonly rssMib: number;
  readonly stateMib: number;
}

/** One simulator answers for every broker. The first result includes the start. */
export function discoveryBenchmark(targets = 2000, refreshes = 80, seconds = 7): Promise<DiscoveryResult[]> {
  return scoped(async (t) => {
    const address = new URL((await startLavinmqSimulator(t)).url).host;
    let refreshed = 0;
    const url = await serve(t, (_, response) => {
      const first = refreshed++ * targets * REPLACED;
      const group = (index: number) => ({ targets: [address], labels: { node: `mq-${first + index}` } });
      response.end(JSON.stringify(Array.from({ length: targets }, (_, index) => group(index))));
    });
    const endpoint = await serve(t, (request, response) => request.resume().on("end", () => response.end()));
    const state_dir = temporaryDirectory(t);
    const gateway = await startGateway(t, {
      interval: `${seconds}s`,
      host: false,
      state_dir,
      discovery: [{ type: "http", url, refresh: `${seconds}s`, broker: { type: "lavinmq" } }],
      exporters: [{ type: "otlp", endpoint }],
    });
    const rssMib = () =>
      Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${gateway.child.pid}/status`, "utf8"))![1]) / 1024;

    const results: DiscoveryResult[] = [];
    for (let period = 1; period <= PERIODS; period++) {
      const before = { cpuMs: cpuMs(gateway.child), refreshed };
      const samples: number[] = [];
      for (; refreshed <= (refreshes * period) / PERIODS; await sleep(1000)) samples.push(rssMib());
      results.push({
        refreshes: refreshed - 1,
        cpuMs: (cpuMs(gateway.child) - before.cpuMs) / (refreshed - before.refreshed),
        rssMib: samples.reduce((sum, sample) => sum + sample, 0) / samples.length,
        stateMib: parseInt(execFileSync("du", ["-sk", "--exclude=backlog", state_dir], { encoding: "utf8" })) / 1024,
      });
    }
    await eventually(async () => assert.equal((await gateway.status()).resources.length, targets + 1), 60_000);
    return results;
  });
}
