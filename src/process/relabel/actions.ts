/** Implements each relabel action exactly as Prometheus does. */
import { createHash } from "node:crypto";
import { RE2JS } from "re2js";
import type { Rule } from "./config.js";
import { expand } from "./template.js";

/**
 * Each rule caches its regex results for up to this many characters of input. Caching pays because the same label
 * value, such as a queue's name, recurs in many metrics.
 */
const REMEMBERED_CHARACTERS = 4_000_000;
const ENTRY_CHARACTERS = 50;

/**
 * The labels of a series while rules are applied. An empty label is absent. In `labelmap`, the later of two labels
 * wins.
 */
export class LabelsBuilder {
  /** First the series' own labels, sorted by name, then the labels that rules have set, in the order they were set. */
  readonly labels: Map<string, string>;
  /** How many times a rule has changed something. */
  changes = 0;
  /** While this is set, `job` and `instance` cannot be changed. */
  locksIdentity = false;
  #set: Set<string> | undefined;

  private constructor(labels: Iterable<readonly [string, string]>) {
    this.labels = new Map(labels);
  }

  static of(labels: Iterable<readonly [string, string]>): LabelsBuilder {
    return new LabelsBuilder([...labels].filter(([, value]) => value !== "").sort((a, b) => (a[0] < b[0] ? -1 : 1)));
  }

  /** The same labels, with no changes counted. */
  copy(): LabelsBuilder {
    const copy = new LabelsBuilder(this.labels);
    copy.locksIdentity = this.locksIdentity;
    return copy;
  }

  get(name: string): string {
    return this.labels.get(name) ?? "";
  }

  set(name: string, value: string): void {
    if (this.locksIdentity && (name === "job" || name === "instance")) return;
    if (value !== this.get(name)) this.changes++;
    if (value === "" || !this.#set?.has(name)) this.labels.delete(name);
    if (value === "") return;
    (this.#set ??= new Set()).add(name);
    this.labels.set(name, value);
  }
}

/** Applies one rule to the labels. Returns whether the series is kept. */
export type CompiledRule = (builder: LabelsBuilder) => boolean;

function memoized<T>(work: (input: string) => T): (input: string) => T {
  const answers = new Map<string, T>();
  let characters = 0;
  return (input) => {
    let answer = answers.get(input);
    if (answer !== undefined) return answer;
    if ((characters += input.length + ENTRY_CHARACTERS) > REMEMBERED_CHARACTERS) {
      answers.clear();
      characters = 0;
    }
    answers.set(input, (answer = work(input)));
    return answer;
  };
}

/** Changes case as Go does, one character for one, so `ß` stays `ß` and a final `Σ` becomes `σ`. */
function inCase(text: string, action: "lowercase" | "uppercase"): string {
  if (!/\P{ASCII}/u.test(text)) return action === "lowercase" ? text.toLowerCase() : text.toUpperCase();
  return text.replace(/./gsu, (part) => {
    const mapped = action === "lowercase" ? (part === "İ" ? "i" : part.toLowerCase()) : part.toUpperCase();
    return mapped.length === part.length ? mapped : part;
  });
}

/** All targets share the top-level rules, and with them the compiled patterns and their caches. */
const compiledRules = new WeakMap<Rule, CompiledRule>();

export function compiled(rule: Rule): CompiledRule {
  if (!compiledRules.has(rule)) compiledRules.set(rule, compileRule(rule));
  return compiledRules.get(rule)!;
}

function compileRule(rule: Rule): CompiledRule {
  const { action, source_labels: sources = [], separator, target_label: target = "", replacement } = rule;
  const pattern = RE2JS.compile(rule.regex, RE2JS.DOTALL);
  const indexes = pattern.namedGroups();
  const inputOf = (builder: LabelsBuilder): string =>
    sources.length === 1 ? builder.get(sources[0]!) : sources.map((name) => builder.get(name)).join(separator);
  const matches = memoized((input) => pattern.testExact(input));
  const expanded = memoized((input) => {
    const match = pattern.matcher(input);
    if (!match.matches()) return false;
    const groups = Array.from({ length: pattern.groupCount() + 1 }, (_, group) => match.group(group));
    return { name: expand(target, groups, indexes), text: expand(replacement, groups, indexes) };
  });
  const keeping =
    (change: (builder: LabelsBuilder) => void): CompiledRule =>
    (builder) => (change(builder), true);

  switch (action) {
    case "keep":
    case "drop":
      return (builder) => matches(inputOf(builder)) === (action === "keep");
    case "keepequal":
    case "dropequal":
      return (builder) => (inputOf(builder) === builder.get(target)) === (action === "keepequal");
    case "replace":
      return keeping((builder) => {
        const found = expanded(inputOf(builder));
        if (found && found.name !== "") builder.set(found.name, found.text);
      });
    case "lowercase":
    case "uppercase":
      return keeping((builder) => builder.set(target, inCase(inputOf(builder), action)));
    case "hashmod": {
      const modulus = BigInt(rule.modulus!);
      const hashed = memoized((input) => createHash("md5").update(input).digest().readBigUInt64BE(8) % modulus);
      return keeping((builder) => builder.set(target, String(hashed(inputOf(builder)))));
    }
    case "labelmap":
      return keeping((builder) => {
        for (const [name, value] of [...builder.labels]) {
          const found = expanded(name);
          if (found && found.text !== "") builder.set(found.text, value);
        }
      });
    case "labeldrop":
    case "labelkeep":
      return keeping((builder) => {
        for (const name of builder.labels.keys()) if (matches(name) === (action === "labeldrop")) builder.set(name, "");
      });
  }
}
