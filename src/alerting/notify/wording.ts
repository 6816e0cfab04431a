/** A notice as plain text, for the services that people read. */
import { placeOf, utc } from "../incidents/firing.js";
import { formatCount } from "../../checks/wording.js";
import { formatDuration } from "../../model/format.js";
import type { Notice, Told } from "./notice.js";

/** The most subjects that a message spells out. */
export const MAX_SPELLED = 10;

export function leadOf({ firing, ended }: Notice): Told {
  return (firing[0] ?? ended[0])!;
}

export function titleOf(notice: Notice): string {
  const { labels } = leadOf(notice);
  const severity = labels.severity!.toUpperCase();
  const mark = { started: severity, changed: `${severity}, update`, ended: "RESOLVED", test: "TEST" }[notice.kind];
  return `[${mark}] ${labels.alertname} on ${placeOf(labels)}`;
}

/** The notice in one line, for a lock screen. */
export function headlineOf(notice: Notice): string {
  const { summary, culprits } = leadOf(notice);
  const others = countOf(notice.kind === "ended" ? notice.ended : notice.firing) - 1;
  const culprit = notice.kind !== "ended" && culprits[0] ? `. Culprit: ${culprits[0]}` : "";
  return `${titleOf(notice)}: ${summary}${others > 0 ? ` (and ${formatCount(others)} more)` : ""}${culprit}`;
}

/** What follows the title. A paragraph may have several lines. */
export function paragraphsOf(notice: Notice, most = MAX_SPELLED): string[] {
  const { firing, ended, timeMs, remark } = notice;
  const owned = ({ summary, labels: { team } }: Told): string => (team ? `${summary} (team ${team})` : summary);
  const spelled = (all: Told[], spell: (one: Told) => string, rest: string): string[] => {
    const left = countOf(all) - Math.min(most, all.length);
    return [...all.slice(0, most).map(spell), ...(left > 0 ? [`${formatCount(left)} more ${rest}.`] : [])];
  };
  const present = (one: Told): string =>
    [`${owned(one)}, since ${utc(one.sinceMs)}.`, ...one.culprits.map((culprit) => `Culprit: ${culprit}`)].join("\n");
  const past = (one: Told): string =>
    `Ended at ${utc(timeMs)}, after ${formatDuration(Math.max(0, timeMs - one.sinceMs))}: ${owned(one)}.`;
  return [
    ...spelled(firing, present, "are affected"),
    ...spelled(ended, past, "have ended"),
    ...(firing.length > 0 ? [`What to do: ${leadOf(notice).advice}`] : []),
    ...(remark ? [remark] : []),
  ];
}

function countOf(subjects: readonly Told[]): number {
  return subjects.reduce((sum, { omitted = 0 }) => sum + 1 + omitted, 0);
}

/** At most `most` UTF-16 units, with no character cut in half. */
export function cut(text: string, most: number): string {
  return text.length <= most ? text : `${text.slice(0, most - 1).replace(/[\ud800-\udbff]$/, "")}…`;
}
