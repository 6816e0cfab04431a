/** Incidents on disk: one JSON file each, named by its id. */
import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { readdir, readFile, rename, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import type { ZodType } from "zod";
import { errorCode, GatewayError, toProblem } from "../../model/errors.js";
import { DiskReserve, type MeasureDisk } from "../../runtime/state/reserve.js";
import { syncPath } from "../../runtime/state/sync.js";
import { FORMAT_VERSION, type Incident, type Outline } from "./incident.js";

const SUFFIX = ".json";
/**
 * The broker may use the same disk. With less free space than this, incidents may use only the space that a
 * preallocated reserve file holds for them.
 */
const MIN_FREE_BYTES = 16 << 20;
const RESERVE_BYTES = 1 << 20;

export class IncidentFiles {
  readonly directory: string;
  readonly #reserve: DiskReserve;

  constructor(stateDir: string, measure?: MeasureDisk) {
    this.directory = join(stateDir, "incidents");
    this.#reserve = new DiskReserve({
      directory: stateDir,
      file: "reserve-incidents",
      floorBytes: () => MIN_FREE_BYTES,
      measure,
    });
  }

  /**
   * Preallocates the file that holds disk space for incidents. This is done at startup, while the disk probably still
   * has room.
   */
  claimReserve(maxBytes: number): void {
    this.#reserve.claim(Math.min(RESERVE_BYTES, maxBytes), this.#usedBytes());
  }

  #usedBytes(): number {
    try {
      return readdirSync(this.directory).reduce((sum, name) => sum + statSync(join(this.directory, name)).size, 0);
    } catch {
      // The folder does not exist until the first incident is written.
      return 0;
    }
  }

  /** The ids of the stored incidents. `undefined` if the folder does not exist. */
  async ids(): Promise<string[] | undefined> {
    try {
      const names = await readdir(this.directory);
      return names.filter((name) => name.endsWith(SUFFIX)).map((name) => name.slice(0, -SUFFIX.length));
    } catch (error) {
      if (errorCode(error) === "ENOENT") return undefined;
      throw unreadable(this.directory, error);
    }
  }

  /**
   * Reads one incident's file. `part` is the schema to parse it with: `incident` for everything, or the much quicker
   * `outline`, which skips the charts and the timeline.
   */
  async read<Part extends Outline>(id: string, part: ZodType<Part>): Promise<{ incident: Part; bytes: number }> {
    const path = this.#path(id);
    try {
      const bytes = await readFile(path);
      const { version, ...rest } = JSON.parse(String(bytes)) as { version: unknown };
      if (version !== FORMAT_VERSION) throw new Error(`format version ${String(version)} is unknown`);
      const { data } = part.safeParse(rest);
      if (data?.id !== id) throw new Error("it does not hold the incident of its name");
      return { incident: data, bytes: bytes.length };
    } catch (error) {
      throw unreadable(path, error);
    }
  }

  /** Replaces the file atomically, and returns its size. */
  async write(kept: Incident): Promise<number> {
    const text = JSON.stringify({ version: FORMAT_VERSION, ...kept });
    const draft = join(this.directory, "draft");
    const [path, bytes] = [this.#path(kept.id), Buffer.byteLength(text)];
    this.#reserve.write(bytes, () => {
      mkdirSync(this.directory, { recursive: true, mode: 0o700 });
      try {
        writeFileSync(draft, text);
      } catch (error) {
        rmSync(draft, { force: true });
        throw error;
      }
    });
    await syncPath(draft);
    await this.#replaceOrRemove(path, () => rename(draft, path));
    return bytes;
  }

  remove(id: string): Promise<void> {
    const path = this.#path(id);
    return this.#replaceOrRemove(path, () => rm(path, { force: true }));
  }

  async #replaceOrRemove(path: string, change: () => Promise<void>): Promise<void> {
    const before = await stat(path).catch(() => undefined);
    await change();
    if (before) this.#reserve.freed(before.size);
  }

  #path(id: string): string {
    return join(this.directory, id + SUFFIX);
  }
}

function unreadable(path: string, cause: unknown): GatewayError {
  return new GatewayError("INCIDENT_UNREADABLE", {
    message: `${path} cannot be read: ${toProblem(cause).message}`,
    hint: "check its owner and mode; delete it if it is damaged",
  });
}

export function newestFirst(a: Outline, b: Outline): number {
  return b.startedMs - a.startedMs || (a.id < b.id ? -1 : 1);
}
