/** What is wrong with one resource: the checks that hold, and the faults of its endpoints. */
import type { Culprit } from "../../model/culprit.js";
import type { Problem } from "../../model/errors.js";
import { isInformational } from "../../model/informational.js";
import { countsAtOnce, isRaised } from "./merge.js";
import type { SeenResource, SeenResult } from "./running.js";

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
  /** The clients behind it, the worst first. */
  culprits?: Culprit[];
  /** Why the broker could not be asked for them. */
  culpritsError?: string;
}

/** These only say that something fails. The report has the failure itself, with its cause. */
const SHOWN_AS_FAULTS = new Set(["CollectionFailing", "ExportFailing", "NotifyFailing"]);
/** Failures in which nothing answered, as against an answer that shows a fault in the set-up. */
const SILENCE = /^(?:CONNECTION_|TIMEOUT)/;

/** The host has a role too, which it takes from the broker beside it. */
export function isBroker({ kind, role }: SeenResource): boolean {
  return role !== undefined && kind !== "host";
}

/** Why a broker's first endpoint fails, which is what makes it down. */
export function downBy(resource: SeenResource): Problem | undefined {
  return isBroker(resource) ? resource.endpoints[0]?.error : undefined;
}

export function findingsOf(resource: SeenResource): Finding[] {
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
  // An owner may give a check another severity for its queues.
  const kindOf = ({ alert, severity }: SeenResult): string => `${severity} ${alert}`;
  return [...new Set(holding.map(kindOf))].map((kind) => {
    const results = holding.filter((result) => kindOf(result) === kind);
    const { alert: name, severity, advice } = results[0]!;
    const pending = !results.some(isRaised);
    const culprits = results.flatMap((result) => result.culprits ?? []);
    return {
      level: pending && !countsAtOnce(name) ? "notice" : severity,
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

function summaryOf({ summary, interrupted, labels: { team, ...labels } }: SeenResult): string {
  const subject = Object.entries(labels).map(([name, value]) => `${name} ${value}`);
  const past = `It was firing${subject.length > 0 ? ` for ${subject.join(", ")}` : ""}, and now ${summary}`;
  return (interrupted ? past : summary) + (team ? ` (team ${team})` : "");
}

export function fault(level: Level, source: string, { code, message, hint }: Problem, lead?: string): Finding {
  const summary = lead ? `${lead}: ${message}` : message;
  return { level, source, name: code, summaries: [summary], omitted: 0, advice: hint && sentence(hint) };
}

/** A hint may start with a key such as `data_dir`, whose case must stay. */
function sentence(hint: string): string {
  return hint.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/[^.?]$/, "$&.");
}
