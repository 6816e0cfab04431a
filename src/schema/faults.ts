import { closest, distance } from "fastest-levenshtein";
import { GatewayError } from "../model/errors.js";

/** The keys and list positions that lead to a value. */
export type Path = readonly PropertyKey[];

/** One thing that is wrong with a configuration. The message never holds a value that could be a secret. */
export interface Fault {
  path: Path;
  message: string;
  /** The last key of `path` may be a piece of a secret. */
  hidesKey?: boolean;
  /** Where it is, if not at the line of `path`. */
  line?: number;
  /** The variable that it came from, if not from the file. */
  variable?: string;
}

/** Thrown for the value at hand, by code that does not know its path. */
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

/** The choice that `given` most resembles, and whether it is close enough to be a slip. */
export function nearest(given: string, choices: readonly string[]): { choice: string; isClose: boolean } {
  const plain = given.slice(0, 64).toLowerCase().trim();
  const lowered = choices.map((choice) => choice.toLowerCase());
  const byLetters = closest(plain, lowered);
  const isSlip = distance(plain, byLetters) <= Math.max(2, byLetters.length / 3);
  // `scrape_interval` and `user` are far from `interval` and `username` by letters alone.
  const byPart = lowered.find((choice) => plain.length > 2 && (plain.includes(choice) || choice.includes(plain)));
  const best = isSlip ? byLetters : (byPart ?? byLetters);
  return { choice: choices[lowered.indexOf(best)]!, isClose: isSlip || byPart !== undefined };
}

/** One fault a line, in the `file:line:` form that editors follow. */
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
