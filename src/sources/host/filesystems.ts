import { errorCode, GatewayError, toProblem } from "../../model/errors.js";
import { host } from "../../catalog/host.js";
import type { Collection } from "../../store/collection.js";
import { hungCalls, unlessHung } from "./hung-mounts.js";
import { knownLabels } from "./known-labels.js";
import { parseMounts, readMountTable, type Mount } from "./mounts.js";
import { deviceAt, spaceAt, type Space } from "./space.js";

/** Images, which are always full. */
const IMAGE_TYPES = new Set(["squashfs", "erofs", "iso9660", "udf"]);
/** With this many of libuv's four threads lost, one more hung mount could starve compression and the backlog. */
const MAX_HUNG_CALLS = 2;

/** The space on the host's local file systems. */
export class Filesystems {
  #table = "";
  #mounts: Mount[] = [];
  /** Those of them that are known to be where the table says. */
  readonly #seen = new WeakSet<Mount>();

  constructor(private readonly root: string) {}

  async report(out: Collection): Promise<void> {
    const table = readMountTable(this.root);
    if (table !== this.#table) this.#mounts = eachOnce(parseMounts((this.#table = table), this.root).filter(isLocal));

    for (const mount of this.#mounts) {
      if (hungCalls() >= MAX_HUNG_CALLS) {
        out.warn({
          code: "MOUNT_HUNG",
          message: `${hungCalls()} file systems do not answer, so none is measured until one of them does`,
          hint: "check the devices behind them",
        });
        return;
      }
      try {
        const space = await unlessHung(mount.path, () => this.#measure(mount));
        if (space) reportSpace(out, mount, space);
      } catch (error) {
        const code = errorCode(error);
        if (error instanceof GatewayError) out.warn(toProblem(error));
        // Other users' mounts are closed to the gateway, and a mount may go at any moment.
        else if (code !== "EACCES" && code !== "ENOENT") {
          out.warn({
            code: "MOUNT_UNREADABLE",
            message: `the file system at ${mount.point} cannot be measured (${code})`,
            hint: "look for errors of its device in the kernel's log",
          });
        }
      }
    }
  }

  async #measure(mount: Mount): Promise<Space | undefined> {
    // A mount that did not propagate into this container shows the figures of the directory beneath it.
    // Each btrfs subvolume has a number of its own, so there that cannot be told.
    if (!this.#seen.has(mount) && mount.type !== "btrfs" && (await deviceAt(mount.path)) !== mount.number) return;
    this.#seen.add(mount);
    return spaceAt(mount.path);
  }
}

/** A container's root is an overlay, and ZFS names a pool in place of a device. */
function isLocal({ source, type, point }: Mount): boolean {
  return !IMAGE_TYPES.has(type) && (source.startsWith("/dev/") || type === "zfs" || point === "/");
}

/** A file system that is mounted several times counts once, at the shortest path that shows all of it. */
function eachOnce(mounts: Mount[]): Mount[] {
  const worstFirst = mounts.sort((a, b) => Number(a.whole) - Number(b.whole) || b.point.length - a.point.length);
  return [...new Map(worstFirst.map((mount) => [mount.number, mount])).values()];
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
