/** Incidents on disk: one JSON file each, named by its id. */
import { mkdir, readdir, readFile, rename, rm, statfs, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { ZodType } from "zod";
import { errorCode, GatewayError, toProblem } from "../../model/errors.js";
import { FORMAT_VERSION, type Incident, type Outline } from "./incident.js";

const SUFFIX = ".json";
/** The disk may be the broker's, so its last bytes are left alone. */
const LEAST_FREE_BYTES = 16 << 20;

export class IncidentFiles {
  readonly directory: string;

  constructor(stateDir: string) {
    this.directory = join(stateDir, "incidents");
  }

  /** `undefined` if no incident has ever been kept here. */
  async ids(): Promise<string[] | undefined> {
    try {
      const names = await readdir(this.directory);
      return names.filter((name) => name.endsWith(SUFFIX)).map((name) => name.slice(0, -SUFFIX.length));
    } catch (error) {
      if (errorCode(error) === "ENOENT") return undefined;
      throw unreadable(this.directory, error);
    }
  }

  /** @param part `incident`, or `outline`, which is much quicker. */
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
    await mkdir(this.directory, { recursive: true, mode: 0o700 });
    const { bavail, bsize, blocks } = await statfs(this.directory);
    // Some network and FUSE file systems report no size at all.
    if (blocks > 0 && bavail * bsize < LEAST_FREE_BYTES) throw new Error("the disk is nearly full");
    await writeFile(draft, text, { flush: true });
    await rename(draft, this.#path(kept.id));
    return Buffer.byteLength(text);
  }

  remove(id: string): Promise<void> {
    return rm(this.#path(id), { force: true });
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
