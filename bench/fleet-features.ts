/** Measures the features whose cost depends on the number of brokers. */
import assert from "node:assert/strict";
import { fleet, measureAll, TEN_RULES } from "./comparisons.js";
import { scoped } from "./rig.js";
import { startBackend } from "./servers.js";
import type { RunOptions } from "./steady.js";
import { figure, table } from "./table.js";
import { TEAMS, WORDS } from "./workloads.js";

const CUSTOM_CHECKS = WORDS.map((word) => ({
  alert: `TooManyConsumers_${word}`,
  metric: "broker_queue_consumers",
  match: { queue: `${word}.*` },
  above: 20,
}));
/** Depths are spread evenly up to 5,000, so a tenth of the queues are above this, and the busy ones keep crossing it. */
const CROSSED_DEPTH = 4500;

export function fleetFeatures(): Promise<string> {
  return scoped(async (t) => {
    const hook = await startBackend(t);
    const runs: Record<string, RunOptions> = {
      "Default settings": {},
      "Remote write": { exporter: { type: "prometheus_remote_write" } },
      "`owners`, ten teams": { settings: { owners: TEAMS } },
      "Ten `relabel` rules": { settings: { relabel: TEN_RULES } },
      "Ten `custom_checks`": { settings: { custom_checks: CUSTOM_CHECKS } },
      "2,000 alerts, of which 600 end and 600 start in each round, and a webhook": {
        settings: {
          checks: { QueueDeep: { threshold: CROSSED_DEPTH, for: "0s" } },
          notify: [{ type: "webhook", url: hook.url }],
        },
      },
    };
    const measured = await measureAll(fleet({ interval: "15s", warm: 4, measured: 4 }), Object.values(runs), true);
    assert.ok(hook.requests.length >= 200, "each broker's alerts were notified");
    return table(
      ["200 brokers of 100 queues", "CPU a round, ms", "Peak RSS, MiB"],
      Object.keys(runs).map((name, index) => [name, figure(measured[index]!.cpuMs), figure(measured[index]!.rssMib)]),
    );
  });
}
