import { pipeline } from "node:stream/promises";
import { loadConfig } from "../config/load.js";
import { USUAL_URL } from "../gateway/local-broker.js";
import { useStableHostName } from "../runtime/host-name.js";
import { examine } from "./doctor/examine.js";
import { renderScreen } from "./doctor/screen.js";
import { jsonText } from "./json.js";
import type { CommandOptions } from "./setup.js";

const EXIT_STATUS = { healthy: 0, warning: 1, critical: 2 };
const WIDTH = { min: 60, max: 120 };

/** Prints what is wrong and what to do. Returns 0 if healthy, 1 for warnings and 2 if something is critical. */
export async function doctor({ config: file, json }: CommandOptions & { json?: boolean }): Promise<number> {
  const config = loadConfig(file);
  useStableHostName(config, false);
  const report = await examine(config, { discoverAt: file === undefined ? USUAL_URL : undefined });
  const width = Math.min(WIDTH.max, Math.max(WIDTH.min, process.stdout.columns || WIDTH.max));
  const text = json ? jsonText(report) : renderScreen(report, width);
  await pipeline([text], process.stdout, { end: false });
  return EXIT_STATUS[report.status];
}
