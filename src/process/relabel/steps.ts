/** What each action does to a set of labels, exactly as in Prometheus. */
import { createHash } from "node:crypto";
import { RE2JS } from "re2js";
import type { Rule } from "./config.js";
import { expand } from "./template.js";

/** A queue's name comes again in each of its metrics, so a pattern remembers its answers for this much input. */
const REMEMBERED_CHARACTERS = 4_000_000;
const ENTRY_CHARACTERS = 50;

/** Labels under the rules. An empty one is absent. Their order decides which of two wins in `labelmap`. */
export class Draft {
  /** Those that came with the series, by name, and then those that rules have set, in that order. */
  readonly labels: Map<string, string>;
  /** How many times a rule has changed something. */
  changes = 0;
  #set: Set<string> | undefined;

  /** @param labels Sorted by name, and none empty. */
  constructor(labels: Iterable<readonly [string, string]>) {
    this.labels = new Map(labels);
  }

  get(name: string): string {
    return this.labels.get(name) ?? "";
  }

  set(name: string, value: string): void {
    if (value !== this.get(name)) this.changes++;
    if (value === "" || !this.#set?.has(name)) this.labels.delete(name);
    if (value === "") return;
    (this.#set ??= new Set()).add(name);
    this.labels.set(name, value);
  }
}

/** Returns whether the series is kept. */
export type Step = (draft: Draft) => boolean;

function remembering<T>(work: (input: string) => T): (input: string) => T {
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

/** Go maps each character to one, so `ß` stays and a final `Σ` is no special case. */
function inCase(text: string, action: "lowercase" | "uppercase"): string {
  if (!/\P{ASCII}/u.test(text)) return action === "lowercase" ? text.toLowerCase() : text.toUpperCase();
  return text.replace(/./gsu, (part) => {
    const mapped = action === "lowercase" ? (part === "İ" ? "i" : part.toLowerCase()) : part.toUpperCase();
    return mapped.length === part.length ? mapped : part;
  });
}

export function stepOf(rule: Rule): Step {
  const { action, source_labels: sources = [], separator, target_label: target = "", replacement } = rule;
  const pattern = RE2JS.compile(rule.regex, RE2JS.DOTALL);
  const indexes = pattern.namedGroups();
  const inputOf = (draft: Draft): string =>
    sources.length === 1 ? draft.get(sources[0]!) : sources.map((name) => draft.get(name)).join(separator);
  const matches = remembering((input) => pattern.testExact(input));
  const expanded = remembering((input) => {
    const match = pattern.matcher(input);
    if (!match.matches()) return false;
    const groups = Array.from({ length: pattern.groupCount() + 1 }, (_, group) => match.group(group));
    return { name: expand(target, groups, indexes), text: expand(replacement, groups, indexes) };
  });
  const keeping =
    (change: (draft: Draft) => void): Step =>
    (draft) => (change(draft), true);

  switch (action) {
    case "keep":
    case "drop":
      return (draft) => matches(inputOf(draft)) === (action === "keep");
    case "keepequal":
    case "dropequal":
      return (draft) => (inputOf(draft) === draft.get(target)) === (action === "keepequal");
    case "replace":
      return keeping((draft) => {
        const found = expanded(inputOf(draft));
        if (found && found.name !== "") draft.set(found.name, found.text);
      });
    case "lowercase":
    case "uppercase":
      return keeping((draft) => draft.set(target, inCase(inputOf(draft), action)));
    case "hashmod": {
      const modulus = BigInt(rule.modulus!);
      const hashed = remembering((input) => createHash("md5").update(input).digest().readBigUInt64BE(8) % modulus);
      return keeping((draft) => draft.set(target, String(hashed(inputOf(draft)))));
    }
    case "labelmap":
      return keeping((draft) => {
        for (const [name, value] of [...draft.labels]) {
          const found = expanded(name);
          if (found && found.text !== "") draft.set(found.text, value);
        }
      });
    case "labeldrop":
    case "labelkeep":
      return keeping((draft) => {
        for (const name of draft.labels.keys()) if (matches(name) === (action === "labeldrop")) draft.set(name, "");
      });
  }
}
