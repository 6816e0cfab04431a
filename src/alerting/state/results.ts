/** Converts the alerts and checks of a target into the results that `/api/status` and `doctor` show. */
import { adviceFor } from "../../checks/check.js";
import type { CheckResult } from "../../checks/result.js";
import type { EndpointState } from "../../checks/target.js";
import type { Labels } from "../../model/metric.js";
import { TEAM } from "../../process/owners.js";
import type { CheckAlerts } from "./machine.js";
import { notifiedLabels } from "./notified-labels.js";
import type { OpenAlert } from "./open-alert.js";
import type { TargetAlerts } from "./target-alerts.js";

export type WantedResults = "all" | "open alerts";

/**
 * Returns one result for each of a check's worst alerts, or a single result for a check that has no alert, in the order
 * in which the checks are defined. A check that cannot be evaluated for some queues or other objects gets an extra
 * `unjudged` result after its alerts.
 */
export function resultsOf(target: TargetAlerts, wanted: WantedResults = "all"): CheckResult[] {
  if (wanted === "open alerts") return target.checks.flatMap((check) => alertResults(target, check));
  if (!target.isEvaluated && !target.hasOpenAlerts) return [];
  const endpoints = target.evaluator?.target.endpoints();
  const byName = new Map<string, CheckAlerts[]>();
  for (const each of target.checks) {
    if (each.applies) byName.set(each.check.name, [...(byName.get(each.check.name) ?? []), each]);
  }
  return [...byName.values()].flatMap((tunings) => {
    const alerts = tunings.flatMap((each) => alertResults(target, each));
    const unknown = tunings.find(({ unknown }) => unknown && (alerts.length === 0 || unknown.about));
    return alerts.length > 0 && !unknown ? alerts : [...alerts, checkResult(target, unknown ?? tunings[0]!, endpoints)];
  });
}

/**
 * A result for each open alert of one queue, including alerts that the status omits because they are not among the
 * worst 50 of their check.
 */
export function queueResultsOf(target: TargetAlerts, { vhost, queue, queue_type }: Labels): CheckResult[] {
  const results: CheckResult[] = [];
  for (const { open } of target.checks) {
    for (const alert of open.values()) {
      const { subject } = alert;
      if (subject.queue === queue && subject.vhost === vhost && subject.queue_type === queue_type)
        results.push(alertResult(target, alert));
    }
  }
  return results;
}

function checkResult(
  { evaluator, place }: TargetAlerts,
  { check, unknown }: CheckAlerts,
  endpoints?: readonly EndpointState[],
): CheckResult {
  const result = { alert: check.name, severity: check.severity, labels: {}, advice: adviceFor(check, place.kind) };
  if (!unknown || !evaluator) return { ...result, state: "passing", summary: "" };
  return { ...result, state: "unjudged", ...evaluator.causeOf(check, unknown, endpoints) };
}

function alertResults(target: TargetAlerts, check: CheckAlerts): CheckResult[] {
  return target
    .listingsOf(check)
    .flatMap(({ listed, omitted }) =>
      listed.map((alert, at) => ({ ...alertResult(target, alert), ...(at === 0 && omitted > 0 && { omitted }) })),
    );
}

function alertResult(target: TargetAlerts, alert: OpenAlert): CheckResult {
  const { row, subject, team, state, cause, summary, related, culprits } = alert;
  const isPending = state === "pending";
  return {
    alert: row.name,
    severity: row.severity,
    labels: team ? { ...subject, [TEAM]: team } : subject,
    sinceMs: alert.startsAtMs,
    ...(cause ? { state: "unjudged", ...cause, interrupted: true, lastSummary: summary } : { state, summary }),
    ...(isPending && { firesAtMs: Math.round(alert.lastSeenMs + row.forMs - (alert.lastSeenAt - alert.trueSinceAt)) }),
    ...(row.fluctuates && !target.isEstablished(alert) && { fluctuates: true }),
    advice: alert.advice,
    alertLabels: notifiedLabels(alert),
    inhibitedBy: alert.inhibitedBy,
    related: related.length > 0 ? related : undefined,
    incidentId: alert.incidentId,
    culprits: culprits.length > 0 ? [...culprits] : undefined,
    culpritsError: alert.culpritsError,
  };
}
