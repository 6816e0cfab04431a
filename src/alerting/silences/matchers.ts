/** Label matchers as Alertmanager has them: `name="value"`, with `=`, `!=`, `=~` or `!~`. */
import { RE2JS } from "re2js";
import * as z from "zod";
import { GatewayError } from "../../model/errors.js";
import type { Labels } from "../../model/metric.js";
import { quoted } from "../../model/remote-text.js";
import { prometheusLabelName } from "../../model/prometheus-names.js";

/**
 * Limits the size of a compiled regular expression. A short pattern with nested `{n}` repeats can compile to a huge RE2
 * program, which would be run for every alert.
 */
const MAX_REGEX_INSTRUCTIONS = 10_000;

export const labelMatcher = z.object({
  name: z.string(),
  value: z.string(),
  isRegex: z.boolean().default(false),
  isEqual: z.boolean().default(true),
});

export type LabelMatcher = z.output<typeof labelMatcher>;

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;
const MATCHER = new RegExp(String.raw`^(${QUOTED}|[^\s{}!=~,\\"']+)\s*(=~|!~|!=|=)\s*(.*)$`, "s");
const WHOLLY_QUOTED = new RegExp(`^${QUOTED}$`, "s");

function badMatcher(text: string, fault: string): GatewayError {
  return new GatewayError("BAD_REQUEST", { message: `the matcher ${quoted(text, 200)} ${fault}` });
}

/** Reads a matcher as `amtool` writes it. The quotes around the value are optional. */
export function parseMatcher(text: string): LabelMatcher {
  const [, name, operator, value] =
    MATCHER.exec(
      text
        .trim()
        .replace(/^\{(.*)\}$/s, "$1")
        .trim(),
    ) ?? [];
  if (name === undefined || operator === undefined || value === undefined)
    throw badMatcher(text, 'is malformed: write it like queue="orders" or queue=~"pay.*"');
  const unquoted = (part: string): string => {
    if (!part.startsWith('"')) return part;
    if (!WHOLLY_QUOTED.test(part)) throw badMatcher(text, "has unbalanced quotes: give each matcher on its own");
    return part.slice(1, -1).replace(/\\(["\\n])/g, (_, sign: string) => (sign === "n" ? "\n" : sign));
  };
  if (value.startsWith("=")) throw badMatcher(text, "has an unknown operator: use =, !=, =~ or !~");
  return {
    name: unquoted(name),
    value: unquoted(value),
    isRegex: operator.endsWith("~"),
    isEqual: operator[0] === "=",
  };
}

export function formatMatcher({ name, value, isRegex, isEqual }: LabelMatcher): string {
  const operator = isRegex ? (isEqual ? "=~" : "!~") : isEqual ? "=" : "!=";
  return `${name}${operator}"${value.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}

/**
 * Returns a test for labels that satisfy all the matchers. A missing label counts as empty, and a regular expression
 * must match the whole value. Throws `BAD_REQUEST` for a matcher that cannot be used.
 */
export function compileMatchers(matchers: readonly LabelMatcher[]): (labels: Labels) => boolean {
  // Comparing strings is much cheaper than running a regular expression, so the `=` and `!=` matchers are tested first.
  const tests = matchers.toSorted((a, b) => Number(a.isRegex) - Number(b.isRegex)).map(compileMatcher);
  return (labels) => tests.every((test) => test(labels));
}

function compileMatcher(matcher: LabelMatcher): (labels: Labels) => boolean {
  if (!/^[^\s{}!=~,\\"'\p{Cc}]+$/u.test(matcher.name))
    throw badMatcher(formatMatcher(matcher), "has no valid label name");
  const { value, isRegex, isEqual } = matcher;
  const name = prometheusLabelName(matcher.name);
  const valueOf = (labels: Labels): string => (Object.hasOwn(labels, name) ? labels[name]! : "");
  if (!isRegex) return (labels) => (valueOf(labels) === value) === isEqual;
  const matches = literalTest(value) ?? regexTest(matcher);
  return (labels) => matches(valueOf(labels)) === isEqual;
}

/**
 * A test for a pattern that is only a text with `.*` before or after it, as most silences are. RE2 builds an automaton
 * for each pattern at its first uses, which for 500 silences cost more than all the rest of notifying.
 */
function literalTest(pattern: string): ((text: string) => boolean) | undefined {
  const [, before, escaped, after] = /^(\.\*)?((?:[\w :/@-]|\\[./-])*)(\.\*)?$/.exec(pattern) ?? [];
  if (escaped === undefined) return undefined;
  const literal = escaped.replaceAll("\\", "");
  if (before) return after ? (text) => text.includes(literal) : (text) => text.endsWith(literal);
  return after ? (text) => text.startsWith(literal) : (text) => text === literal;
}

function regexTest(matcher: LabelMatcher): (text: string) => boolean {
  const regex = compileRegex(matcher);
  const infix = requiredInfix({ ...matcher, isEqual: true });
  return (text) => text.includes(infix) && regex.testExact(text);
}

function compileRegex(matcher: LabelMatcher): RE2JS {
  let regex;
  try {
    regex = RE2JS.compile(matcher.value, RE2JS.DOTALL);
  } catch (error) {
    throw badMatcher(
      formatMatcher(matcher),
      `is not a valid regular expression: ${quoted((error as Error).message, 200)}`,
    );
  }
  if (regex.programSize() <= MAX_REGEX_INSTRUCTIONS) return regex;
  throw badMatcher(formatMatcher(matcher), "repeats too much: use * or + in place of a large {n}");
}

/**
 * Returns prefixes such that every label value that satisfies the matcher starts with one of them. For a regular
 * expression, the list is empty unless the pattern is as simple as `pay\..*`, `orders|billing` or
 * `(orders|billing)\..*`.
 */
export function requiredPrefixes({ value, isRegex, isEqual }: LabelMatcher): string[] {
  if (!isEqual) return [];
  const group = /^\((?:\?:)?([^()[\\?]*)\)(?![*?{(]|\\Q)[^|]*$/.exec(value)?.[1];
  const isSimple = !value.includes("|") || !/[([]|\\[|Q]/.test(value);
  const branches = group?.split("|") ?? (isSimple ? value.split("|") : [""]);
  const prefixes = isRegex ? branches.map(leadingLiteral) : [value];
  return prefixes.includes("") ? [] : [...new Set(prefixes)];
}

/**
 * Returns a substring that every matching label value must contain, such as `.dlq` for the pattern `.*\.dlq`. Returns
 * an empty string if the pattern does not have that shape.
 */
export function requiredInfix({ value, isRegex, isEqual }: LabelMatcher): string {
  return isRegex && isEqual && /^\.[*+]/.test(value) && !value.includes("|") ? leadingLiteral(value.slice(2)) : "";
}

/**
 * Returns the literal text with which a regular expression starts. It stops before a character that a quantifier could
 * make optional. It also stops before a character followed by `(` or `\Q`, since a quantifier may come after `(?i)` or
 * an empty `\Q\E`.
 */
function leadingLiteral(pattern: string): string {
  const [literal] = /^(?:(?:[\w :/@-]|\\[./-])(?![*?{(]|\\Q))*/.exec(pattern)!;
  return literal.replaceAll("\\", "");
}
