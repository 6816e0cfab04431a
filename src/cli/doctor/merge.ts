/** Joins what `doctor` sees now with what a running gateway has seen over time. */
import { allChecks } from "../../checks/table.js";
import { keyOf } from "../../checks/vector.js";
import type { SeenResource } from "./running.js";

type Result = SeenResource["checks"][number];

const AT_ONCE = new Set(allChecks.filter(({ atOnce }) => atOnce).map(({ name }) => name));
/** Between its set and clear thresholds, only the gateway knows that it has fired. */
const HAS_MEMORY = "LimitHigh";

export function countsAtOnce(alert: string): boolean {
  return AT_ONCE.has(alert);
}

export function mergeResource<Own extends SeenResource>(own: Own, running: SeenResource): Own {
  const alerts = new Set([...own.checks, ...running.checks].map(({ alert }) => alert));
  const of = ({ checks }: SeenResource, name: string): Result[] => checks.filter(({ alert }) => alert === name);
  // The gateway runs as another user, or with other secrets, so either side may fail where the other does not.
  const onlyThere = running.endpoints
    .filter(({ name, ok }) => ok === false && own.endpoints.find((each) => each.name === name)?.ok !== false)
    .map((endpoint) => ({ ...endpoint, name: `${endpoint.name} (in the running gateway)`, warnings: [] }));
  return {
    ...own,
    endpoints: [...own.endpoints, ...onlyThere],
    checks: [...alerts].flatMap((alert) => mergeResults(alert, of(own, alert), of(running, alert))),
    events: running.events?.length ? running.events : own.events,
    unmatchedTopics: own.unmatchedTopics?.length ? own.unmatchedTopics : running.unmatchedTopics,
  };
}

/** A present state is taken from the fresher look, with its age from the gateway. The rest needs the history. */
function mergeResults(alert: string, own: Result[], running: Result[]): Result[] {
  const isJudged = (results: Result[]): boolean => results.some(({ state }) => state !== "unjudged");
  if (!isJudged(running)) return own.length > 0 ? own : running;
  if (!isJudged(own) || !countsAtOnce(alert)) return running;
  if (running.some(({ state }) => state === "firing") && alert === HAS_MEMORY) return running;
  return own.map((result) => {
    const known = running.find(({ labels, sinceMs }) => sinceMs && keyOf(labels) === keyOf(result.labels));
    return known && result.state !== "passing" ? { ...result, state: known.state, sinceMs: known.sinceMs } : result;
  });
}
