import { execFileSync } from "node:child_process";
import { GatewayError } from "../../model/errors.js";

const PAGE_BYTES = 4096;
const FUSE = 0x65735546;
const TIMEOUT_MS = 2000;
const known = new Map<string, number>();

/**
 * The size in bytes of the blocks that `statfs` counts for `path`. That is the fragment size (`f_frsize`), which
 * Node.js does not expose. `bsize` is the preferred transfer size, which is usually the same but is 256 times larger on
 * virtiofs. So when `bsize` is large, this function runs the `stat` command to get the fragment size.
 */
export function blockBytes(path: string, { bsize, type }: { bsize: number; type?: number }): number {
  if (bsize <= PAGE_BYTES) return bsize;
  const key = `${type} ${bsize} ${path}`;
  if (!known.has(key)) known.set(key, fragmentBytes(path, type) || bsize);
  return known.get(key)!;
}

function fragmentBytes(path: string, type: number | undefined): number | undefined {
  try {
    const options = { timeout: TIMEOUT_MS, killSignal: "SIGKILL", stdio: "pipe", encoding: "utf8" } as const;
    return Number(execFileSync("stat", ["-f", "-c", "%S", "--", path], options));
  } catch (cause) {
    // The fragment size differs from `bsize` only on FUSE, which virtiofs is built on, so on any other file system
    // `bsize` can be used.
    if (type !== FUSE) return undefined;
    throw new GatewayError("MOUNT_UNREADABLE", {
      message: `the file system at ${path} cannot be measured, since \`stat -f\` did not give its block size`,
      hint: "install coreutils or BusyBox beside the gateway",
      cause,
    });
  }
}
