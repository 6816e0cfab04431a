import fs from "node:fs/promises";
import { GatewayError } from "../../model/errors.js";
import { formatDuration } from "../../model/format.js";

export interface Space {
  /** The device's `major:minor`. */
  readonly number: string;
  readonly sizeBytes: number;
  readonly usedBytes: number;
  /** What a process other than root can still write. */
  readonly freeBytes: number;
}

const PATIENCE_MS = 2000;
/** Paths with a call that is past its deadline. Shared, since the threads that they hold are the whole process's. */
const hung = new Set<string>();

export function hungCalls(): number {
  return hung.size;
}

/**
 * Runs file system calls that a dead mount would block for ever. They cannot be cancelled, and each holds one of
 * libuv's four threads, so `path` is not tried again until they have returned.
 */
export async function unlessHung<T>(path: string, calls: () => Promise<T>): Promise<T> {
  if (hung.has(path)) throw mountHung(path);
  const result = calls();
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      hung.add(path);
      const release = (): boolean => hung.delete(path);
      result.then(release, release);
      reject(mountHung(path));
    }, PATIENCE_MS);
  });
  try {
    return await Promise.race([result, deadline]);
  } finally {
    clearTimeout(timer);
  }
}

export async function spaceAt(path: string): Promise<Space> {
  const { dev } = await fs.stat(path, { bigint: true });
  const { blocks, bfree, bavail, bsize } = await fs.statfs(path);
  return {
    number: deviceNumber(dev),
    sizeBytes: blocks * bsize,
    usedBytes: (blocks - bfree) * bsize,
    freeBytes: bavail * bsize,
  };
}

export function deviceNumber(dev: bigint): string {
  return `${(dev >> 8n) & 0xfffn}:${(dev & 0xffn) | ((dev >> 12n) & 0xffffff00n)}`;
}

function mountHung(path: string): GatewayError {
  return new GatewayError("MOUNT_HUNG", {
    message: `the file system under ${path} has not answered for ${formatDuration(PATIENCE_MS)} or more`,
    hint: "check the device or server behind it; it is read again as soon as it answers",
  });
}
