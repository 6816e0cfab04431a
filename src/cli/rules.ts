import { pipeline } from "node:stream/promises";
import { ruleFile } from "../checks/rule-file.js";
import { loadConfig } from "../config/load.js";
import type { Config } from "../config/schema.js";
import type { CommandOptions } from "./setup.js";

/** Prints the checks as a Prometheus rule file, with the thresholds of the configuration. */
export async function rules({ config: file }: CommandOptions): Promise<number> {
  const config = loadConfig(file);
  const { checks, custom_checks: custom, owners, labels, naming } = config;
  if (naming === "native") {
    console.error("These rules read the normalized names, which `naming: native` leaves out: set `naming: both`.");
  }
  await pipeline([ruleFile(checks, { custom, owners, labels, quietMs: quietMsOf(config) })], process.stdout, {
    end: false,
  });
  return 0;
}

/** How long a healthy node may send nothing: four of its intervals, plus the time that `idle_interval` holds series back. */
function quietMsOf({ interval, brokers, exporters }: Config): number {
  const idle = exporters.map((each) => ("idle_interval" in each ? Number(each.idle_interval ?? 0) : 0));
  return 4 * Math.max(interval, ...brokers.map((each) => each.interval ?? 0)) + Math.max(0, ...idle);
}
