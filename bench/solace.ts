/** One round of Solace's queue detail, stats and rates in the built gateway, from the request to the backend's answer. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, ROOT, temporaryDirectory } from "../tools/rig/basics.js";
import { configFile, freePort, launch } from "../tools/rig/programs.js";
import { tally } from "./arrivals.js";
import { cpuMs, MAIN, scoped, startBackend } from "./rig.js";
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

function assertArrived(requests: Parameters<typeof tally>[0], queues: number): void {
  const totals = tally(requests);
  const indexes = (queues * (queues - 1)) / 2;
  assert.deepEqual(totals.get("broker.queue.depth"), { points: queues, sum: indexes });
  assert.deepEqual(totals.get("broker.queue.messages.published"), { points: queues, sum: indexes * 1009 });
  assert.deepEqual(totals.get("solace.queue.data_rate"), { points: 2 * queues, sum: indexes * (13 + 11) });
}

/**
 * The CPU of the whole process in a steady round (the median of three), and the longest pause of its main thread: in
 * the first two rounds, in which the store makes its series and sorts them, and in the two after those.
 * @param varied The queues list different numbers of consumers, and differ in their optional fields.
 */
export async function solaceBenchmark(
  queues = 10_000,
  varied = false,
): Promise<{ cpuMs: number; longestPauseMs: number; startPauseMs: number }> {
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
    const meter = `--import=data:text/javascript,${encodeURIComponent(PAUSE_METER)}`;
    const gateway = launch(t, process.execPath, [meter, MAIN, "run", "--config", file]);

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
        assertArrived(backend.requests.splice(0), queues);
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
    const costs = [await round(), await round(), await round()];
    return { cpuMs: median(costs), longestPauseMs, startPauseMs };
  });
}
