/** Measures what notifying costs: a round's CPU while 5,000 queues start to fire, without and with notifiers and silences. */
import assert from "node:assert/strict";
import { pino } from "pino";
import { parseMatcher } from "../src/alerting/silences/matchers.js";
import { Silences } from "../src/alerting/silences/silences.js";
import { systemClock } from "../src/runtime/clock.js";
import { StateStore } from "../src/runtime/state/saved-state.js";
import { temporaryDirectory } from "../tools/rig/basics.js";
import { scoped } from "./rig.js";
import { startBackend } from "./servers.js";
import { lavinmqScript, steadyState, type Script } from "./steady.js";
import { figure, median, table } from "./table.js";
import { WORDS } from "./workloads.js";

const QUEUES = 5000;
const SILENCES = 1000;
const RUNS = 3;
/** Every queue starts to fire in the third of the measured rounds. */
const PACE = { warm: 8, measured: 30 };
const CHECKS = { QueueDeep: { threshold: 1, for: "10s" } };

/** Half name one queue, four in ten name a prefix, and one in ten has a pattern that must be tried on every alert. */
function matcherAt(index: number, queues: readonly string[]): string {
  const queue = queues[index]!;
  if (index % 10 === 0) return `queue=~.*${queue.slice(-4)}`;
  return index % 2 === 1 ? `queue=${queue}` : `queue=~${queue.slice(0, -8).replaceAll(".", "\\.")}.*`;
}

async function saveSilences(stateDir: string, script: Script): Promise<void> {
  const body = String(Buffer.concat(script.brokers[0]!.rounds[0]!.chunks));
  const queues = [...new Set(Array.from(body.matchAll(/queue="([^"]+)"/g), ([, name]) => name!))];
  const log = pino({ level: "silent" });
  const store = new StateStore(stateDir, log, false);
  const limits = () => ({ max: SILENCES, max_size: 4096 });
  const silences = new Silences({ state: store.folder("silences"), clock: systemClock, log, limits, onChange() {} });
  for (let index = 0; index < SILENCES; index++) {
    const matchers = ["alertname=QueueDeep", matcherAt(index, queues)].map(parseMatcher);
    silences.set({ matchers, endsMs: Date.now() + 3_600_000, createdBy: "bench", comment: "A deploy is under way" });
  }
  await store.close();
}

function cpuMsOf(script: Script, notifies: boolean): Promise<number> {
  return scoped(async (t) => {
    const [hook, state_dir] = [await startBackend(t), temporaryDirectory(t)];
    if (notifies) await saveSilences(state_dir, script);
    const notify = [
      { type: "webhook", url: hook.url },
      { type: "pagerduty", url: hook.url, routing_key: "0123456789abcdef", match: { queue: `${WORDS[0]}.*` } },
    ];
    const { cpuMs } = await steadyState(script, {
      settings: { checks: CHECKS, state_dir, notify: notifies ? notify : [] },
    });
    const counted = hook.requests.map(({ body }) => Number(/"truncatedAlerts":(\d+)/.exec(String(body))?.[1] ?? 0));
    if (notifies)
      assert.ok(Math.abs(Math.max(...counted) - (QUEUES - SILENCES)) < 200, "the unsilenced queues were notified");
    return cpuMs;
  });
}

export async function notifyBenchmark(): Promise<string> {
  const rows = [];
  for (const [name, churn] of [
    ["The same queues fire in every round", 0],
    ["0.2% of the queues are replaced in each round", 0.002],
  ] as const) {
    const script = lavinmqScript({ queues: QUEUES, churn }, PACE);
    const [quiet, notifying] = [[] as number[], [] as number[]];
    for (let run = 0; run < RUNS; run++) {
      quiet.push(await cpuMsOf(script, false));
      notifying.push(await cpuMsOf(script, true));
    }
    const [without, added] = [median(quiet), median(notifying) - median(quiet)];
    rows.push([name, figure(without), figure(without + added), `${figure((100 * added) / without)}%`]);
  }
  return table(["5,000 queues fire at once", "CPU a round, ms", "With 2 notifiers and 1,000 silences", "Added"], rows);
}
