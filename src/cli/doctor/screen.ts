/** Formats `doctor`'s report as one screen of text. */
import { formatCount } from "../../checks/wording.js";
import { describeCulprit } from "../../model/culprit.js";
import { formatDuration } from "../../model/format.js";
import { printable } from "../../model/remote-text.js";
import type { Finding, Level } from "./findings.js";
import type { Report } from "./report.js";

/** The maximum length of each list, so that the report fits on one screen. `--json` prints everything. */
const MAX_SHOWN = { brokers: 5, subjects: 3, culprits: 3, listed: 3, names: 6 };
/**
 * Limits on the height of the output. Each problem is printed with its details and advice until the output has
 * `explained` lines. Further problems get one line each, until the output has `named` lines.
 */
const LAST_LINE = { explained: 18, named: 28 };
const INDENT = " ".repeat(10);

export function renderScreen(report: Report, width: number): string {
  const screen = new Screen(width);
  const { status, brokers, findings, passing, unjudged } = report;
  const count = (level: Level): string => `${level} ${findings.filter((each) => each.level === level).length}`;
  const tally = [count("critical"), count("warning"), `passing ${passing}`, `not judged ${unjudged.length}`];
  screen.line(`${status.toUpperCase()} (${tally.join(", ")})`);
  for (const { source, role, state, figures } of brokers.slice(0, MAX_SHOWN.brokers)) {
    const standing = brokers.length > 1 ? `, ${state}` : "";
    screen.wrap(`${source}, role ${role}${standing}${figures.length > 0 ? `: ${figures.join(", ")}` : ""}`, "", "  ");
  }
  screen.rest(brokers.length - MAX_SHOWN.brokers, "");

  screen.gap();
  let shown = 0;
  while (shown < findings.length && screen.height < LAST_LINE.named) {
    writeFinding(screen, findings[shown++]!, report, screen.height < LAST_LINE.explained);
  }
  screen.rest(findings.length - shown, INDENT);

  screen.gap();
  screen.list(
    "Unmatched topics",
    report.unmatchedTopics.map(({ topic, client, vhost, time }) => `${topic} from ${client} in ${vhost}, ${time}`),
  );
  screen.list(
    "Recent events",
    report.events.map(({ timeMs, event, text }) => `${ageOf(timeMs, report)} ago, ${event}: ${text}`),
  );
  writeUnjudged(screen, report);
  screen.wrap(basisOf(report), "", "  ");
  return screen.text;
}

function ageOf(timeMs: number, { nowMs }: Report): string {
  return formatDuration(Math.max(1, Math.round((nowMs - timeMs) / 1000)) * 1000);
}

function writeFinding(screen: Screen, finding: Finding, report: Report, explained: boolean): void {
  const { level, name, source, summaries, omitted, sinceMs, pending, advice, culprits = [], culpritsError } = finding;
  const label = level.toUpperCase().padEnd(INDENT.length);
  if (!explained) return screen.line(`${label}${name} on ${source}: ${summaries[0]}`);

  const isOlder = sinceMs !== undefined && report.nowMs - sinceMs > report.watchedMs + 1000;
  const age = isOlder && "url" in report.history ? `, for ${ageOf(sinceMs, report)}` : "";
  screen.line(`${label}${name} on ${source}${age}${pending && level === "notice" ? ", still pending" : ""}`);
  for (const summary of summaries.slice(0, MAX_SHOWN.subjects)) screen.wrap(summary, INDENT, INDENT);
  screen.rest(omitted + Math.max(0, summaries.length - MAX_SHOWN.subjects), INDENT);
  for (const culprit of culprits.slice(0, MAX_SHOWN.culprits)) {
    screen.wrap(`Client ${describeCulprit(culprit)}`, INDENT, `${INDENT}  `);
  }
  if (culpritsError) screen.wrap(`The clients behind it are unknown: ${culpritsError}`, INDENT, INDENT);
  if (advice) screen.wrap(advice, `${INDENT}-> `, `${INDENT}   `);
}

function writeUnjudged(screen: Screen, { unjudged, managementWouldAdd: more }: Report): void {
  if (unjudged.length > 0) screen.line("Not judged");
  for (const reason of new Set(unjudged.map((each) => each.reason))) {
    const names = [...new Set(unjudged.filter((each) => each.reason === reason).map(({ alert }) => alert))];
    const rest = names.length > MAX_SHOWN.names ? ` and ${names.length - MAX_SHOWN.names} more` : "";
    screen.wrap(`${names.slice(0, MAX_SHOWN.names).join(", ")}${rest}: ${reason}`, "  ", "    ");
  }
  if (more > 0) screen.line(`  Setting \`management\` would add ${more} ${more === 1 ? "check" : "checks"}.`);
}

function basisOf(report: Report): string {
  const { watchedMs, history } = report;
  const watched = `Watched for ${formatDuration(Math.round(watchedMs / 1000) * 1000)}`;
  if ("reason" in history) {
    return `${watched}, which shows present states but no trends or durations. There is no history, because ${history.reason}.`;
  }
  const known = `${ageOf(history.sinceMs, report)} of history from the gateway on ${history.url}.`;
  return watchedMs > 0 ? `${watched}, with ${known}` : `From ${known}`;
}

/**
 * All text is added through `line`, which replaces control characters, so a name from a broker cannot control the
 * terminal.
 */
class Screen {
  text = "";

  constructor(private readonly width: number) {}

  get height(): number {
    return this.text.split("\n").length - 1;
  }

  line(text: string): void {
    const fitted = text.length > this.width ? `${text.slice(0, this.width - 1)}…` : text;
    this.text += `${printable(fitted)}\n`;
  }

  wrap(text: string, first: string, later: string): void {
    const room = this.width - later.length;
    const pieces = printable(text).match(new RegExp(`\\S.{0,${room - 1}}(?= |$)|\\S{1,${room}}`, "g")) ?? [];
    pieces.forEach((piece, index) => this.line((index === 0 ? first : later) + piece));
  }

  gap(): void {
    if (!this.text.endsWith("\n\n")) this.text += "\n";
  }

  rest(count: number, indent: string): void {
    if (count > 0) this.line(`${indent}and ${formatCount(count)} more`);
  }

  list(title: string, items: readonly string[]): void {
    if (items.length === 0) return;
    this.line(items.length > MAX_SHOWN.listed ? `${title}, the latest ${MAX_SHOWN.listed} of ${items.length}` : title);
    for (const item of items.slice(0, MAX_SHOWN.listed)) this.line(`  ${item}`);
  }
}
