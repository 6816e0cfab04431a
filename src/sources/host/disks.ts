import { host } from "../../catalog/host.js";
import type { Collection } from "../../store/collection.js";
import { BUSY_MS, COLUMNS, IN_FLIGHT, type Disk } from "./diskstats.js";
import { knownLabels } from "./known-labels.js";

/** /proc/diskstats counts 512-byte sectors, whatever the device's real sector size is. */
const SECTOR_BYTES = 512;
/**
 * Matches partitions, whose I/O is already counted for their disk, and devices that are not disks, such as loop
 * devices.
 */
const LEFT_OUT = /^(?:(?:z?ram|loop|fd|sr|(?:[hsv]|xv|das)d[a-z]+)\d+|.*\dp\d+)$/;

export function reportDisks(out: Collection, disks: Iterable<Disk>): void {
  for (const disk of disks) {
    if (LEFT_OUT.test(disk.name)) continue;
    const { values } = disk;
    const device = { "system.device": disk.name };
    for (const direction of ["read", "write"] as const) {
      const { operations, merged, sectors, ms } = COLUMNS[direction];
      const labels = knownLabels(out, `${direction} ${disk.name}`, () => ({
        ...device,
        "disk.io.direction": direction,
      }));
      out.add(host.diskOperations, values[operations], labels);
      out.add(host.diskMerged, values[merged], labels);
      out.add(host.diskIo, values[sectors]! * SECTOR_BYTES, labels);
      out.add(host.diskOperationTime, values[ms]! / 1000, labels);
    }
    const labels = knownLabels(out, `disk ${disk.name}`, () => device);
    out.add(host.diskIoTime, values[BUSY_MS]! / 1000, labels);
    out.add(host.diskPending, values[IN_FLIGHT], labels);
    if (values.length > COLUMNS.flush.ms) {
      out.add(host.diskFlushes, values[COLUMNS.flush.operations], labels);
      out.add(host.diskFlushTime, values[COLUMNS.flush.ms]! / 1000, labels);
    }
    for (const operation of ["read", "write", "flush"] as const) {
      const latency = disk.latency(operation);
      if (latency === undefined) continue;
      out.add(
        host.diskLatency,
        latency,
        knownLabels(out, `latency ${operation} ${disk.name}`, () => ({ ...device, operation })),
      );
    }
  }
}
