/**
 * Saves the file numbers of the notification logs, which record what each notifier has sent. This is a separate module
 * so that a gateway without notifiers can check for leftover logs without loading the notification code.
 */
import * as z from "zod";
import type { SavedState } from "../../runtime/state/saved-state.js";

const DOCUMENT = "logs.v2";

export function loadLogNumbers(state: SavedState): number[] {
  return state.load(DOCUMENT, z.array(z.number())) ?? [];
}

export function saveLogNumbers(state: SavedState, numbers: readonly number[]): void {
  state.save(DOCUMENT, numbers);
}
