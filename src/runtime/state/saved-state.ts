import { existsSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { crc32 } from "node:zlib";
import * as z from "zod";
import { bootId } from "../clock.js";
import type { Logger } from "../log.js";
import { checked, readDocument, warnUnwritable, writeDocument } from "./document-files.js";
import { Journal, readJournal, type Contents } from "./journal.js";
import { Syncer, syncPath } from "./sync.js";

/** A larger document gets a file of its own, and is not held in memory. */
const JOURNAL_CHARACTERS = 128 << 10;
/** An empty file, which even a full disk takes, says that the journal could not be kept up. */
const BEHIND = "state-behind";
/** Holds the boot of the host while a gateway runs. If the next finds another there, the power was cut. */
const RUNNING = "running";
/** Stands in the journal for a large document whose file could not be brought up to date. */
const OUTDATED = '{"outdated":"file"}';

/**
 * JSON documents that outlive the process. One that is missing or damaged reads as absent, and a disk that refuses a
 * write is logged once: neither stops a collection.
 */
export interface SavedState {
  load<T>(name: string, schema: z.ZodType<T>): T | undefined;
  /** Is safe from a kill when it returns, and from a power cut seconds later. Costs no I/O if nothing has changed. */
  save(name: string, data: unknown): void;
  /** What `load` has given may be missing, or behind what the last run exported. */
  readonly lost: boolean;
}

/** All the saved state in one directory. Only the holder of that directory's lock may write. */
export class StateStore {
  readonly #contents: Contents;
  /** Absent if it may not write. */
  #journal: Journal | undefined;
  readonly #syncer = new Syncer(() => this.#sync());
  /** The documents that were read from, or written to, a file of their own, with the checksum of what was written. */
  readonly #inFiles = new Map<string, number | undefined>();
  readonly #unsyncedFiles = new Set<string>();
  /** The journal is behind `#contents`. Each sync tries to mend that. */
  #refused = false;
  #warned = false;
  #lost = false;

  constructor(
    private readonly directory: string,
    private readonly log: Logger,
    readOnly: boolean,
  ) {
    const found = checked(
      () => readJournal(directory),
      z.custom<Contents>(),
      log,
      directory,
      () => (this.#lost = true),
    );
    // What is left of an unreadable journal must not pass for lines of the new one.
    this.#contents = found ?? { generation: 1 + Math.floor(Math.random() * 2 ** 30), documents: new Map() };
    this.#journal = readOnly ? undefined : new Journal(directory, this.#contents);
    const { documents } = this.#contents;
    const boot = JSON.stringify(bootId());
    this.#lost ||= existsSync(join(directory, BEHIND)) || (documents.get(RUNNING) ?? boot) !== boot;
    documents.set(RUNNING, boot);
    this.#write(() => this.#restart());
  }

  /** The documents under a relative path, such as one source's. The path holds no line break. */
  folder(path: string): SavedState {
    const state = {
      lost: this.#lost,
      load: <T>(name: string, schema: z.ZodType<T>): T | undefined =>
        this.#load(`${path}/${name}`, schema, () => (state.lost = true)),
      save: (name: string, data: unknown): void => this.#save(`${path}/${name}`, JSON.stringify(data)),
    };
    return state;
  }

  /** Deletes the documents of a folder. */
  forget(path: string): void {
    if (!this.#journal) return;
    for (const key of this.#contents.documents.keys()) if (key.startsWith(`${path}/`)) this.#note(key, undefined);
    for (const key of this.#inFiles.keys()) if (key.startsWith(`${path}/`)) this.#inFiles.delete(key);
    this.#tryDisk(() => rmSync(join(this.directory, path), { recursive: true, force: true }));
  }

  async close(): Promise<void> {
    this.#note(RUNNING, undefined);
    await this.#syncer.now();
    this.#journal?.close();
    this.#journal = undefined;
  }

  #load<T>(key: string, schema: z.ZodType<T>, onLoss: () => void): T | undefined {
    const noted = this.#contents.documents.get(key);
    if (noted === OUTDATED) onLoss();
    const json = noted === OUTDATED ? undefined : noted;
    const read = (): unknown => {
      const data: unknown = json === undefined ? readDocument(this.#pathOf(key)) : JSON.parse(json);
      if (json === undefined && data !== undefined) this.#inFiles.set(key, undefined);
      return data;
    };
    return checked(read, schema, this.log, this.#pathOf(key), onLoss);
  }

  #save(key: string, json: string): void {
    if (!this.#journal) return;
    if (json.length <= JOURNAL_CHARACTERS) {
      if (this.#inFiles.delete(key)) this.#unsyncedFiles.add(key);
      return this.#note(key, json);
    }
    const checksum = crc32(json);
    if (this.#inFiles.get(key) === checksum) return this.#note(key, undefined);
    if (!this.#tryDisk(() => writeDocument(this.#pathOf(key), json))) return this.#note(key, OUTDATED);
    this.#inFiles.set(key, checksum);
    this.#unsyncedFiles.add(key);
    this.#note(key, undefined);
    this.#syncer.soon();
  }

  #note(key: string, json: string | undefined): void {
    const { documents } = this.#contents;
    if (documents.get(key) === json) return;
    if (json === undefined) documents.delete(key);
    else documents.set(key, json);
    this.#write((journal) => journal.append(key));
  }

  #write(change: (journal: Journal) => void): void {
    const journal = this.#journal;
    if (!journal) return;
    if (!this.#refused && !this.#tryDisk(() => change(journal))) this.#fallBehind();
    this.#syncer.soon();
  }

  #restart(): void {
    this.#journal!.restart();
    rmSync(join(this.directory, BEHIND), { force: true });
  }

  #fallBehind(): void {
    this.#refused = true;
    this.#tryDisk(() => writeFileSync(join(this.directory, BEHIND), ""));
  }

  async #sync(): Promise<void> {
    const journal = this.#journal;
    if (this.#refused) this.#refused = !this.#tryDisk(() => this.#restart());
    if (!journal || this.#refused) return;
    const keys = [...this.#unsyncedFiles];
    this.#unsyncedFiles.clear();
    try {
      await journal.sync();
      for (const key of keys) {
        const path = this.#pathOf(key);
        // A document that has moved into the journal keeps its file until the journal is on the disk.
        if (this.#inFiles.has(key)) await syncPath(path).then(() => syncPath(dirname(path)));
        else rmSync(path, { force: true });
      }
    } catch (error) {
      // The files may have been deleted, or the disk replaced.
      this.#warn(error);
      this.#fallBehind();
    }
  }

  #tryDisk(change: () => void): boolean {
    try {
      change();
      return true;
    } catch (error) {
      this.#warn(error);
      return false;
    }
  }

  #warn(error: unknown): void {
    if (!this.#warned) warnUnwritable(this.log, this.directory, error);
    this.#warned = true;
  }

  #pathOf(key: string): string {
    return join(this.directory, `${key}.json`);
  }
}
