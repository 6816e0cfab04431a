/** Four large sources on two workers against one: the whole gateway, and the same work with no socket in it. */
import assert from "node:assert/strict";
import { availableParallelism } from "node:os";
import { setFlagsFromString } from "node:v8";
import { createLogger } from "../src/runtime/log.js";
import { parseConfig } from "../src/config/load.js";
import { Gateway } from "../src/gateway/gateway.js";
import { defer, eventually, serve, temporaryDirectory } from "../tools/rig/basics.js";
import { cpuMs, scoped, startBackend, startBroker, startGateway, threadCpuMs } from "./rig.js";
import { prepare } from "./steady.js";
import { figure, median, table, target, targets, whole } from "./table.js";
import { lavinmqWorkload } from "./workloads.js";

const SOURCES = [1, 2, 3, 4];
const QUEUES = 40_000;

/** The wall time from the first request of a round to the last large push after it, and who used the CPU. */
function wholeGateway({ workload, rounds, warm, measured }, workers) {
  return scoped(async (t) => {
    const backend = await startBackend(t);
    const starts = [];
    const url = await startBroker(t, workload, rounds, (index) => {
      if (index > rounds.length) return;
      const { child } = gateway;
      starts[index] ??= { at: performance.now(), all: cpuMs(child), main: threadCpuMs(child), rig: cpuMs(process) };
    });
    const brokers = SOURCES.map((node) => ({ type: "lavinmq", url: `${url}/${node}`, node: `mq-${node}` }));
    const exporters = [{ type: "otlp", endpoint: backend.url }];
    const gateway = await startGateway(t, { interval: "3s", workers, brokers, exporters });
    await eventually(() => assert.ok(starts[rounds.length]), 120_000);
    assert.ok((await gateway.status()).exporters[0].sent >= SOURCES.length * QUEUES * 6 * (rounds.length - 1));

    const pushes = backend.requests.filter(({ body }) => body.length > 50_000).map(({ at }) => at);
    const walls = rounds.map((_, index) => pushes.findLast((at) => at < starts[index + 1].at) - starts[index].at);
    const used = (who) => (starts[rounds.length][who] - starts[warm][who]) / measured;
    return {
      wallMs: median(walls.slice(warm)),
      main: used("main"),
      others: used("all") - used("main"),
      rig: used("rig"),
    };
  });
}

/** The wall time of a round from replies in memory to requests in the backlog. The backend never answers. */
function withoutSockets({ rounds, warm }, workers) {
  return scoped(async (t) => {
    const config = parseConfig({
      state_dir: temporaryDirectory(t),
      host: false,
      workers,
      scrapes: SOURCES.map((node) => ({ name: `mq-${node}`, push: true })),
      exporters: [{ type: "otlp", endpoint: await serve(t, () => {}), timeout: "1m" }],
    });
    const gateway = await Gateway.create(config, { log: createLogger("error") });
    defer(t, () => gateway.stop());
    const walls = [];
    for (const { chunks } of rounds) {
      const start = performance.now();
      await Promise.all(config.scrapes.map(({ name }) => gateway.ingest(name, { headers: {}, body: chunks })));
      walls.push(performance.now() - start);
    }
    assert.ok(gateway.status().exporters[0].backlog.points >= SOURCES.length * QUEUES * 6 * rounds.length);
    return median(walls.slice(warm));
  });
}

export async function twoWorkers() {
  const run = prepare(lavinmqWorkload({ queues: QUEUES }), { warm: 5, measured: 9, distinct: 3 });
  // Collecting the bodies that the backend keeps would take this process as much CPU as serving does.
  setFlagsFromString("--heap-growing-percent=1000");
  const [one, two] = [await wholeGateway(run, 1), await wholeGateway(run, 2)];
  setFlagsFromString("--heap-growing-percent=0");
  const [bareOne, bareTwo] = [await withoutSockets(run, 1), await withoutSockets(run, 2)];
  const gain = one.wallMs / two.wallMs;
  const row = (name, key) => [name, whole(one[key]), whole(two[key]), ""];
  const rows = [
    ["Wall time", whole(one.wallMs), whole(two.wallMs), figure(gain, "×")],
    row("CPU of the workers and V8's threads", "others"),
    row("CPU of the main thread", "main"),
    row("CPU of the simulated brokers and backend", "rig"),
    ["Wall time without sockets", whole(bareOne), whole(bareTwo), figure(bareOne / bareTwo, "×")],
  ];
  return [
    targets([target("Four large sources, two workers against one", gain, "×", 1.5, 1.8)]),
    table([`A round on ${availableParallelism()} cores, ms`, "One worker", "Two workers", "Gain"], rows),
  ].join("\n\n");
}
