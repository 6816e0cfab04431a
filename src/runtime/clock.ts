import { existsSync, readFileSync } from "node:fs";
import { uptime } from "node:os";

export interface Clock {
  /** Milliseconds since the epoch. The value jumps forward or back when the system's time is set. */
  now(): number;
  /** Milliseconds since an arbitrary moment. Setting the system's time does not affect it. */
  monotonic(): number;
  /**
   * The id of the host's current boot, and its uptime. Unlike `monotonic`, the uptime can be compared across a restart
   * of the gateway.
   */
  boot(): { id: string; uptimeMs: number };
}

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  boot: () => ({ id: bootId(), uptimeMs: Math.round(uptime() * 1000) }),
};

/** The kernel's id for the current boot, or an empty string on a system that has none. */
export function bootId(): string {
  const path = "/proc/sys/kernel/random/boot_id";
  return existsSync(path) ? readFileSync(path, "utf8").trim() : "";
}
