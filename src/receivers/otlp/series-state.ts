/**
 * The memory limit, expiry and series keys shared by two parts of the receiver: the running totals of delta series, and
 * the sums of series that relabel rules make identical.
 */
import { hash } from "node:crypto";
import type { Labels } from "../../model/metric.js";

/** Prometheus's default lookback. A series without a point for this long is no longer part of a query's result. */
export const LOOKBACK_MS = 300_000;

/** A series is forgotten after this long without a point. When the memory is used up, the shorter time applies. */
const SILENT_MS = { usually: 3_600_000, whenFull: 600_000 };
const CLEANUP_EVERY_MS = { usually: 600_000, whenFull: 60_000 };

/** The receiver's `max_state_size`, and how much of it is in use. Sizes are estimates of the heap that is taken. */
export class StateBudget {
  maxBytes = 0;
  #usedBytes = 0;

  get isFull(): boolean {
    return this.#usedBytes >= this.maxBytes;
  }

  /** A negative amount frees memory. */
  add(bytes: number): void {
    this.#usedBytes += bytes;
  }
}

/** Decides when the receiver forgets the running totals of series that no longer get points. */
export class CleanupSchedule {
  constructor(
    private readonly budget: StateBudget,
    private lastMs: number,
  ) {}

  /** If a cleanup is due, the time before which a series must have been last seen in order to be forgotten. */
  due(nowMs: number): number | undefined {
    const pace = this.budget.isFull ? "whenFull" : "usually";
    if (Math.abs(nowMs - this.lastMs) < CLEANUP_EVERY_MS[pace]) return undefined;
    this.lastMs = nowMs;
    return nowMs - SILENT_MS[pace];
  }
}

/** A short key for a series. It is saved, so it must stay the same from one release to the next. */
export function digest(data: string | Uint8Array): string {
  // Encoding only the needed bytes gives a string of its own. A slice would keep the longer string alive.
  return hash("sha256", data, "buffer").toString("base64url", 0, 15);
}

/** Sorts labels by name, so that equal label sets compare equal. Empty labels are left out, as in Prometheus. */
export function sortedLabels(labels: Labels): [string, string][] {
  return Object.entries(labels)
    .filter(([, value]) => value !== "")
    .sort(([a], [b]) => (a < b ? -1 : 1));
}
