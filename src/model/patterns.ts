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
  const isSimple = (glob: string): boolean => /^[^*?]*\*?[^*?]*$/.test(glob);
  const others = globs.filter((glob) => !isSimple(glob));
  const matchers = globs.filter(isSimple).map(simpleGlobMatcher);
  if (others.length > 0) matchers.push(patternMatcher(globPattern(others)));
  return matchers.length === 1 ? matchers[0]! : (text) => matchers.some((matches) => matches(text));
}

/** Most globs have one `*` or none. Comparing their two ends is many times faster than running RE2. */
function simpleGlobMatcher(glob: string): Matcher {
  const [start = "", end] = glob.split("*");
  if (end === undefined) return (text) => text === glob;
  return (text) => text.length >= glob.length - 1 && text.startsWith(start) && text.endsWith(end);
}

/** Whether a name matches a glob of `include` and none of `exclude`. */
export function nameFilter({ include, exclude }: { include: readonly string[]; exclude: readonly string[] }): Matcher {
  const [included, excluded] = [globMatcher(include), globMatcher(exclude)];
  return (name) => included(name) && !excluded(name);
}
