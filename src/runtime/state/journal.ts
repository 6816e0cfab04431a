/**
 * All small documents, in two files that are used in turn. One starts with `BSS2 GENERATION COUNT` and that many lines
 * of `CRC KEY<tab>JSON`, and each change then adds a line. When it is full, the other starts the next generation.
 *
 * Both are written in place, within room that was claimed ahead, so a full disk refuses nothing and one sync covers
 * every source. The CRC-32 is seeded with the generation, which is what voids the lines left from earlier ones.
 */
import { closeSync, constants, mkdirSync, openSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { errorCode } from "../../model/errors.js";
import { claim } from "./claim.js";
import { syncPath } from "./sync.js";

const HEAD = /^BSS2 (\d+) (\d+)$/;
const CRC_DIGITS = 8;
/** Each file has room for the documents this many times over. It grows while the other must not yet be written over. */
const ROOM = { factor: 3, leastBytes: 256 << 10, mostUnsyncedBytes: 8 << 20 };

export interface Contents {
  generation: number;
  /** JSON, by key. */
  readonly documents: Map<string, string>;
}

const pathOf = (directory: string, generation: number): string => join(directory, `state-${generation % 2}.v2`);

function lineOf(generation: number, entry: string): string {
  return `${crc32(entry, generation).toString(16).padStart(CRC_DIGITS, "0")} ${entry}`;
}

/** The latest generation that is whole. `undefined` if there are no files; throws if there are, and neither has one. */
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
  let sound = 0;
  for (const line of lines) {
    const entry = line.slice(CRC_DIGITS + 1);
    const tab = entry.lastIndexOf("\t");
    if (tab < 0 || line !== lineOf(generation, entry)) break;
    if (tab === entry.length - 1) documents.delete(entry.slice(0, tab));
    else documents.set(entry.slice(0, tab), entry.slice(tab + 1));
    sound++;
  }
  return sound >= count! ? { generation, documents } : undefined;
}

/** Writes the journal. Its calls go no further than the page cache, and throw what the disk refuses. */
export class Journal {
  #descriptor: number | undefined;
  #end = 0;
  #room = 0;
  /** The latest generation whose start is on the disk, so that the file before it may be written over. */
  #synced = 0;

  constructor(
    private readonly directory: string,
    private readonly contents: Contents,
  ) {}

  /** Notes what `contents` now has under that key. */
  append(key: string): void {
    const { generation, documents } = this.contents;
    const line = Buffer.from(`${lineOf(generation, `${key}\t${documents.get(key) ?? ""}`)}\n`);
    if (this.#descriptor === undefined) return this.restart();
    const end = this.#end + line.length;
    const waitsForSync = this.#synced < generation && end < ROOM.mostUnsyncedBytes;
    if (end > this.#room && waitsForSync) this.#room = claim(this.#descriptor, 2 * end);
    if (end > this.#room) return this.restart();
    writeAll(this.#descriptor, line, this.#end);
    this.#end = end;
  }

  /** Starts the next generation with all of `contents`. */
  restart(): void {
    const generation = this.contents.generation + 1;
    const lines = Array.from(this.contents.documents, ([key, json]) => `${lineOf(generation, `${key}\t${json}`)}\n`);
    const start = Buffer.from(`BSS2 ${generation} ${lines.length}\n${lines.join("")}`);
    const wanted = Math.max(ROOM.leastBytes, start.length * ROOM.factor);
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
      this.#room = claim(descriptor, wanted);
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
