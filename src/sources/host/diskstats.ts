import type { Clock } from "../../runtime/clock.js";
import { readKernelFile } from "./kernel-files.js";

/** Positions among the values that follow a device's name in /proc/diskstats. Flushes are there from Linux 5.5. */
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
/** Leaves out devices that have never been used, such as spare loop devices, before anything is allocated for them. */
const ROW = /^ *(\d+) +(\d+) (\S+) (?!0 0 0 0 0 )(\d+(?: \d+){10,})$/gm;

/** One block device's counters, and how they moved since the reading before. */
export class Disk {
  /** With the wraps that were seen added back. */
  readonly values: readonly number[];
  readonly #before: readonly number[] | undefined;

  constructor(
    readonly name: string,
    /** `major:minor`. */
    readonly number: string,
    values: number[],
    last: Disk | undefined,
    private readonly elapsedMs: number,
  ) {
    this.values = values;
    if (last?.number !== number || last.values.length !== values.length) return;
    const before = last.values;
    const times = TIMES.filter((column) => column < values.length);
    const steps = times.map((column) => (values[column]! - before[column]!) >>> 0);
    const wasReset =
      OPERATIONS.some((column) => values[column]! < before[column]!) || steps.some((step) => step >= WRAP / 2);
    if (wasReset) return;
    times.forEach((column, index) => (values[column] = before[column]! + steps[index]!));
    this.#before = before;
  }

  /** Seconds for one operation; `undefined` if none was completed. */
  latency(operation: Operation): number | undefined {
    const { operations, ms } = COLUMNS[operation];
    const count = this.#moved(operations);
    return count > 0 ? this.#moved(ms) / count / 1000 : undefined;
  }

  /** The share of time with an operation in flight. The kernel's figure is approximate, and can pass 1. */
  get busy(): number | undefined {
    return this.#before && this.elapsedMs > 0 ? Math.min(1, this.#moved(BUSY_MS) / this.elapsedMs) : undefined;
  }

  /** NaN where either reading is missing. */
  #moved(column: number): number {
    return (this.values[column] ?? NaN) - (this.#before?.[column] ?? NaN);
  }
}

/** Successive readings of /proc/diskstats. */
export class DiskStats {
  #disks = new Map<string, Disk>();
  #readAt = 0;

  constructor(
    private readonly root: string,
    private readonly clock: Clock,
  ) {}

  /** The devices by name. */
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
