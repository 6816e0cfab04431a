import { existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Disk } from "./diskstats.js";
import { readOptionalKernelFile } from "./kernel-files.js";
import { mountOf, parseMounts, readMountTable } from "./mounts.js";

/**
 * The block device that holds `path`, whose `stat` gave the device number `number`. Overlay, tmpfs, NFS and ZFS have no
 * such device.
 */
export function deviceUnder(root: string, path: string, number: string, disks: readonly Disk[]): Disk | undefined {
  if (!number.startsWith("0:")) return disks.find((disk) => disk.number === number);

  // btrfs reports an anonymous device number too, but its entry in the mount table names the device.
  const mount = mountOf(path, parseMounts(readMountTable(root), root));
  if (mount?.type !== "btrfs") return undefined;
  const { source } = mount;
  const nameOf = (disk: Disk): string | undefined =>
    source.startsWith("/dev/mapper/")
      ? readOptionalKernelFile(root, `sys/class/block/${disk.name}/dm/name`)?.trim()
      : disk.name;
  return disks.find((disk) => nameOf(disk) === basename(source));
}

/**
 * The physical disks under a partition, logical volume or RAID array. The kernel counts flushes only for those disks.
 */
export function disksBeneath(root: string, name: string): string[] {
  const directory = join(root, "sys/class/block", name);
  if (existsSync(join(directory, "partition"))) return disksBeneath(root, basename(dirname(realpathSync(directory))));
  const slaves = existsSync(join(directory, "slaves")) ? readdirSync(join(directory, "slaves")) : [];
  return slaves.length > 0 ? slaves.flatMap((slave) => disksBeneath(root, slave)) : [name];
}
