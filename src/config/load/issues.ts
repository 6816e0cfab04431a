/** Converts zod's validation issues into configuration errors with messages for operators. */
import type { z } from "zod";
import { nearest, type Fault, type Path } from "../../schema/faults.js";
import { isMap } from "../../schema/key-spec.js";

type Issue = z.core.$ZodIssue;

const EXPECTED: Record<string, string> = {
  string: "a single value",
  number: "a number, in plain digits",
  int: "a whole number",
  boolean: "true or false",
  array: "a list, with `- ` before each item",
  object: "keys with values (`key: value`, with a space after the colon)",
  record: "keys with values (`key: value`, with a space after the colon)",
};

/**
 * A zod error map, which words zod's built-in issues for operators. If a key's schema defines its own message, zod uses
 * that message instead.
 */
export function issueMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "invalid_type")
    return issue.input === undefined ? "is required" : `expected ${EXPECTED[issue.expected] ?? issue.expected}`;
  if (issue.code === "invalid_value") return oneOf(issue.input, issue.values);
  if (issue.code === "invalid_union" && issue.discriminator !== undefined && isMap(issue.input))
    return oneOf(issue.input[issue.discriminator], "options" in issue ? (issue.options as unknown[]) : []);
  if (issue.code === "too_small" && issue.origin !== "number" && issue.minimum === 1) return "must not be empty";
  if (issue.code === "too_small" && issue.origin === "number")
    return `must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}`;
  if (issue.code === "too_big" && issue.origin === "number")
    return `must be ${issue.inclusive ? "at most" : "less than"} ${issue.maximum}`;
  return undefined;
}

function oneOf(given: unknown, values: readonly unknown[]): string {
  const choices = values.map(String);
  const list = `expected ${choices.length > 1 ? "one of " : ""}${choices.join(", ")}`;
  if (given === undefined) return `is required; ${list}`;
  const near = typeof given === "string" && choices.length > 1 ? nearest(given, choices) : undefined;
  return near?.isClose ? `${list}; did you mean "${near.choice}"?` : list;
}

export function faultsOf(issues: readonly Issue[], parent: Path = []): Fault[] {
  return issues.flatMap((issue): Fault[] => {
    const path = [...parent, ...issue.path];
    if (issue.code === "invalid_key") return faultsOf(issue.issues, path);
    if (issue.code !== "invalid_union" || issue.errors.length === 0) return [{ path, message: issue.message }];
    // Of a union's branches, report the one whose type matched the value: its issues have a longer path.
    const meant = issue.errors.find((branch) => branch.some((inner) => inner.path.length > 0));
    if (meant) return faultsOf(meant, path);
    return [{ path, message: [...new Set(issue.errors.flat().map(({ message }) => message))].join(", or ") }];
  });
}
