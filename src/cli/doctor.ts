import { pipeline } from "node:stream/promises";
import { loadConfig } from "../config/load.js";
import { USUAL_URL } from "../gateway/local-broker.js";
import { printable } from "../model/peer-text.js";
import { examine } from "./doctor/examine.js";
import { renderScreen } from "./doctor/screen.js";
import type { CommandOptions } from "./setup.js";

const EXIT_STATUS = { healthy: 0, warning: 1, critical: 2 };
const WIDTH = { least: 60, most: 120 };

/** Says what is wrong and what to do. Returns 0 if all is well, 1 for warnings and 2 if something is critical. */
export async function doctor({ config: file, json }: CommandOptions & { json?: boolean }): Promise<number> {
  const report = await examine(loadConfig(file), { discoverAt: file === undefined ? USUAL_URL : undefined });
  const width = Math.min(WIDTH.most, Math.max(WIDTH.least, process.stdout.columns || WIDTH.most));
  const text = json
    ? `${JSON.stringify(report, (_, value: unknown) => (typeof value === "string" ? printable(value) : value), 2)}\n`
    : renderScreen(report, width);
  await pipeline([text], process.stdout, { end: false });
  return EXIT_STATUS[report.status];
}
