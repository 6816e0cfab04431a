/** Shows where the CPU and memory go, with builds that lack more and more of the gateway, and with a profile. */
import assert from "node:assert/strict";
import { temporaryDirectory, type Scope } from "../tools/rig/basics.js";
import { buildWith, profiled, type Edit } from "./builds.js";
import { MAIN_WORKLOADS, measureAll } from "./comparisons.js";
import { firstCollection } from "./latency.js";
import { STAGES, stageShares } from "./profile.js";
import { scoped, type CpuUse } from "./rig.js";
import { solaceBenchmark } from "./solace.js";
import type { RunOptions } from "./steady.js";
import { cost, table, whole } from "./table.js";

const NO_LEDGER: readonly Edit[] = [
  { file: "src/gateway/target.ts", text: "...sources, ...ledgers,", replacement: "...sources," },
  { file: "src/gateway/target.ts", text: "broker ? [new Ledger(", replacement: "false ? [new Ledger(" },
];
export const NO_LEDGER_OR_ALERTING: readonly Edit[] = [
  ...NO_LEDGER,
  { file: "src/gateway/target.ts", text: ", checks],", replacement: "]," },
  { file: "src/gateway/gateway.ts", text: "this.alerting.take(targets)", replacement: "{}" },
];

interface Column {
  readonly name: string;
  /** The result of each step. A workload that needs an exporter lacks the last one. */
  readonly steps: readonly CpuUse[];
  readonly peer?: CpuUse;
  readonly shares: ReadonlyMap<string, number>;
}

function stepsOf(t: Scope): Record<string, RunOptions> {
  const command = buildWith(t, NO_LEDGER_OR_ALERTING);
  return {
    "The package": {},
    "Without the ledger": { command: buildWith(t, NO_LEDGER) },
    "Also without checks, chart history and changes": { command },
    "Also without an exporter": { command, exporter: false },
  };
}

async function measureMainWorkloads(t: Scope, steps: readonly RunOptions[]): Promise<Column[]> {
  const columns: Column[] = [];
  for (const { name, comparison, sideBySide } of MAIN_WORKLOADS) {
    const directory = temporaryDirectory(t);
    const runs: RunOptions[] = [{ peer: "vmagent" }, { command: profiled(t, directory) }, ...steps];
    const [peer, withProfiler, ...measured] = await measureAll(comparison, runs, sideBySide);
    const [shipped, , withoutChecks] = measured;
    assert.ok(withoutChecks!.points < shipped!.points, "the edited build exports no results of checks");
    columns.push({ name, steps: measured, peer, shares: stageShares(directory, withProfiler!.period) });
  }
  return columns;
}

async function measureSolace(t: Scope, steps: readonly RunOptions[]): Promise<Column> {
  const measure = (command?: string): Promise<CpuUse> => solaceBenchmark(10_000, 0.1, command);
  const measured: CpuUse[] = [];
  for (const { command, exporter } of steps) if (exporter !== false) measured.push(await measure(command));
  const directory = temporaryDirectory(t);
  const { period } = await measure(profiled(t, directory));
  return { name: "Solace", steps: measured, shares: stageShares(directory, period) };
}

async function measureFirstCollection(t: Scope, steps: readonly RunOptions[]): Promise<Column> {
  const measured: CpuUse[] = [];
  for (const step of steps) measured.push(await firstCollection(step));
  const directory = temporaryDirectory(t);
  const { period } = await firstCollection({ command: profiled(t, directory) }, 1);
  return { name: "The first 120,000", steps: measured, shares: stageShares(directory, period) };
}

/** The profiler does not sample V8's own threads, so their share is taken from the run of the package without it. */
function profileTable(columns: readonly Column[]): string {
  const v8Share = ({ steps: [shipped] }: Column): number => shipped!.v8ThreadsMs / shipped!.cpuMs;
  const row = (name: string, shareOf: (column: Column) => number): string[] => [
    name,
    ...columns.map((column) => whole(100 * shareOf(column))),
  ];
  return table(
    ["Share of the CPU, %", ...columns.map(({ name }) => name)],
    [
      ...STAGES.map((stage) => row(stage, (column) => column.shares.get(stage)! * (1 - v8Share(column)))),
      row("V8's compiler and collector threads", v8Share),
    ],
  );
}

export function ablation(): Promise<string> {
  return scoped(async (t) => {
    const steps = stepsOf(t);
    const options = Object.values(steps);
    const columns = [
      ...(await measureMainWorkloads(t, options)),
      await measureSolace(t, options),
      await measureFirstCollection(t, options),
    ];
    const cell = (use?: CpuUse): string => (use ? cost(use) : "not measured");
    const costs = table(
      ["CPU a round, ms (peak RSS, MiB)", ...columns.map(({ name }) => name)],
      [
        ...Object.keys(steps).map((name, index) => [name, ...columns.map((column) => cell(column.steps[index]))]),
        ["vmagent", ...columns.map(({ peer }) => cell(peer))],
      ],
    );
    return `${costs}\n\n${profileTable(columns)}`;
  });
}
