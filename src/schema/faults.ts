import { closest, distance } from "fastest-levenshtein";
import { GatewayError } from "../model/errors.js";

/** The keys and list positions that lead to a value in the configuration, such as `["brokers", 0, "url"]`. */
export type Path = readonly PropertyKey[];

/** One error in a configuration. The message never includes a value, which could be a secret. */
export interface Fault {
  path: Path;
  message: string;
  /** Do not print the last key of `path`, because it may be part of a secret. */
  hidesKey?: boolean;
  /** The line number in the file. By default, the line of the key at `path`. */
  line?: number;
  /** The environment variable that supplied the value, if the value is not from the file. */
  variable?: string;
}

/**
 * Thrown for an invalid configuration value by code that does not know which key holds the value. The caller adds the
 * key's path and reports the error.
 */
export class BadValue extends Error {}

export function formatPath(path: Path): string {
  return path
    .map((step, index) => (typeof step === "number" ? `[${step}]` : `${index > 0 ? "." : ""}${String(step)}`))
    .join("")
    .replace(/\p{C}/gu, "?");
}

export function startsWith(path: Path, start: Path): boolean {
  return start.every((step, index) => path[index] === step);
}

/** The choice most similar to `given`, and whether it is similar enough to suggest as the intended one. */
export function nearest(given: string, choices: readonly string[]): { choice: string; isClose: boolean } {
  const plain = given.slice(0, 64).toLowerCase().trim();
  const lowered = choices.map((choice) => choice.toLowerCase());
  const byLetters = closest(plain, lowered);
  const isTypo = distance(plain, byLetters) <= Math.max(2, byLetters.length / 3);
  // Substrings match too, since `scrape_interval` is far from `interval` by edit distance, as is `user` from
  // `username`.
  const byPart = lowered.find((choice) => plain.length > 2 && (plain.includes(choice) || choice.includes(plain)));
  const best = isTypo ? byLetters : (byPart ?? byLetters);
  return { choice: choices[lowered.indexOf(best)]!, isClose: isTypo || byPart !== undefined };
}

/**
 * Builds a CONFIG_INVALID error that lists one configuration error per line, in the `file:line:` format that editors
 * can jump to.
 */
export function invalidConfig(faults: readonly Fault[], file?: string): GatewayError {
  const lines = faults
    .toSorted((a, b) => (a.line ?? 0) - (b.line ?? 0))
    .map(({ path, message, line, variable, hidesKey }) => {
      const place = variable ?? (file && line ? `${file}:${line}` : file);
      return [place, variable ? "" : formatPath(hidesKey ? path.slice(0, -1) : path), message]
        .filter(Boolean)
        .join(": ");
    });
  return new GatewayError("CONFIG_INVALID", { message: [...new Set(lines)].join("\n") });
}
