/** Measures the ledger alone: its CPU in a round, and its memory for each queue. */
import assert from "node:assert/strict";
import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { broker } from "../src/catalog/broker.js";
import { counting, queueCounters } from "../src/catalog/ledger-inputs.js";
import { Ledger } from "../src/ledger/ledger.js";
import type { Collection } from "../src/store/collection.js";
import { Resource } from "../src/store/resource.js";
import type { SeriesTable } from "../src/store/series-table.js";
import { eventually, fakeClock } from "../tools/rig/basics.js";
import { figure, median, table, whole } from "./table.js";

const INTERVAL_MS = 15_000;
const ROUNDS = { warmUp: 25, measured: 15 };

interface Load {
  readonly name: string;
  /** The share of the queues that have traffic. Every second one of those has a backlog that waits for a few rounds. */
  readonly busyShare: number;
  /** The broker gives only depths, and every queue has a backlog, as in the comparisons with vmagent. */
  readonly hasOnlyDepths?: boolean;
}

const LOADS: readonly Load[] = [
  { name: "all quiet", busyShare: 0 },
  { name: "a tenth busy", busyShare: 0.1 },
  { name: "all busy", busyShare: 1 },
  { name: "all with a backlog, a third busy, no counters", busyShare: 1 / 3, hasOnlyDepths: true },
];

/** The ledger of the previous measurement. V8 can keep it alive for a while, and freeing it later would spoil the next one. */
let previous: WeakRef<Ledger> | undefined;

function usedBytes(collectGarbage: () => void): number {
  // The memory of a typed array is freed only after the collection that found it unused.
  for (let pass = 0; pass < 3; pass++) collectGarbage();
  return getHeapStatistics().used_heap_size + process.memoryUsage().arrayBuffers;
}

function report(out: Collection, queueCount: number, { busyShare, hasOnlyDepths }: Load, round: number): void {
  out.add(counting.everyQueue, 1);
  out.add(counting.delay, 5);
  for (const counter of hasOnlyDepths ? [] : ["published", "consumed", "delivered", "redelivered", "polls"]) {
    out.add(counting.zeroIfAbsent, 1, { counter });
  }
  for (let at = 0; at < queueCount; at++) {
    const labelSet = out.labelSet({ vhost: "/", queue: `orders.${at}` });
    const isBusy = (at * busyShare) % 1 < busyShare;
    const hasBacklog = hasOnlyDepths || (isBusy && Math.floor(at * busyShare) % 2 === 0);
    const depth = hasBacklog ? 200 + ((at + (isBusy ? 7 * round : 0)) % 50) : 0;
    const consumed = 1000 + (isBusy ? 100 * round : 0);
    out.add(broker.queueDepth, depth, labelSet);
    out.add(broker.queueReady, depth, labelSet);
    out.add(broker.queueUnacked, 0, labelSet);
    out.add(broker.queueConsumers, 1, labelSet);
    if (hasOnlyDepths) continue;
    out.add(queueCounters.published, consumed + depth, labelSet);
    out.add(queueCounters.consumed, consumed, labelSet);
    out.add(queueCounters.delivered, consumed, labelSet);
  }
}

async function measure(queueCount: number, load: Load, collectGarbage: () => void): Promise<string[]> {
  const clock = fakeClock();
  const identity = { service: "rabbitmq", instance: "bench", attributes: {} };
  const publish = (): Promise<void> => Promise.resolve();
  const resource = new Resource({ identity, labels: {}, hasRole: false, maxSeries: Infinity, clock, publish });
  const [input, output] = [resource.addTable("queues"), resource.addTable("ledger")];
  async function commit(into: SeriesTable, fill: (out: Collection) => void | Promise<void>): Promise<void> {
    const collection = await resource.open(into);
    await fill(collection);
    await resource.transact(() => ({ commit: [{ collection }] }));
    await resource.flush();
  }

  for (let round = 0; round < 3; round++) await commit(input, (out) => report(out, queueCount, load, 0));
  const state = { load: () => undefined, save() {}, lineFile: () => undefined, lost: false };
  const startLedger = (): Ledger => new Ledger({ resource, clock, intervalMs: INTERVAL_MS, state });
  const { signal } = new AbortController();
  // The first ledger claims the working memory that all the ledgers of a gateway share.
  await commit(output, (out) => startLedger().endpoints[0]!.collect(out, signal));
  const ledger = startLedger();
  await eventually(() => {
    collectGarbage();
    assert.equal(previous?.deref(), undefined, "the previous ledger is freed");
  });
  previous = new WeakRef(ledger);
  const bytesBefore = usedBytes(collectGarbage);
  const costs: number[] = [];
  for (let round = 0; round < ROUNDS.warmUp + ROUNDS.measured; round++) {
    clock.advance(INTERVAL_MS);
    await commit(input, (out) => report(out, queueCount, load, round));
    await commit(output, async (out) => {
      const before = process.cpuUsage();
      await ledger.endpoints[0]!.collect(out, signal);
      const { user, system } = process.cpuUsage(before);
      costs.push((user + system) / 1000);
    });
  }
  const bytes = usedBytes(collectGarbage) - bytesBefore;
  ledger.close();
  return [whole(queueCount), load.name, figure(median(costs.slice(ROUNDS.warmUp))), whole(bytes / queueCount)];
}

export async function ledgerBenchmark(): Promise<string> {
  setFlagsFromString("--expose-gc");
  const collectGarbage = runInNewContext("gc") as () => void;
  // The code is compiled in a first run, so that it does not count as the memory of the queues.
  await measure(5000, LOADS[1]!, collectGarbage);
  const rows: string[][] = [];
  for (const queueCount of [20_000, 200_000]) {
    for (const load of LOADS) rows.push(await measure(queueCount, load, collectGarbage));
  }
  return table(["Queues", "Traffic", "The ledger's CPU a round, ms", "Its memory a queue, bytes"], rows);
}
