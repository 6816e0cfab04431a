/** Matches names from brokers against globs and RE2 patterns (PromQL's syntax), in time linear in the name's length. */
import { RE2JS } from "re2js";

export type Matcher = (text: string) => boolean;

const WILDCARDS: Record<string, string> = { "*": ".*", "?": "." };

/** A regular expression that matches what any of these globs matches. `*` and `?` are the wildcards. */
export function globPattern(globs: readonly string[]): string {
  return globs.map((glob) => glob.replace(/[\\^$.*+?()[\]{}|]/g, (sign) => WILDCARDS[sign] ?? `\\${sign}`)).join("|");
}

const compiled = new Map<string, RE2JS>();

/**
 * Tests whether a whole text matches. The cache is unbounded, since patterns come only from the configuration and the
 * code.
 */
export function patternMatcher(pattern: string): Matcher {
  if (pattern === ".*") return () => true;
  return (text) => {
    if (!compiled.has(pattern)) compiled.set(pattern, RE2JS.compile(pattern, RE2JS.DOTALL));
    return compiled.get(pattern)!.testExact(text);
  };
}

export function globMatcher(globs: readonly string[]): Matcher {
  return globs.length === 0 ? () => false : patternMatcher(globPattern(globs));
}

/** Whether a name matches a glob of `include` and none of `exclude`. */
export function nameFilter({ include, exclude }: { include: readonly string[]; exclude: readonly string[] }): Matcher {
  const [included, excluded] = [globMatcher(include), globMatcher(exclude)];
  return (name) => included(name) && !excluded(name);
}
