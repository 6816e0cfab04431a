import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ruleFile } from "../../../src/checks/rule-file.js";
import { parseConfig } from "../../../src/config/load.js";
import { temporaryDirectory } from "../../../tools/rig/basics.js";
import { launch, program } from "../../../tools/rig/programs.js";

/** Writes the rules of a configuration to a file. */
export function rulesOf(t, settings) {
  const { checks, owners } = parseConfig(settings);
  const file = join(temporaryDirectory(t), "rules.yml");
  writeFileSync(file, ruleFile(checks, { owners }));
  return file;
}

/** What a Prometheus would hold that scraped these pages, one at each step. */
export function inputSeries(pages) {
  const scrapes = pages.map(
    (page) =>
      new Map([...page.matchAll(/^(?!#|broker_alert)(.+) (\S+)$/gm)].map(([, series, value]) => [series, value])),
  );
  return [...new Set(scrapes.flatMap((scrape) => [...scrape.keys()]))].map((series) => ({
    series,
    values: scrapes.map((scrape, at) => scrape.get(series) ?? (scrapes[at - 1]?.has(series) ? "stale" : "_")).join(" "),
  }));
}

/** @param story One entry under `tests` of a file for `promtool test rules`. */
export async function assertPromtoolPasses(t, rules, story, more = {}) {
  const file = join(temporaryDirectory(t), "test.json");
  writeFileSync(file, JSON.stringify({ rule_files: [rules], tests: [story], ...more }));
  const promtool = launch(t, program("promtool"), ["test", "rules", file]);
  assert.equal(await promtool.exited, 0, (promtool.output.stdout + promtool.output.stderr).slice(0, 3000));
}
