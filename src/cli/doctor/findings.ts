/**
 * Lists what is wrong with one broker, scrape or host: its pending and firing alerts, and the errors in collecting from
 * it.
 */
import type { Culprit } from "../../model/culprit.js";
import type { Problem } from "../../model/errors.js";
import { isInformational } from "../../model/informational.js";
import { countsAtOnce, isRaised } from "./merge.js";
import type { SeenResource, SeenResult } from "./running.js";

/**
 * A `notice` does not change the exit status. It is a check that is still pending, or an optional setting that is
 * missing.
 */
export type Level = "critical" | "warning" | "notice";

export interface Finding {
  level: Level;
  /** The broker, scrape or host that has the problem, as its `job` and `instance` labels joined by a slash. */
  source: string;
  /** A check's name, or an error code. */
  name: string;
  /** One sentence for each queue, node or other object that the problem affects, worst first. */
  summaries: string[];
  /** The number of further affected queues or other objects that `summaries` leaves out. */
  omitted: number;
  /** The check's condition is true, but has not yet been true for the check's whole duration. */
  pending?: boolean;
  sinceMs?: number;
  advice?: string;
  /** The broker's clients that cause the problem, worst first. */
  culprits?: Culprit[];
  /** The error, if the request that asks the broker which clients cause the problem has failed. */
  culpritsError?: string;
}

/** These checks only say that something fails. The report shows the underlying error and its cause in their place. */
const SHOWN_AS_FAULTS = new Set(["CollectionFailing", "LoginRefused", "ExportFailing", "NotifyFailing"]);
/**
 * Matches the error codes which mean that the server did not answer at all. With any other code, the server replied,
 * and its reply points to a configuration problem.
 */
const NO_ANSWER = /^(?:CONNECTION_|TIMEOUT)/;

/**
 * Whether a resource is a broker. The host resource also has a role, copied from the local broker, so it is excluded.
 */
export function isBroker({ kind, role }: SeenResource): boolean {
  return role !== undefined && kind !== "host";
}

/**
 * The error that makes a broker count as down, if there is one. Several of a broker's endpoints are polled, and the
 * broker is down when the first in the list fails.
 */
export function downCause(resource: SeenResource): Problem | undefined {
  return isBroker(resource) ? resource.endpoints[0]?.error : undefined;
}

export function findingsOf(resource: SeenResource): Finding[] {
  const { key: source, endpoints, checks } = resource;
  const cause = downCause(resource);
  const down = cause && checks.find(({ alert }) => alert === "BrokerDown");
  const findings = alertsOf(resource).filter(({ name }) => name !== down?.alert);
  if (down) {
    const { alert: name, severity, sinceMs, advice, inhibitedBy } = down;
    const lead = inhibitedBy ? "The broker is in maintenance, and cannot be read" : "The broker cannot be read";
    const finding = fault(inhibitedBy ? "notice" : severity, source, cause, lead);
    const remedies = NO_ANSWER.test(cause.code) ? [advice, finding.advice] : [finding.advice ?? advice];
    findings.push({ ...finding, name, sinceMs, advice: remedies.join(" ").trim() });
  }

  // Endpoints on the same server usually fail with the same code, so each code is reported once.
  for (const code of new Set(endpoints.flatMap(({ error }) => error?.code ?? []))) {
    const failing = endpoints.filter(({ error }) => error?.code === code);
    const names = failing.map(({ name }) => name).join(", ");
    if (!down || code !== cause.code)
      findings.push(
        fault(
          "warning",
          source,
          failing[0]!.error!,
          `No data from the endpoint${failing.length > 1 ? "s" : ""} ${names}`,
        ),
      );
  }
  for (const warning of endpoints.flatMap(({ warnings }) => warnings)) {
    findings.push(fault(isInformational(warning) ? "notice" : "warning", source, warning));
  }
  return findings;
}

function alertsOf({ key: source, checks }: SeenResource): Finding[] {
  const isShown = ({ alert, sinceMs, severity, state }: SeenResult): boolean =>
    sinceMs !== undefined && (!SHOWN_AS_FAULTS.has(alert) || (state === "firing" && severity === "critical"));
  const holding = checks.filter(isShown);
  // Alerts of the same name can have different severities, because a team in the `owners` setting may override the
  // severity for its own queues.
  const kindOf = ({ alert, severity }: SeenResult): string => `${severity} ${alert}`;
  return [...new Set(holding.map(kindOf))].map((kind) => {
    const results = holding.filter((result) => kindOf(result) === kind);
    const { alert: name, severity, advice } = results[0]!;
    const pending = !results.some(isRaised);
    const culprits = results.flatMap((result) => result.culprits ?? []);
    const isInhibited = results.every(({ inhibitedBy }) => inhibitedBy !== undefined);
    return {
      level: isInhibited || (pending && !countsAtOnce(name)) ? "notice" : severity,
      source,
      name,
      summaries: results.map(summaryOf),
      omitted: results.reduce((sum, { omitted = 0 }) => sum + omitted, 0),
      pending,
      sinceMs: Math.min(...results.map(({ sinceMs }) => sinceMs!)),
      advice,
      culprits: culprits.length > 0 ? culprits : undefined,
      culpritsError: results.find(({ culpritsError }) => culpritsError)?.culpritsError,
    };
  });
}

function summaryOf({ summary, interrupted, lastSummary, labels: { team, ...labels } }: SeenResult): string {
  const subject = Object.entries(labels).map(([name, value]) => `${name} ${value}`);
  const past = lastSummary
    ? `${lastSummary}. This cannot be confirmed now: the check ${summary}`
    : `It was firing${subject.length > 0 ? ` for ${subject.join(", ")}` : ""}, and now ${summary}`;
  return (interrupted ? past : summary) + (team ? ` (team ${team})` : "");
}

export function fault(level: Level, source: string, { code, message, hint }: Problem, lead?: string): Finding {
  const summary = lead ? `${lead}: ${message}` : message;
  return { level, source, name: code, summaries: [summary], omitted: 0, advice: hint && sentence(hint) };
}

/** Capitalizes a hint and ends it with a full stop. A leading configuration key such as `data_dir` stays lower-case. */
function sentence(hint: string): string {
  return hint.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/[^.?]$/, "$&.");
}
