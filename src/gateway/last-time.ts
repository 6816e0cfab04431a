/** Saves the timestamp of a target's last point, which keeps timestamps rising over a restart if the clock stepped back. */
import * as z from "zod";
import type { SavedState } from "../runtime/state/saved-state.js";
import type { Resource } from "../store/resource.js";

const DOCUMENT = "last-time";

export function loadLastTime({ timestamps }: Resource, state: SavedState): void {
  timestamps.lastMs = state.load(DOCUMENT, z.number()) ?? 0;
}

export function saveLastTime({ timestamps }: Resource, state: SavedState): void {
  state.save(DOCUMENT, timestamps.lastMs);
}
