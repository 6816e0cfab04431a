import { open } from "node:fs/promises";

/** What a power cut can cost. Waiting lets many writes share one sync, and spares what is delivered meanwhile. */
const DELAY_MS = 2000;

/** Brings a file, or the names in a directory, to the disk. The waiting is done off the main thread. */
export async function syncPath(path: string): Promise<void> {
  const file = await open(path, "r");
  await file.datasync().finally(() => file.close());
}

/** Runs `sync` shortly after there is something to sync, and never twice at once. `sync` must not reject. */
export class Syncer {
  #timer: NodeJS.Timeout | undefined;
  #turn = Promise.resolve();

  constructor(private readonly sync: () => Promise<void>) {}

  soon(): void {
    this.#timer ??= setTimeout(() => void this.now(), DELAY_MS).unref();
  }

  now(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return (this.#turn = this.#turn.then(this.sync));
  }
}
