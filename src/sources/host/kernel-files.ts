import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { errorCode, GatewayError } from "../../model/errors.js";
import type { SourceContext } from "../source.js";

/** The directory at which the host's root file system is mounted: `/`, unless `host.root` is set for a container. */
export function hostRoot({ settings }: SourceContext): string {
  return settings.host ? settings.host.root : "/";
}

/** Reads a file under /proc or /sys. Such a read never waits for a device, so the cheaper synchronous call is safe. */
export function readKernelFile(root: string, path: string): string {
  try {
    return readFileSync(`${root}/${path}`, "utf8");
  } catch (cause) {
    throw unreadable(root, path, `cannot be read (${errorCode(cause)})`);
  }
}

const failed = new Set<string>();

/** Reads a file that some kernels and containers lack. Returns `undefined` if it cannot be read. */
export function readOptionalKernelFile(root: string, path: string): string | undefined {
  const file = `${root}/${path}`;
  // An exception costs as much as several reads, so after one failure the file's existence is checked first.
  if (failed.has(file) && !existsSync(file)) return undefined;
  try {
    return readFileSync(file, "utf8");
  } catch {
    failed.add(file);
    return undefined;
  }
}

/** The number at the start of an optional file, if that number is positive. */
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
