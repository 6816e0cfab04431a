import { adviceForAll, KIND_NAMES, type Check } from "../../src/checks/check.js";
import { durationText } from "../../src/checks/promql.js";
import { checkGroups } from "../../src/checks/table.js";
import { formatValue } from "../../src/checks/wording.js";
import { code, table } from "./markdown.js";

const INTRODUCTION = `# Checks

Every check, with its defaults. [Alerts](../alerts.md) shows how to use and tune them. This page is generated from the
table in \`src/checks/table/\`.

Rates and shares of rates are taken over five minutes. A check marked *at once* is reported by \`brokerscope doctor\` as
soon as its condition holds. A check whose threshold is \`none\` is off until you give it one. While a check in
the column "Listed under" reports the same fault, an alert is listed under that one and is not notified by itself.
`;

const COLUMNS = [
  "Check",
  "Applies to",
  "Fires when",
  "Threshold",
  "For",
  "Severity",
  "Listed under",
  "Needs",
  "Cause and remedy",
];

export function checksReference(): string {
  const sections = Object.entries(checkGroups).map(
    ([title, checks]) => `## ${title}\n\n${table(COLUMNS, checks.map(cellsOf))}\n`,
  );
  return [INTRODUCTION, ...sections].join("\n");
}

function cellsOf(check: Check): string[] {
  const { name, kinds, when, threshold = "", unit, forMs, atOnce, severity, needs, perQueue } = check;
  return [
    code(name),
    kinds.map((kind) => KIND_NAMES[kind]).join(", ") || "the rules",
    when + (perQueue ? "; takes `exclude`" : ""),
    typeof threshold === "number" ? formatValue(threshold, unit).replace(/ (?=[dhs]$)| (m)in$/, "$1") : threshold,
    durationText(forMs) + (atOnce ? ", *at once*" : ""),
    severity,
    [...(check.inhibitedBy ?? []), ...(check.inhibitedInCluster ?? [])].map((cause) => code(cause)).join(", "),
    needs,
    adviceForAll(check),
  ];
}
