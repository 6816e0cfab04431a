/** Marks as stale the series of targets that left the configuration, or discovery, while the gateway was not running. */
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { toProblem } from "../model/errors.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import { sourceFolder, SOURCES_FOLDER } from "../sources/source.js";
import { Resource } from "../store/resource.js";
import { Inventory, savedResource } from "./inventory.js";
import { loadLastTime, saveLastTime } from "./last-time.js";
import type { Services, Target } from "./target.js";

/** Ends the saved series of every target but those in `running`. Logs errors instead of rejecting. */
export async function endRemovedTargets(running: readonly Target[], services: Services): Promise<void> {
  const kept = new Set(running.map(({ runner }) => sourceFolder(runner.resource.key)));
  const names = await readdir(join(services.stateDir, SOURCES_FOLDER)).catch(() => []);
  for (const folder of names.map((name) => `${SOURCES_FOLDER}/${name}`)) {
    if (kept.has(folder)) continue;
    try {
      await endSavedSeries(services.state.folder(folder), services);
    } catch (error) {
      const { code, message, hint } = toProblem(error);
      services.log.warn({ code, hint }, `the series that ${folder} lists could not be marked as stale: ${message}`);
    }
  }
}

async function endSavedSeries(state: SavedState, { clock, publish, log }: Services): Promise<void> {
  const saved = await savedResource(state);
  if (!saved) return;
  const resource = new Resource({ ...saved, hasRole: false, maxSeries: Infinity, clock, publish });
  resource.reportedAttributes = saved.reportedAttributes;
  loadLastTime(resource, state);
  const inventory = new Inventory(resource, state);
  await inventory.endEarlier();
  saveLastTime(resource, state);
  inventory.clear();
  log.info({ source: resource.key }, `${resource.key} is no longer collected, so its series were marked as stale`);
}
