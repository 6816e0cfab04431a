/** Joins what `doctor` sees now with what a running gateway has seen over time. */
import { checkNamed } from "../../checks/table.js";
import { keyOf } from "../../checks/vector.js";
import type { SeenResource, SeenResult } from "./running.js";

export function countsAtOnce(alert: string): boolean {
  return checkNamed(alert)?.atOnce ?? false;
}

/** It fires, or did when it was last judged. */
export function isRaised({ state, interrupted }: SeenResult): boolean {
  return state === "firing" || interrupted === true;
}

export function mergeResource<Own extends SeenResource>(own: Own, running: SeenResource): Own {
  const alerts = new Set([...own.checks, ...running.checks].map(({ alert }) => alert));
  const of = ({ checks }: SeenResource, name: string): SeenResult[] => checks.filter(({ alert }) => alert === name);
  // The gateway runs as another user, or with other secrets, so either side may fail where the other does not.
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
 * A present state is taken from the fresher look, with its age from the gateway. The rest needs the history. Whatever
 * the gateway fires stays, since it may know more: from a log, or from an alarm that is off just now.
 */
function mergeResults(alert: string, own: SeenResult[], running: SeenResult[]): SeenResult[] {
  const isJudged = (results: SeenResult[]): boolean => results.some(({ state }) => state !== "unjudged");
  const holding = (results: SeenResult[]): SeenResult[] => results.filter(({ sinceMs }) => sinceMs !== undefined);
  const twinIn = (results: SeenResult[], { labels }: SeenResult): SeenResult | undefined =>
    holding(results).find((result) => keyOf(result.labels) === keyOf(labels));
  if (!isJudged(own)) return running.length > 0 ? running : own;
  if (!isJudged(running) && holding(running).length === 0) return own;
  if (!countsAtOnce(alert)) {
    return running.map((result) => ({ culprits: twinIn(own, result)?.culprits, ...result }));
  }

  const fresh = holding(own).map((result): SeenResult => {
    const known = twinIn(running, result);
    if (!known) return result;
    const culprits = result.culprits?.length ? result.culprits : known.culprits;
    if (!isRaised(known)) return { ...result, sinceMs: known.sinceMs, culprits };
    const severity = known.severity === "critical" ? known.severity : result.severity;
    return { ...result, state: "firing", severity, sinceMs: known.sinceMs, culprits };
  });
  const all = [...fresh, ...running.filter((result) => result.state === "firing" && !twinIn(own, result))];
  return all.length > 0 ? all : own;
}
