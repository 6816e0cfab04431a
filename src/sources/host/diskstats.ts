import type { Clock } from "../../runtime/clock.js";
import { readKernelFile } from "./kernel-files.js";

/** Column indexes of /proc/diskstats, counted after the device's name. The flush columns exist from Linux 5.5. */
export const COLUMNS = {
  read: { operations: 0, merged: 1, sectors: 2, ms: 3 },
  write: { operations: 4, merged: 5, sectors: 6, ms: 7 },
  flush: { operations: 15, ms: 16 },
} as const;
export const IN_FLIGHT = 8;
export const BUSY_MS = 9;
export type Operation = keyof typeof COLUMNS;

const OPERATIONS = Object.values(COLUMNS).map((columns) => columns.operations);
const TIMES = [...Object.values(COLUMNS).map((columns) => columns.ms), BUSY_MS];
/** The kernel prints times as 32-bit numbers, which a busy disk wraps within days. */
const WRAP = 2 ** 32;
/** Matches a row of /proc/diskstats, except that of a device which has never been used, such as a spare loop device. */
const ROW = /^ *(\d+) +(\d+) (\S+) (?!0 0 0 0 0 )(\d+(?: \d+){10,})$/gm;

/** One block device's counters, and their increase since /proc/diskstats was last read. */
export class Disk {
  /** The row's values, with the time counters corrected for 32-bit wraparound. */
  readonly values: readonly number[];
  readonly #before: readonly number[] | undefined;

  constructor(
    readonly name: string,
    /** The device number, as `major:minor`. */
    readonly number: string,
    values: number[],
    last: Disk | undefined,
    private readonly elapsedMs: number,
  ) {
    this.values = values;
    if (last?.number !== number || last.values.length !== values.length) return;
    const before = last.values;
    const times = TIMES.filter((column) => column < values.length);
    const increases = times.map((column) => (values[column]! - before[column]!) >>> 0);
    const wasReset =
      OPERATIONS.some((column) => values[column]! < before[column]!) || increases.some((step) => step >= WRAP / 2);
    if (wasReset) return;
    times.forEach((column, index) => (values[column] = before[column]! + increases[index]!));
    this.#before = before;
  }

  /**
   * The mean duration in seconds of one read, write or flush since /proc/diskstats was last read. `undefined` if none
   * completed.
   */
  latency(operation: Operation): number | undefined {
    const { operations, ms } = COLUMNS[operation];
    const count = this.#increase(operations);
    return count > 0 ? this.#increase(ms) / count / 1000 : undefined;
  }

  /**
   * The share of time in which the disk had an operation in flight. It is capped at 1, because the kernel's
   * approximation can exceed 1.
   */
  get busy(): number | undefined {
    return this.#before && this.elapsedMs > 0 ? Math.min(1, this.#increase(BUSY_MS) / this.elapsedMs) : undefined;
  }

  /** A column's increase between the last two reads of /proc/diskstats, or NaN if either read lacks the column. */
  #increase(column: number): number {
    return (this.values[column] ?? NaN) - (this.#before?.[column] ?? NaN);
  }
}

/** Reads /proc/diskstats, and keeps the previous values to compute rates. */
export class DiskStats {
  #disks = new Map<string, Disk>();
  #readAt = 0;

  constructor(
    private readonly root: string,
    private readonly clock: Clock,
  ) {}

  /** Reads the counters of the block devices, and returns them by device name. */
  read(): ReadonlyMap<string, Disk> {
    const text = readKernelFile(this.root, "proc/diskstats");
    const now = this.clock.monotonic();
    const disks = new Map<string, Disk>();
    for (const [, major, minor, name = "", values = ""] of text.matchAll(ROW)) {
      const last = this.#disks.get(name);
      disks.set(name, new Disk(name, `${major}:${minor}`, values.split(" ").map(Number), last, now - this.#readAt));
    }
    this.#readAt = now;
    return (this.#disks = disks);
  }
}
