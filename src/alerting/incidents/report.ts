/** Formats incidents as plain text for pasting into a post-mortem. The tables are valid Markdown. */
import { describeCulprit } from "../../model/culprit.js";
import { formatBytes, formatDuration, formatElapsed } from "../../model/format.js";
import { printable } from "../../model/remote-text.js";
import { formatCount } from "../../checks/wording.js";
import { placeOf, utc } from "./firing.js";
import type { Chart, Incident, Member, Outline } from "./incident.js";

const ROWS = { before: 6, during: 10 };

/**
 * The report prints each chart as a table. These are the column headings, in order, by the name of the chart's series.
 * The host's CPU series follow under their own names.
 */
const HEADINGS: Record<string, string> = {
  depth: "depth",
  ready: "ready",
  unacked: "unacked",
  spoolMessages: "spooled",
  published: "in/s",
  delivered: "out/s",
  consumers: "consumers",
  connections: "connections",
  memory: "memory",
  "disk.write": "disk write",
  diskAvailable: "disk free",
};

export function listText(outlines: readonly Outline[], nowMs: number): string {
  if (outlines.length === 0) return "No incident has been recorded.\n";
  const entry = (outline: Outline): string[] => [
    `${outline.id}  ${outline.severity} ${outline.alert} on ${placeOf(outline.labels)}`,
    `  ${periodOf(outline, nowMs)}`,
    `  ${outline.summary}`,
    ...outline.culprits.slice(0, 1).map((culprit) => `  Culprit: ${describeCulprit(culprit)}`),
  ];
  return textOf(outlines.map(entry));
}

export function reportText(incident: Incident, nowMs: number): string {
  const { id, alert, severity, labels, summary, omitted, advice, culprits, course, node, queue } = incident;
  const { related = [], others = [] } = incident;
  const part = (title: string, lines: string[]): string[] => (lines.length > 0 ? [title, "", ...lines] : []);
  const place = placeOf(labels);
  return textOf([
    [`Incident ${id}: ${alert} (${severity}) on ${place}`],
    [
      periodOf(incident, nowMs),
      `${summary}.`,
      ...(omitted ? [`The check also fired for ${formatCount(omitted)} more.`] : []),
      ...(labels.team ? [`Team: ${labels.team}`] : []),
      ...(advice ? [`What to do: ${advice}`] : []),
    ],
    part(
      "Related",
      related.map((sentence) => `- ${sentence}`),
    ),
    part(
      "Subjects",
      others.map((member) => `- ${member.summary}. ${periodOf(member, nowMs)}`),
    ),
    part(
      "Culprits",
      culprits.map((culprit) => `- ${describeCulprit(culprit)}`),
    ),
    part(
      "Course",
      course.map(({ timeMs, kind, text }) => `- ${utc(timeMs)}  ${kind === "culprit" ? "Culprit: " : ""}${text}`),
    ),
    part(`Queue ${labels.queue} in vhost ${labels.vhost}`, queue ? tableOf(queue, incident) : []),
    part(`Node ${place}`, tableOf(node, incident)),
  ]);
}

function textOf(paragraphs: string[][]): string {
  const present = paragraphs.filter((lines) => lines.length > 0);
  return `${present.map((lines) => lines.map(printable).join("\n")).join("\n\n")}\n`;
}

function periodOf({ startedMs, endedMs, end }: Outline | Member, nowMs: number): string {
  const from = `From ${utc(startedMs)}`;
  const lengthTo = (timeMs: number): string => formatElapsed(timeMs - startedMs);
  if (endedMs === null) return `${from} and still open after ${lengthTo(nowMs)}`;
  if (end?.reason === "unwatched")
    return `${from}, and no longer watched since ${utc(endedMs)}. It was not seen to end. ${end.detail ?? ""}`.trimEnd();
  const how = end?.reason === "deleted" ? "until it was deleted" : "until it ended";
  if (end?.lastSeenMs !== undefined)
    return `${from} ${how} at an unknown time between ${utc(end.lastSeenMs)} and ${utc(endedMs)} (${lengthTo(end.lastSeenMs)} at least)`;
  return `${from} to ${utc(endedMs)} (${lengthTo(endedMs)})${end?.reason === "deleted" ? ", when it was deleted" : ""}`;
}

/**
 * Prints a chart as a table: a few samples from before the fault and during it, followed by the highest value of each
 * column.
 */
function tableOf({ timesMs, lines }: Chart, { startedMs }: Outline): string[] {
  const names = [...Object.keys(HEADINGS), ...Object.keys(lines).filter((name) => name.startsWith("cpu."))];
  const columns = names.filter((name) => name in lines).map((name) => [name, lines[name]!] as const);
  if (columns.length === 0) return [];
  const spread = (indexes: number[], max: number): number[] =>
    indexes.length <= max
      ? indexes
      : Array.from({ length: max }, (_, at) => indexes[Math.round((at * (indexes.length - 1)) / (max - 1))]!);
  const first = timesMs.findIndex((_, index) => columns.some(([, values]) => values[index] !== null));
  const all = [...timesMs.keys()].slice(first);
  const split = all.filter((index) => timesMs[index]! < startedMs).length;
  const row = (index: number): string[] => [
    utc(timesMs[index]!).slice(5, 19) + (index === all[split] ? " start" : ""),
    ...columns.map(([name, values]) => figureOf(name, values[index])),
  ];
  const rows = [
    ["UTC", ...columns.map(([name]) => HEADINGS[name] ?? name.replace(".", " "))],
    ...[...spread(all.slice(0, split), ROWS.before), ...spread(all.slice(split), ROWS.during)].map(row),
    ["highest", ...columns.map(([name, values]) => figureOf(name, Math.max(...values.filter((one) => one !== null))))],
  ];
  const widths = rows[0]!.map((_, at) => Math.max(3, ...rows.map((cells) => cells[at]!.length)));
  rows.splice(
    1,
    0,
    widths.map((width) => "-".repeat(width)),
  );
  const padded = (cell: string, at: number): string =>
    at === 0 ? cell.padEnd(widths[0]!) : cell.padStart(widths[at]!);
  return rows.map((cells) => `| ${cells.map(padded).join(" | ")} |`);
}

function figureOf(line: string, value: number | null | undefined): string {
  if (value === null || value === undefined || !Number.isFinite(value)) return "-";
  if (line === "memory" || line === "diskAvailable") return formatBytes(value);
  if (line.startsWith("disk.")) return formatDuration(value * 1000);
  return line.startsWith("cpu.") ? `${Math.round(value * 100)}%` : formatCount(value);
}
