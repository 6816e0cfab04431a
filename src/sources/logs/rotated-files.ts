import { open, readdir, stat, type FileHandle } from "node:fs/promises";
import { basename, dirname, extname, join } from "node:path";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { MARK_BYTES, type Bookmark } from "./file-position.js";

interface RotatedFile {
  readonly path: string;
  readonly inode: bigint;
  /**
   * The rotation number from the file's name, or its date as a negative number, so that older files have greater
   * values. It is NaN if the name has no number or date.
   */
  readonly age: number;
  readonly modifiedMs: number;
}

/** A rotated file that is open, and so stays readable if it is renamed or deleted. */
export interface OpenFile {
  readonly isGzipped: boolean;
  /** `undefined` if the file could not be opened. */
  readonly handle: FileHandle | undefined;
}

const CHUNK_BYTES = 64 << 10;
/**
 * A file name suffix with this many digits or more is a date, as in `log-20270104`, and not a rotation number, as in
 * `log.1`.
 */
const DATE_DIGITS = 8;

/** A fingerprint of the log and its rotated files, which changes with every rotation. */
export async function rotationFingerprint(log: string): Promise<string> {
  const named = await stat(log, { bigint: true }).catch(() => undefined);
  return [named?.ino, ...(await rotatedFiles(log)).map(({ path, inode }) => `${path} ${inode}`)].join("\n");
}

/**
 * Opens the rotated log file in which reading stopped, and the newer rotated files, in the order that they were
 * written.
 */
export async function openUnread(log: string, bookmark: Bookmark): Promise<OpenFile[]> {
  return Promise.all((await unread(await rotatedFiles(log), bookmark)).map(openRotated));
}

async function unread(files: readonly RotatedFile[], bookmark: Bookmark): Promise<RotatedFile[]> {
  const generations = files.filter(({ age }) => !Number.isNaN(age)).reverse();
  if (bookmark.offset === 0) return generations.filter(({ modifiedMs }) => modifiedMs >= bookmark.sinceMs);
  for (const file of files) {
    if (await hasBookmark(await openRotated(file), bookmark))
      return [file, ...generations.filter(({ age }) => age < file.age)];
  }
  return [];
}

async function openRotated({ path }: RotatedFile): Promise<OpenFile> {
  return { isGzipped: path.endsWith(".gz"), handle: await open(path).catch(() => undefined) };
}

async function hasBookmark(file: OpenFile, bookmark: Bookmark): Promise<boolean> {
  let bytes: Buffer = Buffer.alloc(0);
  try {
    for await (const chunk of bytesFrom(file, bookmark.markOffset)) {
      if ((bytes = Buffer.concat([bytes, chunk])).length >= MARK_BYTES) break;
    }
    return bookmark.recognizes(bytes);
  } catch {
    return false;
  } finally {
    await file.handle?.close();
  }
}

/** The files in the log's folder whose names suggest that they are its rotated copies, newest first. */
async function rotatedFiles(log: string): Promise<RotatedFile[]> {
  const stem = basename(log, extname(log));
  const names = (await readdir(dirname(log)).catch(() => [])).sort();
  const files: RotatedFile[] = [];
  for (const name of names.filter((other) => other.startsWith(stem) && other !== basename(log))) {
    const path = join(dirname(log), name);
    const stats = await stat(path, { bigint: true }).catch(() => undefined);
    if (!stats?.isFile()) continue;
    const suffix = name.startsWith(basename(log)) ? name.slice(basename(log).length) : "";
    const digits = /^[.-]([\d-]+)(?:\.gz)?$/.exec(suffix)?.[1]?.replaceAll("-", "");
    const age = Number(digits) * (digits && digits.length >= DATE_DIGITS ? -1 : 1);
    // While a file is being compressed, it exists both plain and gzipped. The plain one sorts first and is used.
    if (!files.some((file) => file.age === age))
      files.push({ path, age, inode: stats.ino, modifiedMs: Number(stats.mtimeNs) / 1e6 });
  }
  return files.sort((a, b) => (a.age || 0) - (b.age || 0));
}

/** A rotated file's bytes from `start` on, decompressed if the file is gzipped. */
export async function* bytesFrom({ isGzipped, handle }: OpenFile, start: number): AsyncGenerator<Buffer, void> {
  if (!handle) throw new Error("it cannot be opened");
  if (!isGzipped) return yield* chunksOf(handle, start);
  let skip = start;
  // The callback can ignore errors, because they are also thrown by the loop below.
  const unpacked = pipeline(Readable.from(chunksOf(handle, 0)), createGunzip({ chunkSize: CHUNK_BYTES }), () => {});
  for await (const chunk of unpacked as AsyncIterable<Buffer>) {
    if (chunk.length > skip) yield chunk.subarray(skip);
    skip = Math.max(0, skip - chunk.length);
  }
}

async function* chunksOf(handle: FileHandle, start: number): AsyncGenerator<Buffer, void> {
  for (let at = start; ;) {
    const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(CHUNK_BYTES), 0, CHUNK_BYTES, at);
    if (bytesRead === 0) return;
    at += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}
