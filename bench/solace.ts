/** One round of Solace's queue detail, stats and rates in the built gateway, from the request to the backend's answer. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, ROOT, temporaryDirectory } from "../tools/rig/basics.js";
import { configFile, freePort, launch } from "../tools/rig/programs.js";
import { tally } from "./arrivals.js";
import { cpuMs, GATEWAY, preloading, scoped, startBackend } from "./rig.js";
import { median } from "./table.js";

/** Long enough for a round to end before the next begins. */
const INTERVAL = "10s";
const TICK_MS = 10;
const QUIET_MS = 1500;

/** Runs in the gateway, and prints each pause of its main thread, less any wait for a core, until SIGUSR2. */
const PAUSE_METER = `
  import { openSync, readSync } from "node:fs";
  import { isMainThread } from "node:worker_threads";
  const [file, bytes] = [openSync("/proc/thread-self/schedstat"), Buffer.alloc(64)];
  const ownMs = () => performance.now() - bytes.toString("latin1", 0, readSync(file, bytes, 0, 64, 0)).split(" ")[1] / 1e6;
  let lastMs = ownMs();
  const ticker = isMainThread && setInterval(() => {
    const gapMs = -lastMs + (lastMs = ownMs());
    if (gapMs > ${TICK_MS + 1}) console.log("pause", gapMs);
  }, ${TICK_MS}).unref();
  process.on("SIGUSR2", () => clearInterval(ticker));`;

function assertArrived(requests: Parameters<typeof tally>[0], queues: number, activeShare: number): void {
  const totals = tally(requests);
  const sumOfIndexes = (step: number) => (step * (queues / step) * (queues / step - 1)) / 2;
  const active = sumOfIndexes(1 / activeShare);
  assert.deepEqual(totals.get("broker.queue.depth"), { points: queues, sum: active });
  assert.deepEqual(totals.get("broker.queue.messages.published"), { points: queues, sum: sumOfIndexes(1) * 1009 });
  assert.deepEqual(totals.get("solace.queue.data_rate"), { points: 2 * queues, sum: active * (13 + 11) });
}

export interface SolaceResult {
  /** The CPU of the whole process, and the bytes of SEMP replies, in a steady round. Each is the median of three. */
  readonly cpuMs: number;
  readonly replyBytes: number;
  /** The longest pause of the main thread in the first two rounds, in which the store makes and sorts its series. */
  readonly startPauseMs: number;
  /** The longest pause in the two rounds after those. */
  readonly longestPauseMs: number;
}

/** @param activeShare The share of the queues that have messages and traffic. */
export async function solaceBenchmark(queues: number, activeShare: number): Promise<SolaceResult> {
  return scoped(async (t) => {
    const simulator = launch(t, process.execPath, [
      "--import",
      join(ROOT, "tools/register.js"),
      join(ROOT, "tools/simulators/solace/standalone.ts"),
      String(queues),
      String(activeShare),
    ]);
    const url = await eventually(() => /^http\S+(?=\n)/.exec(simulator.output.stdout)![0], 60_000);
    const backend = await startBackend(t);
    const intervals = { queue_stats: INTERVAL, queue_rates: INTERVAL };
    const listen = `127.0.0.1:${await freePort()}`;
    const file = configFile(t, {
      interval: INTERVAL,
      state_dir: temporaryDirectory(t),
      server: { listen },
      host: false,
      // The rate limit only adds idle time.
      brokers: [{ type: "solace", url, requests_per_second: 1000, timeout: "1m", intervals }],
      exporters: [{ type: "otlp", endpoint: backend.url }],
    });
    const gateway = launch(t, GATEWAY, ["run", "--config", file], preloading(PAUSE_METER));

    /**
     * Measures the CPU between two quiet periods with one whole round between them. It retries, since on a busy machine
     * a listing can miss a round.
     */
    const round = (): Promise<number> =>
      eventually(async () => {
        const before = cpuMs(gateway);
        await eventually(async () => {
          const arrived = backend.requests.length;
          await sleep(QUIET_MS);
          assert.ok(arrived > 0 && backend.requests.length === arrived);
        }, 60_000);
        const cost = cpuMs(gateway) - before;
        assertArrived(backend.requests.splice(0), queues, activeShare);
        return cost;
      }, 120_000);
    const pauseOfTwoRounds = async (): Promise<number> => {
      const printed = gateway.output.stdout.length;
      await round().then(round);
      const pauses = gateway.output.stdout.slice(printed).matchAll(/^pause (\S+)/gm);
      return Math.max(TICK_MS, ...[...pauses].map(([, ms]) => Number(ms)));
    };
    // Until it listens, the gateway is loading its code and has no round to hold up.
    await eventually(() => fetch(`http://${listen}/healthz`), 60_000);
    const startPauseMs = await pauseOfTwoRounds();
    const longestPauseMs = await pauseOfTwoRounds();
    // The pause meter is stopped, since its timer would add a tenth to the CPU figure.
    gateway.kill("SIGUSR2");
    const sentBytes = async (): Promise<number> => {
      const printed = simulator.output.stdout.length;
      simulator.kill("SIGUSR2");
      return eventually(() => Number(/^bytes (\d+)\n/m.exec(simulator.output.stdout.slice(printed))![1]));
    };
    const [costs, sizes]: [number[], number[]] = [[], []];
    for (let before = await sentBytes(); costs.length < 3;) {
      costs.push(await round());
      sizes.push(-before + (before = await sentBytes()));
    }
    return { cpuMs: median(costs), replyBytes: median(sizes), longestPauseMs, startPauseMs };
  });
}
