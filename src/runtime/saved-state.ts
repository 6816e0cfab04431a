import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ZodType } from "zod";
import { errorCode, toProblem } from "../model/errors.js";
import type { Logger } from "./log.js";

const FORMAT_VERSION = 1;

/**
 * Small JSON documents that outlive the process, one file each. A missing or damaged file reads as absent, and a
 * disk that refuses a write is logged once: neither stops a collection.
 */
export class SavedState {
  readonly #written = new Map<string, string>();
  #refused = false;

  constructor(
    private readonly directory: string,
    private readonly log: Logger,
    private readonly readOnly: boolean,
  ) {}

  load<T>(name: string, schema: ZodType<T>): T | undefined {
    const path = this.#path(name);
    try {
      const { version, data } = JSON.parse(readFileSync(path, "utf8")) as { version: unknown; data: unknown };
      if (version !== FORMAT_VERSION) throw new Error(`format version ${String(version)} is unknown`);
      return schema.parse(data);
    } catch (error) {
      if (errorCode(error) !== "ENOENT") {
        this.log.warn({ code: "STATE_UNREADABLE", path }, `saved state is ignored: ${toProblem(error).message}`);
      }
      return undefined;
    }
  }

  /** Replaces the document atomically. Costs no IO when it is unchanged. */
  save(name: string, data: unknown): void {
    const text = JSON.stringify({ version: FORMAT_VERSION, data });
    if (this.readOnly || this.#written.get(name) === text) return;
    const path = this.#path(name);
    try {
      if (this.#refused || this.#written.size === 0) mkdirSync(this.directory, { recursive: true, mode: 0o700 });
      writeFileSync(`${path}.new`, text);
      renameSync(`${path}.new`, path);
      this.#written.set(name, text);
      this.#refused = false;
    } catch (error) {
      if (!this.#refused) {
        this.log.warn(
          { code: "STATE_UNWRITABLE", path },
          `state will not survive a restart: ${toProblem(error).message}`,
        );
      }
      this.#refused = true;
    }
  }

  #path(name: string): string {
    return join(this.directory, `${name}.json`);
  }
}
