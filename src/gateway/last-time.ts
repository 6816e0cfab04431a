import * as z from "zod";
import type { Clock } from "../runtime/clock.js";
import type { Problem } from "../model/errors.js";
import { formatDuration } from "../model/format.js";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { Resource } from "../store/resource.js";

const DOCUMENT = "last-time";
const NOTICEABLE_LEAD_MS = 2000;

/** Keeps a resource's times rising through a reload or restart, even if the clock has stepped back. */
export function restoreLastTime(resource: Resource, state: SavedState): void {
  resource.timestamps.lastMs = state.load(DOCUMENT, z.number()) ?? 0;
}

export function saveLastTime(resource: Resource, state: SavedState): void {
  state.save(DOCUMENT, resource.timestamps.lastMs);
}

export function clockWarning(resource: Resource, clock: Clock): Problem | undefined {
  const leadMs = resource.timestamps.lastMs - clock.now();
  if (leadMs < NOTICEABLE_LEAD_MS) return undefined;
  return {
    code: "CLOCK_STEPPED_BACK",
    message: `the clock is ${formatDuration(leadMs)} behind points already sent, so new ones are stamped 1 ms apart until it catches up`,
    hint: "check the host's time synchronization",
  };
}
