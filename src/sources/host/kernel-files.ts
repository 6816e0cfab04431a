import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { errorCode, GatewayError } from "../../model/errors.js";
import type { SourceContext } from "../source.js";

/** Where the host's root is mounted. */
export function hostRoot({ settings }: SourceContext): string {
  return settings.host ? settings.host.root : "/";
}

/** Reads a file of /proc or /sys. Those never wait for a device, so a blocking read is both safe and cheapest. */
export function readKernelFile(root: string, path: string): string {
  try {
    return readFileSync(`${root}/${path}`, "utf8");
  } catch (cause) {
    throw unreadable(root, path, `cannot be read (${errorCode(cause)})`);
  }
}

const failed = new Set<string>();

/** For a file that some kernels and containers lack. */
export function readOptionalKernelFile(root: string, path: string): string | undefined {
  const file = `${root}/${path}`;
  // An exception costs as much as several reads, so a file that has failed is first looked for.
  if (failed.has(file) && !existsSync(file)) return undefined;
  try {
    return readFileSync(file, "utf8");
  } catch {
    failed.add(file);
    return undefined;
  }
}

/** The positive number that an optional file starts with. */
export function readKernelNumber(root: string, path: string): number | undefined {
  const value = Number.parseFloat(readOptionalKernelFile(root, path) ?? "");
  return value > 0 ? value : undefined;
}

export function readMaxMapCount(root: string): number | undefined {
  return readKernelNumber(root, "proc/sys/vm/max_map_count");
}

export function unreadable(root: string, path: string, fault: string): GatewayError {
  return new GatewayError("HOST_UNREADABLE", {
    message: `${join(root, path)} ${fault}`,
    hint: "set host.root to where the host's root is mounted, with its /proc; where there is none, set `host: false`",
  });
}
