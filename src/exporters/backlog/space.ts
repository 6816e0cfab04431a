import { statfsSync } from "node:fs";
import { GatewayError } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import type { Segment, Storage } from "./segment.js";

const MIB = 2 ** 20;
const FLOOR = { share: 0.1, bytes: 10 * 1024 * MIB };
const MEMORY_BYTES = 32 * MIB;
const SEGMENT_BYTES = 4 * MIB;
/** One look at the free space is trusted for this long, and for this much writing. */
const TRUSTED = { ms: 1000, bytes: 16 * MIB };

export type MeasureDisk = (path: string) => { bsize: number; blocks: number; bavail: number };

interface Tenant {
  oldest(storage: Storage): Segment | undefined;
  evict(segment: Segment): void;
}

/** The room that all backlogs share: the cap and the free-space floor on disk, and the bound in memory. */
export class Space {
  maxBytes = 0;
  readonly used: Record<Storage, number> = { disk: 0, memory: 0 };
  readonly tenants = new Set<Tenant>();
  #largestInMemory = 0;
  #allowance = { bytes: 0, untilMs: 0 };

  constructor(
    private readonly directory: string,
    private readonly measure: MeasureDisk = statfsSync,
  ) {}

  /** A file takes no more batches past this size. Files are given up whole, so they are small beside the cap. */
  get segmentBytes(): number {
    return Math.min(SEGMENT_BYTES, this.maxBytes / 16);
  }

  /** Gives up the oldest data until `bytes` more fit under the cap. Throws if they must not go to disk at all. */
  reserveDisk(bytes: number): void {
    if (bytes > this.maxBytes) {
      throw new GatewayError("BACKLOG_IN_MEMORY", {
        message: `one collection takes ${formatBytes(bytes)}, which is more than backlog.max_size`,
        hint: "raise backlog.max_size",
      });
    }
    if (bytes > this.#allowance.bytes || performance.now() > this.#allowance.untilMs) this.#checkFloor(bytes);
    this.#allowance.bytes -= bytes;
    this.trim("disk", this.maxBytes - bytes);
  }

  reserveMemory(bytes: number): void {
    this.#largestInMemory = Math.max(this.#largestInMemory, bytes);
    this.trim("memory", this.#memoryBound - bytes);
  }

  /** Whether `bytes` more would push older data out. */
  isFull(storage: Storage, bytes: number): boolean {
    const bound = storage === "disk" ? this.maxBytes : this.#memoryBound;
    return this.used[storage] > 0 && this.used[storage] + bytes > bound;
  }

  trim(storage: Storage, toBytes: number): void {
    while (this.used[storage] > toBytes) {
      const heads = [...this.tenants].flatMap((tenant) => {
        const segment = tenant.oldest(storage);
        return segment ? [{ tenant, segment }] : [];
      });
      const { tenant, segment } = heads.reduce((a, b) => (b.segment.startMs < a.segment.startMs ? b : a));
      tenant.evict(segment);
    }
  }

  /** It stretches to two of the largest batches, or a large broker would lose data with its backend up. */
  get #memoryBound(): number {
    return Math.max(Math.min(MEMORY_BYTES, this.maxBytes), 2 * this.#largestInMemory);
  }

  #checkFloor(bytes: number): void {
    const { bsize, blocks, bavail } = this.measure(this.directory);
    const floor = Math.min(FLOOR.bytes, blocks * bsize * FLOOR.share);
    // Some network and FUSE file systems report no size at all.
    const room = blocks === 0 ? Infinity : bavail * bsize - floor;
    this.#allowance = { bytes: Math.min(room, TRUSTED.bytes), untilMs: performance.now() + TRUSTED.ms };
    if (bytes <= room) return;
    throw new GatewayError("BACKLOG_IN_MEMORY", {
      message: `${this.directory} has ${formatBytes(bavail * bsize)} free, and the backlog leaves ${formatBytes(floor)} to others`,
      hint: "free some space, or move state_dir to another disk",
    });
  }
}
