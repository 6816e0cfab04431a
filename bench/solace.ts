/** One round of Solace's queue detail, stats and rates, from the request to the backend's answer. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { keepHeapSmall } from "../src/runtime/v8-tuning.js";
import { createLogger } from "../src/runtime/log.js";
import { parseConfig } from "../src/config/load.js";
import { Gateway } from "../src/gateway/gateway.js";
import { defer, eventually, ROOT, temporaryDirectory } from "../tools/rig/basics.js";
import { launch } from "../tools/rig/programs.js";
import { tally } from "./arrivals.js";
import { scoped, startBackend } from "./rig.js";
import { median } from "./table.js";

const TICK_MS = 10;
/** In these the store makes its series and sorts them, and the code is compiled. */
const WARM_UP_ROUNDS = 3;

/** Time so far, less what the main thread spent waiting for a core, which is other processes' doing. */
function ownTimeMs(): number {
  const waitedNs = readFileSync(`/proc/self/task/${process.pid}/schedstat`, "utf8").split(" ")[1];
  return performance.now() - Number(waitedNs) / 1e6;
}

async function measure(work: () => Promise<void>) {
  let longestPauseMs = 0;
  let lastMs = ownTimeMs();
  const ticker = setInterval(() => {
    const nowMs = ownTimeMs();
    longestPauseMs = Math.max(longestPauseMs, nowMs - lastMs);
    lastMs = nowMs;
  }, TICK_MS);
  const before = process.cpuUsage();
  await work().finally(() => clearInterval(ticker));
  const { user, system } = process.cpuUsage(before);
  return { cpuMs: (user + system) / 1000, longestPauseMs };
}

function assertArrived(requests: Parameters<typeof tally>[0], queues: number): void {
  const totals = tally(requests);
  const indexes = (queues * (queues - 1)) / 2;
  assert.deepEqual(totals.get("broker.queue.depth"), { points: queues, sum: indexes });
  assert.deepEqual(totals.get("broker.queue.messages.published"), { points: queues, sum: indexes * 1009 });
  assert.deepEqual(totals.get("solace.queue.data_rate"), { points: 2 * queues, sum: indexes * (13 + 11) });
}

/** The CPU of the whole process in a steady round (the median of three), and the longest pause in any round. */
export async function solaceBenchmark(
  queues = 10_000,
  varied = false,
): Promise<{ cpuMs: number; longestPauseMs: number }> {
  keepHeapSmall();
  return scoped(async (t) => {
    const simulator = launch(t, process.execPath, [
      "--import",
      join(ROOT, "tools/register.js"),
      join(ROOT, "tools/simulators/solace/standalone.ts"),
      String(queues),
      varied ? "varied" : "alike",
    ]);
    const url = await eventually(() => /^http\S+(?=\n)/.exec(simulator.output.stdout)![0], 60_000);
    const backend = await startBackend(t);
    const config = parseConfig({
      state_dir: temporaryDirectory(t),
      host: false,
      // The rate limit only adds idle time.
      brokers: [{ type: "solace", url, requests_per_second: 1000, timeout: "1m" }],
      exporters: [{ type: "otlp", endpoint: backend.url }],
    });
    const gateway = await Gateway.create(config, { log: createLogger("error") });
    defer(t, () => gateway.stop());

    const round = async () => {
      const cost = await measure(async () => {
        await gateway.collect();
        await eventually(() => assert.equal(gateway.status().exporters[0]!.backlog.points, 0), 60_000);
      });
      assertArrived(backend.requests.splice(0), queues);
      return cost;
    };
    const rounds = [];
    while (rounds.length < WARM_UP_ROUNDS + 3) rounds.push(await round());
    const steady = rounds.slice(WARM_UP_ROUNDS);
    return {
      cpuMs: median(steady.map(({ cpuMs }) => cpuMs)),
      longestPauseMs: Math.max(...rounds.map(({ longestPauseMs }) => longestPauseMs)),
    };
  });
}
