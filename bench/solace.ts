/** One round of Solace's queue detail, stats and rates in the built gateway, from the request to the backend's answer. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, ROOT, temporaryDirectory } from "../tools/rig/basics.js";
import { configFile, freePort, launch, type Launched } from "../tools/rig/programs.js";
import { tally } from "./arrivals.js";
import { cpuMs, GATEWAY, preloading, scoped, startBackend, startMeter, type CpuUse } from "./rig.js";
import type { Arrival } from "./servers.js";
import { median } from "./table.js";

/** Long enough for a round to end before the next begins. */
const INTERVAL = "6s";
const TICK_MS = 10;
/** The gateway is idle if it uses less than `IDLE_CPU_MS` in `QUIET_MS`. The pause meter's timer uses about half of that. */
const QUIET_MS = 300;
const IDLE_CPU_MS = 10;
const MAX_TRIES = 10;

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

/** The points, and the sum of their values, that one listing of the depths, the counters and the rates each gives. */
function expectedOf(queues: number, activeShare: number): Map<string, { points: number; sum: number }> {
  const sumOfIndexes = (step: number) => (step * (queues / step) * (queues / step - 1)) / 2;
  const active = sumOfIndexes(1 / activeShare);
  return new Map([
    ["broker.queue.depth", { points: queues, sum: active }],
    ["broker.queue.messages.published", { points: queues, sum: sumOfIndexes(1) * 1009 }],
    ["solace.queue.data_rate", { points: 2 * queues, sum: active * (13 + 11) }],
  ]);
}

/**
 * Takes requests from the backend until each of the three listings has arrived and the gateway is idle. Returns whether
 * each arrived exactly once. On a busy machine one can arrive twice, because the gateway spaces out a slower one.
 */
async function awaitListings(
  gateway: Launched,
  requests: Arrival[],
  expected: ReturnType<typeof expectedOf>,
): Promise<boolean> {
  const arrived = new Map([...expected.keys()].map((name) => [name, { points: 0, sum: 0 }]));
  await eventually(async () => {
    const before = cpuMs(gateway);
    await sleep(QUIET_MS);
    assert.ok(cpuMs(gateway) - before < IDLE_CPU_MS, "the gateway becomes idle");
    const totals = tally(requests.splice(0));
    for (const [name, total] of arrived) {
      total.points += totals.get(name)?.points ?? 0;
      total.sum += totals.get(name)?.sum ?? 0;
    }
    for (const [name, { points }] of arrived)
      assert.ok(points > 0 && points % expected.get(name)!.points === 0, `${name} arrives:\n${gateway.output.stderr}`);
  }, 60_000);
  const listings = [...expected].map(([name, { points, sum }]) => {
    const times = arrived.get(name)!.points / points;
    assert.equal(arrived.get(name)!.sum, times * sum, `the values of ${name}`);
    return times;
  });
  return listings.every((times) => times === 1);
}

/** The CPU time and the bytes are each the median of three steady rounds, and the period spans all three. */
export interface SolaceResult extends CpuUse {
  /** The bytes of SEMP replies. */
  readonly replyBytes: number;
  /** The longest pause of the main thread in the first two rounds, in which the store makes and sorts its series. */
  readonly startPauseMs: number;
  /** The longest pause in the two rounds after those. */
  readonly longestPauseMs: number;
}

/** @param activeShare The share of the queues that have messages and traffic. */
export async function solaceBenchmark(queues: number, activeShare: number, command = GATEWAY): Promise<SolaceResult> {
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
    const gateway = launch(t, command, ["run", "--config", file], preloading(PAUSE_METER));

    const expected = expectedOf(queues, activeShare);
    const round = (): Promise<boolean> => awaitListings(gateway, backend.requests, expected);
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
    const [costs, sizes]: [CpuUse[], number[]] = [[], []];
    for (let tries = 0; costs.length < 3; tries++) {
      assert.ok(tries < MAX_TRIES, `the machine is too busy to finish a round within ${INTERVAL}`);
      const [bytesBefore, readMeter] = [await sentBytes(), startMeter([gateway])];
      if (!(await round())) continue;
      costs.push(readMeter());
      sizes.push((await sentBytes()) - bytesBefore);
    }
    gateway.kill("SIGTERM");
    await gateway.exited;
    const [first, last] = [costs[0]!, costs.at(-1)!];
    return {
      ...costs.toSorted((a, b) => a.cpuMs - b.cpuMs)[1]!,
      rssMib: last.rssMib,
      period: { fromUs: first.period.fromUs, toUs: last.period.toUs },
      replyBytes: median(sizes),
      longestPauseMs,
      startPauseMs,
    };
  });
}
