import { statfsSync } from "node:fs";
import { join } from "node:path";
import { errorCode, GatewayError } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import { Reserve } from "../../runtime/state/reserve.js";
import { blockBytes } from "../../runtime/state/block-size.js";
import type { Segment, Storage } from "./segment.js";

const MIB = 2 ** 20;
const FLOOR = { share: 0.1, bytes: 10 * 1024 * MIB };
const MEMORY_BYTES = 32 * MIB;
const SEGMENT_BYTES = 4 * MIB;
/** It is no larger than this share of the cap, and on a disk that is already low no larger than this share of what is free. */
const RESERVE = { bytes: 4 * MIB, ofCap: 1 / 8, ofFree: 1 / 4 };
/** What a write may need beyond its own bytes: the rest of a block, and one for the file system. */
const SLACK_BYTES = 16 << 10;
/** One look at the free space is trusted for this long, and for this much writing. */
const TRUSTED = { ms: 1000, bytes: 16 * MIB };

export type MeasureDisk = (path: string) => { bsize: number; blocks: number; bavail: number };

interface Tenant {
  oldest(storage: Storage): Segment | undefined;
  evict(segment: Segment): void;
}

/** The room that all backlogs share: the cap, the free-space floor and the reserve on disk, and the bound in memory. */
export class Space {
  #maxBytes = 0;
  readonly used: Record<Storage, number> = { disk: 0, memory: 0 };
  readonly tenants = new Set<Tenant>();
  readonly #reserve: Reserve;
  /** What the reserve grows back to, from the files that are deleted. */
  #claimedBytes = 0;
  /** The disk is at its floor, so the backlog lives on the reserve. */
  #low = false;
  #largestInMemory = 0;
  #allowance = { bytes: 0, untilMs: 0 };

  constructor(
    private readonly directory: string,
    private readonly measure: MeasureDisk = statfsSync,
  ) {
    this.#reserve = new Reserve(join(directory, "reserve"));
  }

  /** A file takes no more batches past this size. Files are given up whole, so they are small beside the room. */
  get segmentBytes(): number {
    return Math.min(SEGMENT_BYTES, (this.#low ? this.#claimedBytes : this.#maxBytes) / 16);
  }

  setCap(maxBytes: number): void {
    this.#maxBytes = maxBytes;
    this.trim("disk", maxBytes);
  }

  /** Takes the reserve now, while the disk may still have room. */
  claimReserve(): void {
    const reserve = this.#reserve;
    const { disk } = this.used;
    reserve.growTo(0);
    try {
      const { free, room } = this.#look();
      // What an earlier run has put on a low disk counts, or each restart would take another share of what is left.
      const onLowDisk = Math.min(this.#reserveBytes, (free + reserve.bytes + disk) * RESERVE.ofFree) - disk;
      reserve.growTo(room + reserve.bytes >= this.#reserveBytes ? this.#reserveBytes : onLowDisk);
    } catch {
      // The first batch tells what is wrong with the disk.
    }
    this.#claimedBytes = Math.min(this.#reserveBytes, reserve.bytes + disk);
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
      return this.#write(bytes, write, SLACK_BYTES);
    } catch (error) {
      if (errorCode(error) !== "ENOSPC") throw error;
      // The disk has filled since it was last looked at, or others were owed the room that the reserve gave up.
      this.#allowance.bytes = 0;
      return this.#write(bytes, write, Infinity);
    }
  }

  /** A segment has been deleted. */
  freed({ storage, size }: Segment): void {
    this.used[storage] -= size;
    const reserve = this.#reserve;
    if (storage === "disk" && reserve.bytes < this.#claimedBytes) {
      reserve.growTo(Math.min(this.#claimedBytes, reserve.bytes + size));
    }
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

  get #reserveBytes(): number {
    return Math.floor(Math.min(RESERVE.bytes, this.#maxBytes * RESERVE.ofCap));
  }

  /** On a low disk the reserve gives up `slackBytes` more than is written, and takes back what it can of them. */
  #write<T>(bytes: number, write: () => T, slackBytes: number): T {
    if (bytes > this.#allowance.bytes || performance.now() > this.#allowance.untilMs) this.#checkFloor(bytes);
    this.#allowance.bytes -= bytes;
    this.trim("disk", this.#maxBytes - bytes);
    let keptBytes = this.#reserve.bytes;
    if (this.#low) this.#reserve.release(bytes + slackBytes);
    try {
      const result = write();
      this.used.disk += bytes;
      keptBytes -= bytes;
      return result;
    } finally {
      if (this.#low) this.#reserve.growTo(keptBytes);
    }
  }

  #look(): { free: number; floor: number; room: number } {
    const measured = this.measure(this.directory);
    const unit = blockBytes(this.directory, measured);
    const floor = Math.min(FLOOR.bytes, measured.blocks * unit * FLOOR.share);
    // Some network and FUSE file systems report no size at all.
    const free = measured.blocks === 0 ? Infinity : measured.bavail * unit;
    return { free, floor, room: free - floor };
  }

  #checkFloor(bytes: number): void {
    const { free, floor, room } = this.#look();
    const missing = this.#reserveBytes - this.#reserve.bytes;
    const refill = missing > 0 && room >= bytes + missing ? missing : 0;
    if (refill > 0) this.claimReserve();
    this.#allowance = { bytes: Math.min(room - refill, TRUSTED.bytes), untilMs: performance.now() + TRUSTED.ms };
    this.#low = bytes > room;
    if (!this.#low || bytes <= this.#reserve.bytes) return;
    throw new GatewayError("BACKLOG_IN_MEMORY", {
      message: `${this.directory} has ${formatBytes(free)} free, the backlog leaves ${formatBytes(floor)} to others, and its reserve is used up`,
      hint: "free some space, or move state_dir to another disk",
    });
  }
}
