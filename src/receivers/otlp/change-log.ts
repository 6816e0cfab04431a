import { appendFileSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { errorCode } from "../../model/errors.js";
import { warnUnwritable } from "../../runtime/state/document-files.js";
import { DiskReserve } from "../../runtime/state/reserve.js";
import { syncPath } from "../../runtime/state/sync.js";
import type { ReceiverContext } from "../receiver.js";

/** The file is rewritten when it is this much larger than twice its size after the last rewrite. */
const SLACK_BYTES = 4 << 20;
const RECORDS_A_LINE = 2000;
const MIN_FREE_BYTES = 16 << 20;
const RETRY_MS = 15_000;

/**
 * Saves a large set of records of which a few change with every request. Each change is appended to a file as one line
 * of JSON, before the request is answered, so a kill loses nothing. A later record replaces an earlier record with the
 * same key.
 *
 * The file is synced only at a clean stop. After a power cut, or when the disk has refused a write, the file may be
 * older than the values that were exported. Its records are then ignored, and `lost` is set.
 */
export class ChangeLog<Saved> {
  lost: boolean;
  readonly #path: string;
  readonly #behindDocument: string;
  readonly #disk: DiskReserve;
  /** How much may be appended before the next rewrite. The first write is a rewrite, which drops a torn last line. */
  #roomBytes = 0;
  /** When a write last failed, if none has succeeded since. */
  #failedMs: number | undefined;
  #isUsed = false;

  /** @param all Gives every record, for a rewrite. */
  constructor(
    name: string,
    private readonly all: () => Iterable<Saved>,
    private readonly context: ReceiverContext,
  ) {
    const { directory, state } = context;
    this.#path = join(directory, `${name}.v1`);
    this.#behindDocument = `${name}-behind`;
    this.#disk = new DiskReserve({ directory, file: "reserve", floorBytes: () => MIN_FREE_BYTES, remeasureMs: 1000 });
    this.lost = state.load(this.#behindDocument, z.boolean()) === true || state.lost;
  }

  /** The saved records, oldest first. `undefined` if there is no file. Sets `lost` if the file is damaged. */
  load(schema: z.ZodType<Saved>): Saved[] | undefined {
    try {
      // What follows the last line break is empty, or was torn by a kill before its request was answered.
      const lines = readFileSync(this.#path, "utf8").split("\n").slice(0, -1);
      const records = z.array(schema);
      return lines.flatMap((line) => records.parse(JSON.parse(line)));
    } catch (error) {
      if (errorCode(error) !== "ENOENT") this.lost = true;
      return undefined;
    }
  }

  /** Appends the changed records to the file, either all or none. Never throws. */
  append(records: readonly Saved[]): void {
    if (records.length === 0) return;
    const nowMs = this.context.clock.monotonic();
    if (this.#failedMs !== undefined && nowMs - this.#failedMs < RETRY_MS) return;
    const line = `${JSON.stringify(records)}\n`;
    if ((this.#roomBytes -= line.length) < 0) return this.rewrite();
    this.#tryDisk(() => this.#disk.write(line.length, () => appendFileSync(this.#path, line)));
  }

  /** Replaces the file with the current records. Call it after deleting records. It never throws. */
  rewrite(): void {
    this.#tryDisk(() => {
      const draft = `${this.#path}.draft`;
      this.#disk.check(1);
      writeFileSync(draft, "", { mode: 0o600 });
      let bytes = 0;
      for (const line of linesOf(this.all())) {
        this.#disk.write(line.length, () => appendFileSync(draft, line));
        bytes += line.length;
      }
      renameSync(draft, this.#path);
      this.#roomBytes = bytes + SLACK_BYTES;
    });
  }

  async close(): Promise<void> {
    if (!this.#isUsed) return;
    if (this.#failedMs !== undefined) this.rewrite();
    try {
      for (const path of [this.#path, this.context.directory]) await syncPath(path);
    } catch {
      this.context.state.save(this.#behindDocument, true);
    }
  }

  #tryDisk(write: () => void): void {
    const { state, log, clock } = this.context;
    this.#isUsed = true;
    try {
      write();
      this.#failedMs = undefined;
    } catch (error) {
      if (this.#failedMs === undefined) warnUnwritable(log, this.#path, error);
      this.#failedMs = clock.monotonic();
      this.#roomBytes = 0;
      this.#removeDraft();
    }
    state.save(this.#behindDocument, this.#failedMs !== undefined);
  }

  #removeDraft(): void {
    try {
      rmSync(`${this.#path}.draft`, { force: true });
    } catch {
      // The disk is read-only, so no temporary file was created.
    }
  }
}

function* linesOf<Saved>(records: Iterable<Saved>): Generator<string> {
  const line: Saved[] = [];
  for (const record of records) if (line.push(record) === RECORDS_A_LINE) yield `${JSON.stringify(line.splice(0))}\n`;
  yield `${JSON.stringify(line)}\n`;
}
