/**
 * Merges the results of `doctor`'s own short collection with those of the running gateway, which has a longer history.
 */
import { checkNamed } from "../../checks/table.js";
import { keyOf } from "../../checks/vector.js";
import type { SeenResource, SeenResult } from "./running.js";

export function countsAtOnce(alert: string): boolean {
  return checkNamed(alert)?.atOnce ?? false;
}

/** Whether the alert is firing, or was firing at the last time that its check could be evaluated. */
export function isRaised({ state, interrupted }: SeenResult): boolean {
  return state === "firing" || interrupted === true;
}

export function mergeResource<Own extends SeenResource>(own: Own, running: SeenResource): Own {
  const alerts = new Set([...own.checks, ...running.checks].map(({ alert }) => alert));
  const of = ({ checks }: SeenResource, name: string): SeenResult[] => checks.filter(({ alert }) => alert === name);
  // The gateway may run as another user or with other secrets, so an endpoint can fail for it and work for `doctor`.
  const ownCodes = new Set(own.endpoints.flatMap(({ warnings }) => warnings.map(({ code }) => code)));
  const onlyThere = running.endpoints.flatMap(({ name, ok, error, warnings: all }) => {
    const failsThere = ok === false && own.endpoints.find((each) => each.name === name)?.ok !== false;
    const warnings = all.filter(({ code }) => !ownCodes.has(code));
    if (!failsThere && warnings.length === 0) return [];
    return { name: `${name} (in the running gateway)`, ok, error: failsThere ? error : undefined, warnings };
  });
  return {
    ...own,
    endpoints: [...own.endpoints, ...onlyThere],
    checks: [...alerts].flatMap((alert) => mergeResults(alert, of(own, alert), of(running, alert))),
    events: running.events?.length ? running.events : own.events,
    unmatchedTopics: own.unmatchedTopics?.length ? own.unmatchedTopics : running.unmatchedTopics,
  };
}

/**
 * Merges the results that `doctor` and the running gateway have for one alert rule. A rule that needs only current
 * values takes `doctor`'s newer result, with the start time from the gateway. A rule that needs history takes the
 * gateway's result. An alert that fires in the gateway is always kept, because the gateway may have evidence that
 * `doctor` lacks, such as a log line.
 */
function mergeResults(alert: string, own: SeenResult[], running: SeenResult[]): SeenResult[] {
  const isEvaluated = (results: SeenResult[]): boolean => results.some(({ state }) => state !== "unjudged");
  const active = (results: SeenResult[]): SeenResult[] => results.filter(({ sinceMs }) => sinceMs !== undefined);
  const sameSubjectIn = (results: SeenResult[], { labels }: SeenResult): SeenResult | undefined =>
    active(results).find((result) => keyOf(result.labels) === keyOf(labels));
  if (!isEvaluated(own)) return running.length > 0 ? running : own;
  if (!isEvaluated(running) && active(running).length === 0) return own;
  if (!countsAtOnce(alert)) {
    return running.map((result) => ({ culprits: sameSubjectIn(own, result)?.culprits, ...result }));
  }

  const fresh = active(own).map((result): SeenResult => {
    const known = sameSubjectIn(running, result);
    if (!known) return result;
    const culprits = result.culprits?.length ? result.culprits : known.culprits;
    // The running gateway also knows whether this alert is inhibited by an alert on one of its peer gateways.
    const inhibitedBy = result.inhibitedBy ?? known.inhibitedBy;
    if (!isRaised(known)) return { ...result, sinceMs: known.sinceMs, culprits, inhibitedBy };
    const severity = known.severity === "critical" ? known.severity : result.severity;
    return { ...result, state: "firing", severity, sinceMs: known.sinceMs, culprits, inhibitedBy };
  });
  const all = [...fresh, ...running.filter((result) => result.state === "firing" && !sameSubjectIn(own, result))];
  return all.length > 0 ? all : own;
}
