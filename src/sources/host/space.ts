import fs from "node:fs/promises";
import { blockBytes } from "../../runtime/state/block-size.js";

export interface Space {
  readonly sizeBytes: number;
  readonly usedBytes: number;
  /** The bytes that a user other than root can still write. */
  readonly freeBytes: number;
  /** Whether it is a network or FUSE file system, on which calls can hang. */
  readonly isRemote: boolean;
}

/** The types that `statfs` gives for NFS, SMB, SMB2, CIFS, FUSE, 9P, Ceph and Lustre. */
const REMOTE_TYPES = new Set([0x6969, 0x517b, 0xfe534d42, 0xff534d42, 0x65735546, 0x01021997, 0x00c36400, 0x0bd00bd0]);

export async function spaceAt(path: string): Promise<Space> {
  const stats = await fs.statfs(path);
  const { blocks, bfree, bavail, type } = stats;
  const unit = blockBytes(path, stats);
  return {
    sizeBytes: blocks * unit,
    usedBytes: (blocks - bfree) * unit,
    freeBytes: bavail * unit,
    isRemote: REMOTE_TYPES.has(type >>> 0),
  };
}

/** The `major:minor` of the device that holds `path`. */
export async function deviceAt(path: string): Promise<string> {
  return deviceNumber((await fs.stat(path, { bigint: true })).dev);
}

export function deviceNumber(dev: bigint): string {
  return `${(dev >> 8n) & 0xfffn}:${(dev & 0xffn) | ((dev >> 12n) & 0xffffff00n)}`;
}
