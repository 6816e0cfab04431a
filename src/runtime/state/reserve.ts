import { closeSync, constants, ftruncateSync, mkdirSync, openSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { errorCode } from "../../model/errors.js";
import { formatBytes } from "../../model/format.js";
import { blockBytes } from "./block-size.js";
import { claim } from "./claim.js";

/**
 * On a disk that already has less free space than the gateway leaves to other programs, the preallocated reserve file
 * takes at most this share of the free space.
 */
const MAX_SHARE_OF_FREE = 1 / 4;
/** What a write may need beyond its own bytes: the rest of a block, and one block for the file system. */
const SLACK_BYTES = 16 << 10;
/** One measurement of the free space is relied on for at most this much writing. */
const MAX_UNMEASURED_BYTES = 16 << 20;

export type MeasureDisk = (path: string) => { bsize: number; blocks: number; bavail: number };

export interface ReserveOptions {
  readonly directory: string;
  /** The name of the file in `directory` that holds the reserved space. */
  readonly file: string;
  /** The free space that is left to others, such as the broker, on a disk of the given size. */
  readonly floorBytes: (diskBytes: number) => number;
  /** How long one measurement of the free space is relied on. By default every write measures. */
  readonly remeasureMs?: number;
  readonly measure?: MeasureDisk;
}

/**
 * A write was refused, because it would use the free space that the gateway leaves to other programs, and the
 * preallocated reserve file is too small to cover it.
 */
export class ReserveExhausted extends Error {
  constructor(directory: string, freeBytes: number, floorBytes: number) {
    const [free, floor] = [formatBytes(freeBytes), formatBytes(floorBytes)];
    super(
      `the disk is nearly full: ${directory} has ${free} free, the gateway leaves ${floor} to others, and its reserve is used up`,
    );
  }
}

/**
 * Keeps the gateway from filling a disk that it may share with the broker, yet lets it write a little when the disk is
 * nearly full. While the free space is above a minimum (`floorBytes`), writes are not restricted. Below that minimum,
 * each write takes its space by shrinking a reserve file that was filled in advance, and the space of deleted files
 * goes back to the reserve file.
 */
export class DiskReserve {
  /** The size that the reserve file should have. */
  #wantedBytes = 0;
  #fileBytes = 0;
  #claimedBytes = 0;
  #isInUse = false;
  /** The total size of the files that the caller has written to this disk. */
  #usedBytes = 0;
  /** How much may be written, and until when, before the free space is measured again. */
  #allowance = { bytes: 0, untilMs: 0 };

  constructor(private readonly options: ReserveOptions) {}

  /** Whether the disk was so full at the latest write that the space had to come from the reserve file. */
  get isInUse(): boolean {
    return this.#isInUse;
  }

  /**
   * The size that the reserve file grows back to when files are deleted. On a nearly full disk it is less than the size
   * that was asked for.
   */
  get claimedBytes(): number {
    return this.#claimedBytes;
  }

  /**
   * Fills the reserve file now, while the disk may still have room. Never throws: the first write reports a bad disk.
   * @param usedBytes The size of the files that the caller already has on the disk. On a nearly full disk they count as
   * part of the reserve, or each restart would take another share of the little that is free.
   */
  claim(wantedBytes: number, usedBytes: number): void {
    this.#wantedBytes = Math.floor(wantedBytes);
    this.#usedBytes = usedBytes;
    try {
      const { freeBytes, spareBytes } = this.#measure();
      this.#growTo(0);
      const onLowDisk = Math.min(wantedBytes, (freeBytes + this.#fileBytes + usedBytes) * MAX_SHARE_OF_FREE);
      this.#growTo(spareBytes + this.#fileBytes >= wantedBytes ? wantedBytes : onLowDisk - usedBytes);
    } catch {
      this.#growTo(0);
    }
    this.#claimedBytes = Math.min(this.#wantedBytes, this.#fileBytes + usedBytes);
  }

  /** Throws `ReserveExhausted` if `write` would refuse that many bytes now. */
  check(bytes: number): void {
    if (bytes <= this.#allowance.bytes && performance.now() < this.#allowance.untilMs) return;
    const { freeBytes, floorBytes, spareBytes } = this.#measure();
    const missing = this.#wantedBytes - this.#fileBytes;
    const refill = missing > 0 && spareBytes >= bytes + missing ? missing : 0;
    if (refill > 0) this.claim(this.#wantedBytes, this.#usedBytes);
    this.#allowance = {
      bytes: Math.min(spareBytes - refill, MAX_UNMEASURED_BYTES),
      untilMs: performance.now() + (this.options.remeasureMs ?? 0),
    };
    this.#isInUse = bytes > spareBytes;
    if (this.#isInUse && bytes > this.#fileBytes) {
      throw new ReserveExhausted(this.options.directory, freeBytes, floorBytes);
    }
  }

  /**
   * Calls `write`, which puts `bytes` more on the disk, or throws `ReserveExhausted`. `write` must be synchronous, so
   * that no other program takes the released space first. It is called a second time if it fails with ENOSPC.
   */
  write<T>(bytes: number, write: () => T): T {
    try {
      return this.#write(bytes, write, SLACK_BYTES);
    } catch (error) {
      if (errorCode(error) !== "ENOSPC") throw error;
      // The disk has filled since it was measured, or the file system gave the released space to others.
      this.#allowance.bytes = 0;
      return this.#write(bytes, write, Infinity);
    }
  }

  /** Call this after deleting or shortening a file, so that the freed space goes back to the reserve file. */
  freed(bytes: number): void {
    this.#usedBytes -= bytes;
    if (this.#fileBytes < this.#claimedBytes) this.#growTo(Math.min(this.#claimedBytes, this.#fileBytes + bytes));
  }

  /**
   * On a nearly full disk, shrinks the reserve file by `bytes` plus `slackBytes` before the write, and afterwards grows
   * it back by whatever is left of the slack.
   */
  #write<T>(bytes: number, write: () => T, slackBytes: number): T {
    this.check(bytes);
    this.#allowance.bytes -= bytes;
    let keptBytes = this.#fileBytes;
    const isInUse = this.#isInUse || slackBytes === Infinity;
    if (isInUse) this.#shrinkTo(Math.max(0, keptBytes - bytes - slackBytes));
    try {
      const result = write();
      this.#usedBytes += bytes;
      keptBytes -= bytes;
      return result;
    } finally {
      if (isInUse) this.#growTo(keptBytes);
    }
  }

  /** Measures the disk. `spareBytes` is the free space beyond the minimum that is left to other programs. */
  #measure(): { freeBytes: number; floorBytes: number; spareBytes: number } {
    const { directory, measure = statfsSync } = this.options;
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    const measured = measure(directory);
    const unit = blockBytes(directory, measured);
    const floorBytes = this.options.floorBytes(measured.blocks * unit);
    // Some network and FUSE file systems report no size at all.
    const freeBytes = measured.blocks === 0 ? Infinity : measured.bavail * unit;
    return { freeBytes, floorBytes, spareBytes: freeBytes - floorBytes };
  }

  /** Grows the file as far as the disk allows. It never shrinks the file. */
  #growTo(bytes: number): void {
    this.#resize((descriptor) => claim(descriptor, Math.floor(bytes)));
  }

  #shrinkTo(bytes: number): void {
    this.#resize((descriptor) => (ftruncateSync(descriptor, bytes), bytes));
  }

  #resize(resize: (descriptor: number) => number): void {
    let descriptor;
    try {
      descriptor = openSync(
        join(this.options.directory, this.options.file),
        constants.O_RDWR | constants.O_CREAT,
        0o600,
      );
      this.#fileBytes = resize(descriptor);
    } catch {
      // The writer's next write reports a disk that cannot be written.
      this.#fileBytes = 0;
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }
}
