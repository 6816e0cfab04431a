import { open } from "node:fs/promises";

/**
 * The delay before a sync, and so the most data that a power cut can lose. It lets many writes share one sync, and data
 * that is delivered within it needs none.
 */
const DELAY_MS = 2000;

/** Flushes a file, or the entries of a directory, to the disk without blocking the main thread. */
export async function syncPath(path: string): Promise<void> {
  const file = await open(path, "r");
  await file.datasync().finally(() => file.close());
}

/** Runs `sync` shortly after there is something to sync, and never twice at once. `sync` must not reject. */
export class Syncer {
  #timer: NodeJS.Timeout | undefined;
  #lastSync = Promise.resolve();

  constructor(private readonly sync: () => Promise<void>) {}

  soon(): void {
    this.#timer ??= setTimeout(() => void this.now(), DELAY_MS).unref();
  }

  now(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return (this.#lastSync = this.#lastSync.then(this.sync));
  }
}
