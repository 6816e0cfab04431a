/** Writes every committed file that is made from the code's tables. Tests fail where one is out of date. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ruleFile } from "../src/checks/rule-file.js";
import { dashboard } from "./dashboard/grafana.js";
import { checksReference } from "./reference/checks.js";
import { configurationReference, jsonSchema } from "./reference/configuration.js";
import { eventsReference } from "./reference/events.js";
import { metricsReference } from "./reference/metrics.js";
import { ROOT } from "./rig/basics.js";

const json = (value: unknown): string => `${JSON.stringify(value, undefined, 2)}\n`;

const files = {
  "config/brokerscope.schema.json": json(jsonSchema()),
  "config/grafana/brokerscope.json": json(dashboard()),
  "config/rules.yml": ruleFile({}),
  "docs/reference/checks.md": checksReference(),
  "docs/reference/configuration.md": configurationReference(),
  "docs/reference/events.md": eventsReference(),
  "docs/reference/metrics.md": metricsReference(),
};

for (const [path, text] of Object.entries(files)) writeFileSync(join(ROOT, path), text);
