import type { Alert } from "../state/alert.js";

/**
 * A notification lists at most this many alerts of each team, and only counts the rest. When a listed alert ends, an
 * unlisted one is listed instead.
 */
export const MAX_LISTED_PER_TEAM = 50;

/**
 * Chooses which further alerts a notification lists, up to the limit for each team. The result has each team's worst
 * alert first, then each team's second worst and so on, so that the first lines of a message show every team.
 *
 * @param alerts The firing alerts that are not listed yet.
 * @param listedTeams The team of each alert that is listed already.
 */
export function chooseAlertsToList(alerts: readonly Alert[], listedTeams: readonly (string | undefined)[]): Alert[] {
  const teams = new Map<string | undefined, { places: number; worst: Alert[] }>();
  for (const alert of alerts) {
    const { labels } = alert;
    let team = teams.get(labels.team);
    if (!team) {
      const places = MAX_LISTED_PER_TEAM - listedTeams.filter((name) => name === labels.team).length;
      teams.set(labels.team, (team = { places, worst: [] }));
    }
    // Insert the alert into its team's short list of worst alerts. Sorting thousands of alerts on every call would cost
    // far more.
    const { places, worst } = team;
    let at = worst.length;
    while (at > 0 && worst[at - 1]!.rank < alert.rank) at--;
    if (at >= places) continue;
    worst.splice(at, 0, alert);
    if (worst.length > places) worst.pop();
  }
  const lists = [...teams.values()].map(({ worst }) => worst);
  return Array.from({ length: MAX_LISTED_PER_TEAM }).flatMap((_, at) =>
    lists.flatMap((list) => list.slice(at, at + 1)),
  );
}
