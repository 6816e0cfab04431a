/**
 * Reads and writes the pieces of saved state that are large enough to get a JSON file of their own, in the format
 * `{"version":1,"data":…}`.
 */
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { ZodType } from "zod";
import { errorCode, toProblem } from "../../model/errors.js";
import type { Logger } from "../log.js";

const VERSION = 1;

/** Returns the document's data, or `undefined` if the file does not exist. Throws if the file cannot be read. */
export function readDocument(path: string): unknown {
  try {
    const { version, data } = JSON.parse(readFileSync(path, "utf8")) as { version: unknown; data: unknown };
    if (version !== VERSION) throw new Error(`format version ${String(version)} is unknown`);
    return data;
  } catch (error) {
    if (errorCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Replaces the file atomically. */
export function writeDocument(path: string, json: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  try {
    writeFileSync(`${path}.new`, `{"version":${VERSION},"data":${json}}`, { mode: 0o600 });
    renameSync(`${path}.new`, path);
  } finally {
    rmSync(`${path}.new`, { force: true });
  }
}

/**
 * Returns the result of `read` if it fits the schema. If `read` throws or the result does not fit, this logs a warning
 * and returns `undefined`.
 */
export function checked<T>(
  read: () => unknown,
  schema: ZodType<T>,
  log: Logger,
  path: string,
  onLoss?: () => void,
): T | undefined {
  try {
    const data = read();
    return data === undefined ? undefined : schema.parse(data);
  } catch (error) {
    log.warn({ code: "STATE_UNREADABLE", path }, `saved state is ignored: ${toProblem(error).message}`);
    onLoss?.();
    return undefined;
  }
}

export function warnUnwritable(log: Logger, path: string, error: unknown): void {
  log.warn({ code: "STATE_UNWRITABLE", path }, `state will not survive a restart: ${toProblem(error).message}`);
}
