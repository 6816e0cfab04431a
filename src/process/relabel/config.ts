import { RE2JS } from "re2js";
import * as z from "zod";
import { count, text } from "../../schema/values.js";
import { REFERENCE } from "./template.js";

const ACTIONS = [
  "replace",
  "keep",
  "drop",
  "keepequal",
  "dropequal",
  "lowercase",
  "uppercase",
  "hashmod",
  "labelmap",
  "labeldrop",
  "labelkeep",
] as const;
const DEFAULTS = { separator: ";", regex: "(.*)", replacement: "$1" } as const;
const LABEL_NAME = /^[a-zA-Z_][\w.-]*$/;

/** The loader leaves `${1}` and `${name}` in it alone, since they are groups of the pattern. */
const template = z.string().meta({ title: "template" });

const keys = z.strictObject({
  action: z.enum(ACTIONS).default("replace").describe("What the rule does, as in Prometheus."),
  source_labels: z.array(text.min(1)).optional().describe("The labels whose values, joined, are the rule's input."),
  separator: text.default(DEFAULTS.separator).describe("Stands between those values."),
  regex: text.default(DEFAULTS.regex).describe("An RE2 pattern, which must match the whole input."),
  target_label: template.optional().describe("The label to set, or to compare with."),
  replacement: template.default(DEFAULTS.replacement).describe("Its value. `$1` and `${name}` are groups of `regex`."),
  modulus: count.optional().describe("For `hashmod`."),
});

export type Rule = z.output<typeof keys>;
type Key = Exclude<keyof Rule, "action">;

const NAMES_ONLY: Key[] = ["source_labels", "separator", "target_label", "replacement", "modulus"];
const COMPARISON: Key[] = ["separator", "regex", "replacement", "modulus"];

/** The keys that Prometheus insists on for each action, and those that it refuses. */
const USAGE: Partial<Record<Rule["action"], { needs?: Key[]; refuses?: Key[] }>> = {
  replace: { needs: ["target_label"] },
  keepequal: { needs: ["target_label"], refuses: COMPARISON },
  dropequal: { needs: ["target_label"], refuses: COMPARISON },
  lowercase: { needs: ["target_label"], refuses: ["replacement"] },
  uppercase: { needs: ["target_label"], refuses: ["replacement"] },
  hashmod: { needs: ["target_label", "modulus"] },
  labeldrop: { refuses: NAMES_ONLY },
  labelkeep: { refuses: NAMES_ONLY },
};

/** The key that gives the name of the label which a rule sets, if it sets one. */
export function targetKey({ action }: Rule): "target_label" | "replacement" | undefined {
  if (action === "labelmap") return "replacement";
  return USAGE[action]?.needs && !action.endsWith("equal") ? "target_label" : undefined;
}

function check(rule: Rule, context: z.RefinementCtx): void {
  const refuse = (key: Key, message: string): void => context.addIssue({ code: "custom", path: [key], message });
  const { action } = rule;
  const { needs = [], refuses = [] } = USAGE[action] ?? {};
  const defaults: Partial<Rule> = DEFAULTS;
  for (const key of needs) if (!rule[key]) refuse(key, `is required for the action ${action}`);
  for (const key of refuses) if (rule[key] !== defaults[key]) refuse(key, `has no meaning for the action ${action}`);
  try {
    RE2JS.compile(rule.regex);
  } catch (error) {
    const cause = (error as Error).message.replace("error parsing regexp: ", "");
    refuse("regex", `is no RE2 pattern, which has no lookaround or backreferences: ${cause}`);
  }

  const key = targetKey(rule);
  const target = key && rule[key];
  if (key === undefined || target === undefined || (target === "" && needs.includes(key))) return;
  if (!LABEL_NAME.test(action === "replace" || action === "labelmap" ? target.replace(REFERENCE, "_") : target))
    refuse(key, "must give a label's name, which starts with a letter or _ and holds letters, digits, _ . or -");
  else if (target === "job" || target === "instance")
    refuse(key, "job and instance name the source, so no rule can set them: choose another label");
}

export const relabel = z
  .array(keys.superRefine(check))
  .default([])
  .describe("Prometheus's `metric_relabel_configs`. They shape `/metrics` and every exporter.");
