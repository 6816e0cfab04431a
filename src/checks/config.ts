import * as z from "zod";
import type { Check, CheckSettings } from "./check.js";
import { allChecks } from "./table.js";
import type { Unit } from "./wording.js";
import { duration, flag, size, text } from "../schema/values.js";

const settings = z.strictObject({
  enabled: flag.optional().describe("`false` turns the check off."),
  threshold: text.optional().describe("In the check's unit: a count, a share such as `80%`, a size or a duration."),
  for: duration.optional().describe("How long the condition must hold before the check fires."),
  severity: z
    .enum(["critical", "warning", "notice"])
    .optional()
    .describe("`critical` is worth a page. A `notice` is never sent to a pager."),
  exclude: z
    .array(text.min(1))
    .optional()
    .describe("Queues, exchanges or users that the check leaves out. `*` and `?` are wildcards."),
});

function amount(written: string): number | undefined {
  return /^\d+(?:\.\d+)?$/.test(written) ? Number(written) : undefined;
}

/** How a threshold is written in each unit. */
export const THRESHOLDS: Record<Unit, { expected: string; read: (written: string) => number | undefined }> = {
  count: { expected: "a number", read: amount },
  number: { expected: "a number", read: amount },
  share: {
    expected: "a share from 0 to 1, or a percentage such as 80%",
    read(written) {
      const share = written.endsWith("%") ? (amount(written.slice(0, -1).trim()) ?? NaN) / 100 : amount(written);
      return share !== undefined && share <= 1 ? share : undefined;
    },
  },
  bytes: { expected: "a size with its unit, such as 5GiB", read: (written) => size.safeParse(written).data },
  seconds: {
    expected: "a duration with its unit, such as 50ms or 6h",
    read(written) {
      // `duration` ends at 24 days, but a certificate may be renewed further ahead than that.
      const days = written.endsWith("d") ? amount(written.slice(0, -1)) : undefined;
      if (days !== undefined) return days * 86_400;
      const ms = amount(written) === undefined ? duration.safeParse(written).data : undefined;
      return ms === undefined ? undefined : ms / 1000;
    },
  },
};

/** A threshold's unit depends on its check, so it is parsed here and not by the schema of a single value. */
function settingsOf(
  check: Check,
  written: boolean | z.output<typeof settings>,
  context: z.RefinementCtx,
): CheckSettings {
  if (typeof written === "boolean") return { enabled: written };
  const refuse = (key: string, message: string): void =>
    context.addIssue({ code: "custom", path: [check.name, key], message });
  if (written.exclude && !check.perQueue)
    refuse("exclude", "this check is not about single queues, so it takes no `exclude`");
  const anchored = written.exclude?.find((glob) => glob.startsWith("^") || glob.endsWith("$"));
  if (anchored) refuse("exclude", `${JSON.stringify(anchored)} is a regular expression: use the wildcards * and ?`);
  if (written.threshold === undefined) return { ...written, threshold: undefined };

  const { expected, read } = THRESHOLDS[check.unit];
  const threshold = read(written.threshold.trim());
  if (check.threshold === undefined) refuse("threshold", "this check has no threshold");
  else if (threshold === undefined) refuse("threshold", `expected ${expected}`);
  return { ...written, threshold };
}

function sectionOf(table: readonly Check[]) {
  return z
    .partialRecord(z.enum(table.map(({ name }) => name)), z.union([flag, settings]))
    .transform((written, context): Record<string, CheckSettings> =>
      Object.fromEntries(
        table.flatMap((check) => {
          const own = written[check.name];
          return own === undefined ? [] : [[check.name, settingsOf(check, own, context)]];
        }),
      ),
    );
}

export const ownerChecks = sectionOf(allChecks.filter(({ perQueue }) => perQueue)).describe(
  "Like the top-level `checks`, for this owner's queues and exchanges only. It takes the checks that take `exclude`.",
);

export const checks = sectionOf(allChecks).describe(
  "By [check](checks.md): `false`, or any of `threshold`, `for`, `severity`, `exclude` and `enabled`.",
);

export type ChecksConfig = z.output<typeof checks>;
