import { appendFileSync, createReadStream, mkdirSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { createInterface } from "node:readline";

/**
 * A file of lines that grows by appending. It is not kept in memory and not synced, so it survives `kill -9` but perhaps
 * not a power cut. A failed write is passed to `onError`, and is never thrown.
 */
export class LineFile {
  /** The bytes that earlier runs wrote. */
  #earlierBytes = 0;

  constructor(
    private readonly path: string,
    private readonly onError: (error: unknown) => void,
  ) {
    this.#attempt(() => (this.#earlierBytes = statSync(path, { throwIfNoEntry: false })?.size ?? 0));
  }

  /** The lines that the file had when this object was made. The last may be incomplete. */
  earlierLines(): AsyncIterable<string> | string[] {
    if (this.#earlierBytes === 0) return [];
    return createInterface({ input: createReadStream(this.path, { end: this.#earlierBytes - 1 }) });
  }

  append(line: string): void {
    this.#appendTo(this.path, line);
  }

  /** Replaces the content atomically. */
  async replace(lines: AsyncIterable<string>): Promise<void> {
    const next = `${this.path}.new`;
    this.#attempt(() => rmSync(next, { force: true }));
    let isWritten = this.#appendTo(next, "");
    for await (const line of lines) isWritten &&= this.#appendTo(next, line);
    this.#attempt(() => (isWritten ? renameSync(next, this.path) : rmSync(next, { force: true })));
    this.#earlierBytes = 0;
  }

  remove(): void {
    this.#attempt(() => rmSync(this.path, { force: true }));
    this.#earlierBytes = 0;
  }

  #appendTo(path: string, line: string): boolean {
    return this.#attempt(() => {
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
      // The line feed comes first, so that a line which an earlier write left incomplete does not spoil this one.
      appendFileSync(path, `\n${line}`, { mode: 0o600 });
    });
  }

  #attempt(change: () => unknown): boolean {
    try {
      change();
      return true;
    } catch (error) {
      this.onError(error);
      return false;
    }
  }
}
