/** The `custom_checks` section of the configuration. */
import * as z from "zod";
import { duration, flag, text } from "../../schema/values.js";
import { THRESHOLDS } from "../config.js";
import { checkNamed } from "../table.js";
import type { Unit } from "../wording.js";

const NAME = /^[a-zA-Z_]\w*$/;
const METRIC_NAME = /^[a-zA-Z_:][\w:]*$/;
const NUMBER = /^[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?$/i;
const UNIT_SUFFIXES: Readonly<Record<string, Unit>> = { _bytes: "bytes", _seconds: "seconds", _ratio: "share" };

const entry = z.strictObject({
  alert: text
    .regex(NAME, "expected a name of letters, digits and underscores, such as TooManyConsumers")
    .refine((name) => !checkNamed(name), "a built-in check has this name: choose another, or tune it under `checks`")
    .describe("The name of the check."),
  metric: text
    .refine((name) => METRIC_NAME.test(name), {
      error: ({ input }) =>
        /[{(]/.test(String(input))
          ? "expected only a metric's name: put labels under `match`, and use `rate: true` for a rate"
          : "expected a name as /metrics shows it, with underscores, such as broker_queue_consumers",
    })
    .describe("The name of a metric as `/metrics` shows it."),
  match: z
    .record(text.regex(NAME, "expected a label's name as /metrics shows it"), z.array(text).min(1))
    .default({})
    .describe("Labels that a series must have. `*` and `?` are wildcards, and a list matches any of its values."),
  rate: flag.default(false).describe("Compares a counter's increase per second over five minutes, not its value."),
  above: text.optional().describe("The check is true for each series above this value."),
  below: text.optional().describe("The check is true for each series below this value."),
  for: duration.prefault("0s").describe("How long the condition must be true before the check fires."),
  severity: z.enum(["critical", "warning", "notice"]).default("warning").describe("`critical` is worth a page."),
  summary: text
    .overwrite(fromPrometheusTemplate)
    .refine((summary) => !summary.includes("{{"), "write {value} for the value, and {queue} for a label such as queue")
    .optional()
    .describe("What is wrong. `{value}` stands for the value, and `{queue}` or any other name for that label."),
  advice: text
    .refine((advice) => !advice.includes("{{"), "the advice is plain text, and cannot contain {{")
    .default("")
    .describe("What to do about it, such as a link to a runbook."),
});

export interface CustomCheck extends Omit<z.output<typeof entry>, "above" | "below"> {
  readonly operator: ">" | "<";
  readonly threshold: number;
  readonly unit: Unit;
}

/** Accepts the two placeholders that a summary copied from a Prometheus rule usually has. */
function fromPrometheusTemplate(summary: string): string {
  return summary.replace(/\{\{\s*\$(?:labels\.(\w+)|value)\s*\}\}/g, (_, label = "value") => `{${label}}`);
}

function parsed({ above, below, ...rest }: z.output<typeof entry>, context: z.RefinementCtx): CustomCheck {
  const refuse = (path: string[], message: string): never => {
    context.addIssue({ code: "custom", path, message });
    return z.NEVER;
  };
  if (above !== undefined && below !== undefined) return refuse(["below"], "give either `above` or `below`, not both");
  const written = (above ?? below)?.trim();
  if (written === undefined) return refuse([], "needs a threshold: add `above` or `below`");
  const suffix = rest.rate ? undefined : /_[a-z]+$/.exec(rest.metric)?.[0];
  const unit = UNIT_SUFFIXES[suffix ?? ""] ?? "number";
  const threshold = NUMBER.test(written) ? Number(written) : THRESHOLDS[unit].read(written);
  if (threshold === undefined || !Number.isFinite(threshold)) {
    const expected = unit === "number" ? "a number" : `a number, or ${THRESHOLDS[unit].expected}`;
    return refuse([above === undefined ? "below" : "above"], `expected ${expected}`);
  }
  return { ...rest, operator: above === undefined ? "<" : ">", threshold, unit };
}

export const customChecks = z
  .array(entry.transform(parsed))
  .superRefine((checks, context) => {
    checks.forEach(({ alert }, index) => {
      const first = checks.findIndex((other) => other.alert === alert);
      if (first < index)
        context.addIssue({
          code: "custom",
          path: [index, "alert"],
          message: `custom_checks[${first}] has this name too`,
        });
    });
  })
  .describe("[Checks of your own](../alerts.md#add-a-check-of-your-own), each a threshold on one metric.");
