import { existsSync, mkdirSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { errorCode } from "../../model/errors.js";
import { Reserve } from "../../runtime/state/reserve.js";
import { blockBytes } from "../../runtime/state/block-size.js";

/** The disk may be the broker's, so its last bytes are left alone. */
const MIN_FREE_BYTES = 16 << 20;
/** It is no larger than the cap, and on a disk that is already low no larger than this share of what is free. */
const RESERVE = { bytes: 1 << 20, ofFree: 1 / 4 };

export type MeasureDisk = (path: string) => { bsize: number; blocks: number; bavail: number };

/** The room that incidents have on the disk. On a nearly full one that is a reserve, which was claimed ahead. */
export class Room {
  readonly #path: string;
  readonly #reserve: Reserve;
  #wantedBytes = 0;

  constructor(
    private readonly stateDir: string,
    private readonly measure: MeasureDisk = statfsSync,
  ) {
    this.#path = join(stateDir, "reserve-incidents");
    this.#reserve = new Reserve(this.#path);
  }

  claimReserve(maxBytes: number): void {
    this.#wantedBytes = Math.min(RESERVE.bytes, maxBytes);
    try {
      const free = this.#freeBytes();
      // A low disk gives its share once, or each restart would take another.
      const onLowDisk = existsSync(this.#path) ? 0 : Math.min(this.#wantedBytes, free * RESERVE.ofFree);
      this.#reserve.growTo(free >= MIN_FREE_BYTES ? this.#wantedBytes : onLowDisk);
    } catch {
      // The first incident tells what is wrong with the disk.
    }
  }

  /** Has `write` put `bytes` more on the disk, and throws if they must not go there. */
  take(bytes: number, write: () => void): void {
    const reserve = this.#reserve;
    if (this.#freeBytes() >= MIN_FREE_BYTES) {
      try {
        write();
        return reserve.growTo(this.#wantedBytes);
      } catch (error) {
        if (errorCode(error) !== "ENOSPC") throw error;
      }
    }
    let keptBytes = reserve.bytes;
    if (bytes > keptBytes) throw new Error("the disk is nearly full, and their reserve is used up");
    // A write needs more than its own bytes. Nothing waits in between, or the broker could take the room first.
    reserve.release(keptBytes);
    try {
      write();
      keptBytes -= bytes;
    } finally {
      reserve.growTo(keptBytes);
    }
  }

  /** A file has been deleted or replaced. */
  freed(bytes: number): void {
    const reserve = this.#reserve;
    if (reserve.bytes < this.#wantedBytes) reserve.growTo(Math.min(this.#wantedBytes, reserve.bytes + bytes));
  }

  #freeBytes(): number {
    mkdirSync(this.stateDir, { recursive: true, mode: 0o700 });
    const measured = this.measure(this.stateDir);
    // Some network and FUSE file systems report no size at all.
    return measured.blocks === 0 ? Infinity : measured.bavail * blockBytes(this.stateDir, measured);
  }
}
