/** `npm run bench -- [SECTION...] [--write]`. With `--write`, each section replaces its figures in docs/reference/benchmark.md. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { format, resolveConfig } from "prettier";
import { ROOT } from "../tools/rig/basics.js";
import { ablation } from "./ablation.js";
import { backlogBenchmark } from "./backlog.js";
import { brokerCost } from "./broker-cost.js";
import { chart } from "./chart.js";
import { compare, COMPARISONS, comparisonTable } from "./comparisons.js";
import { discoveryBenchmark } from "./discovery.js";
import { features, startUp } from "./features.js";
import { fleetFeatures } from "./fleet-features.js";
import { latency } from "./latency.js";
import { ledgerBenchmark } from "./ledger.js";
import { logsBenchmark } from "./logs.js";
import { notifyBenchmark } from "./notify.js";
import { pageBenchmark } from "./page.js";
import { receiverBenchmark } from "./receiver.js";
import { requestsBenchmark } from "./requests.js";
import { MIB, SEED } from "./rig.js";
import { runtimes } from "./runtimes.js";
import { solaceBenchmark } from "./solace.js";
import { figure, table, whole } from "./table.js";

const PAGE = join(ROOT, "docs/reference/benchmark.md");
const { values: options, positionals } = parseArgs({ options: { write: { type: "boolean" } }, allowPositionals: true });

const SECTIONS: Record<string, () => Promise<string>> = {
  async real() {
    const results = await compare(COMPARISONS.real, true);
    const ratios = results.flatMap(({ name, ours, peer }) =>
      name.includes("against") ? [] : { name, ratio: ours.cpuMs / peer.cpuMs },
    );
    if (options.write) writeFileSync(join(ROOT, "docs/images/cpu.svg"), chart(ratios));
    return comparisonTable(results);
  },
  small: async () => comparisonTable(await compare(COMPARISONS.small)),
  async large() {
    const results = await compare(COMPARISONS.large);
    const { mainThreadMs, cpuMs } = results[0]!.ours;
    return `${comparisonTable(results)}\n\nThe main thread does ${whole((100 * mainThreadMs) / cpuMs)}% of the first row's work.`;
  },
  hard: async () => comparisonTable(await compare(COMPARISONS.hard)),
  async central() {
    const results = await compare(COMPARISONS.central);
    const waited = figure(results[0]!.ours.backlogSeconds, "s");
    return `${comparisonTable(results)}\n\nThe oldest point in the gateway's backlog had waited ${waited} on average.`;
  },
  ablation,
  runtimes,
  latency,
  async features() {
    const { wallMs, cpuMs } = await startUp();
    return `${await features()}\n\nStart-up until \`/readyz\`: ${whole(wallMs)} ms, with ${whole(cpuMs)} ms of CPU.`;
  },
  fleet: fleetFeatures,
  ledger: ledgerBenchmark,
  notify: notifyBenchmark,
  requests: requestsBenchmark,
  page: pageBenchmark,
  receiver: receiverBenchmark,
  discovery: discoveryBenchmark,
  broker: brokerCost,
  async solace() {
    const rows = [];
    for (const [queues, activeShare] of [
      [1000, 0.1],
      [10_000, 0.1],
      [10_000, 1],
    ] as const) {
      const { cpuMs, replyBytes, rssMib, longestPauseMs, startPauseMs } = await solaceBenchmark(queues, activeShare);
      const figures = [replyBytes / 1e6, cpuMs, rssMib, longestPauseMs, startPauseMs].map((value) => figure(value));
      rows.push([whole(queues), whole(queues * activeShare), ...figures]);
    }
    const head = [
      "Queues",
      "Active",
      "Read a round, MB",
      "CPU a round, ms",
      "Peak RSS, MiB",
      "Longest pause, ms",
      "At the start, ms",
    ];
    return table(head, rows);
  },
  async logs() {
    const rows = (await logsBenchmark()).map((row) => [
      row.input,
      whole(row.linesPerCpuSecond),
      figure(row.peakRssBytes / MIB),
      row.overflow,
    ]);
    return table(["Input", "Lines a second of CPU", "Peak RSS, MiB", "Overflow"], rows);
  },
  async backlog() {
    const { roundTripMs, oneRoundOf1200000Series, hourOfASmallBroker, hourOf120000Series } = await backlogBenchmark();
    const drained = {
      "One round of 1,200,000 series": oneRoundOf1200000Series,
      "An hour of 600 series": hourOfASmallBroker,
      "An hour of 120,000 series": hourOf120000Series,
    };
    const rows = Object.entries(drained).map(([name, { mib, seconds, cpuMs }]) => [
      name,
      figure(mib),
      figure(seconds),
      figure(cpuMs),
    ]);
    return table([`Sent at a round trip of ${roundTripMs} ms`, "MiB", "Seconds", "CPU, ms"], rows);
  },
};

async function record(name: string, text: string): Promise<void> {
  const block = new RegExp(`(<!-- ${name} -->).*?(<!-- /${name} -->)`, "s");
  const page = readFileSync(PAGE, "utf8").replace(block, (_, open, close) => `${open}\n\n${text}\n\n${close}`);
  writeFileSync(PAGE, await format(page, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
}

const unknown = positionals.filter((name) => !Object.hasOwn(SECTIONS, name));
if (unknown.length > 0) throw new Error(`no section ${unknown}; there are ${Object.keys(SECTIONS).join(", ")}`);
console.log(`BENCH_SEED=${SEED}`);
for (const name of positionals.length > 0 ? positionals : Object.keys(SECTIONS)) {
  const text = await SECTIONS[name]!();
  console.log(`\n## ${name}\n\n${text}`);
  if (options.write) await record(name, text);
}
