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

/**
 * A string in which the configuration loader does not expand `${1}` and `${name}` as variables, since they refer to
 * groups of the rule's `regex`.
 */
const template = z.string().meta({ title: "template" });

const keys = z.strictObject({
  action: z.enum(ACTIONS).default("replace").describe("What the rule does, as in Prometheus."),
  source_labels: z.array(text.min(1)).optional().describe("The labels whose values, joined, are the rule's input."),
  separator: text.default(DEFAULTS.separator).describe("The text between those values."),
  regex: text.default(DEFAULTS.regex).describe("An RE2 pattern, which must match the whole input."),
  target_label: template.optional().describe("The label to set, or to compare with."),
  replacement: template.default(DEFAULTS.replacement).describe("Its value. `$1` and `${name}` are groups of `regex`."),
  modulus: count.optional().describe("For `hashmod`."),
});

export type Rule = z.output<typeof keys>;
type Key = Exclude<keyof Rule, "action">;

const NAMES_ONLY: Key[] = ["source_labels", "separator", "target_label", "replacement", "modulus"];
const COMPARISON: Key[] = ["separator", "regex", "replacement", "modulus"];

/** The keys that Prometheus requires for each action, and those that it refuses. */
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

/** Which key of a rule names the label that it sets. `undefined` for an action that sets no label. */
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
    refuse("regex", `is not a valid RE2 pattern (RE2 has no lookaround or backreferences): ${cause}`);
  }

  const key = targetKey(rule);
  const target = key && rule[key];
  if (key === undefined || target === undefined || (target === "" && needs.includes(key))) return;
  if (!LABEL_NAME.test(action === "replace" || action === "labelmap" ? target.replace(REFERENCE, "_") : target))
    refuse(key, "must give a label's name, which starts with a letter or _ and holds letters, digits, _ . or -");
}

/** Matches the labels that Prometheus gives a target during discovery, and removes before it scrapes. */
const TARGET_LABEL = /^__(?:(?:address|scheme|metrics_path|scrape_interval|scrape_timeout)__$|meta_|param_)/;

/**
 * Refuses a metric relabel rule that reads a target label such as `__address__` or `__meta_*`. Series do not have those
 * labels, so a `keep` rule on one would drop every series.
 */
function refuseTargetLabels(rules: readonly Rule[], context: z.RefinementCtx): void {
  const setEarlier = new Set<string | undefined>();
  rules.forEach((rule, index) => {
    const read = rule.action === "labelmap" ? [rule.regex.replace(/^[(^]+/, "")] : (rule.source_labels ?? []);
    const name = read.find((label) => TARGET_LABEL.test(label) && !setEarlier.has(label));
    if (name !== undefined) {
      const message = `${name} is a label of a target, which series do not have: move this rule to target_relabel under discovery`;
      context.addIssue({
        code: "custom",
        path: [index, rule.action === "labelmap" ? "regex" : "source_labels"],
        message,
      });
    }
    setEarlier.add(rule.target_label);
  });
}

function refuseIdentity(rule: Rule, context: z.RefinementCtx): void {
  const key = targetKey(rule);
  if (!key || (rule[key] !== "job" && rule[key] !== "instance")) return;
  const message = "only a scrape's own rules and target_relabel can set job and instance: move the rule there";
  context.addIssue({ code: "custom", path: [key], message });
}

const rule = keys.superRefine(check);

/**
 * The schema of the `relabel` list at the top level of the configuration, in a broker or in a receiver. These rules may
 * not set `job` or `instance`.
 */
export const relabel = z
  .array(rule.superRefine(refuseIdentity))
  .superRefine(refuseTargetLabels)
  .default([])
  .describe("Prometheus's `metric_relabel_configs`. They shape `/metrics` and every exporter.");

/** A scrape's own rules, which may also set `job` and `instance`. */
export const scrapeRelabel = z.array(rule).superRefine(refuseTargetLabels).default([]);

export const targetRelabel = z
  .array(rule)
  .default([])
  .describe("Prometheus's `relabel_configs`. They choose the targets, and set each one's address and labels.");
