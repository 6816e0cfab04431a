/** Compares the package on several builds of Node.js. `BENCH_NODES` lists their unpacked folders, separated by colons. */
import { once } from "node:events";
import { delimiter, join } from "node:path";
import { run } from "../tools/package/run.js";
import type { Scope } from "../tools/rig/basics.js";
import { launch } from "../tools/rig/programs.js";
import { buildWith } from "./builds.js";
import { MAIN_WORKLOADS, measureAll } from "./comparisons.js";
import { PACKAGE, peakRssMib, scoped } from "./rig.js";
import { cost, figure, table } from "./table.js";

const VERSION = "process.versions.node + (process.config.variables.node_shared_zlib ? ', with a shared zlib' : '')";

async function emptyScriptMib(t: Scope, node: string): Promise<number> {
  const child = launch(t, node, ["-e", "console.log(); setInterval(() => {}, 1000)"]);
  await once(child.stdout!, "data");
  return peakRssMib(child);
}

export function runtimes(): Promise<string> {
  return scoped(async (t) => {
    const folders = [join(PACKAGE, "node"), ...(process.env.BENCH_NODES?.split(delimiter) ?? [])];
    const runs = folders.map((folder) => ({ command: buildWith(t, [], folder) }));
    const rows: string[][] = [];
    for (const node of folders.map((folder) => join(folder, "bin/node")))
      rows.push([`Node.js ${run(node, "-p", VERSION).trim()}`, `(${figure(await emptyScriptMib(t, node))})`]);
    const workloads = MAIN_WORKLOADS.filter(({ sideBySide }) => sideBySide);
    for (const { comparison } of workloads)
      (await measureAll(comparison, runs, true)).forEach((measured, index) => rows[index]!.push(cost(measured)));
    return table(["CPU a round, ms (peak RSS, MiB)", "An empty script", ...workloads.map(({ name }) => name)], rows);
  });
}
