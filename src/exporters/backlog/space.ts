import { GatewayError } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import { DiskReserve, ReserveExhausted, type MeasureDisk } from "../../runtime/state/reserve.js";
import type { Segment, Storage } from "./segment.js";

const MIB = 2 ** 20;
/** The backlog leaves this share of the disk free, or these bytes if that is less. */
const FLOOR = { share: 0.1, bytes: 10 * 1024 * MIB };
const MEMORY_BYTES = 32 * MIB;
const SEGMENT_BYTES = 4 * MIB;
/** The disk reserve has these bytes, or this share of `backlog.max_size` if that is less. */
const RESERVE = { bytes: 4 * MIB, ofCap: 1 / 8 };

interface Tenant {
  oldest(storage: Storage): Segment | undefined;
  evict(segment: Segment): void;
}

/** The room that all backlogs share: the cap, the free-space floor and the reserve on disk, and the bound in memory. */
export class Space {
  #maxBytes = 0;
  readonly used: Record<Storage, number> = { disk: 0, memory: 0 };
  readonly tenants = new Set<Tenant>();
  readonly #reserve: DiskReserve;
  #largestInMemory = 0;

  constructor(directory: string, measure?: MeasureDisk) {
    const floorBytes = (diskBytes: number): number => Math.min(FLOOR.bytes, diskBytes * FLOOR.share);
    this.#reserve = new DiskReserve({ directory, file: "reserve", floorBytes, remeasureMs: 1000, measure });
  }

  /** A file takes no more batches past this size. Files are given up whole, so they are small beside the room. */
  get segmentBytes(): number {
    return Math.min(SEGMENT_BYTES, (this.#reserve.isInUse ? this.#reserve.claimedBytes : this.#maxBytes) / 16);
  }

  setCap(maxBytes: number): void {
    this.#maxBytes = maxBytes;
    this.trim("disk", maxBytes);
  }

  /** Takes the reserve now, while the disk may still have room. */
  claimReserve(): void {
    this.#reserve.claim(Math.min(RESERVE.bytes, this.#maxBytes * RESERVE.ofCap), this.used.disk);
  }

  /** Has `write` put `bytes` more on the disk, for which the oldest data may give way. Throws if they must not go there. */
  onDisk<T>(bytes: number, write: () => T): T {
    if (bytes > this.#maxBytes) {
      throw new GatewayError("BACKLOG_IN_MEMORY", {
        message: `one collection takes ${formatBytes(bytes)}, which is more than backlog.max_size`,
        hint: "raise backlog.max_size",
      });
    }
    try {
      this.#reserve.check(bytes);
      this.trim("disk", this.#maxBytes - bytes);
      const result = this.#reserve.write(bytes, write);
      this.used.disk += bytes;
      return result;
    } catch (error) {
      if (!(error instanceof ReserveExhausted)) throw error;
      const hint = "free some space, or move state_dir to another disk";
      throw new GatewayError("BACKLOG_IN_MEMORY", { message: error.message, hint });
    }
  }

  /** A segment has been deleted. */
  freed({ storage, size }: Segment): void {
    this.used[storage] -= size;
    if (storage === "disk") this.#reserve.freed(size);
  }

  reserveMemory(bytes: number): void {
    this.#largestInMemory = Math.max(this.#largestInMemory, bytes);
    this.trim("memory", this.#memoryBound - bytes);
  }

  /** Whether `bytes` more would push older data out. */
  isFull(storage: Storage, bytes: number): boolean {
    const bound = storage === "disk" ? this.#maxBytes : this.#memoryBound;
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
    return Math.max(Math.min(MEMORY_BYTES, this.#maxBytes), 2 * this.#largestInMemory);
  }
}
