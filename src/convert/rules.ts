/** Converts relabel rules, including those of vmagent's extensions that Prometheus's actions can express. */
import type * as z from "zod";
import { compiled, LabelsBuilder } from "../process/relabel/actions.js";
import type { Rule } from "../process/relabel/config.js";
import { hasReference } from "./output.js";
import type { Section } from "./section.js";

/** A relabel rule with only the keys that the input file gave it, without defaults. */
export type WrittenRule = Partial<Omit<Rule, "action">> & { action?: string };

const VMAGENT_KEYS = ["if", "match", "labels"];

/** Converts a list of rules. A rule that `schema` refuses is reported and left out. */
export function rulesOf(sections: readonly Section[], schema: z.ZodType<Rule[]>): WrittenRule[] {
  const rules: WrittenRule[] = [];
  for (const section of sections) {
    const extension = VMAGENT_KEYS.find((key) => section.has(key));
    if (extension) {
      section.omit(
        undefined,
        `the gateway's rules have no "${extension}": rewrite this rule with source_labels and regex`,
      );
      continue;
    }
    const rule = withPrometheusAction(read(section));
    const withoutVariables = { ...rule, regex: rule.regex && hasReference(rule.regex) ? undefined : rule.regex };
    const [issue] =
      schema.safeParse([...rules, withoutVariables]).error?.issues.filter(({ path }) => path[0] === rules.length) ?? [];
    if (!issue) rules.push(rule);
    else if (issue.path[1] === "action") section.omit(undefined, `the gateway has no action "${rule.action}"`);
    else section.omit(undefined, `${String(issue.path[1])}: ${issue.message}`);
  }
  return rules;
}

function read(section: Section): WrittenRule {
  const modulus = section.text("modulus");
  const sources = section.texts("source_labels");
  const rule = {
    action: section.text("action")?.toLowerCase(),
    source_labels: sources.length > 0 ? sources : undefined,
    separator: section.text("separator"),
    // vmagent takes a list of patterns as their alternation.
    regex: section.isList("regex") ? section.texts("regex").join("|") : section.text("regex"),
    modulus: modulus === undefined ? undefined : Number(modulus),
    target_label: section.text("target_label"),
    replacement: section.text("replacement"),
  };
  section.finish();
  return rule;
}

function withPrometheusAction(rule: WrittenRule): WrittenRule {
  const { action = "", source_labels: sources = [], regex } = rule;
  const verb = action.slice(0, "keep".length);
  if (/^(?:keep|drop)_metrics$/.test(action)) return { action: verb, source_labels: ["__name__"], regex };
  if (/^(?:keep|drop)_if_equal$/.test(action) && sources.length === 2) {
    return { action: `${verb}equal`, source_labels: [sources[0]!], target_label: sources[1] };
  }
  return rule;
}

/** The gateway's `labeldrop` and `labelkeep` spare `job` and `instance`. This adds rules that remove them as Prometheus does. */
export function withIdentityRemoved(rules: readonly WrittenRule[], schema: z.ZodType<Rule[]>): WrittenRule[] {
  return rules.flatMap((rule) => {
    const parsed = /^label(?:drop|keep)$/.test(rule.action ?? "") ? schema.safeParse([rule]).data?.[0] : undefined;
    if (!parsed) return [rule];
    const builder = LabelsBuilder.of(Object.entries({ job: "any", instance: "any" }));
    compiled(parsed)(builder);
    const removed = ["job", "instance"].filter((name) => builder.get(name) === "");
    return [rule, ...removed.map((name) => ({ target_label: name, replacement: "" }))];
  });
}

/** An exporter's `metrics` filter with the same effect as the rules, if they only keep and drop names by simple patterns. */
export function asNameFilter(rules: readonly WrittenRule[]): { include: string[]; exclude: string[] } | undefined {
  const filter = { include: [] as string[], exclude: [] as string[] };
  for (const { action, source_labels = [], regex = "" } of rules) {
    const alternatives = regex.replace(/^\^?\(([^()]*)\)\$?$/, "$1").split("|");
    // An exporter's `metrics` filter sees a histogram under its base name, so it cannot tell `_bucket`, `_sum` and
    // `_count` apart.
    const isSimple = alternatives.every(
      (name) => /^(?:[\w:]|\.\*)+$/.test(name) && !/_(?:bucket|sum|count)|\.\*./.test(name),
    );
    if (String(source_labels) !== "__name__" || !isSimple) return undefined;
    const globs = alternatives.map((name) => name.replaceAll(".*", "*"));
    if (action === "drop") filter.exclude.push(...globs);
    else if (action === "keep" && filter.include.length === 0) filter.include = globs;
    else return undefined;
  }
  return filter;
}
