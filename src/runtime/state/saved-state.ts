import { existsSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { crc32 } from "node:zlib";
import * as z from "zod";
import { bootId } from "../clock.js";
import type { Logger } from "../log.js";
import { checked, readDocument, warnUnwritable, writeDocument } from "./document-files.js";
import { Journal, readJournal, type Contents } from "./journal.js";
import { LineFile } from "./line-file.js";
import { Syncer, syncPath } from "./sync.js";

/**
 * Small JSON documents of saved state share one journal file. A document longer than this gets a file of its own, and
 * is not kept in memory.
 */
const JOURNAL_CHARACTERS = 128 << 10;
/**
 * The name of an empty file that marks the journal as out of date. An empty file can be created even on a full disk.
 */
const BEHIND = "state-behind";
/**
 * The document that holds the host's boot id while a gateway runs. If a starting gateway finds another boot id in it,
 * the host lost power or crashed.
 */
const RUNNING = "running";
/**
 * The value that the journal of saved state holds for a large JSON document whose own file could not be updated, so
 * that the next run ignores the outdated file.
 */
const OUTDATED = '{"outdated":"file"}';

/**
 * JSON documents that survive a restart. A missing or damaged document reads as `undefined`, and a failed write is
 * logged once. Neither stops a collection.
 */
export interface SavedState {
  load<T>(name: string, schema: z.ZodType<T>): T | undefined;
  /**
   * Saves a document. It survives `kill -9` as soon as this returns, and a power cut a few seconds later. An unchanged
   * document costs no I/O.
   */
  save(name: string, data: unknown): void;
  /** Whether the saved documents may be missing or older than what the last run exported, as after a power cut. */
  readonly lost: boolean;
  /** A file of this name in the same folder, for data that grows by appending. `undefined` if the store is read-only. */
  lineFile(name: string): LineFile | undefined;
}

/** All the saved state in one directory. Only the holder of that directory's lock may write. */
export class StateStore {
  readonly #contents: Contents;
  /** `undefined` if the store is read-only or closed. */
  #journal: Journal | undefined;
  readonly #syncer = new Syncer(() => this.#sync());
  /** The documents that were read from, or written to, a file of their own, with the checksum of what was written. */
  readonly #inFiles = new Map<string, number | undefined>();
  readonly #unsyncedFiles = new Set<string>();
  /**
   * Set after a write to the journal file failed, so that the file lacks some of `#contents`. Each later sync tries to
   * rewrite the whole journal.
   */
  #isJournalBehind = false;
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
    // A new journal starts at a random generation, so that lines left in an unreadable one fail their CRC check.
    this.#contents = found ?? { generation: 1 + Math.floor(Math.random() * 2 ** 30), documents: new Map() };
    this.#journal = readOnly ? undefined : new Journal(directory, this.#contents);
    const { documents } = this.#contents;
    const boot = JSON.stringify(bootId());
    this.#lost ||= existsSync(join(directory, BEHIND)) || (documents.get(RUNNING) ?? boot) !== boot;
    documents.set(RUNNING, boot);
    this.#write(() => this.#restart());
  }

  /**
   * Gives access to the saved JSON documents under a relative path, such as those of one broker. The path must not
   * contain a line break.
   */
  folder(path: string): SavedState {
    const state = {
      lost: this.#lost,
      load: <T>(name: string, schema: z.ZodType<T>): T | undefined =>
        this.#load(`${path}/${name}`, schema, () => (state.lost = true)),
      save: (name: string, data: unknown): void => this.#save(`${path}/${name}`, JSON.stringify(data)),
      lineFile: (name: string): LineFile | undefined =>
        this.#journal && new LineFile(join(this.directory, path, name), (error) => this.#warn(error)),
    };
    return state;
  }

  /** Deletes the documents of a folder. */
  forget(path: string): void {
    if (!this.#journal) return;
    for (const key of this.#contents.documents.keys()) if (key.startsWith(`${path}/`)) this.#setEntry(key, undefined);
    for (const key of this.#inFiles.keys()) if (key.startsWith(`${path}/`)) this.#inFiles.delete(key);
    this.#tryDisk(() => rmSync(join(this.directory, path), { recursive: true, force: true }));
  }

  async close(): Promise<void> {
    this.#setEntry(RUNNING, undefined);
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
      return this.#setEntry(key, json);
    }
    const checksum = crc32(json);
    if (this.#inFiles.get(key) === checksum) return this.#setEntry(key, undefined);
    if (!this.#tryDisk(() => writeDocument(this.#pathOf(key), json))) return this.#setEntry(key, OUTDATED);
    this.#inFiles.set(key, checksum);
    this.#unsyncedFiles.add(key);
    this.#setEntry(key, undefined);
    this.#syncer.soon();
  }

  #setEntry(key: string, json: string | undefined): void {
    const { documents } = this.#contents;
    if (documents.get(key) === json) return;
    if (json === undefined) documents.delete(key);
    else documents.set(key, json);
    this.#write((journal) => journal.append(key));
  }

  #write(change: (journal: Journal) => void): void {
    const journal = this.#journal;
    if (!journal) return;
    if (!this.#isJournalBehind && !this.#tryDisk(() => change(journal))) this.#fallBehind();
    this.#syncer.soon();
  }

  #restart(): void {
    this.#journal!.restart();
    rmSync(join(this.directory, BEHIND), { force: true });
  }

  #fallBehind(): void {
    this.#isJournalBehind = true;
    this.#tryDisk(() => writeFileSync(join(this.directory, BEHIND), ""));
  }

  async #sync(): Promise<void> {
    const journal = this.#journal;
    if (this.#isJournalBehind) this.#isJournalBehind = !this.#tryDisk(() => this.#restart());
    if (!journal || this.#isJournalBehind) return;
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
