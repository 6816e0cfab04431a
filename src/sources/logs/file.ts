import { open, stat, type FileHandle } from "node:fs/promises";
import { errorCode, GatewayError, toProblem, type Problem } from "../../model/errors.js";
import { ContainerLines } from "./container-lines.js";
import { Bookmark, filePosition, MARK_BYTES, type FilePosition } from "./file-position.js";
import type { Input, Sink } from "./input.js";
import { Lines } from "./lines.js";
import { bytesFrom, openUnread, rotationFingerprint, type OpenFile } from "./rotated-files.js";

/** The bytes to read at a time. Matching them takes about a millisecond, and then the event loop gets to run. */
const CHUNK_BYTES = 128 << 10;
/** The placeholder for the inode while the file has not existed since the gateway's first start. */
const NOT_SEEN_YET = "none";
/** File times come from a coarser clock than `Date.now`, so they may be this much behind it. */
const FILE_TIME_SLACK_MS = 1000;
/**
 * The most times that one poll starts over because the log was rotated while it was reading. The next poll continues
 * from there.
 */
const MAX_TRIES = 5;

function unreadableFile(path: string, cause: unknown): GatewayError {
  const code = errorCode(cause);
  return new GatewayError("LOG_UNREADABLE", {
    message: `the log ${path} ${code === "ENOENT" ? "does not exist" : `cannot be read (${code ?? toProblem(cause).message})`}`,
    hint:
      code === "EACCES"
        ? "let the gateway's user read it. Under systemd, run `systemctl edit brokerscope` and add the file's group, as in `SupplementaryGroups=rabbitmq` under `[Service]`"
        : "set logs.file to the path as the gateway sees it",
    cause,
  });
}

export async function checkReadable(path: string): Promise<void> {
  try {
    await (await openLog(path)).close();
  } catch (error) {
    throw unreadableFile(path, error);
  }
}

/** Opens the log if it is a regular file. Opening a named pipe would block the thread. */
async function openLog(path: string): Promise<FileHandle> {
  if (!(await stat(path)).isFile()) throw new Error("it is not a regular file");
  return open(path);
}

/**
 * Follows a log file through renaming, truncation and deletion, including those that happen while the gateway is
 * stopped.
 */
export class FileInput implements Input {
  readonly #lines: Lines;
  readonly #unwrapped: ContainerLines;
  readonly #buffer = Buffer.allocUnsafeSlow(CHUNK_BYTES);
  /** `undefined` until the position at which to start reading is known. */
  #bookmark: Bookmark | undefined;
  #inode = NOT_SEEN_YET;
  /** The open log file that is being read. It stays readable through this handle even if it is renamed or deleted. */
  #handle: FileHandle | undefined;
  /** The inode, size and modification time of the file at `path` when it was last read to its end. */
  #seen = "";
  #polling: Promise<void> | undefined;
  #fault: GatewayError | undefined;
  #gap: Problem | undefined;
  #closed = false;

  constructor(
    private readonly path: string,
    private readonly sink: Sink,
    saved: unknown,
  ) {
    const { data: position } = filePosition.safeParse(saved);
    const data = position?.path === path ? position : undefined;
    const take = (text: string, wasCut: boolean): void => {
      if (wasCut) sink.overflow("line_size");
      sink.take(text);
    };
    this.#unwrapped = new ContainerLines(sink.maxLineBytes, take, data?.parts);
    this.#lines = new Lines(sink.maxLineBytes, (text, wasCut) => this.#unwrapped.take(text, wasCut));
    if (!data) return;
    this.#bookmark = new Bookmark(data.sinceMs, data.offset, data.mark);
    this.#inode = data.inode;
    this.#lines.add(Buffer.from(data.rest, "base64"));
  }

  get position(): FilePosition | undefined {
    if (!this.#bookmark) return undefined;
    const { sinceMs, offset, mark } = this.#bookmark;
    const rest = this.#lines.rest.toString("base64");
    return { path: this.path, inode: this.#inode, sinceMs, offset, mark, rest, parts: { ...this.#unwrapped.parts } };
  }

  /**
   * Decides where reading starts. On the first start, the existing content of the file is skipped. A file that is
   * created later is read from its beginning.
   */
  async open(): Promise<void> {
    if (this.#bookmark && this.#inode !== NOT_SEEN_YET) return;
    try {
      const handle = (this.#handle ??= await openLog(this.path));
      const { size, ino, birthtimeMs } = await handle.stat({ bigint: true });
      // An old file can also appear later, when its volume is mounted, and its content is skipped too. The birth time
      // is 0 on file systems that do not record it.
      if (!this.#bookmark || (birthtimeMs > 0 && birthtimeMs < this.#bookmark.sinceMs - FILE_TIME_SLACK_MS)) {
        const bookmark = new Bookmark(Date.now(), Math.max(0, Number(size) - MARK_BYTES));
        bookmark.advance(await this.#read(handle, bookmark.offset, Number(size) - bookmark.offset));
        this.#bookmark = bookmark;
      }
      this.#inode = String(ino);
    } catch (error) {
      if (errorCode(error) === "ENOENT") this.#bookmark ??= new Bookmark(Date.now());
      this.#fault = unreadableFile(this.path, error);
    }
  }

  poll(): Promise<void> {
    return (this.#polling ??= this.#catchUp()
      .catch((error: unknown) => void (this.#fault = unreadableFile(this.path, error)))
      .finally(() => (this.#polling = undefined)));
  }

  check(): Promise<Problem[]> {
    const fault = this.#fault;
    // During a rotation the path is missing for a moment. That is only a warning while the old file is still open.
    if (fault && !(this.#handle && errorCode(fault.cause) === "ENOENT")) return Promise.reject(fault);
    const warnings = [fault && toProblem(fault), this.#gap].filter((warning) => warning !== undefined);
    this.#gap = undefined;
    return Promise.resolve(warnings);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#polling;
    await this.#handle?.close();
  }

  async #catchUp(): Promise<void> {
    await this.open();
    if (this.#inode === NOT_SEEN_YET) return;
    // The path is checked before the open file is read, so that everything written to the old file before the new one
    // was created is read.
    const named = await stat(this.path, { bigint: true }).catch(async (error: unknown) => {
      await this.#readOpenFile();
      throw error;
    });
    const looks = `${named.ino} ${named.size} ${named.mtimeNs}`;
    if (looks === this.#seen && !this.#fault) return;
    // At offset 0 there is no checksum, so a file that was copied and truncated cannot be told from one that was only
    // appended to.
    const isBlank = this.#bookmark!.offset === 0 && String(named.ino) === this.#inode;
    const wasEmptied = named.size === 0n && this.#seen.startsWith(`${named.ino} 0 `) && looks !== this.#seen;
    const intact = !isBlank && (await this.#readOpenFile());
    const isHeld = intact && String(named.ino) === this.#inode;
    // A broker keeps writing to a renamed file until it is told to reopen its log, so reading stays on the old file
    // while the new one is empty.
    const isWaiting = intact && !isHeld && named.isFile() && named.size === 0n;
    if (!isHeld && !isWaiting) {
      let outcome = await this.#followRotation(intact, wasEmptied);
      for (let tries = 1; outcome === "rotated" && tries < MAX_TRIES; tries++)
        outcome = await this.#followRotation(intact);
      if (outcome === "rotated") return;
      if (outcome === "arrived") await this.#readOpenFile();
    }
    this.#seen = isWaiting ? "" : looks;
    this.#fault = undefined;
  }

  /** Reads the open file to its end. Returns false if no file is open, or if it was truncated. */
  async #readOpenFile(): Promise<boolean> {
    const handle = this.#handle;
    if (!handle) return false;
    while (!this.#closed) {
      // Each read starts with the checksummed bytes, so that a truncation between two reads is noticed.
      const { markOffset, offset } = this.#bookmark!;
      const bytes = await this.#read(handle, markOffset, CHUNK_BYTES);
      if (!this.#bookmark!.recognizes(bytes)) return false;
      this.#fault = undefined;
      await this.#take(bytes.subarray(offset - markOffset));
      if (bytes.length < CHUNK_BYTES) break;
    }
    return true;
  }

  /**
   * Reads from the saved position through all the files that have been rotated since, and opens the current file. If
   * another rotation happens meanwhile, reading stops, with the position in the last file that was read.
   */
  async #followRotation(wasFinished: boolean, wasEmptied = false): Promise<"arrived" | "behind" | "rotated"> {
    const fingerprint = await rotationFingerprint(this.path);
    const handle = await openLog(this.path);
    let unread: OpenFile[] = [];
    try {
      const bookmark = this.#bookmark!;
      const { ino, size } = await handle.stat({ bigint: true });
      const inode = String(ino);
      const isRecognized =
        !wasFinished && bookmark.recognizes(await this.#read(handle, bookmark.markOffset, MARK_BYTES));
      if (!isRecognized || inode !== this.#inode || bookmark.offset === 0) {
        unread = await openUnread(this.path, bookmark);
        if (fingerprint !== (await rotationFingerprint(this.path))) return "rotated";
        const hasLater = unread.length > (bookmark.offset === 0 ? 0 : 1);
        await this.#readRotated(unread);
        if (unread.length > 0 && fingerprint !== (await rotationFingerprint(this.path))) return "rotated";
        const isLost = unread.length === 0 && !isRecognized && !wasFinished;
        if (isLost || (wasEmptied && !hasLater)) this.#gap = gapIn(this.path);
        // A file is recognized by a checksum of its content, so an empty file could not be recognized later. The read
        // position therefore stays in the previous file until the new one has content.
        if (this.#closed || (unread.length > 0 && size === 0n)) return "behind";
        // If the checksum matches under another inode and there is no rotated copy, the same file has moved with its
        // volume, and the read position is kept.
        if (unread.length > 0 || !isRecognized) this.#startFile();
      }
      await this.#handle?.close();
      this.#handle = handle;
      this.#inode = inode;
      return "arrived";
    } finally {
      await Promise.all(unread.map(async (file) => file.handle?.close()));
      if (this.#handle !== handle) await handle.close();
    }
  }

  async #readRotated(files: readonly OpenFile[]): Promise<void> {
    for (const [index, file] of files.entries()) {
      let isNext = index > 0;
      try {
        for await (const chunk of bytesFrom(file, isNext ? 0 : this.#bookmark!.offset)) {
          if (isNext) this.#startFile();
          isNext = false;
          await this.#take(chunk);
          if (this.#closed) return;
        }
      } catch {
        this.#gap = gapIn(this.path);
      }
    }
  }

  #startFile(): void {
    this.#lines.finish();
    this.#bookmark = new Bookmark(Date.now());
    this.#inode = "";
  }

  /** Reads a range of the file into a shared buffer. The result is valid until the next read. */
  async #read(handle: FileHandle, offset: number, length: number): Promise<Buffer> {
    return this.#buffer.subarray(0, (await handle.read(this.#buffer, 0, length, offset)).bytesRead);
  }

  /**
   * Passes a chunk's lines on for counting and advances the read position in one synchronous step, so that a saved
   * position always matches the saved event counts.
   */
  #take(chunk: Buffer): Promise<void> {
    this.#lines.push(chunk);
    this.#bookmark!.advance(chunk);
    return this.sink.drained();
  }
}

function gapIn(path: string): Problem {
  return {
    code: "LOG_GAP",
    message: `${path} was rotated or truncated, and what it had gained since it was last read cannot be found or read in full`,
    hint: "keep rotated files beside the log, plain or gzipped, and readable by the gateway's user",
  };
}
