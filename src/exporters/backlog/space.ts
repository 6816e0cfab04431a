import { GatewayError } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import { DiskReserve, ReserveExhausted, type MeasureDisk } from "../../runtime/state/reserve.js";
import type { Origin, Segment, Storage } from "./segment.js";

const MIB = 2 ** 20;
/** The backlog leaves `share` of the disk free, or `bytes` if that is less. */
const FLOOR = { share: 0.1, bytes: 10 * 1024 * MIB };
const MEMORY_BYTES = 32 * MIB;
const SEGMENT_BYTES = 4 * MIB;
/**
 * The size of the file that reserves space for the backlog in case the disk fills up: `bytes`, or the share `ofCap` of
 * `backlog.max_size` if that is less.
 */
const RESERVE = { bytes: 4 * MIB, ofCap: 1 / 8 };
/**
 * When a receiver is configured, collected data and pushed data are each guaranteed this share of `backlog.max_size`.
 */
const GUARANTEED_SHARE = 1 / 4;

/** What `Space` needs from a queue in order to make room. */
interface Evictable {
  oldest(storage: Storage, origin: Origin): Segment | undefined;
  evict(segment: Segment): void;
}

/**
 * Enforces the size limits that the backlogs of all exporters share, on disk and in memory. Data that the gateway
 * collects evicts only older collected data, and data that clients push evicts only older pushed data.
 */
export class Space {
  readonly queues = new Set<Evictable>();
  #maxBytes = 0;
  #hasReceivers = false;
  readonly #used = { disk: { collected: 0, received: 0 }, memory: { collected: 0, received: 0 } };
  readonly #reserve: DiskReserve;
  #largestInMemory = 0;

  constructor(directory: string, measure?: MeasureDisk) {
    const floorBytes = (diskBytes: number): number => Math.min(FLOOR.bytes, diskBytes * FLOOR.share);
    this.#reserve = new DiskReserve({ directory, file: "reserve", floorBytes, remeasureMs: 1000, measure });
  }

  /**
   * The size past which nothing more is appended to a backlog file. Files are evicted whole, so each must be a small
   * part of the available space.
   */
  get segmentBytes(): number {
    return Math.min(SEGMENT_BYTES, (this.#reserve.isInUse ? this.#reserve.claimedBytes : this.#maxBytes) / 16);
  }

  setCap(maxBytes: number, hasReceivers: boolean): void {
    this.#maxBytes = maxBytes;
    this.#hasReceivers = hasReceivers;
    // Data that clients pushed is evicted here only if `backlog.max_size` was lowered. Collected data is evicted first,
    // down to its guaranteed share.
    this.#makeRoom("disk", "collected", 0);
    this.#makeRoom("disk", "received", 0);
  }

  /** Writes the file that reserves disk space for the backlog, while the disk may still have room. */
  claimReserve(): void {
    const { collected, received } = this.#used.disk;
    this.#reserve.claim(Math.min(RESERVE.bytes, this.#maxBytes * RESERVE.ofCap), collected + received);
  }

  /** The most bytes that collected data, or data from receivers, may currently occupy on disk or in memory. */
  limit(storage: Storage, origin: Origin): number {
    if (storage === "memory") {
      // Two of the largest collections must fit, or a large broker would lose data although its backend is up.
      return origin === "received"
        ? MEMORY_BYTES
        : Math.max(Math.min(MEMORY_BYTES, this.#maxBytes), 2 * this.#largestInMemory);
    }
    const { collected, received } = this.#used.disk;
    const guaranteed = this.#maxBytes * GUARANTEED_SHARE;
    if (origin === "received") return this.#maxBytes - Math.max(collected, guaranteed);
    return Math.max(guaranteed, this.#maxBytes - Math.max(received, this.#hasReceivers ? guaranteed : 0));
  }

  /** Whether `bytes` more would evict older data. */
  isFull(storage: Storage, origin: Origin, bytes: number): boolean {
    return this.#used[storage][origin] + bytes > this.limit(storage, origin);
  }

  /** Throws, with the reason, if `bytes` more must not go on the disk even after older data is evicted. */
  checkDisk(origin: Origin, bytes: number): void {
    if (bytes > this.limit("disk", origin)) {
      throw new GatewayError("BACKLOG_IN_MEMORY", {
        message: `one collection takes ${formatBytes(bytes)}, which is more than backlog.max_size allows it`,
        hint: "raise backlog.max_size",
      });
    }
    const hint = "free some space, or move state_dir to another disk";
    try {
      this.#reserve.check(bytes);
    } catch (error) {
      throw error instanceof ReserveExhausted
        ? new GatewayError("BACKLOG_IN_MEMORY", { message: error.message, hint })
        : error;
    }
    // When the disk is nearly full, half of the reserved space is kept for the gateway's own collected metrics, because
    // they describe the incident that is filling the disk.
    const { isInUse, claimedBytes } = this.#reserve;
    if (origin === "received" && isInUse && this.#used.disk.received + bytes > claimedBytes / 2) {
      throw new GatewayError("BACKLOG_IN_MEMORY", { message: "the disk is nearly full", hint });
    }
  }

  /**
   * Calls `write` to put `bytes` more on the disk, after evicting old data if `backlog.max_size` requires it. Throws if
   * `checkDisk` refuses the write.
   */
  writeToDisk<T>(origin: Origin, bytes: number, write: () => T): T {
    this.checkDisk(origin, bytes);
    this.#makeRoom("disk", origin, bytes);
    const result = this.#reserve.write(bytes, write);
    this.#used.disk[origin] += bytes;
    return result;
  }

  /** Evicts old data from memory until `segment` fits there. */
  makeRoomInMemory({ origin, size }: Segment): void {
    if (origin === "collected") this.#largestInMemory = Math.max(this.#largestInMemory, size);
    this.#makeRoom("memory", origin, size);
  }

  /** Adds the current size of a new segment to the space in use. */
  added({ storage, origin, size }: Segment): void {
    this.#used[storage][origin] += size;
  }

  /** Subtracts the size of a deleted segment from the space in use. */
  freed({ storage, origin, size }: Segment): void {
    this.#used[storage][origin] -= size;
    if (storage === "disk") this.#reserve.freed(size);
  }

  /**
   * Evicts the oldest segments of collected or of received data, whichever exporter they belong to, until `bytes` more
   * fit.
   */
  #makeRoom(storage: Storage, origin: Origin, bytes: number): void {
    while (this.#used[storage][origin] > 0 && this.isFull(storage, origin, bytes)) {
      const candidates = [...this.queues].flatMap((queue) => {
        const segment = queue.oldest(storage, origin);
        return segment ? [{ queue, segment }] : [];
      });
      const { queue, segment } = candidates.reduce((a, b) => (b.segment.startMs < a.segment.startMs ? b : a));
      queue.evict(segment);
    }
  }
}
