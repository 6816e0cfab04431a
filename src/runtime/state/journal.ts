/**
 * The journal holds all the small saved documents, in two files that are used alternately. A file starts with the line
 * `BSS2 GENERATION COUNT`, followed by COUNT lines of `CRC KEY<tab>JSON`. Each later change appends one such line. When
 * a file is full, the next generation starts in the other file.
 *
 * Both files are overwritten in place, within space that was allocated in advance, so writing works on a full disk. The
 * CRC-32 is seeded with the generation, so lines that remain from an earlier generation fail their check and are
 * ignored.
 */
import { closeSync, constants, mkdirSync, openSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { errorCode } from "../../model/errors.js";
import { claim } from "./claim.js";
import { syncPath } from "./sync.js";

const HEAD = /^BSS2 (\d+) (\d+)$/;
const CRC_DIGITS = 8;
/**
 * Each of the two journal files is preallocated at `factor` times the total size of the saved JSON documents. A full
 * file grows further, up to `maxUnsyncedBytes`, while the other file is still the only copy that has been synced to
 * disk.
 */
const ALLOCATION = { factor: 3, minBytes: 256 << 10, maxUnsyncedBytes: 8 << 20 };

export interface Contents {
  generation: number;
  /** The JSON text of each document, by key. */
  readonly documents: Map<string, string>;
}

const pathOf = (directory: string, generation: number): string => join(directory, `state-${generation % 2}.v2`);

function lineOf(generation: number, entry: string): string {
  return `${crc32(entry, generation).toString(16).padStart(CRC_DIGITS, "0")} ${entry}`;
}

/**
 * Reads the latest complete generation. Returns `undefined` if neither file exists, and throws if no file holds a
 * complete generation.
 */
export function readJournal(directory: string): Contents | undefined {
  const texts = [0, 1].flatMap((parity) => {
    try {
      return readFileSync(pathOf(directory, parity), "utf8");
    } catch (error) {
      if (errorCode(error) === "ENOENT") return [];
      throw error;
    }
  });
  const [latest] = texts.flatMap((text) => parse(text) ?? []).sort((a, b) => b.generation - a.generation);
  if (latest ?? texts.length === 0) return latest;
  throw new Error("its files are damaged");
}

function parse(text: string): Contents | undefined {
  const [head = "", ...lines] = text.split("\n");
  const [, generation, count] = HEAD.exec(head)?.map(Number) ?? [];
  if (generation === undefined) return undefined;
  const documents = new Map<string, string>();
  let validLines = 0;
  for (const line of lines) {
    const entry = line.slice(CRC_DIGITS + 1);
    const tab = entry.lastIndexOf("\t");
    if (tab < 0 || line !== lineOf(generation, entry)) break;
    if (tab === entry.length - 1) documents.delete(entry.slice(0, tab));
    else documents.set(entry.slice(0, tab), entry.slice(tab + 1));
    validLines++;
  }
  return validLines >= count! ? { generation, documents } : undefined;
}

/** Writes the journal. Writes reach only the page cache until `sync` is called, and throw if the disk refuses them. */
export class Journal {
  #descriptor: number | undefined;
  #end = 0;
  #allocatedBytes = 0;
  /**
   * The number (generation) of the latest journal file that has been synced to disk. The older of the two files may be
   * overwritten only after the newer is synced.
   */
  #synced = 0;

  constructor(
    private readonly directory: string,
    private readonly contents: Contents,
  ) {}

  /** Appends a line with the value that `contents` now has under `key`. */
  append(key: string): void {
    const { generation, documents } = this.contents;
    const line = Buffer.from(`${lineOf(generation, `${key}\t${documents.get(key) ?? ""}`)}\n`);
    if (this.#descriptor === undefined) return this.restart();
    const end = this.#end + line.length;
    const waitsForSync = this.#synced < generation && end < ALLOCATION.maxUnsyncedBytes;
    if (end > this.#allocatedBytes && waitsForSync) this.#allocatedBytes = claim(this.#descriptor, 2 * end);
    if (end > this.#allocatedBytes) return this.restart();
    writeAll(this.#descriptor, line, this.#end);
    this.#end = end;
  }

  /**
   * Writes all the documents in `contents` to the other journal file under the next generation number, and appends to
   * that file from then on.
   */
  restart(): void {
    const generation = this.contents.generation + 1;
    const lines = Array.from(this.contents.documents, ([key, json]) => `${lineOf(generation, `${key}\t${json}`)}\n`);
    const start = Buffer.from(`BSS2 ${generation} ${lines.length}\n${lines.join("")}`);
    const wanted = Math.max(ALLOCATION.minBytes, start.length * ALLOCATION.factor);
    const open = (which: number): number =>
      openSync(pathOf(this.directory, which), constants.O_RDWR | constants.O_CREAT, 0o600);
    this.close();
    mkdirSync(this.directory, { recursive: true, mode: 0o700 });
    const descriptor = open(generation);
    try {
      writeAll(descriptor, start, 0);
      const other = open(generation + 1);
      claim(other, wanted);
      closeSync(other);
      this.#allocatedBytes = claim(descriptor, wanted);
    } catch (error) {
      closeSync(descriptor);
      throw error;
    }
    this.#descriptor = descriptor;
    this.#end = start.length;
    this.contents.generation = generation;
  }

  async sync(): Promise<void> {
    const { generation } = this.contents;
    await syncPath(pathOf(this.directory, generation));
    if (this.#synced === 0) await syncPath(this.directory);
    this.#synced = generation;
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}

function writeAll(descriptor: number, bytes: Buffer, position: number): void {
  for (let done = 0; done < bytes.length;)
    done += writeSync(descriptor, bytes, done, bytes.length - done, position + done);
}
