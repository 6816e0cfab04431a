/** Turns what was seen into a report: what is wrong, most urgent first. This is also what `--json` prints. */
import { BROKERS } from "../../checks/check.js";
import { allChecks } from "../../checks/table.js";
import type { Problem } from "../../model/errors.js";
import type { RecentEvent, UnmatchedTopic } from "../../sources/source.js";
import { countsAtOnce } from "./merge.js";
import type { RunningGateway, SeenResource } from "./running.js";

/** A `notice` leaves the exit status alone: it has not lasted long enough, or it is only a gap in the set-up. */
export type Level = "critical" | "warning" | "notice";

export interface Finding {
  level: Level;
  /** The resource: `job` and `instance`, joined by a slash. */
  source: string;
  /** A check's name, or the code of a fault. */
  name: string;
  /** One for each queue or other subject, worst first. */
  summaries: string[];
  /** Subjects beyond those. */
  omitted: number;
  /** The condition holds, but has not been seen to hold for the check's whole duration. */
  pending?: boolean;
  sinceMs?: number;
  advice?: string;
}

export interface Basis {
  /** How long `doctor` itself watched. */
  watchedMs: number;
  /** The running gateway whose history was used, or why there was none. */
  history: { url: string; sinceMs: number } | { reason: string };
}

export interface Report extends Basis {
  status: "healthy" | "warning" | "critical";
  nowMs: number;
  brokers: { source: string; role: string; figures: string[] }[];
  findings: Finding[];
  passing: number;
  unjudged: { source: string; alert: string; reason: string }[];
  unmatchedTopics: (UnmatchedTopic & { source: string })[];
  events: (RecentEvent & { source: string })[];
}

export interface Seen extends Basis {
  resources: (SeenResource & { figures?: string[] })[];
  exporters: RunningGateway["exporters"];
  /** Why there is no broker, where one was looked for. */
  noBroker?: Problem;
}

const LEVELS: readonly Level[] = ["critical", "warning", "notice"];
/** These only say that something fails. The report has the failure itself, with its cause. */
const SHOWN_AS_FAULTS = new Set(["CollectionFailing", "ExportFailing"]);
/** Faults that a healthy broker may have for good. */
const HARMLESS = new Set(["NO_DATA_DIR"]);
/** Failures in which nothing answered, as against an answer that shows a fault in the set-up. */
const SILENCE = /^(?:CONNECTION_|TIMEOUT)/;

export function isBroker({ kind }: SeenResource): boolean {
  return BROKERS.some((type) => type === kind);
}

export function buildReport({ resources, exporters, noBroker, ...basis }: Seen, nowMs: number): Report {
  const findings = [
    ...(noBroker ? [fault("critical", "brokerscope", noBroker)] : []),
    ...resources.flatMap(findingsOf),
    ...exporters.flatMap(({ name, error }) => (error ? fault("warning", `exporter ${name}`, error) : [])),
  ].sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level) || rank(a) - rank(b));
  const worst = findings[0]?.level ?? "notice";
  const each = <T>(list: (resource: SeenResource) => T[] | undefined): (T & { source: string })[] =>
    resources.flatMap((resource) => (list(resource) ?? []).map((item) => ({ source: resource.key, ...item })));
  const results = each(({ checks }) => checks);
  return {
    status: worst === "notice" ? "healthy" : worst,
    nowMs,
    ...basis,
    brokers: resources
      .filter(isBroker)
      .map(({ key, role = "unknown", figures = [] }) => ({ source: key, role, figures })),
    findings,
    passing: results.filter(({ state }) => state === "passing").length,
    unjudged: each((resource) =>
      resource.checks
        .filter(({ state, alert }) => state === "unjudged" && !(alert === "BrokerDown" && downBy(resource)))
        .map(({ alert, summary }) => ({ alert, reason: downBy(resource) ? "needs the broker to answer" : summary })),
    ),
    unmatchedTopics: each(({ unmatchedTopics }) => unmatchedTopics),
    events: each(({ events }) => events).sort((a, b) => b.timeMs - a.timeMs),
  };
}

/** The table's order, with faults last. */
function rank({ name }: Finding): number {
  const index = allChecks.findIndex((check) => check.name === name);
  return index < 0 ? allChecks.length : index;
}

/** Why a broker's first endpoint fails, which is what makes it down. */
function downBy(resource: SeenResource): Problem | undefined {
  return isBroker(resource) ? resource.endpoints[0]?.error : undefined;
}

function findingsOf(resource: SeenResource): Finding[] {
  const { key: source, endpoints, checks } = resource;
  const cause = downBy(resource);
  const down = cause && checks.find(({ alert }) => alert === "BrokerDown");
  const findings = alertsOf(resource).filter(({ name }) => name !== down?.alert);
  if (down) {
    const { alert: name, severity, sinceMs, advice } = down;
    const finding = fault(severity, source, cause, "The broker cannot be read");
    const remedies = SILENCE.test(cause.code) ? [advice, finding.advice] : [finding.advice ?? advice];
    findings.push({ ...finding, name, sinceMs, advice: remedies.join(" ").trim() });
  }

  // Endpoints that share a peer fail in one way, which is said once.
  for (const code of new Set(endpoints.flatMap(({ error }) => error?.code ?? []))) {
    const failing = endpoints.filter(({ error }) => error?.code === code);
    const names = failing.map(({ name }) => name).join(", ");
    if (!down || code !== cause.code)
      findings.push(fault("warning", source, failing[0]!.error!, `No metrics from ${names}`));
  }
  for (const warning of endpoints.flatMap(({ warnings }) => warnings)) {
    findings.push(fault(HARMLESS.has(warning.code) ? "notice" : "warning", source, warning));
  }
  return findings;
}

function alertsOf({ key: source, checks }: SeenResource): Finding[] {
  const holding = checks.filter(({ state, alert }) => /firing|pending/.test(state) && !SHOWN_AS_FAULTS.has(alert));
  return [...new Set(holding.map(({ alert }) => alert))].map((name) => {
    const results = holding.filter(({ alert }) => alert === name);
    const { severity, advice } = results[0]!;
    const pending = results.every(({ state }) => state === "pending");
    return {
      level: pending && !countsAtOnce(name) ? "notice" : severity,
      source,
      name,
      summaries: results.map(({ summary }) => summary),
      omitted: results.reduce((sum, { omitted = 0 }) => sum + omitted, 0),
      pending,
      sinceMs: Math.min(...results.map(({ sinceMs = Infinity }) => sinceMs)),
      advice,
    };
  });
}

function fault(level: Level, source: string, { code, message, hint }: Problem, lead?: string): Finding {
  const summary = lead ? `${lead}: ${message}` : message;
  return { level, source, name: code, summaries: [summary], omitted: 0, advice: hint && sentence(hint) };
}

/** A hint may start with a key such as `data_dir`, whose case must stay. */
function sentence(hint: string): string {
  return hint.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/[^.?]$/, "$&.");
}
