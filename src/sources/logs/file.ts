import { open, stat, type FileHandle } from "node:fs/promises";
import { errorCode, GatewayError, toProblem, type Problem } from "../../model/errors.js";
import { ContainerLines } from "./container-lines.js";
import { Bookmark, filePosition, MARK_BYTES, type FilePosition } from "./file-position.js";
import type { Input, Sink } from "./input.js";
import { Lines } from "./lines.js";
import { bytesFrom, holdUnread, rotationStamp, type HeldFile } from "./rotated-files.js";

/** About a millisecond of matching, after which the event loop gets a turn. */
const CHUNK_BYTES = 128 << 10;
/** Stands for the inode of a file that has been missing ever since the first start. */
const NOT_SEEN_YET = "none";
/** Files are stamped by a coarser clock than `Date.now`. */
const FILE_TIME_SLACK_MS = 1000;
/** How often one poll starts over because the files were rotated under it. The next poll goes on from there. */
const MAX_TRIES = 5;

function unreadableFile(path: string, cause: unknown): GatewayError {
  const code = errorCode(cause);
  return new GatewayError("LOG_UNREADABLE", {
    message: `the log ${path} ${code === "ENOENT" ? "does not exist" : `cannot be read (${code ?? toProblem(cause).message})`}`,
    hint: "set logs.file to the path as the gateway sees it, and let the gateway's user read it",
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

/** A pipe would block the thread that opens it. */
async function openLog(path: string): Promise<FileHandle> {
  if (!(await stat(path)).isFile()) throw new Error("it is not a regular file");
  return open(path);
}

/** Follows a log file through renaming, truncation and deletion, and through the times when nobody was reading. */
export class FileInput implements Input {
  readonly #lines: Lines;
  readonly #unwrapped: ContainerLines;
  readonly #buffer = Buffer.allocUnsafeSlow(CHUNK_BYTES);
  /** Absent until it is known where to start. */
  #bookmark: Bookmark | undefined;
  #inode = NOT_SEEN_YET;
  /** The file that the bookmark is in. It stays readable through this whatever becomes of its name. */
  #handle: FileHandle | undefined;
  /** How the file with the name looked when all was last read. */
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

  /** The first time, what the file already holds is history. A file that is made later is read from its start. */
  async open(): Promise<void> {
    if (this.#bookmark && this.#inode !== NOT_SEEN_YET) return;
    try {
      const handle = (this.#handle ??= await openLog(this.path));
      const { size, ino, birthtimeMs } = await handle.stat({ bigint: true });
      // An old file can appear too, when its volume is mounted at last. Not every file system records births.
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
    // In the middle of a rotation the name is missing, while the held file is still being read.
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
    // The name is looked at first: all that was written to the old file before the new one began is then there to read.
    const named = await stat(this.path, { bigint: true }).catch(async (error: unknown) => {
      await this.#readHeld();
      throw error;
    });
    const looks = `${named.ino} ${named.size} ${named.mtimeNs}`;
    if (looks === this.#seen && !this.#fault) return;
    // With nothing read yet, a file that was copied and truncated looks like one that was only written to.
    const isBlank = this.#bookmark!.offset === 0 && String(named.ino) === this.#inode;
    const wasEmptied = named.size === 0n && this.#seen.startsWith(`${named.ino} 0 `) && looks !== this.#seen;
    const intact = !isBlank && (await this.#readHeld());
    const isHeld = intact && String(named.ino) === this.#inode;
    // A broker goes on writing to a renamed file until it is told to reopen, so an empty successor is not yet in use.
    const isWaiting = intact && !isHeld && named.isFile() && named.size === 0n;
    if (!isHeld && !isWaiting) {
      let outcome = await this.#moveOn(intact, wasEmptied);
      for (let tries = 1; outcome === "rotated" && tries < MAX_TRIES; tries++) outcome = await this.#moveOn(intact);
      if (outcome === "rotated") return;
      if (outcome === "arrived") await this.#readHeld();
    }
    this.#seen = isWaiting ? "" : looks;
    this.#fault = undefined;
  }

  /** Reads the held file to its end. False if there is none, or if it was truncated. */
  async #readHeld(): Promise<boolean> {
    const handle = this.#handle;
    if (!handle) return false;
    while (!this.#closed) {
      // Each read starts with the marked bytes, so that a truncation between two reads cannot go unnoticed.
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
   * Goes from the bookmark, through the files that rotation made since, to the one that now has the name. If they are
   * rotated again meanwhile, it stops with the bookmark in the last one that it has read.
   */
  async #moveOn(wasFinished: boolean, wasEmptied = false): Promise<"arrived" | "behind" | "rotated"> {
    const stamp = await rotationStamp(this.path);
    const handle = await openLog(this.path);
    let unread: HeldFile[] = [];
    try {
      const bookmark = this.#bookmark!;
      const { ino, size } = await handle.stat({ bigint: true });
      const inode = String(ino);
      const isRecognized =
        !wasFinished && bookmark.recognizes(await this.#read(handle, bookmark.markOffset, MARK_BYTES));
      if (!isRecognized || inode !== this.#inode || bookmark.offset === 0) {
        unread = await holdUnread(this.path, bookmark);
        if (stamp !== (await rotationStamp(this.path))) return "rotated";
        const hasLater = unread.length > (bookmark.offset === 0 ? 0 : 1);
        await this.#readRotated(unread);
        if (unread.length > 0 && stamp !== (await rotationStamp(this.path))) return "rotated";
        const isLost = unread.length === 0 && !isRecognized && !wasFinished;
        if (isLost || (wasEmptied && !hasLater)) this.#gap = gapIn(this.path);
        // An empty file has nothing to be known by, so the bookmark stays behind until there is something.
        if (this.#closed || (unread.length > 0 && size === 0n)) return "behind";
        // A file that is recognized under another inode, with no original beside it, has moved with its volume.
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

  async #readRotated(files: readonly HeldFile[]): Promise<void> {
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

  /** Valid until the next read. */
  async #read(handle: FileHandle, offset: number, length: number): Promise<Buffer> {
    return this.#buffer.subarray(0, (await handle.read(this.#buffer, 0, length, offset)).bytesRead);
  }

  /** The lines and the bookmark move together, so a position that is saved at any moment fits the counts. */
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
