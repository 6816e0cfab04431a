import { existsSync, readFileSync } from "node:fs";
import { uptime } from "node:os";

export interface Clock {
  /** Milliseconds since the epoch. May step either way. */
  now(): number;
  /** Milliseconds since some fixed moment. Never steps. */
  monotonic(): number;
  /** The host's present run. Its uptime never steps either, and goes on through a restart of the gateway. */
  boot(): { id: string; uptimeMs: number };
}

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  boot: () => ({ id: bootId(), uptimeMs: Math.round(uptime() * 1000) }),
};

/** Empty where the system does not tell. */
export function bootId(): string {
  const path = "/proc/sys/kernel/random/boot_id";
  return existsSync(path) ? readFileSync(path, "utf8").trim() : "";
}
