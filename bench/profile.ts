/** Divides the samples of V8's CPU profiles among the stages of a round. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import type { Profiler } from "node:inspector";
import { SourceMap, type SourceMapPayload } from "node:module";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Period } from "./rig.js";

/**
 * A sample belongs to the first stage that matches the innermost function on its stack that any stage matches. Shared
 * code, such as src/store and src/bytes, therefore counts towards its caller.
 */
const STAGE_FILES = {
  HTTP: /\/undici\/|\/runtime\/http\/|^node:(net|internal\/stream)/,
  "Parsing the text": /\/(formats|sources)\/prometheus\/|\/solace\/(xml\/|semp\/parsed-page)/,
  "The rest of the sources": /\/src\/(sources|process)\//,
  "The ledger": /\/src\/ledger\//,
  "Chart history and changes": /\/src\/alerting\/(incidents|changes|watched-target)/,
  "Checks and alerts": /\/src\/(checks|alerting)\//,
  "Backlog and saved state": /\/exporters\/backlog\/|\/runtime\/state\//,
  "Encoding and sending": /\/src\/(formats|exporters)\//,
  gzip: /^node:zlib/,
  "Messages between threads": /piscina|\/runtime\/pool/,
  "Garbage collection": /^\(garbage collector\)/,
};
const OTHER = "Scheduling, the store and the rest";
export const STAGES = [...Object.keys(STAGE_FILES), OTHER];

/** The profiler also samples a thread that sleeps. An idle worker sleeps in piscina's `atomicsWaitLoop`. */
const SLEEPING = new Set(["(idle)", "atomicsWaitLoop"]);

const sourceMaps = new Map<string, SourceMap | undefined>();

/** The source file of a function, or the name of something that has none, such as "(garbage collector)". */
function fileOf({ callFrame: { url, functionName, lineNumber, columnNumber } }: Profiler.ProfileNode): string {
  if (!url.startsWith("file:") || url.includes("/node_modules/")) return url || functionName;
  if (!sourceMaps.has(url)) {
    const path = `${fileURLToPath(url)}.map`;
    const payload = existsSync(path) ? (JSON.parse(readFileSync(path, "utf8")) as SourceMapPayload) : undefined;
    sourceMaps.set(url, payload && new SourceMap(payload));
  }
  const entry = sourceMaps.get(url)?.findEntry(lineNumber, columnNumber);
  return entry && "originalSource" in entry ? entry.originalSource : url;
}

/** The stage of each stack in a profile, by the id of its innermost node. A sleeping thread's stack has no stage. */
function stagesOf({ nodes }: Profiler.Profile): Map<number, string> {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const stages = new Map<number, string>();
  const visit = (node: Profiler.ProfileNode, callers: string): void => {
    const file = fileOf(node);
    const stage = Object.entries(STAGE_FILES).find(([, files]) => files.test(file))?.[0] ?? callers;
    if (!SLEEPING.has(node.callFrame.functionName)) stages.set(node.id, stage);
    for (const child of node.children ?? []) visit(byId.get(child)!, stage);
  };
  visit(nodes[0]!, OTHER);
  return stages;
}

/** Each stage's share of the samples that all the profiles in `directory` took during `period`. */
export function stageShares(directory: string, { fromUs, toUs }: Period): Map<string, number> {
  const counts = new Map(STAGES.map((stage) => [stage, 0]));
  for (const name of readdirSync(directory)) {
    const profile = JSON.parse(readFileSync(join(directory, name), "utf8")) as Required<Profiler.Profile>;
    const stages = stagesOf(profile);
    let timeUs = profile.startTime;
    profile.samples.forEach((id, index) => {
      timeUs += profile.timeDeltas[index]!;
      const stage = stages.get(id);
      if (stage && timeUs >= fromUs && timeUs < toUs) counts.set(stage, counts.get(stage)! + 1);
    });
  }
  const total = [...counts.values()].reduce((sum, count) => sum + count, 0);
  return new Map([...counts].map(([stage, count]) => [stage, count / total]));
}
