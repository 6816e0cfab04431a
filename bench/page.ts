/** Measures the CPU that the status page's requests cost a gateway that watches 200,000 queues. */
import assert from "node:assert/strict";
import type { QueuePage } from "../src/server/page-api/queue-detail.js";
import type { QueueList } from "../src/server/page-api/queue-list.js";
import { cpuMs, scoped, SEED, sourceConfig, startGateway, untilIdle } from "./rig.js";
import { startBroker } from "./servers.js";
import { figure, median, table } from "./table.js";
import { lavinmqWorkload, WORDS } from "./workloads.js";

const QUEUES = 200_000;
const REPEATS = 7;

export function pageBenchmark(): Promise<string> {
  return scoped(async (t) => {
    const workload = lavinmqWorkload({ queues: QUEUES, seed: SEED });
    const url = await startBroker(t, workload, [workload.next()]);
    const owners = WORDS.slice(0, 5).map((word) => ({ team: word, queues: [`${word}*`] }));
    const gateway = await startGateway(t, {
      interval: "1h",
      owners,
      ...sourceConfig(workload, [url], { timeout: "2m" }),
    });
    await gateway.settled();

    const rows: string[][] = [];
    async function measure<Reply>(name: string, path: string, query: Record<string, string> = {}): Promise<Reply> {
      const costs: number[] = [];
      let reply!: Reply;
      await untilIdle(gateway);
      while (costs.length <= REPEATS) {
        const before = cpuMs(gateway.child);
        const response = await fetch(`${gateway.url}/api/page/${path}?${String(new URLSearchParams(query))}`);
        assert.equal(response.status, 200);
        reply = (await response.json()) as Reply;
        costs.push(cpuMs(gateway.child) - before);
      }
      rows.push([name, figure(costs[0]!), figure(median(costs.slice(1)))]);
      return reply;
    }

    await measure("The overview's status", "status");
    const found = await measure<QueueList>("A search, which first indexes the names", "queues", { search: WORDS[1]! });
    assert.equal(found.total, QUEUES);
    const { vhost, name } = found.queues.at(-1)!;
    const exact = await measure<QueueList>("A search for one exact name", "queues", { search: `${vhost}/${name}` });
    assert.equal(exact.queues[0]!.name, name);
    const { next } = await measure<QueueList>("All queues by depth", "queues");
    await measure("The second page", "queues", { after: next! });
    await measure("All queues by waiting time", "queues", { sort: "wait" });
    await measure("All queues by name", "queues", { sort: "name" });
    await measure("Queues without consumers", "queues", { state: "unconsumed" });
    const owned = await measure<QueueList>("The queues of one team of five", "queues", { team: WORDS[4]! });
    assert.ok(owned.matching > 0 && owned.matching < QUEUES);
    const page = await measure<QueuePage>("A queue's page", "queue", { vhost, name });
    assert.equal(page.found.length, 1);
    return table(["Request, with 200,000 queues", "CPU of the first, ms", "CPU of a later one, ms"], rows);
  });
}
