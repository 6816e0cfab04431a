/** The list of notification logs. It is apart from the logs so that a gateway without notifiers can read it cheaply. */
import * as z from "zod";
import type { SavedState } from "../../runtime/state/saved-state.js";

const DOCUMENT = "logs.v2";

export function loadLogNumbers(state: SavedState): number[] {
  return state.load(DOCUMENT, z.array(z.number())) ?? [];
}

export function saveLogNumbers(state: SavedState, numbers: readonly number[]): void {
  state.save(DOCUMENT, numbers);
}
