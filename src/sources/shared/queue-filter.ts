import type { Problem } from "../../model/errors.js";
import { globMatcher, nameFilter, type Matcher } from "../../model/patterns.js";
import type { QueuesConfig } from "../broker-config.js";

/** Matches the characters that are common in a regular expression and rare in a queue's name. */
const LIKE_A_REGEX = /[\\^$|+()[\]{}]|^\.\*/;

/**
 * Applies `queues.include` and `queues.exclude`, and warns of patterns that match none of the queues that it has seen.
 */
export class QueueFilter {
  readonly #passes: Matcher;
  #unmatched: { key: string; globs: string[]; matches: Matcher }[];
  #sawQueue = false;

  constructor({ include, exclude }: QueuesConfig) {
    this.#passes = nameFilter({ include, exclude });
    // A pattern that looks like a regular expression causes a warning if it matches no queue. An ordinary pattern may
    // name a queue that does not exist yet, so ordinary patterns cause a warning only if no `include` pattern matches.
    const doubtful = (key: string, globs: string[]): [string, string[]][] =>
      globs.filter((glob) => LIKE_A_REGEX.test(glob)).map((glob) => [key, [glob]]);
    const entries: [string, string[]][] = [...doubtful("include", include), ...doubtful("exclude", exclude)];
    if (!include.every((glob) => LIKE_A_REGEX.test(glob))) entries.push(["include", include]);
    this.#unmatched = entries.map(([key, globs]) => ({ key, globs, matches: globMatcher(globs) }));
  }

  passes(name: string): boolean {
    this.#sawQueue = true;
    if (this.#unmatched.length > 0) this.#unmatched = this.#unmatched.filter(({ matches }) => !matches(name));
    return this.#passes(name);
  }

  problems(): Problem[] {
    if (!this.#sawQueue || this.#unmatched.length === 0) return [];
    const entries = this.#unmatched.map(({ key, globs }) => `queues.${key} ${JSON.stringify(globs)}`);
    return [
      {
        code: "QUEUE_FILTER_UNMATCHED",
        message: `no queue of this node matches ${entries.join(" or ")}`,
        hint: "a pattern takes the wildcards * and ?, is not a regular expression, and must match the whole name",
      },
    ];
  }
}
