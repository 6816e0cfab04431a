import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { errorCode } from "../model/errors.js";
import { formatBytes } from "../model/format.js";
import { BadValue } from "./faults.js";

const MAX_BYTES = 4 << 20;
const CAUSES: Record<string, string> = {
  ENOENT: "does not exist",
  EACCES:
    "is not readable by this user: use sudo for a command, or let the group brokerscope read the file for the service",
  EISDIR: "is a directory",
  ERR_ENCODING_INVALID_ENCODED_DATA: "is not UTF-8 text: save it as UTF-8",
};

/** Resolves `path` against `directory`, and expands a leading `~/`. */
export function resolvePath(directory: string, path: string): string {
  if (/^~[^/]+\//.test(path)) throw new BadValue("only ~/ is expanded, to this user's home: write the whole path");
  return /^~(?:\/|$)/.test(path) ? join(homedir(), path.slice(1)) : resolve(directory, path);
}

/** Reads a configuration, secret or certificate file. Throws a BadValue whose message starts with `name`. */
export function readText(path: string, name = path): string {
  try {
    if (statSync(path).size <= MAX_BYTES) return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    const code = errorCode(error) ?? "";
    throw new BadValue(`${name} ${CAUSES[code] ?? `cannot be read (${code})`}`);
  }
  throw new BadValue(`${name} is larger than ${formatBytes(MAX_BYTES)}`);
}
