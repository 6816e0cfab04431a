import fs from "node:fs/promises";
import { errorCode, GatewayError, toProblem } from "../../model/errors.js";
import { host } from "../../catalog/host.js";
import type { Collection } from "../../store/collection.js";
import { hungCalls, unlessHung } from "./hung-mounts.js";
import { knownLabels } from "./known-labels.js";
import { parseMounts, readMountTable, type Mount } from "./mounts.js";
import { deviceAt, spaceAt, type Space } from "./space.js";

/** Read-only image file systems, which are always full and so are not reported. */
const IMAGE_TYPES = new Set(["squashfs", "erofs", "iso9660", "udf"]);
/**
 * No more file systems are measured once this many calls hang on dead mounts. Each hung call holds one of libuv's four
 * threads, and compression and the exporters' disk queues need the other threads.
 */
const MAX_HUNG_CALLS = 2;

/** Reports the space on the host's local file systems. */
export class Filesystems {
  #table = "";
  /** One list of mounts for each file system. Metrics are reported only for the first mount in each list. */
  #mounts: Mount[][] = [];
  /** The mounts whose device number has been checked against the mount table. */
  readonly #verified = new WeakSet<Mount>();

  constructor(private readonly root: string) {}

  async report(out: Collection): Promise<void> {
    const table = readMountTable(this.root);
    if (table !== this.#table)
      this.#mounts = byFileSystem(parseMounts((this.#table = table), this.root).filter(isLocal));

    for (const mounts of this.#mounts) {
      const mount = mounts[0];
      if (!mount) continue;
      if (hungCalls() >= MAX_HUNG_CALLS) {
        out.warn({
          code: "MOUNT_HUNG",
          message: `${hungCalls()} file systems do not answer, so no file system is measured until one of them answers`,
          hint: "check the devices behind them",
        });
        return;
      }
      try {
        const space = await unlessHung(mount.path, () => this.#measure(mounts));
        if (space) reportSpace(out, mounts[0]!, space);
      } catch (error) {
        const code = errorCode(error);
        if (error instanceof GatewayError) out.warn(toProblem(error));
        // EACCES is another user's private mount, and ENOENT one that was just unmounted. Neither needs a warning.
        else if (code !== "EACCES" && code !== "ENOENT") {
          out.warn({
            code: "MOUNT_UNREADABLE",
            message: `the file system at ${mount.point} cannot be measured (${code})`,
            hint: "look for errors of its device in the kernel's log",
          });
        }
        // The other file systems would wait for the same threads.
        if (code === "THREADS_BUSY") return;
      }
    }
  }

  /**
   * Measures a file system's space through the first of its mounts. Bind mounts of single files are removed from the
   * front of the list first.
   */
  async #measure(mounts: Mount[]): Promise<Space | undefined> {
    const mount = mounts[0];
    if (!mount) return undefined;
    // Container engines bind single files such as /etc/hosts, which no operator would call a mount point.
    if (!mount.whole && !this.#verified.has(mount) && !(await fs.stat(mount.path)).isDirectory()) {
      mounts.shift();
      return this.#measure(mounts);
    }
    // If a host mount did not propagate into this container, its path would give the space of the parent file system.
    // The path's device number is therefore compared with the mount table's, except on btrfs, where each subvolume has
    // its own number.
    if (!this.#verified.has(mount) && mount.type !== "btrfs" && (await deviceAt(mount.path)) !== mount.number) return;
    this.#verified.add(mount);
    return spaceAt(mount.path);
  }
}

/**
 * Whether a mount is on local storage. A container's root is an overlay and ZFS names a pool, so neither has a /dev
 * source.
 */
function isLocal({ source, type, point }: Mount): boolean {
  return !IMAGE_TYPES.has(type) && (source.startsWith("/dev/") || type === "zfs" || point === "/");
}

/** Groups mounts by file system. Each group starts with the shortest mount point that shows the whole file system. */
function byFileSystem(mounts: Mount[]): Mount[][] {
  const groups = new Map<string, Mount[]>();
  for (const mount of mounts.sort((a, b) => Number(b.whole) - Number(a.whole) || a.point.length - b.point.length))
    groups.set(mount.number, [...(groups.get(mount.number) ?? []), mount]);
  return [...groups.values()];
}

function reportSpace(out: Collection, mount: Mount, { sizeBytes, usedBytes, freeBytes }: Space): void {
  if (sizeBytes === 0) return;
  const labels = {
    "system.device": mount.source,
    "system.filesystem.mountpoint": mount.point,
    "system.filesystem.type": mount.type,
    "system.filesystem.mode": mount.readOnly ? "ro" : "rw",
  };
  const key = Object.values(labels).join("\0");
  out.add(
    host.filesystemLimit,
    sizeBytes,
    knownLabels(out, key, () => labels),
  );
  const states = { used: usedBytes, free: freeBytes, reserved: sizeBytes - usedBytes - freeBytes };
  for (const [state, bytes] of Object.entries(states)) {
    const withState = knownLabels(out, state + key, () => ({ ...labels, "system.filesystem.state": state }));
    out.add(host.filesystemUsage, bytes, withState);
    out.add(host.filesystemUtilization, bytes / sizeBytes, withState);
  }
}
